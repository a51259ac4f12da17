"""Picking taps from a lattice by orthogonal least squares: each is the one that removes most of what is left."""

import math

import numpy as np

from tap_core.arrays import Complex, Floats, Ints
from tap_core.format.remainder import RIDGE
from tap_core.simd.jit import inline, kernel

_HANDICAP = 3e-3
"""Added to the norm of a candidate's new part, so that taps do not crowd where others would do as well."""


@kernel
def pick_taps(
    spectrum: Complex, points: Ints, overlaps: Complex, most: int, excess: float, least_gain: float
) -> tuple[Ints, Floats]:
    """The picks, as places in `points`, and the energy that each removed.

    `spectrum` [antenna, candidate] is AᴴH at those points, and overlaps[a − b] the mean over tones of conj(A_a)·A_b.
    Once the picks have removed `excess`, it stops at one that is under the mean of what they removed beyond that.
    """
    antennas, count = spectrum.shape
    # Real and imaginary parts lie apart, so that the loops over candidates vectorise.
    left, factor = np.empty((antennas, 2, count)), np.empty((most, 2, count))
    norms, energies = np.full(count, 1 + RIDGE), np.zeros(count)
    picks, gains = np.empty(most, np.int64), np.empty(most)
    for antenna in range(antennas):
        for place in range(count):
            value = spectrum[antenna, place]
            left[antenna, 0, place], left[antenna, 1, place] = value.real, value.imag
            energies[place] += value.real**2 + value.imag**2
    for tap in range(most):
        pick, best = 0, 0.0
        for place in range(count):
            merit = energies[place] / (norms[place] + _HANDICAP)
            if merit > best and norms[place] > 30 * RIDGE:
                pick, best = place, merit
        gain = energies[pick] / norms[pick] if best else 0.0
        if not gain or (tap and gain < max(least_gain, -0.5 * excess / tap)):
            return picks[:tap], gains[:tap]
        picks[tap], gains[tap], excess = pick, gain, excess - gain
        row, scale = factor[tap], 1 / math.sqrt(norms[pick])
        for place in range(count):
            overlap = overlaps[points[place] - points[pick]]
            row[0, place], row[1, place] = overlap.real, overlap.imag
        for earlier in range(tap):
            _subtract(row, factor[earlier], factor[earlier, 0, pick], -factor[earlier, 1, pick])
        for place in range(count):
            row[0, place], row[1, place] = scale * row[0, place], scale * row[1, place]
            norms[place] -= row[0, place] ** 2 + row[1, place] ** 2
            energies[place] = 0
        norms[pick] = 0
        for antenna in range(antennas):
            part = left[antenna]
            _subtract(part, row, scale * part[0, pick], scale * part[1, pick])
            for place in range(count):
                energies[place] += part[0, place] ** 2 + part[1, place] ** 2
    return picks, gains


@inline
def _subtract(target: Floats, source: Floats, real: float, imag: float) -> None:
    """target −= source·(real + j·imag), both [real or imaginary, candidate]"""
    target_real, target_imag, source_real, source_imag = target[0], target[1], source[0], source[1]
    for place in range(len(target_real)):
        x, y = source_real[place], source_imag[place]
        target_real[place] -= x * real - y * imag
        target_imag[place] -= x * imag + y * real
