"""Feedback for a DeepMIMO 4 data set."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tap_core.adapters.agreed import agreed_link
from tap_core.batch import Batch, Feedback
from tap_core.errors import TapError
from tap_core.link import MIN_TONES, Link


def link_of(dataset: Any) -> Link:
    """The link that the data set's channel parameters describe. DeepMIMO's ports already run in `Link`'s order."""
    params = dataset.ch_params
    if isinstance(params, list):
        raise TapError("this data set holds several transmitters or receiver sets: pass one, such as dataset[0]")
    if not params.freq_domain:
        raise TapError("the channels are in the time domain: compute them with freq_domain=True")
    tones = np.unique(params.ofdm.selected_subcarriers)
    if len(tones) < MIN_TONES:
        raise TapError(f"set ofdm.selected_subcarriers to at least {MIN_TONES} subcarriers; it selects {len(tones)}")
    cols, rows = params.bs_antenna.shape[:2]
    rx = int(np.prod(params.ue_antenna.shape[:2]))
    return Link(tones, params.ofdm.bandwidth / params.ofdm.subcarriers, rx=rx, rows=rows, cols=cols)


def feed_back(dataset: Any, *, noise_var: ArrayLike | None = 0, link: Link | None = None, **options: Any) -> Feedback:
    """What the BS would know of `dataset.channel` [ue, rx, tx, subcarrier(, time)], after `compute_channels`.

    `h_hat` has the same axes, and the other fields are [ue(, time)]: each time gets its own report.
    `link` is `link_of(dataset)` with a calibration, if there is one. `options` are those of `Batch`.
    """
    batch = Batch(agreed_link(link_of(dataset), link), **options)
    channel = np.asarray(dataset.channel)
    selected = np.asarray(dataset.ch_params.ofdm.selected_subcarriers)
    _, increasing, as_selected = np.unique(selected, return_index=True, return_inverse=True)
    if channel.shape[1:4] != (*batch.link.shape[:2], len(selected)):
        raise TapError("the channel parameters have changed since the channels were computed: call compute_channels")
    in_order = np.array_equal(selected, batch.link.indices)

    def one_time(h: Any) -> Feedback:
        result = batch.feed_back((h if in_order else h[..., increasing])[:, None], noise_var)
        return result if in_order else result._replace(h_hat=result.h_hat[..., as_selected])

    if channel.ndim == 4:
        return one_time(channel)
    results = [one_time(h) for h in np.moveaxis(channel, -1, 0)]
    errors = {(*ue, time): cause for time, result in enumerate(results) for ue, cause in result.errors.items()}
    # Time comes last in `h_hat`, and right after the UE in the other arrays.
    arrays: dict[str, Any] = {
        name: np.stack([getattr(result, name) for result in results], axis=-1 if name == "h_hat" else 1)
        for name, first in results[0]._asdict().items()
        if isinstance(first, np.ndarray)
    }
    return Feedback(**arrays, errors=errors)
