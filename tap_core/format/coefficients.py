"""The syntax of a remainder's coefficients: whole numbers on a trellis, in a matrix [row, column, real or imaginary].

Each is coded under the size that its row, its column and its neighbours lead one to expect. How far each of those is
trusted is learned on the way, in integers. The first rows may each turn the axes of the rows that follow, so that a
matrix of low rank ends in a few columns.
"""

from typing import NamedTuple

import numpy as np

from tap_core.arrays import Complex, Ints
from tap_core.errors import TapError
from tap_core.format.coder import ONE, Coder, class_of, number, weighted_bit
from tap_core.format.extension_contexts import VALUE_BY_PLACE, VALUE_BY_SIZE, VALUE_BY_TWIN
from tap_core.simd.jit import in_place, inline, inner

MAX_INDEX = (1 << 20) - 1
UNIT = 64
"""Sizes, |real| + |imaginary|, count in 1/UNIT of a step."""
NEXT_STATE = np.array([[(state >> 1) ^ 5 * (state & 1) ^ 2 * parity for parity in range(2)] for state in range(8)])
"""[state, the index's parity]: Ungerboeck's code. Even states hold even values, and odd ones odd values or 0."""

# The rates of learning and the antennas' first trust were found by a search on `tap_lab.captures`.
_HINTS = 6
_TRUST_IN_ANTENNAS, _TRUST_IN_BEAMS = (1000, 1000, 500, 500, 400, 500), (700, 700, 250, 1000, 600, 1000)
"""In 4096ths. A strong beam says more of its neighbours than a strong antenna does."""
_SHAPE = 256
_CENTRE = 8


class Model(NamedTuple):
    """What the entries so far have shown."""

    order: Ints
    """The columns: first the free ones, and then the pivots."""
    sizes: Ints
    """[column] in this row; −1 until it is known."""
    shapes: Ints
    """[3, column]: each column's share of the last few rows after the first tap, of those before it, and of all."""
    trust: Ints
    """[free or pivot, hint]"""
    hints: Ints
    cols: int
    sites: int
    beams: int

    @classmethod
    def fresh(cls, width: int, cols: int, sites: int, beams: int) -> "Model":
        trust = np.array([_TRUST_IN_BEAMS if beams else _TRUST_IN_ANTENNAS, _TRUST_IN_ANTENNAS])
        sizes, hints = np.empty(width, np.int64), np.empty(_HINTS, np.int64)
        return cls(np.arange(width), sizes, np.full((3, width), _SHAPE), trust, hints, cols, sites, beams)


@inline
def value_of(index: int, state: int) -> int:
    return 2 * index - (state & 1) if index else 0


@in_place
def code_coefficients(coder: Coder, model: Model, values: Ints, sides: Ints, rank: int, expected: Ints) -> None:
    """`sides` [row] are 1 for taps before the first. Each entry's guessed size goes into `expected`."""
    height, width, _ = values.shape
    order, state, free, free_level, pivot_level = model.order, 0, width, 16 * UNIT, 0
    for i in range(height):
        row, guesses, near = values[i], expected[i], model.shapes[sides[i]]
        age, inertia = min(class_of(i), 5) * 2 // 3, min(i, 3)
        for column in range(width):
            model.sizes[column] = -1
        state, total = _code_run(coder, model, row, order[:free], state, free_level, 0, age, near, guesses)
        free_level += (total - free_level * free) // (free + inertia)
        if free < width:
            state, part = _code_run(coder, model, row, order[free:], state, pivot_level, 1, age, near, guesses)
            pivot_level += (part - pivot_level * (width - free)) // (width - free + inertia)
            total += part
        _learn_shapes(model, near, total // width, i)
        pivot = pivot_of(row, order, free) if i < rank else -1
        if pivot >= 0:
            pivot_level = pivot_level or model.sizes[pivot]
            free = retire(order, free, pivot)


@inner
def _code_run(
    coder: Coder,
    model: Model,
    row: Ints,
    columns: Ints,
    state: int,
    level: int,
    pivots: int,
    age: int,
    near: Ints,
    expected: Ints,
) -> tuple[int, int]:
    """A row's free columns or its `pivots`, of about `level` in earlier rows. Gives the state, and Σ size."""
    sizes, far, hints, trust = model.sizes, model.shapes[2], model.hints, model.trust[pivots]
    near_mean = far_mean = total = near_total = far_total = 0
    for column in columns:
        near_mean, far_mean = near_mean + near[column], far_mean + far[column]
    near_mean, far_mean = near_mean // len(columns), far_mean // len(columns)
    place = 24 * (2 if pivots else model.beams) + 6 * age
    for seen, column in enumerate(columns):
        # Earlier rows count as one entry at first, and as less once this row speaks for itself.
        prior = 48 // (seen + 3) + 1
        mass = 16 * total + prior * level
        mean = mass // (16 * seen + prior)
        hints[0] = mass * near[column] // (16 * near_total + prior * near_mean)
        hints[1] = mass * far[column] // (16 * far_total + prior * far_mean)
        hints[2] = mean
        hints[3] = _size_or(sizes, column - 1, mean)
        hints[4] = _size_or(sizes, column - (model.cols if column % model.sites >= model.cols else 2), mean)
        hints[5] = _size_or(sizes, column - model.sites, mean)
        guess = 0
        for hint in range(_HINTS):
            guess += trust[hint] * hints[hint]
        expected[column] = guess = min(guess >> 12, 1 << 29)
        state = _code_entry(coder, row[column], state, guess, place + min(class_of(seen), 5))
        sizes[column] = size = UNIT * (abs(row[column, 0]) + abs(row[column, 1]))
        total, near_total, far_total = total + size, near_total + near[column], far_total + far[column]
        _learn_trust(trust, hints, size, guess)
    return state, total


@inline
def _code_entry(coder: Coder, entry: Ints, state: int, guess: int, place: int) -> int:
    """The real part, and then the imaginary. Gives the state."""
    centre = class_of((guess + 2 * UNIT) // (4 * UNIT)) - _CENTRE
    by_size, by_place = VALUE_BY_SIZE + 2 * min(max(class_of(guess) - 2, 0), 15), (VALUE_BY_PLACE + place, centre)
    by_twin = VALUE_BY_TWIN + 7 * ((guess >= UNIT) + (guess >= 4 * UNIT))
    for part in range(2):
        index = number(coder, (abs(entry[part]) + 1) >> 1, (by_size + (state & 1), centre), by_place, (by_twin, centre))
        if index > MAX_INDEX:
            raise TapError("the report holds an impossible amplitude: it is altered, or from another link")
        size, state = value_of(index, state), NEXT_STATE[state, index & 1]
        entry[part] = -size if index and weighted_bit(coder, entry[part] < 0, ONE // 2) else size
        by_twin += 1 + min(class_of(4 * UNIT * size // (guess + UNIT)), 5)
    return state


@inline
def _learn_trust(trust: Ints, hints: Ints, size: int, guess: int) -> None:
    """Each hint's weight grows by its share of the guess, times how far that fell short."""
    scale = (1 << 36) // (guess + UNIT // 2)
    surprise = min(((size - guess) * scale) >> 28, 512)
    for hint in range(_HINTS):
        share = min((((trust[hint] * hints[hint]) >> 12) * scale) >> 28, 256)
        trust[hint] = min(max(trust[hint] + ((trust[hint] * share * surprise + (1 << 16)) >> 17), 64), 8192)


@inline
def _size_or(sizes: Ints, column: int, otherwise: int) -> int:
    return int(sizes[column]) if column >= 0 and sizes[column] >= 0 else otherwise


@inline
def _learn_shapes(model: Model, near: Ints, mean: int, earlier_rows: int) -> None:
    """A weak row says little."""
    far, scale = model.shapes[2], (_SHAPE << 32) // (mean + UNIT // 16)
    weight = 256 * mean // (mean + UNIT // 2)
    far_weight = weight // min(earlier_rows + 1, 10)
    for column in range(len(near)):
        shape = 6 + (((model.sizes[column] + UNIT // 16) * scale) >> 32)
        near[column] += ((shape - near[column]) * weight) >> 8
        far[column] += ((shape - far[column]) * far_weight) >> 8
        if earlier_rows == 0:
            model.shapes[1, column] = near[column]


@inner
def pivot_of(row: Ints, order: Ints, free: int) -> int:
    """The largest of the `free` columns that lead `order`, or −1 if the row is too weak to show a direction."""
    pivot, largest, total = -1, 0, 0
    for column in order[:free]:
        size = abs(row[column, 0]) + abs(row[column, 1])
        total += size
        if size > largest:
            pivot, largest = column, size
    return pivot if free > 1 and total >= 2 * free else -1


@inner
def retire(order: Ints, free: int, pivot: int) -> int:
    """Move the pivot to just after the other free columns. Gives how many those are."""
    for place in range(free - 1):
        order[place] = order[place + (order[place] >= pivot)]
    order[free - 1] = pivot
    return free - 1


@inner
def mirror_of(row: Ints, order: Ints, free: int, pivot: int, mirror: Complex) -> None:
    """Householder's unit vector u, for which I − 2uuᴴ takes the row's free columns onto the pivot's axis."""
    energy = 0.0
    for column in range(len(mirror)):
        mirror[column] = 0
    for column in order[:free]:
        mirror[column] = complex(row[column, 0], row[column, 1])
        energy += mirror[column].real ** 2 + mirror[column].imag ** 2
    length, largest = energy**0.5, abs(mirror[pivot])
    mirror[pivot] *= 1 + length / largest
    scale = (2 * length * (length + largest)) ** -0.5
    for column in range(len(mirror)):
        mirror[column] *= scale


@inner
def reflect(rows: Complex, mirror: Complex) -> None:
    for row in rows:
        along = 0j
        for column in range(len(mirror)):
            along += mirror[column].conjugate() * row[column]
        for column in range(len(mirror)):
            row[column] -= 2 * along * mirror[column]
