"""Whether a raised stretch of a delay profile looks like noise at all."""

import math
from functools import lru_cache

import numpy as np
import scipy.fft
import scipy.ndimage
from numpy.typing import NDArray

from tap_core.arrays import Complex, Floats
from tap_core.link import Link
from tap_core.noise.over_delay import delay_profile

# Set between the noises of `kinds` and the channels of `tap_lab.captures`.
_MOST_LEAKAGE = 0.25
"""The share of a floor that the grid's gaps may account for. Under noise it stays below 0.12."""
_MOST_RAGGED = 3.5
"""Weak paths in the noise raise its `raggedness` to nearly 3."""
_WIDEST_RAGGED = 0.22
_MAIN_LOBE_BINS, _EDGE_BINS = 2, 5


def raggedness(link: Link, profile: Floats, where: NDArray[np.bool_]) -> float:
    """How much the profile differs between bins two apart, around those in `where`. For noise it is about 1.

    It is 0 for a stretch as wide as an estimator leaves, where paths would mislead it on a small grid.
    """
    if not 0 < where.mean() < _WIDEST_RAGGED:
        return 0.0
    logs = np.log(profile + 1e-30)
    steps = abs(np.roll(logs, 1) - np.roll(logs, -1))[where]
    return float(np.median(steps)) * math.sqrt(link.rx * link.ports)


def is_made_by_paths(link: Link, profile: Floats, floor: Floats) -> bool:
    """Whether what was taken for a `floor` of noise is too ragged, or is the profile leaking through missing tones."""
    inside = scipy.ndimage.minimum_filter1d(floor, _EDGE_BINS, mode="wrap")
    if raggedness(link, profile, inside > max(2 * floor.min(), floor.max() / 8)) > _MOST_RAGGED:
        return True
    leakage = scipy.fft.irfft(scipy.fft.rfft(profile) * _side_lobes(link), len(profile))
    return bool(np.minimum(leakage, floor).sum() > _MOST_LEAKAGE * floor.sum())


@lru_cache(maxsize=32)
def _side_lobes(link: Link) -> Complex:
    """The transform of one path's profile, without its main lobe."""
    spread = delay_profile(link, np.ones((1, link.subcarriers), np.complex64))
    spread /= spread.sum()
    spread[np.arange(-_MAIN_LOBE_BINS, _MAIN_LOBE_BINS + 1)] = 0
    return np.asarray(scipy.fft.rfft(spread))
