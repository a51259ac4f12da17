"""Entries that were not measured."""

from typing import NamedTuple

import numpy as np
import scipy.fft

from tap_core.arrays import Complex


class FirstDelays(NamedTuple):
    """Only the first `count` entries of the inverse DFT over subcarriers were measured, as in CsiNet's files."""

    count: int

    def part(self, h: Complex) -> Complex:
        """`h` [..., subcarrier] with its other delays set to zero."""
        return np.asarray(scipy.fft.fft(scipy.fft.ifft(h)[..., : self.count], h.shape[-1]))
