"""Taps with a free amplitude at every antenna, found by variable projection.

For given delays the amplitudes are X̂ = (AᴴA + λI)⁻¹AᴴH. The delays move jointly by damped Gauss–Newton,
and new ones come from the peaks of what is left.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy.fft

from tap_core.arrays import Complex, Floats
from tap_core.delays.grid import overlap_series
from tap_core.delays.spectrum import fill_spectrum, locate, slope_at, value_at
from tap_core.delays.view import Intake, View
from tap_core.format.rebuild import rebuild
from tap_core.link import Link
from tap_core.simd.jit import kernel
from tap_core.simd.lanes import WIDTH, store
from tap_core.simd.power import frozen_rows, mean_power

_POWERS = 10
_LONGEST_STEP_BINS = 0.5
_PEAK_SHARE = 0.2
_LEAST_PROGRESS = 0.03


class Solution(NamedTuple):
    """Energies are means over tones and sums over antennas."""

    delays: Floats
    amplitudes: Complex
    """[tap, antenna]"""
    gram: Complex
    """AᴴA + λI, as a mean over tones."""
    left: Complex
    """H − A·X̂ [antenna, subcarrier]"""
    residual: float
    curvature: Floats
    gradient: Floats


class Projector:
    """Least squares for one snapshot h [antenna, subcarrier] of unit energy. It takes over the view's spectrum."""

    def __init__(self, link: Link, view: View, intake: Intake, h: Complex) -> None:
        self.link, self.view, self.intake, self.h = link, view, intake, h
        self.positions = link.positions.astype(float)
        self.ridge = 1e-6
        _fill(view, intake, frozen_rows(h))

    def solve(self, delays: Floats) -> Solution:
        overlaps, slopes, bends = _overlaps(_series(self.link), delays)
        gram = overlaps + self.ridge * np.eye(len(delays))
        inverse = np.linalg.inv(gram)
        spectrum, spectrum_slope = _probe(self.view, self.intake, delays, len(self.h))
        amplitudes = inverse @ spectrum
        left = self.h - self.rebuild(delays, amplitudes)
        # Kaufman's Jacobian: the part of each tap's slope that the taps cannot absorb.
        curvature = ((-bends - slopes @ inverse @ slopes.conj().T) * (amplitudes.conj() @ amplitudes.T)).real
        gradient = (amplitudes.conj() * (spectrum_slope - slopes @ amplitudes)).sum(axis=1).real
        return Solution(delays, amplitudes, gram, left, mean_power(left) * len(left), curvature, gradient)

    def rebuild(self, delays: Floats, amplitudes: Complex) -> Complex:
        return rebuild(self.positions, delays, amplitudes.astype(np.complex64)[:, None]).squeeze(0)

    def refine(self, solution: Solution, steps: int) -> Solution:
        """Levenberg–Marquardt, until a step gains little."""
        damping, longest = 1e-2, _LONGEST_STEP_BINS / self.link.span
        for _ in range(steps):
            scales = solution.curvature.diagonal()
            damped = solution.curvature + np.diag(damping * np.abs(scales) + 1e-9 * np.abs(scales).max() + 1e-30)
            move = np.clip(np.linalg.solve(damped, solution.gradient), -longest, longest)
            trial = self.solve(solution.delays + move)
            if trial.residual >= solution.residual:
                damping *= 10
                continue
            settled = trial.residual > (1 - _LEAST_PROGRESS) * solution.residual
            solution, damping = trial, damping / 5
            if settled:
                break
        return solution

    def peaks(self, left: Complex, most: int) -> tuple[Floats, float]:
        """The delays of the highest peaks in `left`'s profile, and the energy of the first."""
        size = scipy.fft.next_fast_len(2 * self.link.span)
        spread = np.zeros((len(left), size), np.complex64)
        spread[:, self.link.positions] = left
        parts = scipy.fft.ifft(spread, norm="forward", overwrite_x=True).view(np.float32)
        profile = np.einsum("ab,ab->b", parts, parts).reshape(size, 2).sum(axis=1)
        tops = np.flatnonzero((profile >= np.roll(profile, 1)) & (profile >= np.roll(profile, -1)))
        tops = tops[np.argsort(-profile[tops], kind="stable")[:most]]
        strong = tops[profile[tops] >= _PEAK_SHARE * profile[tops[0]]]
        return strong / size, float(profile[tops[0]]) / self.link.subcarriers**2

    def exchange(self, solution: Solution, rounds: int) -> Solution:
        """Trade the least useful tap for the highest peak, while that helps."""
        for _ in range(rounds):
            wider = self.refine(self.solve(np.append(solution.delays, self.peaks(solution.left, 1)[0])), 2)
            uses = (np.abs(wider.amplitudes) ** 2).sum(axis=1) / np.linalg.inv(wider.gram).diagonal().real
            trial = self.refine(self.solve(np.delete(wider.delays, uses.argmin())), 4)
            settled = trial.residual > (1 - _LEAST_PROGRESS) * solution.residual
            solution = min(solution, trial, key=lambda each: each.residual)
            if settled:
                break
        return solution


@lru_cache(maxsize=8)
def _series(link: Link) -> Complex:
    return overlap_series(link, _POWERS)


@kernel
def _overlaps(series: Complex, delays: Floats) -> Complex:
    """D, D′ and D″ of every difference of delays, in double precision: close taps make AᴴA ill-conditioned."""
    nodes, count = len(series), len(delays)
    overlaps = np.empty((3, count, count), np.complex128)
    for tap in range(count):
        for other in range(count):
            place = (delays[tap] - delays[other]) * nodes
            t, terms = place - np.rint(place), series[np.int64(np.rint(place)) & (nodes - 1)]
            value = slope = bend = 0j
            for power in range(_POWERS - 1, -1, -1):
                value, slope, bend = value * t + terms[power], slope * t + value, bend * t + 2 * slope
            overlaps[0, tap, other], overlaps[1, tap, other] = value, slope * nodes
            overlaps[2, tap, other] = bend * nodes**2
    return overlaps


@kernel
def _fill(view: View, intake: Intake, h: Complex) -> None:
    fill_spectrum(view, intake, h, 1.0, np.empty((WIDTH, WIDTH), np.float32))


@kernel
def _probe(view: View, intake: Intake, delays: Floats, antennas: int) -> Complex:
    """[2, tap, antenna]: the delay spectrum and its slope."""
    found = np.empty((2, len(delays), antennas), np.complex128)
    weights, lanes = np.empty(2 * WIDTH, np.float32), np.empty((2, 2 * WIDTH), np.float32)
    for tap in range(len(delays)):
        first = locate(view, delays[tap], weights)
        for block in range(view.geometry.blocks):
            store(lanes, 0, value_at(view, block, first, weights))
            store(lanes, 1, slope_at(view, block, first, weights))
            for lane in range(WIDTH):
                for order in range(2 if intake.antennas[block, lane] >= 0 else 0):
                    found[order, tap, intake.antennas[block, lane]] = complex(
                        lanes[order, lane], lanes[order, lane + WIDTH]
                    )
    return found
