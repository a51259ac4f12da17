"""Trellis-coded quantisation of a remainder's coefficients, by Viterbi's search for the least error + price·bits."""

import math

import numpy as np

from tap_core.arrays import Complex, Floats, Ints
from tap_core.format.coefficients import MAX_INDEX, NEXT_STATE, mirror_of, pivot_of, reflect, retire, value_of
from tap_core.simd.jit import inline, inner, kernel

_STATES = len(NEXT_STATE)
_EARLIER = np.ascontiguousarray(np.argsort(NEXT_STATE, axis=0))
"""[state, parity]: the state that leads to it."""
_NEVER = 1e30


@kernel
def round_rows(rows: Complex, step: float, rank: int, slopes: Floats, price: float) -> tuple[Ints, float, int]:
    """Values [row, column, 2] for rows [row, column]; their error in steps²; and how many entries are not 0.

    Each further unit of an entry's index takes `slopes` [row, column] nats, and a nat is worth `price` steps².
    """
    height, width = rows.shape
    wanted, values = rows * (1 / step), np.zeros((height, width, 2), np.int32)
    indices, choices = np.empty((2 * rows.size, 4), np.int32), np.empty(2 * rows.size, np.uint8)
    order, mirror, costs = np.arange(width), np.empty(width, np.complex128), np.empty((2, _STATES))
    state, free, first = 0, width, 0
    while first < height:
        # A row that may turn the axes has to be settled before the next can be looked at.
        stop = first + 1 if first < rank and free > 1 else height
        costs[0] = _NEVER
        costs[0, state] = 0
        _search(wanted[first:stop], slopes[first:stop], order, price, costs, indices, choices)
        state = int(np.argmin(costs[0]))
        _trace(wanted[first:stop], order, state, indices, choices, values[first:stop])
        pivot = pivot_of(values[first], order, free) if first < rank else -1
        if pivot >= 0:
            mirror_of(values[first], order, free, pivot, mirror)
            reflect(wanted[stop:], mirror)
            free = retire(order, free, pivot)
        first = stop
    error, used = 0.0, 0
    for row in range(height):
        for column in range(width):
            real, imag = values[row, column, 0], values[row, column, 1]
            error += (wanted[row, column].real - real) ** 2 + (wanted[row, column].imag - imag) ** 2
            used += real != 0 or imag != 0
    return values, error, used


@inner
def _search(
    wanted: Complex, slopes: Floats, order: Ints, price: float, costs: Floats, indices: Ints, choices: Ints
) -> None:
    """Carries costs[0, state] through the rows. Each number gets its best index in each of the four subsets."""
    sample = 0
    for row in range(len(wanted)):
        for column in order:
            slope = price * slopes[row, column]
            for part in range(2):
                size = min(abs(wanted[row, column].imag if part else wanted[row, column].real), 2 * MAX_INDEX - 4)
                even = _nearest(size, 0, slope, price, indices[sample])
                odd = _nearest(size, 1, slope, price, indices[sample])
                chosen = 0
                for state in range(_STATES):
                    by_0, by_1 = _EARLIER[state, 0], _EARLIER[state, 1]
                    cost_0 = costs[part, by_0] + (odd[0] if by_0 & 1 else even[0])
                    cost_1 = costs[part, by_1] + (odd[1] if by_1 & 1 else even[1])
                    costs[1 - part, state] = min(cost_0, cost_1)
                    chosen |= (cost_1 < cost_0) << state
                choices[sample] = chosen
                sample += 1


@inline
def _nearest(size: float, odd: int, slope: float, price: float, indices: Ints) -> tuple[float, float]:
    """The costs of the best index of each parity, in one of the two quantisers."""
    below = int((size + odd) / 2)
    index_0, index_1 = (below + 1) & ~1, below | 1
    sign = price * math.log(2)
    cost_0 = (size - (2 * index_0 - odd)) ** 2 + slope * (index_0 - 0.25 * odd) + sign
    cost_1 = (size - (2 * index_1 - odd)) ** 2 + slope * (index_1 - 0.25 * odd) + sign
    zero = index_0 == 0 or size * size < cost_0
    indices[2 * odd], indices[2 * odd + 1] = 0 if zero else index_0, index_1
    return size * size if zero else cost_0, cost_1


@inner
def _trace(wanted: Complex, order: Ints, state: int, indices: Ints, choices: Ints, values: Ints) -> None:
    """Follows the best path back from its last `state`."""
    sample = 2 * wanted.size
    for row in range(len(wanted) - 1, -1, -1):
        for column in order[::-1]:
            for part in range(1, -1, -1):
                sample -= 1
                parity = (choices[sample] >> state) & 1
                state = _EARLIER[state, parity]
                size = value_of(indices[sample, 2 * (state & 1) + parity], state)
                negative = (wanted[row, column].imag if part else wanted[row, column].real) < 0
                values[row, column, part] = -size if negative else size
