"""Format 1's remainder, which is only read: taps with a magnitude and a phase for each of the panel's DFT beams."""

import numpy as np
import scipy.fft

from tap_core.arrays import Complex, Ints
from tap_core.errors import TapError
from tap_core.format.coder import Coder, class_of, finish, number, uniform
from tap_core.format.config import Config
from tap_core.format.contexts import ABSENT, BEAM_BY_EARLIER, BEAM_BY_MEAN, BEAM_BY_NEIGHBOURS, REMAINDER_HEAD
from tap_core.format.gains import around, code_magnitude
from tap_core.format.lattices import MAX_POINTS, phase_points
from tap_core.format.places import FIRST_TAP, code_delay, gap_place
from tap_core.format.scene import polar
from tap_core.format.syntax import code_size
from tap_core.simd.jit import in_place, inline, inner

_FINENESSES = 16
_MAX_COARSENESS = 63
_STEP_POINTS = 256


def read(coder: Coder, config: Config, branches: int) -> tuple[Ints, Complex]:
    """The rest of the payload, as delays and amplitudes [tap, stream, port]."""
    taps, step, fineness = _read_head(coder, config.span)
    shape = taps, branches, config.rows, config.cols
    delays, beams = np.zeros(taps, np.int64), np.zeros(shape, complex)
    _read_taps(coder, config.span, fineness, step, delays, np.zeros(shape, np.int32), beams)
    amplitudes = scipy.fft.ifft2(beams, norm="forward", overwrite_x=True)
    return delays, amplitudes.reshape(taps, branches // config.pols, -1)


@in_place
def _read_head(coder: Coder, span: int) -> tuple[int, float, int]:
    taps = 1 + number(coder, 0, (REMAINDER_HEAD, 0), ABSENT, ABSENT)
    fineness = uniform(coder, 0, _FINENESSES)
    if taps > span or span << fineness > MAX_POINTS:
        raise TapError("the report's remainder is larger than its link allows: it is altered, or from another link")
    return taps, code_size(coder, 1.0, _STEP_POINTS), fineness


@in_place
def _read_taps(
    coder: Coder, span: int, fineness: int, step: float, delays: Ints, magnitudes: Ints, beams: Complex
) -> None:
    after, octave, mean = 0, FIRST_TAP, 0
    for tap in range(len(delays)):
        after, octave = code_delay(coder, span, 0, span << fineness, after, octave, 0, gap_place(tap, len(delays)))
        coarseness = number(coder, 0, (REMAINDER_HEAD + 1 + (fineness > 0), 0), ABSENT, ABSENT)
        if coarseness > _MAX_COARSENESS:
            raise TapError("the report holds an impossible step: it is altered, or from another link")
        delays[tap] = after
        mean = _read_tap(coder, magnitudes, beams, tap, step * 2 ** (coarseness / 4), mean)
    finish(coder)


@inner
def _read_tap(coder: Coder, magnitudes: Ints, beams: Complex, tap: int, step: float, mean: int) -> int:
    """`mean` is a running mean of the magnitudes, in 256ths."""
    _, branches, rows, cols = magnitudes.shape
    for branch in range(branches):
        own = magnitudes[tap, branch]
        for row in range(rows):
            for col in range(cols):
                left = 256 * own[row, col - 1] if col else mean
                above = 256 * own[row - 1, col] if row else left
                earlier = mean
                if branch or tap:
                    before = magnitudes[tap, branch - 1] if branch else magnitudes[tap - 1, 0]
                    earlier = 256 * before[row, col]
                own[row, col] = magnitude = code_magnitude(
                    coder,
                    0,
                    _expecting(BEAM_BY_NEIGHBOURS, (left + above) >> 1),
                    _expecting(BEAM_BY_EARLIER, earlier),
                    _expecting(BEAM_BY_MEAN, mean),
                )
                beams[tap, branch, row, col] = step * polar(magnitude, uniform(coder, 0, phase_points(magnitude)))
                mean += (256 * magnitude - mean) >> 3
    return mean


@inline
def _expecting(first_row: int, expected: int) -> tuple[int, int]:
    """A context from an expected magnitude in 256ths. Small ones get rows of their own."""
    return around(first_row + min(class_of(expected >> 5), 14) // 2, class_of((expected + 128) >> 8))
