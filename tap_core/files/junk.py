"""Find tones that hold junk, such as the guard tones and DC of some Wi-Fi captures."""

import numpy as np
import scipy.ndimage

from tap_core.arrays import Complex
from tap_core.files.header import Header

_SAMPLE_VALUES = 1 << 20
_NEIGHBOURS = 25
"""A run of under half as many loud tones stands out of their median."""
_OVER_NEIGHBOURS, _OVER_BAND = 10, 4
"""In power. Fading alone seldom lifts a tone so far, even on one antenna; the second keeps a notch's rim out."""


def junk_tones(header: Header, snapshots: Complex) -> tuple[int, ...]:
    """The indices of tones far louder than their neighbours in `snapshots` [snapshot, rx, port, subcarrier]."""
    sample = snapshots[:: -(-snapshots.size // _SAMPLE_VALUES)]
    power = np.square(np.abs(sample), dtype=float).sum(axis=(1, 2), where=np.isfinite(sample))
    live = power.any(axis=0)
    if header.measured or not live.any():
        return ()
    # Every snapshot has the same say, however loud it is.
    typical = np.median(power[:, live], axis=1)
    profile = (power[typical > 0][:, live] / typical[typical > 0, None]).sum(axis=0)
    around = scipy.ndimage.median_filter(profile, _NEIGHBOURS, mode="wrap")
    loud = profile > np.maximum(_OVER_NEIGHBOURS * around, _OVER_BAND * np.median(profile))
    return tuple(header.link.indices[live][loud].tolist())
