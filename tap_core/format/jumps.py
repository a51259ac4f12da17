"""Jumps: how a radio's timing, gain and phase have moved since the last report.

A jump is shared by the link, by a stream, by a port, or is one pair's own. The members of these four groups lie in
one list, in that order, and the gain of a stream and a port is the product of its four.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from tap_core.arrays import Complex, Ints
from tap_core.errors import TapError
from tap_core.format.coder import Coder, class_floor, class_of, number, signed, uniform
from tap_core.format.contexts import ABSENT
from tap_core.format.extension_contexts import JUMP_BY_MEAN, JUMP_MODE, JUMP_SIZE, PRECISION, SHIFT
from tap_core.simd.jit import in_place, inline, inner, kernel

LINK, STREAMS, PORTS, PAIRS = GROUPS = range(4)
STILL, SLIGHT, QUARTERS, FREE = range(4)
"""A group's mode: it has no jumps; or its phases lie near 0, near a quarter turn, or anywhere."""
MAX_PRECISION = 30
_USUAL_PRECISION = 7


class Jumps(NamedTuple):
    precision: int
    shift: int
    """Of all delays, in 1/`shift_points` of a period."""
    modes: Ints
    """[group]"""
    values: Ints
    """[member, gain or phase]: the jump's logarithm, in units of 2π / `circle_points`."""

    def gains(self, streams: int, ports: int) -> Complex:
        return gains_of(self.values, self.precision, streams, ports)


NO_JUMPS = Jumps(_USUAL_PRECISION, 0, np.full(len(GROUPS), -1), np.zeros((0, 2), np.int64))
"""Stands for the last jumps, where there were none."""


@inline
def members(group: int, streams: int, ports: int) -> tuple[int, int]:
    """The first, and how many. A group that another one covers has none."""
    own = streams * (streams > 1), ports * (ports > 1), streams * ports * (streams > 1 and ports > 1)
    first = (group > LINK) + own[0] * (group > STREAMS) + own[1] * (group > PORTS)
    return first, own[group - 1] if group else 1


@inline
def member_of(group: int, stream: int, port: int, ports: int) -> int:
    """Counted from the group's first."""
    return (0, stream, port, stream * ports + port)[group]


@inline
def circle_points(precision: int, count: int) -> int:
    """The more members a group has, the less each matters."""
    return 4 * class_floor(max(precision - class_of(count) // 2, 1))


@kernel
def shift_points(precision: int, span: int) -> int:
    return span * class_floor(precision)


@kernel
def gains_of(values: Ints, precision: int, streams: int, ports: int) -> Complex:
    """[stream, port]"""
    gains, own = np.ones((streams, ports), np.complex128), np.ones(len(values), np.complex128)
    for group in range(PAIRS + 1):
        first, count = members(group, streams, ports)
        unit = 2 * math.pi / circle_points(precision, count)
        for member in range(first, first + count):
            if values[member, 0] or values[member, 1]:
                own[member] = cmath.exp(unit * complex(values[member, 0], values[member, 1]))
        for stream in range(streams if count else 0):
            for port in range(ports):
                gains[stream, port] *= own[first + member_of(group, stream, port, ports)]
    return gains


def code_jumps(coder: Coder, streams: int, ports: int, last: Jumps, of_rays: bool, given: Jumps | None) -> Jumps:
    """Write `given`, or read. An update of rays has no shift, and no jumps for its ports."""
    blank = np.zeros(len(GROUPS), np.int64), np.zeros((1 + streams + ports + streams * ports, 2), np.int64)
    precision, shift, modes, values = given or Jumps(1, 0, *blank)
    past = last.precision, last.shift, last.modes
    precision, shift = _code_jumps(coder, precision, shift, modes, values, streams, ports, past, of_rays)
    return Jumps(precision, shift, modes, values)


@in_place
def _code_jumps(
    coder: Coder,
    precision: int,
    shift: int,
    modes: Ints,
    values: Ints,
    streams: int,
    ports: int,
    past: tuple[int, int, Ints],
    of_rays: bool,
) -> tuple[int, int]:
    last_precision, last_shift, last_modes = past
    known = last_modes[LINK] >= 0
    precision = last_precision + signed(coder, precision - last_precision, (PRECISION + known, 0), ABSENT, ABSENT)
    if not 1 <= precision <= MAX_PRECISION:
        raise TapError("the report holds an impossible precision: it is altered, or from another link")
    if not of_rays:
        # Where timing jitters, shifts are about a bin; where it does not, they are 0.
        by_past = (SHIFT + 1 + (last_shift != 0), precision - 8 if last_shift else 0) if known else (SHIFT, 0)
        shift = signed(coder, shift, by_past, ABSENT, ABSENT)
    for group in range(PAIRS + 1):
        first, count = members(group, streams, ports)
        if count and (group <= STREAMS or not of_rays):
            mode = number(coder, modes[group], (JUMP_MODE + 5 * group + 1 + last_modes[group], 0), ABSENT, ABSENT)
            if mode > FREE:
                raise TapError("the report holds an impossible jump: it is altered, or from another link")
            modes[group] = mode
            if mode != STILL:
                _code_group(coder, values[first : first + count], group, mode, circle_points(precision, count))
    return precision, shift


@inner
def _code_group(coder: Coder, values: Ints, group: int, mode: int, points: int) -> None:
    quarter, gain_mean, phase_mean = points // 4, 8, 8
    for member in range(len(values)):
        gain, gain_mean = _code_small(coder, values[member, 0], JUMP_SIZE + 2 * group, gain_mean)
        if abs(gain) > 2 * points:
            raise TapError("the report holds an impossible jump: it is altered, or from another link")
        phase = values[member, 1]
        if mode != SLIGHT and group != LINK and member == 0:
            phase = 0  # the others are taken against this one
        elif mode == FREE:
            phase = uniform(coder, phase % points, points)
        else:
            nearest = (phase + quarter // 2) // quarter if mode == QUARTERS else 0
            rest, nearest = phase - nearest * quarter, uniform(coder, nearest % 4, 4 if mode == QUARTERS else 1)
            rest, phase_mean = _code_small(coder, rest, JUMP_SIZE + 2 * group + 1, phase_mean)
            phase = nearest * quarter + rest
        values[member, 0], values[member, 1] = gain, phase


@inline
def _code_small(coder: Coder, value: int, row: int, mean: int) -> tuple[int, int]:
    """`mean` follows the sizes, in 16ths."""
    value = signed(coder, value, (row, 0), (JUMP_BY_MEAN + min(class_of(mean >> 1) * 2 // 3, 7), 0), ABSENT)
    return value, mean + ((16 * min(abs(value), 16) - mean) >> 2)
