"""Quantising a remainder's beams."""

import math
from collections.abc import Callable

import numpy as np

from tap_core.arrays import Complex, Floats, Ints
from tap_core.format.gains import MAX_MAGNITUDE
from tap_core.format.lattices import phase_points
from tap_core.format.remainder import MAX_COARSENESS, STEP_POINTS, Remainder
from tap_core.format.scene import CIRCLE, polar
from tap_core.link import Link
from tap_core.rays.quantise import DEAD_ZONE, ROUND_UP
from tap_core.remainder.basis import Basis, Needs
from tap_core.simd.jit import kernel

_CLOSE_ENOUGH = 0.02
_NOISE_DEAD_ZONE = 1.7
"""In standard deviations of the noise. Weaker beams hold more noise than channel."""


class Quantiser:
    """Rounds one basis's beams. Steps include the snapshot's `scale`, and go by index, STEP_POINTS to an octave."""

    def __init__(self, link: Link, basis: Basis, needs: Needs, scale: float) -> None:
        self._basis, self._scale, self._lattice = basis, scale, link.span << basis.fineness
        self._beams = basis.beams.reshape(len(basis.beams), -1)
        pivots = basis.factor.diagonal().real if len(basis.factor) else np.ones(len(self._beams))
        self._coarseness = np.clip(np.rint(-4 * np.log2(pivots)), 0, MAX_COARSENESS).astype(np.int64)
        self._weight = link.rows * link.cols * (1 if len(basis.factor) else link.span / link.subcarriers)
        self._gain_noise = needs.noise / (self._beams.shape[1] * link.subcarriers * self._weight)
        unquantised = basis.residual - needs.noise
        self._allowed = max(needs.aim - unquantised, 0.05 * max(unquantised, needs.aim / 10))
        largest = float(np.abs(self._beams).max()) + 1e-12
        # With no beam rounded to zero, each adds step²/6.
        finest = max(
            3 * self._allowed / (self._beams.size * self._weight), self._gain_noise, (2 * largest / MAX_MAGNITUDE) ** 2
        )
        self._finest, self._coarsest = (
            round(math.log2(step * scale) * STEP_POINTS) for step in (finest**0.5, 2 * max(largest, finest**0.5))
        )

    def search(self, max_bits: float, bits_of: Callable[[Remainder], int]) -> Remainder | None:
        """The coarsest remainder that meets the aim, or else the finest that fits."""
        index = _last_under(lambda index: self._round(index)[2] / self._allowed, self._finest, self._coarsest)

        def size(index: int) -> float:
            found = self._remainder(index)
            return 1e-9 if found is None else bits_of(found) / max_bits

        if max_bits < math.inf and size(index) > 1:
            index = -_last_under(lambda negated: size(-negated), -self._coarsest, -index)
            if size(index) > 1:
                return None
        return self._remainder(index)

    def _round(self, index: int) -> tuple[Ints, Ints, float]:
        step = 2 ** (index / STEP_POINTS) / self._scale
        dead_zone = max(DEAD_ZONE, _NOISE_DEAD_ZONE * math.sqrt(self._gain_noise) / step)
        magnitudes, phases, error = _round(
            self._beams, self._basis.factor, step * 2 ** (self._coarseness / 4), dead_zone
        )
        return magnitudes, phases, self._weight * (error + 3 * self._gain_noise * np.count_nonzero(magnitudes)) + 1e-30

    def _remainder(self, index: int) -> Remainder | None:
        """Without the taps that round to nothing."""
        basis, (magnitudes, phases, _) = self._basis, self._round(index)
        kept = np.flatnonzero(magnitudes.any(axis=1))
        if not len(kept):
            return None
        kept = kept[np.argsort((basis.indices[kept] + self._lattice // 8) % self._lattice)]
        shape, delays = (len(kept), *basis.beams.shape[1:]), basis.indices[kept] * CIRCLE // self._lattice
        beams = magnitudes[kept].reshape(shape), phases[kept].reshape(shape)
        return Remainder(2 ** (index / STEP_POINTS), basis.fineness, delays, self._coarseness[kept], *beams)


def _last_under(ratio: Callable[[int], float], low: int, high: int) -> int:
    """About the last index at which a rising `ratio` is at most 1; `low` if there is none. It is near a power law."""
    index, below, above = min(low + STEP_POINTS // 2, (low + high) // 2), None, None
    while high - low > 1:
        excess = math.log2(ratio(index)) + _CLOSE_ENOUGH / 2
        if abs(excess) <= _CLOSE_ENOUGH / 2:
            return index
        low, below, high, above = (index, excess, high, above) if excess < 0 else (low, below, index, excess)
        guess = (
            index - excess * STEP_POINTS / 1.5
            if below is None or above is None
            else low - below * (high - low) / (above - below)
        )
        margin = max((high - low) // 16, 1)
        index = min(max(round(guess), low + (1 if above is None else margin)), high - margin)
    return low


@kernel
def _round(beams: Complex, factor: Complex, steps: Floats, dead_zone: float) -> tuple[Ints, Ints, float]:
    """Babai's nearest plane: each tap takes on what the later ones got wrong. Gives ‖R·(x − x̂)‖² too."""
    taps, count = beams.shape
    magnitudes, phases = np.zeros((taps, count), np.int32), np.zeros((taps, count), np.int32)
    misses, wanted, error = np.empty((len(factor), count), np.complex128), np.empty(count, np.complex128), 0.0
    for tap in range(taps - 1, -1, -1):
        pivot = factor[tap, tap].real if len(factor) else 1.0
        for beam in range(count):
            wanted[beam] = beams[tap, beam]
        for later in range(tap + 1, len(factor)):
            share = factor[tap, later] * (1 / pivot)
            for beam in range(count):
                wanted[beam] += share * misses[later, beam]
        for beam in range(count):
            size, value = math.sqrt(wanted[beam].real ** 2 + wanted[beam].imag ** 2) / steps[tap], 0j
            if size >= dead_zone:
                magnitude = int(min(size + ROUND_UP, MAX_MAGNITUDE))
                points = phase_points(magnitude)
                phase = round(math.atan2(wanted[beam].imag, wanted[beam].real) / (2 * math.pi) * points) % points
                magnitudes[tap, beam], phases[tap, beam] = magnitude, phase
                value = steps[tap] * polar(magnitude, phase)
            error += pivot**2 * ((wanted[beam] - value).real ** 2 + (wanted[beam] - value).imag ** 2)
            if len(factor):
                misses[tap, beam] = beams[tap, beam] - value
    return magnitudes, phases, error
