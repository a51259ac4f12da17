"""An estimator's filter leaves noise that is symmetric over delay, so the side with no paths shows it on the other."""

import numpy as np
import scipy.fft
import scipy.ndimage
from numpy.typing import NDArray

from tap_core.arrays import Floats, Ints

_DEPTH = 30
"""Levels this many times below the crest are too uncertain to compare."""
_ZERO_LEAD = 0.05
"""A real filter's axis is delay 0. Another must match better by this much, in mean |log ratio| over the period."""


class Mirror:
    """For a profile [bin] of `noise` over a `white` floor, which channel may have raised near the rays' `peaks`."""

    def __init__(self, noise: Floats, white: float, peaks: Floats) -> None:
        self._noise, bins = np.maximum(noise, white), len(noise)
        levels = np.maximum(self._noise, noise.max() / _DEPTH)
        is_clear = peaks < levels

        def mismatch(images: Ints) -> float:
            return float(abs(np.log(levels / levels[images]))[is_clear & is_clear[images]].sum()) / bins

        likeliest = int(scipy.fft.irfft(scipy.fft.rfft(np.sqrt(self._noise - white)) ** 2, bins).argmax())
        about_zero, about_likeliest = ((twice_axis - np.arange(bins)) % bins for twice_axis in (0, likeliest))
        self._is_about_zero = mismatch(about_zero) < mismatch(about_likeliest) + _ZERO_LEAD
        self.images: Ints = about_zero if self._is_about_zero else about_likeliest
        """[bin]: where each one's mirror image lies."""
        self.is_revealed: NDArray[np.bool_] = ~is_clear & is_clear[self.images]
        """[bin]: whether it holds rays, and its image none."""

    def reflected(self) -> Floats:
        """[bin]: the noise at each one's image. An axis that had to be found may be a bin off."""
        reach = 1 if self._is_about_zero else 3
        return np.asarray(scipy.ndimage.maximum_filter1d(self._noise[self.images], reach, mode="wrap"))
