"""The power of a snapshot, in one pass."""

import numpy as np

from tap_core.arrays import Complex, Floats
from tap_core.simd.jit import kernel
from tap_core.simd.lanes import WIDTH, load, real_product, spread, total

_RUN, _LEAST_ENERGY = 32 * WIDTH, 1e-22


def mean_power(h: Complex) -> float:
    """mean|h|² of a contiguous complex64 array, at any scale."""
    return sum_of_squares(frozen_rows(h)) / h.size


def frozen_rows(h: Complex) -> Complex:
    """A read-only view as [antenna, subcarrier]. Kernels that take it compile once, for writable input and not."""
    rows = h.reshape(-1, h.shape[-1])
    rows.setflags(False)
    return rows


@kernel
def sum_of_squares(rows: Complex) -> float:
    """Short runs are summed in float32, unless their squares could under- or overflow."""
    parts, energy = rows.reshape(-1).view(np.float32), 0.0
    done = len(parts) - len(parts) % _RUN
    for start in range(0, done, _RUN):
        squares = spread(0.0)
        for index in range(start, start + _RUN, 2 * WIDTH):
            squares += real_product(load(parts, index), load(parts, index))
        energy += total(squares)
    if not _LEAST_ENERGY < energy < np.inf:
        done, energy = 0, 0.0
    for part in parts[done:]:
        energy += np.float64(part) * np.float64(part)
    return energy


@kernel
def mean_powers(snapshots: Complex) -> Floats:
    """`mean_power` of each of many."""
    powers = np.empty(len(snapshots))
    for index in range(len(snapshots)):
        powers[index] = sum_of_squares(snapshots[index]) / snapshots[index].size
    return powers
