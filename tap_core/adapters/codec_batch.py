"""Many links of any `Codec`, for the Sionna block. TAP itself has the quicker `Batch`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tap_core import quality
from tap_core.arrays import Complex, Floats
from tap_core.batch import Feedback
from tap_core.codec import Codec, Ends
from tap_core.errors import TapError
from tap_core.link import Link
from tap_core.precoding import Precoder

_LEAST_LOSS = 1e-15


class CodecBatch:
    """Each position in the batch is one UE, whose two ends last from call to call."""

    def __init__(self, codec: Callable[..., Codec], link: Link, count: int, **options: Any) -> None:
        self._new_ends = partial(Ends, codec, link, **options)
        self._shape = self._new_ends().shape
        self._ends = [self._new_ends() for _ in range(count)]
        self.horizon = self._ends[0].horizon if count else 0

    def feed_back(self, windows: Complex, noise: Floats | None, ahead: float, laters: Sequence[float]) -> Feedback:
        """`h_hat` is [later, link, row, port, subcarrier]. `nmse_db` sets the first against the newest measurement."""
        count = len(windows)
        h_hat = np.zeros((len(laters), count, *self._shape), np.complex64)
        bits, layers = np.zeros((2, count), np.int64)
        result = Feedback(h_hat, bits, np.zeros(count), np.full(count, "ok", "U6"), {}, layers)
        for ue, (ends, window) in enumerate(zip(self._ends, windows, strict=True)):
            try:
                if not np.isfinite(window).all():
                    raise TapError("the channel holds NaN or infinity")
                if not window[-1].any():
                    result.status[ue] = "empty"
                    continue
                report, size = ends.encode(window, None if noise is None else float(noise[ue]), ahead)
                rebuilt = [
                    _levelled(rows, window[-1]) if ends.ordered else rows for rows in ends.over_time(report, laters)
                ]
                result.nmse_db[ue] = _error_db(window[-1], rebuilt[0], bool(ends.layers))
            except TapError as error:
                result.status[ue], result.errors[ue,], self._ends[ue] = "failed", str(error), self._new_ends()
                continue
            h_hat[:, ue], bits[ue], layers[ue] = rebuilt, np.ceil(size), ends.layers or 0
        return result


def _levelled(rows: Complex, h: Complex) -> Complex:
    """Beams carry no level, so each gets the mean gain that it has on `h`, as from an exact wideband CQI."""
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    units = rows / np.where(lengths > 0, lengths, np.inf)
    heard = np.einsum("rpn,lpn->lrn", h.astype(complex), units.conj())
    return np.asarray(units * np.linalg.norm(heard, axis=(1, 2), keepdims=True) / h.shape[-1] ** 0.5)


def _error_db(h: Complex, rows: Complex, are_beams: bool) -> float:
    """For beams, the share of the power that they lose."""
    if not are_beams:
        return quality.nmse_db(h, rows)
    return float(10 * np.log10(max(1 - quality.received_power(h, Precoder(rows.conj())), _LEAST_LOSS)))
