"""The power of a snapshot, in one pass."""

import numpy as np

from tap_core.arrays import Complex, Floats
from tap_core.simd.jit import kernel


def mean_power(h: Complex) -> float:
    """mean|h|² of a contiguous complex64 array, in float64, where no scale under- or overflows."""
    return sum_of_squares(frozen_rows(h).view(np.float32).ravel()) / h.size


def frozen_rows(h: Complex) -> Complex:
    """A read-only view as [antenna, subcarrier]. Kernels that take it compile once, for writable input and not."""
    rows = h.reshape(-1, h.shape[-1])
    rows.flags.writeable = False
    return rows


@kernel
def sum_of_squares(parts: Floats) -> float:
    energy = 0.0
    for index in range(len(parts)):
        energy += np.float64(parts[index]) * np.float64(parts[index])
    return energy


@kernel
def mean_powers(snapshots: Complex) -> Floats:
    """`mean_power` of each of many."""
    powers = np.empty(len(snapshots))
    for index in range(len(snapshots)):
        powers[index] = sum_of_squares(snapshots[index].reshape(-1).view(np.float32)) / snapshots[index].size
    return powers
