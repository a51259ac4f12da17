"""The remainder: taps with an amplitude at every antenna, for what rays describe badly.

Its coefficients are those of an orthonormal basis, so their errors simply add up. Over the tones, that basis is the
taps', made orthogonal in order of their distance from the first. Over the antennas it is theirs or their DFT beams',
turned by the first rows.
"""

from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.linalg

from tap_core.arrays import Complex, Floats, Ints
from tap_core.errors import TapError
from tap_core.format.coder import Coder, class_of, decide, number, signed, uniform
from tap_core.format.coefficients import Model, code_coefficients, mirror_of, pivot_of, reflect, retire
from tap_core.format.contexts import ABSENT
from tap_core.format.extension_contexts import GAP_BY_LAST, GAP_BY_LATTICE, GAP_BY_MEAN, HEAD, SIDE
from tap_core.format.lattices import MAX_POINTS
from tap_core.format.scene import CIRCLE
from tap_core.link import Link
from tap_core.simd.jit import in_place, inline, kernel

MAX_FINENESS, MAX_UPDATE_FINENESS = 15, 1
MAX_FREE_TAPS = 256
"""Taps between the bins have to be made orthogonal, which takes time."""
RANK = 16
"""How many rows turn the axes, in a remainder of low rank."""
RIDGE = 2.0**-20
"""Added to AᴴA, so that its condition number stays under 2²⁸ whatever the delays."""
LEAST_OCTAVE, OCTAVES = -104, 223


FLAT, LOW_RANK, STACKED = range(3)
"""A remainder's form. In all but the first, rows turn the axes; in the last, each stream of a tap is a row."""


class Remainder(NamedTuple):
    fineness: int
    """Delays lie on a lattice of span·2^fineness points."""
    first: int
    """The first tap's point."""
    offsets: Ints
    """[tap]: the points from the first tap. On each side of it, they move outwards."""
    beams: bool
    form: int
    step_index: int
    """The step is 2^(step_index / `step_points`)."""
    values: Ints
    """int32 [row, column, real or imaginary], in steps."""

    @property
    def octave(self) -> int:
        return self.step_index // step_points(self.values.size // 2)

    def delays(self, span: int) -> Ints:
        points = span << self.fineness
        return (self.first + self.offsets) % points * CIRCLE // points

    def amplitudes(self, link: Link) -> Complex:
        """complex128 [tap, stream, port]"""
        step = 2 ** (self.step_index / step_points(self.values.size // 2))
        rows = _unreflected(self.values, RANK * (self.form != FLAT), step).reshape(len(self.offsets), -1)
        if self.beams:
            rows = scipy.fft.ifft2(rows.reshape(-1, link.rows, link.cols), norm="ortho").reshape(rows.shape)
        if self.fineness:
            rows = scipy.linalg.blas.ztrsm(1, gram_factor(link, self.offsets / (link.span << self.fineness)), rows)
        return rows.reshape(len(rows), -1, link.ports)


class Anchor(NamedTuple):
    """Where the last tracked remainder began, and its step: the next is coded from there."""

    delay: int = 0
    octave: int | None = None


def step_points(entries: int) -> int:
    """Steps an octave: the more entries, the more bits hang on meeting the target exactly."""
    return 4 << min(max(entries.bit_length() - 1, 0) // 2, 5)


def gram_factor(link: Link, delays: Floats) -> Complex:
    """The upper R of RᴴR = AᴴA + RIDGE·I, as a mean over tones. `delays` are in periods."""
    tones = conjugate_tones(link.positions, delays)
    gram = scipy.linalg.blas.zherk(1 / link.subcarriers, tones.T, trans=0)
    gram[np.diag_indices(len(gram))] += RIDGE
    return np.asarray(scipy.linalg.lapack.zpotrf(gram, overwrite_a=True)[0])


@kernel
def conjugate_tones(positions: Ints, delays: Floats) -> Complex:
    """[subcarrier, tap]: Aᴴ, transposed, in double precision."""
    tones = np.empty((len(positions), len(delays)), np.complex128)
    turn, now = np.exp(2j * np.pi * delays), np.exp(2j * np.pi * delays * positions[0])
    place = positions[0]
    for tone in range(len(positions)):
        while place < positions[tone]:
            place += 1
            for tap in range(len(delays)):
                now[tap] *= turn[tap]
        for tap in range(len(delays)):
            tones[tone, tap] = now[tap]
    return tones


@kernel
def _unreflected(values: Ints, rank: int, step: float) -> Complex:
    height, width, _ = values.shape
    rows, mirrors = np.empty((height, width), np.complex128), np.zeros((min(rank, height), width), np.complex128)
    order, free = np.arange(width), width
    for row in range(height):
        for column in range(width):
            rows[row, column] = step * complex(values[row, column, 0], values[row, column, 1])
        pivot = pivot_of(values[row], order, free) if row < rank else -1
        if pivot >= 0:
            mirror_of(values[row], order, free, pivot, mirrors[row])
            free = retire(order, free, pivot)
    for row in range(len(mirrors) - 1, -1, -1):
        reflect(rows[row + 1 :], mirrors[row])
    return rows


def code_remainder(
    coder: Coder, link: Link, streams: int, anchor: Anchor | None, given: Remainder | None
) -> tuple[Remainder, Ints]:
    """Write `given`, or read one. Only an update of taps has an `anchor`. Also gives the sizes that were expected."""
    antennas, sites, update = streams * link.ports, link.rows * link.cols, int(anchor is not None)
    head = (len(given.offsets), given.fineness, int(given.beams), given.form) if given else (1, 0, 0, FLAT)
    taps, fineness, beams, form = _code_head(coder, head, link.span, (streams, link.ports, sites), update)
    stack = streams if form == STACKED else 1
    shape = taps * stack, antennas // stack
    offsets = given.offsets if given else np.zeros(taps, np.int64)
    values = given.values if given else np.zeros((*shape, 2), np.int32)
    delay, octave = anchor or Anchor()
    points = link.span << fineness
    start = (delay * points + CIRCLE // 2) // CIRCLE
    first = _code_delays(coder, given.first if given else 0, offsets, start, points, fineness, update)
    step = given.step_index if given else 0
    step = _code_step(coder, step, step_points(taps * antennas), octave is not None, octave or 0)
    model, sides = Model.fresh(shape[1], link.cols, sites, beams), (offsets < 0).astype(np.int64).repeat(stack)
    code_coefficients(coder, model, values, sides, RANK * (form != FLAT), expected := np.empty(shape, np.int32))
    return Remainder(fineness, first, offsets, bool(beams), form, step, values), expected


@in_place
def _code_head(
    coder: Coder, head: tuple[int, int, int, int], span: int, antennas: tuple[int, int, int], update: int
) -> tuple[int, int, int, int]:
    (taps, fineness, beams, form), (streams, ports, sites) = head, antennas
    taps = 1 + number(coder, taps - 1, (HEAD + update, 0), ABSENT, ABSENT)
    fineness = number(coder, fineness, (HEAD + 2 + update, 0), ABSENT, ABSENT)
    finest = MAX_UPDATE_FINENESS if update else MAX_FINENESS
    if fineness > finest or span << fineness > MAX_POINTS or taps > (min(span, MAX_FREE_TAPS) if fineness else span):
        raise TapError("the report's remainder is larger than its link allows: it is altered, or from another link")
    beams = int(sites > 1 and decide(coder, beams != 0, 0, (HEAD + 4, 0), ABSENT, ABSENT))
    if streams > 1 and ports > 1 and decide(coder, form == STACKED, 2, (HEAD + 4, 0), ABSENT, ABSENT):
        return taps, fineness, beams, STACKED
    turned = streams * ports > 1 and taps > 1 and decide(coder, form == LOW_RANK, 1, (HEAD + 4, 0), ABSENT, ABSENT)
    return taps, fineness, beams, LOW_RANK if turned else FLAT


@in_place
def _code_delays(coder: Coder, first: int, offsets: Ints, start: int, points: int, fineness: int, update: int) -> int:
    """Fills in `offsets`, and gives the first tap's point."""
    finer = 2 * max(fineness - 1, 0)
    apart = (first - start + points // 2) % points - points // 2
    first = (start + signed(coder, apart, (HEAD + 5 + update, finer), ABSENT, ABSENT)) % points
    after = before = side = 0
    last, mean = 1 << fineness >> 1, 16 << fineness >> 1
    for tap in range(1, len(offsets)):
        lead = min(class_of(abs(after - before) << 1 >> fineness), 7)
        side = int(decide(coder, offsets[tap] < 0, lead + 8 * (after < before), (SIDE + side, 0), ABSENT, ABSENT))
        gap = abs(offsets[tap]) - (before if side else after) - 1
        # The side that lags has further to go, since taps come in order of distance.
        least = max((after - before if side else before - after) - 1, 0)
        gap = least + number(
            coder,
            gap - least,
            (GAP_BY_LAST + _bins(last, fineness) if not least else GAP_BY_LAST + 7, finer),
            (GAP_BY_MEAN + _bins(mean >> 3, fineness), finer),
            (GAP_BY_LATTICE + min(fineness, 3), finer),
        )
        last = gap - least
        mean += (16 * min(last, 16 << fineness) - mean) >> 2
        after, before = (after, before + gap + 1) if side else (after + gap + 1, before)
        if after + before >= points:
            raise TapError("the report's taps go more than once around: it is altered, or from another link")
        offsets[tap] = -before if side else after
    return first


@inline
def _bins(gap: int, fineness: int) -> int:
    return min(class_of(gap << 1 >> fineness), 6)


@in_place
def _code_step(coder: Coder, index: int, points: int, follows: bool, last: int) -> int:
    octave = index // points
    if follows:
        octave = last + signed(coder, octave - last, (HEAD + 7, 0), ABSENT, ABSENT)
    else:
        octave = LEAST_OCTAVE + uniform(coder, octave - LEAST_OCTAVE, OCTAVES)
    if not 0 <= octave - LEAST_OCTAVE < OCTAVES:
        raise TapError("the report holds an impossible step: it is altered, or from another link")
    return octave * points + uniform(coder, index % points, points)
