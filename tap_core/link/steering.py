"""A plane wave's pattern over the panel."""

import numpy as np

from tap_core.arrays import Complex, Floats, Ints
from tap_core.simd.jit import kernel


@kernel
def sum_rays(rows: int, cols: int, u: Floats, v: Floats, gains: Complex, taps: Ints, count: int) -> Complex:
    """X[tap, branch, row, col] = Σ gains[ray, branch]·exp(j2π(u·col + v·row)), over the rays of each of `count` taps.

    `u`, `v` and `taps` are [ray]. Angles are in turns from one element to the next, and elements count from the centre.
    """
    amplitudes = np.zeros((count, gains.shape[1], rows, cols), np.complex128)
    along = np.empty(cols, np.complex128)
    for ray in range(len(taps)):
        across, down = np.exp(2j * np.pi * u[ray]), np.exp(2j * np.pi * v[ray])
        along[0] = np.exp(-1j * np.pi * (u[ray] * (cols - 1) + v[ray] * (rows - 1)))
        for col in range(1, cols):
            along[col] = along[col - 1] * across
        for branch in range(gains.shape[1]):
            gain = gains[ray, branch]
            for row in range(rows):
                for col in range(cols):
                    amplitudes[taps[ray], branch, row, col] += gain * along[col]
                gain *= down
    return amplitudes


def steering(rows: int, cols: int, u: Floats, v: Floats) -> Complex:
    """[ray, site]: the pattern of each ray by itself."""
    count, (u, v) = len(u), np.array([u, v], float)
    return sum_rays(rows, cols, u, v, np.ones((count, 1), complex), np.arange(count), count).reshape(count, rows * cols)
