"""Telling coloured noise from a dense channel, in what rays leave.

A radio's noise is seldom quite white: estimates are smoothed across tones, and band edges are equalised.
"""

from typing import NamedTuple

import numpy as np
import scipy.fft

from tap_core.arrays import Complex

_STRETCHES = 12
_LEAST_SAMPLES = 48
_MOST_TILT = 16
_MOST_CORRELATION = 2.5
"""Times what independent antennas show by chance."""


class Colour(NamedTuple):
    """The quietest and the loudest stretch of delays, relative to the mean."""

    floor: float
    peak: float


def noise_colour(left: Complex) -> Colour | None:
    """None unless `left` [antenna, subcarrier] is spread over all delays, and shared by no two antennas."""
    antennas, tones = left.shape
    if antennas < 4 or left.size < _STRETCHES * _LEAST_SAMPLES:
        return None
    left = left.astype(complex)
    profile = (np.abs(scipy.fft.ifft(left * np.hanning(tones))) ** 2).sum(axis=0)
    levels = np.array([stretch.mean() for stretch in np.array_split(profile, _STRETCHES)])
    if levels.max() >= _MOST_TILT * levels.min():
        return None
    unit = left / (np.linalg.norm(left, axis=1, keepdims=True) + 1e-300)
    neighbours = np.abs([(unit * np.roll(unit, apart, axis=0).conj()).sum(axis=1) for apart in (1, 2, 3)]) ** 2
    if neighbours.mean() * tones > _MOST_CORRELATION:
        return None
    return Colour(float(levels.min() / levels.mean()), float(levels.max() / levels.mean()))
