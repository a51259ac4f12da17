"""Choosing a remainder's taps.

The snapshot is scaled to unit energy, summed over antennas.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.fft

from tap_core.arrays import Complex, Floats, Ints
from tap_core.format.lattices import MAX_POINTS
from tap_core.format.remainder import MAX_FINENESS
from tap_core.format.scene import CIRCLE
from tap_core.link import Link
from tap_core.rays.goal import error_behind
from tap_core.remainder.projection import Projector, Solution

_MOST_FREE_TAPS = 96
_BITS_A_BEAM = 1.5


class TapSearch(NamedTuple):
    """How hard to look for free taps."""

    refine_steps: int
    exchanges: int
    """Times that the least useful tap is traded for another, once `max_taps` is reached."""


class Needs(NamedTuple):
    aim: float
    """The error to stay under."""
    noise: float
    max_taps: int
    max_bits: float
    search: TapSearch


class Basis(NamedTuple):
    """Taps on a lattice, with their amplitudes unquantised."""

    fineness: int
    indices: Ints
    beams: Complex
    """[tap, branch, row, col]"""
    factor: Complex
    """Upper R of AᴴA = RᴴR; empty if the taps are orthogonal."""
    residual: float


def choose_bases(projector: Projector, needs: Needs, proposals: Floats) -> list[Basis]:
    """Free taps, every bin, or both: whichever could be the smaller."""
    link = projector.link
    most = min(needs.max_taps, _MOST_FREE_TAPS, link.subcarriers // 2)
    bins = _every_bin(link, projector.h, needs.max_taps) if needs.max_taps > most else None
    # Free taps gain little where the energy is spread evenly over that many bins.
    if bins and needs.max_bits == math.inf and _filled_bins(bins, needs) > most / 2:
        return [bins]
    solution, enough = _free_taps(projector, needs, proposals[: most // 2 + 1], most)
    bases = [_on_lattice(projector, solution, needs)]
    if bins and (not enough or len(solution.delays) > link.span // 4):
        bases.append(bins)
    return bases


def _filled_bins(bins: Basis, needs: Needs) -> float:
    """Over how many bins the channel's energy is spread, were it spread evenly."""
    energies = (np.abs(bins.beams) ** 2).sum(axis=(1, 2, 3))
    energies = np.maximum(energies / energies.sum() - needs.noise / len(energies), 0)
    return float(energies.sum() ** 2 / (energies @ energies + 1e-30))


def _free_taps(projector: Projector, needs: Needs, proposals: Floats, most: int) -> tuple[Solution, bool]:
    """Add taps until the next is not worth its beams' bits. Also tells whether `most` taps allowed that."""
    antennas, tones = projector.h.shape
    gain_noise = needs.noise / (antennas * tones)
    delays = proposals if len(proposals) else projector.peaks(projector.h, min(most, 3))[0]
    while True:
        solution = projector.refine(projector.solve(delays), needs.search.refine_steps)
        count, error = len(delays), error_behind(solution.residual, needs.noise, needs.noise * len(delays) / tones)
        projector.ridge = max(1e-2 * max(solution.residual, needs.aim) / count, 1e-9)
        more, peak = projector.peaks(solution.left, max(min(count // 4 + 1, most - count), 1))
        # Reverse water-filling: what is left of the aim is spread over the beams that are coded.
        if peak < max((needs.aim - error) / count, gain_noise * (antennas + 4 * math.sqrt(antennas) + 6)):
            return solution, True
        if count * (_BITS_A_BEAM * antennas / 4 + 12) > needs.max_bits:
            return solution, True
        if count >= most:
            rounds = 0 if most < needs.max_taps else needs.search.exchanges
            return projector.exchange(projector.refine(solution, rounds * 2), rounds), False
        delays = np.append(solution.delays, more)


def _on_lattice(projector: Projector, solution: Solution, needs: Needs) -> Basis:
    link = projector.link
    # Rounding a unit tap's delay to 1/points adds (2π)²·variance / (12·points²) of error.
    error = 0.01 * max(needs.aim, solution.residual - needs.noise)
    points = math.sqrt(np.var(link.positions) * math.pi**2 / 3 / error)
    finest = min(MAX_FINENESS, int(math.log2(MAX_POINTS / link.span)))
    fineness = min(max(math.ceil(math.log2(points / link.span)), 1), finest)
    lattice = link.span << fineness
    # Quantising starts from the last tap, so the strong ones, first here, can make up for the others.
    order = np.argsort(-np.linalg.norm(solution.amplitudes, axis=1), kind="stable")
    indices = np.array(list(dict.fromkeys(np.rint(solution.delays[order] * lattice).astype(np.int64) % lattice)))
    final = projector.solve(indices * CIRCLE // lattice / CIRCLE)
    amplitudes = final.amplitudes
    if needs.aim < 1e-6:
        # The spectrum is good to about 1e-6 of what it is taken of, so take it of what is left.
        again = Projector(link, projector.view, projector.intake, final.left)
        again.ridge = projector.ridge
        final = again.solve(final.delays)
        amplitudes = amplitudes + final.amplitudes
    factor = np.ascontiguousarray(np.linalg.cholesky(final.gram).conj().T)
    return Basis(fineness, indices, _beams(link, amplitudes), factor, final.residual)


def _every_bin(link: Link, h: Complex, max_taps: int) -> Basis:
    spread = np.zeros((link.span, len(h)), np.complex128)
    spread[link.positions] = h.T
    amplitudes = scipy.fft.ifft(spread, axis=0, overwrite_x=True)
    energies = (np.abs(amplitudes) ** 2).sum(axis=1)
    order = np.argsort(-energies, kind="stable")
    residual = float(energies[order[max_taps:]].sum()) * link.span / link.subcarriers
    return Basis(0, order[:max_taps], _beams(link, amplitudes[order[:max_taps]]), np.zeros((0, 0), complex), residual)


def _beams(link: Link, amplitudes: Complex) -> Complex:
    return np.asarray(scipy.fft.fft2(amplitudes.reshape(len(amplitudes), -1, link.rows, link.cols), norm="forward"))
