"""The remainder: taps whose amplitudes are coded beam by beam, for what rays describe badly."""

from typing import NamedTuple

import numpy as np
import scipy.fft

from tap_core.arrays import Complex, Floats, Ints
from tap_core.errors import TapError
from tap_core.format.coder import Coder, class_of, number, uniform
from tap_core.format.config import Config
from tap_core.format.contexts import ABSENT, BEAM_BY_EARLIER, BEAM_BY_MEAN, BEAM_BY_NEIGHBOURS, REMAINDER_HEAD
from tap_core.format.gains import around, code_magnitude
from tap_core.format.lattices import MAX_POINTS, phase_points
from tap_core.format.places import FIRST_TAP, code_delay, gap_place
from tap_core.format.scene import polar
from tap_core.format.syntax import code_size
from tap_core.simd.jit import inline, inner, kernel

MAX_FINENESS = 15
MAX_COARSENESS = 63
STEP_POINTS = 256


class Remainder(NamedTuple):
    """Taps in order of delay. Tap k's step is step·2^(coarseness[k]/4)."""

    step: float
    fineness: int
    """Delays lie on a lattice of span·2^fineness points."""
    delays: Ints
    coarseness: Ints
    magnitudes: Ints
    """[tap, branch, row, col], over the panel's DFT beams."""
    phases: Ints

    @property
    def amplitudes(self) -> Complex:
        """[tap, branch, row, col], over the panel's sites."""
        beams = _beams(self.magnitudes, self.phases, self.step * 2 ** (self.coarseness / 4))
        return np.asarray(scipy.fft.ifft2(beams, norm="forward", overwrite_x=True))


@kernel
def _beams(magnitudes: Ints, phases: Ints, steps: Floats) -> Complex:
    beams = np.empty(magnitudes.shape, np.complex128)
    for index in np.ndindex(magnitudes.shape):
        beams[index] = steps[index[0]] * polar(magnitudes[index], phases[index])
    return beams


@inner
def code_head(coder: Coder, span: int, taps: int, step: float, fineness: int) -> tuple[int, float, int]:
    taps = 1 + number(coder, taps - 1, (REMAINDER_HEAD, 0), ABSENT, ABSENT)
    fineness = uniform(coder, fineness, MAX_FINENESS + 1)
    if taps > span or span << fineness > MAX_POINTS:
        raise TapError("the report's remainder is larger than its link allows: it is altered, or from another link")
    return taps, code_size(coder, step, STEP_POINTS), fineness


@inner
def code_body(coder: Coder, config: Config, remainder: Remainder) -> None:
    taps, points = len(remainder.delays), config.span << remainder.fineness
    after, octave, coarseness, mean = 0, FIRST_TAP, 0, 0
    for tap in range(taps):
        place = gap_place(tap, taps)
        after, octave = code_delay(coder, config.span, remainder.delays[tap], points, after, octave, 0, place)
        by_lattice = (REMAINDER_HEAD + 1 + (remainder.fineness > 0), 0)
        coarseness = number(coder, remainder.coarseness[tap], by_lattice, ABSENT, ABSENT)
        if coarseness > MAX_COARSENESS:
            raise TapError("the report holds an impossible step: it is altered, or from another link")
        remainder.delays[tap], remainder.coarseness[tap] = after, coarseness
        mean = _code_tap(coder, remainder.magnitudes, remainder.phases, tap, mean)


@inner
def _code_tap(coder: Coder, magnitudes: Ints, phases: Ints, tap: int, mean: int) -> int:
    """`mean` is a running mean of the magnitudes, in 256ths."""
    _, branches, rows, cols = magnitudes.shape
    for branch in range(branches):
        beams = magnitudes[tap, branch]
        for row in range(rows):
            for col in range(cols):
                left = 256 * beams[row, col - 1] if col else mean
                above = 256 * beams[row - 1, col] if row else left
                earlier = mean
                if branch or tap:
                    earlier = 256 * (
                        magnitudes[tap, branch - 1, row, col] if branch else magnitudes[tap - 1, 0, row, col]
                    )
                magnitude = code_magnitude(
                    coder,
                    beams[row, col],
                    _expecting(BEAM_BY_NEIGHBOURS, (left + above) >> 1),
                    _expecting(BEAM_BY_EARLIER, earlier),
                    _expecting(BEAM_BY_MEAN, mean),
                )
                beams[row, col] = magnitude
                phases[tap, branch, row, col] = uniform(coder, phases[tap, branch, row, col], phase_points(magnitude))
                mean += (256 * magnitude - mean) >> 3
    return mean


@inline
def _expecting(first_row: int, expected: int) -> tuple[int, int]:
    """A context from an expected magnitude in 256ths. Small ones get rows of their own."""
    return around(first_row + min(class_of(expected >> 5), 14) // 2, class_of((expected + 128) >> 8))
