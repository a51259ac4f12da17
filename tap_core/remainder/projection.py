"""Taps with a free amplitude at every antenna, found by variable projection.

For given delays the amplitudes are X̂ = (AᴴA + λI)⁻¹AᴴH. The delays move jointly by damped Gauss–Newton,
and new ones come from the peaks of what is left.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy.fft

from tap_core.arrays import Complex, Floats
from tap_core.delays.grid import overlap_series
from tap_core.delays.spectrum import fill_spectrum, locate, slope_at, value_at
from tap_core.delays.view import Intake, View
from tap_core.format.lattices import MAX_POINTS
from tap_core.format.rebuild import rebuild
from tap_core.format.remainder import MAX_FINENESS
from tap_core.link import Link
from tap_core.rays.goal import error_behind
from tap_core.remainder.basis import Basis, Needs, taps_at
from tap_core.simd.jit import kernel
from tap_core.simd.lanes import WIDTH, store
from tap_core.simd.power import frozen_rows, mean_power

_POWERS = 10
_LONGEST_STEP_BINS = 0.5
_PEAK_SHARE = 0.2
_LEAST_PROGRESS = 0.03
_MOST_TAPS = 96
_LEAST_BITS_AN_ENTRY = 0.4


class TapSearch(NamedTuple):
    """How hard to look for a remainder's taps."""

    recounts: int
    """Times that their number is put right, once the step is known."""
    refined_below: float
    most_refined: int
    """Delays are also refined off the half bins for an aim below the one, where those take no more than the other."""
    refine_steps: int
    exchanges: int
    """Times that the least useful tap is traded for another, once `max_taps` is reached."""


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


def refined_taps(projector: Projector, h: Complex, needs: Needs, search: TapSearch, proposals: Floats) -> Basis:
    """Taps at any delay, on a lattice that is fine enough for them. `h` is the projector's, perhaps more precise."""
    link = projector.link
    most = min(needs.max_taps, _MOST_TAPS, link.subcarriers // 2)
    solution = _grown(projector, needs, search, proposals[: most // 2 + 1], most)
    # Rounding a unit tap's delay to 1/points adds (2π)²·variance / (12·points²) of error.
    error = 0.01 * max(needs.aim, solution.residual - needs.noise)
    points = math.sqrt(np.var(link.positions) * math.pi**2 / 3 / error)
    finest = min(MAX_FINENESS, int(math.log2(MAX_POINTS / link.span)))
    fineness = min(max(math.ceil(math.log2(points / link.span)), 1), finest)
    lattice, order = link.span << fineness, np.argsort(-np.linalg.norm(solution.amplitudes, axis=1), kind="stable")
    places = np.array(list(dict.fromkeys(np.rint(solution.delays[order] * lattice).astype(np.int64) % lattice)))
    return taps_at(link, h, fineness, places)


def _grown(projector: Projector, needs: Needs, search: TapSearch, proposals: Floats, most: int) -> Solution:
    """Add taps until the next is not worth its bits."""
    antennas, tones = projector.h.shape
    delays = proposals if len(proposals) else projector.peaks(projector.h, min(most, 3))[0]
    while True:
        solution = projector.refine(projector.solve(delays), search.refine_steps)
        count, error = len(delays), error_behind(solution.residual, needs.noise, needs.noise * len(delays) / tones)
        projector.ridge = max(1e-2 * max(solution.residual, needs.aim) / count, 1e-9)
        more, peak = projector.peaks(solution.left, max(min(count // 4 + 1, most - count), 1))
        # Reverse water-filling: what is left of the aim is spread over the entries that are coded.
        if peak < max((needs.aim - error) / count, needs.noise_peak(antennas, tones)):
            return solution
        if count * (_LEAST_BITS_AN_ENTRY * antennas + 12) > needs.max_bits - needs.spent:
            return solution
        if count >= most:
            rounds = search.exchanges if most == needs.max_taps else 0
            return projector.exchange(projector.refine(solution, rounds * 2), rounds)
        delays = np.append(solution.delays, more)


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
