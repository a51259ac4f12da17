"""A range coder whose calls both write and read: each takes a value and returns one.

A writer returns the value that it was given, and a reader ignores it. So the syntax is written once.
All of it is integer arithmetic.
"""

from typing import NamedTuple

import numpy as np

from tap_core.arrays import Ints
from tap_core.errors import TapError
from tap_core.format.contexts import COLUMNS, MAX_ANGLE_BINS, ROWS
from tap_core.simd.jit import inline, inner
from tap_core.simd.records import Record, array


class CoderState(Record):
    weights: Ints = array(np.int32, ROWS, COLUMNS)  # logits, in units of 2^−16
    density: Ints = array(np.int32, MAX_ANGLE_BINS)
    cumulative: Ints = array(int, MAX_ANGLE_BINS + 1)
    low: int  # a writer's lower bound; a reader's distance above it
    range: int
    position: int  # bytes shifted out so far
    rate: int  # of learning, in units of 2^−12
    writing: bool


ONE = 1 << 16
_TOP, _BOTTOM = 1 << 32, 1 << 24
_WIDEST_UNIFORM = 1 << 12
_LOGIT_LIMIT = 8 * ONE
_KNOT_BITS = 15
_SIGMOID = np.rint(ONE / (1 + np.exp(-np.arange(-16, 18) / 2))).astype(np.int64)
_LAST_CLASS = 47

Context = tuple[int, int]
"""A row of weights, and the class that falls on its first column."""


class Coder(NamedTuple):
    state: CoderState
    data: Ints
    """The payload. A writer counts, but does not store, what would not fit."""


@inner
def start(coder: Coder, writing: bool) -> None:
    state = coder.state
    state.writing, state.low, state.range, state.position = writing, 0, _TOP, 0
    if not writing:
        for position in range(4):
            state.low = (state.low << 8) | _byte(coder, position)


@inner
def finish(coder: Coder) -> int:
    """End the payload with the one byte that any interval needs, and give its length."""
    state = coder.state
    if state.writing:
        state.low += _BOTTOM - 1
        _emit(coder)
    elif state.position + 1 != len(coder.data) or state.low >= _BOTTOM:
        raise TapError("the report does not end where it should: it is cut, altered, or from another link")
    return int(state.position + 1)


@inline
def _byte(coder: Coder, position: int) -> int:
    return int(np.int64(coder.data[position])) if position < len(coder.data) else 0


@inner
def _emit(coder: Coder) -> None:
    state, data = coder.state, coder.data
    if state.position < len(data):
        data[state.position] = (state.low >> 24) & 0xFF
        earlier, carry = state.position - 1, state.low >> 32
        while carry:
            data[earlier] = (data[earlier] + 1) & 0xFF
            earlier, carry = earlier - 1, int(data[earlier] == 0)


@inline
def _narrow(coder: Coder, offset: int, width: int) -> None:
    state = coder.state
    state.low += offset if state.writing else -offset
    state.range = width
    if width < _BOTTOM:
        _widen(coder)


@inner
def _widen(coder: Coder) -> None:
    state = coder.state
    while state.range < _BOTTOM:
        if state.writing:
            _emit(coder)
            state.low = (state.low & (_BOTTOM - 1)) << 8
        elif state.position + 1 < len(coder.data):
            state.low = (state.low << 8) | _byte(coder, state.position + 4)
        else:
            raise TapError("the report ends too soon: it is cut, altered, or from another link")
        state.range <<= 8
        state.position += 1


@inline
def weighted_bit(coder: Coder, bit: bool, chance: int) -> bool:
    """A bit that is set with probability chance / ONE."""
    state = coder.state
    split = (state.range >> 16) * chance
    if not state.writing:
        bit = state.low < split
    _narrow(coder, 0 if bit else split, split if bit else state.range - split)
    return bit


@inner
def code_share(coder: Coder, first: int, stop: int) -> None:
    """The first symbol, which a reader knows already: the first byte lies in range(first, stop)."""
    _narrow(coder, first << 24, (stop - first) << 24)


@inner
def uniform(coder: Coder, value: int, count: int) -> int:
    """One of `count` equally likely values."""
    state, base = coder.state, 0
    while count > 1:
        shift = 0
        while (count - 1) >> shift >= _WIDEST_UNIFORM:
            shift += 1
        buckets = ((count - 1) >> shift) + 1
        width = state.range // buckets
        bucket = (value - base) >> shift if state.writing else state.low // width
        if bucket >= buckets:
            raise TapError("the report holds an impossible value: it is altered, or from another link")
        _narrow(coder, bucket * width, width)
        base += bucket << shift
        count = min(1 << shift, count - (bucket << shift))
    return base


@inner
def decide(coder: Coder, bit: bool, step: int, a: Context, b: Context, c: Context) -> bool:
    """A bit whose logit is the sum of three weights, which then learn from it."""
    state = coder.state
    first, second, third = _weight(a, step), _weight(b, step), _weight(c, step)
    logit = np.int64(state.weights[first]) + state.weights[second] + state.weights[third]
    place = np.uint64(min(max(logit, -_LOGIT_LIMIT), _LOGIT_LIMIT) + _LOGIT_LIMIT)
    knot, fraction = place >> np.uint64(_KNOT_BITS), np.int64(place) & ((1 << _KNOT_BITS) - 1)
    below = _SIGMOID[knot]
    chance = below + ((_SIGMOID[knot + np.uint64(1)] - below) * fraction >> _KNOT_BITS)
    bit = weighted_bit(coder, bit, chance)
    if abs(logit) < _LOGIT_LIMIT or bit != (logit > 0):
        change = ((ONE * bit - chance) * state.rate + 2048) >> 12
        state.weights[first] += change
        state.weights[second] += change
        state.weights[third] += change
        state.weights[0, 0] = 0  # where an absent context points
    return bit


@inline
def _weight(context: Context, step: int) -> tuple[np.uint64, np.uint64]:
    return np.uint64(context[0]), np.uint64(min(max(step - context[1], 0), COLUMNS - 1))


@inline
def class_floor(size_class: int) -> int:
    """The least value of a class: 0, 1, 2, 3, 4, 6, 8, 12, 16, …"""
    return size_class if size_class < 4 else (2 + (size_class & 1)) << ((size_class >> 1) - 1)


@inner
def class_of(value: int) -> int:
    halvings = 0
    while value >= 4:
        value, halvings = value >> 1, halvings + 1
    return value + 2 * halvings


@inner
def number(coder: Coder, value: int, a: Context, b: Context, c: Context) -> int:
    """A whole number below 2^24: its class in unary, then its place in the class."""
    size_class = 0
    while size_class < _LAST_CLASS and decide(coder, value >= class_floor(size_class + 1), size_class, a, b, c):
        size_class += 1
    floor = class_floor(size_class)
    return floor if size_class < 4 else floor + uniform(coder, value - floor, class_floor(size_class + 1) - floor)


@inner
def signed(coder: Coder, value: int, a: Context, b: Context, c: Context) -> int:
    size = number(coder, abs(value), a, b, c)
    return -size if size and weighted_bit(coder, value < 0, ONE // 2) else size
