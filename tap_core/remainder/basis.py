"""Choosing a remainder's taps.

The snapshot h [antenna, subcarrier] is scaled to unit energy, as a mean over tones and a sum over antennas.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.linalg

from tap_core.arrays import Complex, Floats, Ints
from tap_core.format.remainder import MAX_FREE_TAPS, RIDGE, conjugate_tones, gram_factor
from tap_core.link import Link
from tap_core.remainder.selection import pick_taps

_MOST_CANDIDATES = 768
_EVEN_SHARE = 0.6
_FINER = 4
_FILL_ROUNDS = 8


class Needs(NamedTuple):
    aim: float
    """The error to stay under."""
    noise: float
    max_taps: int
    max_bits: float
    """For the whole report."""
    spent: int
    """About how many of them go to the rest of it."""

    def noise_peak(self, antennas: int, tones: int) -> float:
        """The energy that noise alone seldom reaches in a tap."""
        return self.noise / (antennas * tones) * (antennas + 4 * math.sqrt(antennas) + 6)


class Rows(NamedTuple):
    """Taps in the order in which they are sent, and their coefficients."""

    fineness: int
    first: int
    offsets: Ints
    coefficients: Complex
    """[tap, antenna]"""
    residual: float

    def every(self, stride: int) -> "Rows":
        return self._replace(
            offsets=np.ascontiguousarray(self.offsets[::stride]),
            coefficients=np.ascontiguousarray(self.coefficients[::stride]),
        )


class Basis(NamedTuple):
    """Taps on a lattice, the most useful first. Any number of them may be sent."""

    fineness: int
    points: Ints
    gains: Floats
    """The energy that each removes."""
    spectrum: Complex
    """AᴴH [tap, antenna]"""
    energy: float = 1.0

    def rows(self, link: Link, count: int) -> Rows:
        lattice, first = link.span << self.fineness, int(self.points[0])
        offsets = (self.points[:count] - first + lattice // 2) % lattice - lattice // 2
        order = np.argsort(np.abs(offsets), kind="stable")
        offsets, rows = offsets[order], self.spectrum[order].astype(np.complex128)
        if not self.fineness:
            return Rows(0, first, offsets, rows, float(self.gains[count:].sum()))
        factor = gram_factor(link, offsets / lattice)
        rows = scipy.linalg.blas.ztrsm(1, factor, rows, trans_a=2)
        taken = _energy(rows) + RIDGE * _energy(scipy.linalg.blas.ztrsm(1, factor, rows))
        return Rows(self.fineness, first, offsets, np.ascontiguousarray(rows), max(self.energy - taken, 0.0))


def _energy(x: Complex) -> float:
    flat = x.ravel("K")
    return float(np.vdot(flat, flat).real)


def delay_spectrum(link: Link, h: Complex, fineness: int) -> Complex:
    """AᴴH [antenna, point] on a whole lattice."""
    spread = np.zeros((len(h), link.span << fineness), h.dtype)
    if link.span == link.subcarriers:
        middle = link.span // 2
        spread[:, : link.span - middle], spread[:, -middle:] = h[:, middle:], h[:, :middle]
    else:
        spread[:, link.positions] = h
    spectrum = scipy.fft.ifft(spread, norm="forward", overwrite_x=True)
    spectrum *= 1 / link.subcarriers
    return np.asarray(spectrum)


def powers_of(spectrum: Complex) -> Floats:
    return np.asarray(spectrum.real**2 + spectrum.imag**2)


@lru_cache(maxsize=16)
def _overlaps(link: Link, fineness: int) -> Complex:
    return delay_spectrum(link, np.ones((1, link.subcarriers), complex), fineness).ravel()


def water_level(energies: Floats, allowed: float) -> float:
    """The θ at which Σ min(energy, θ) is what is allowed."""
    rising = np.sort(energies)
    return float(((allowed - np.cumsum(rising) + rising) / np.arange(len(rising), 0, -1)).max())


def _level(link: Link, profile: Floats, needs: Needs) -> float:
    """The water level of a `profile` over half bins."""
    share = link.subcarriers / len(profile)
    return water_level(profile * share, needs.aim + needs.noise) / share


def suits_bins(link: Link, profile: Floats, needs: Needs) -> bool:
    """Whether the channel is spread so evenly, or over so many bins, that free taps would gain nothing."""
    energies = np.maximum(profile - needs.noise / link.subcarriers, 0).astype(float)
    spread = energies.sum() ** 2 / (energies @ energies + 1e-300) * link.subcarriers / len(profile)
    return bool(spread > min(MAX_FREE_TAPS, _EVEN_SHARE * link.span))


def free_taps(link: Link, spectrum: Complex, profile: Floats, needs: Needs) -> Basis:
    """The best taps on half bins. `profile` is the power of their `spectrum`, summed over antennas."""
    noise_peak = needs.noise_peak(len(spectrum), link.subcarriers)
    # A point between two strong ones can be useful however weak it is.
    around = np.maximum(profile, np.maximum(np.append(profile[1:], profile[0]), np.append(profile[-1], profile[:-1])))
    count = np.count_nonzero(around > max(0.2 * _level(link, profile, needs), 0.7 * noise_peak))
    count = min(max(count, 8), _MOST_CANDIDATES, len(around))
    points = np.argpartition(-around, count - 1)[:count]
    most = int(min(needs.max_taps, MAX_FREE_TAPS, link.subcarriers, count, 1 + needs.max_bits / 8))
    candidates, excess = np.ascontiguousarray(spectrum[:, points], np.complex128), 1 - needs.noise - needs.aim
    picks, gains = pick_taps(candidates, points, _overlaps(link, 1), most, excess, noise_peak)
    return Basis(1, points[picks], gains, candidates[:, picks].T)


def finer_taps(link: Link, h: Complex, coarse: Basis, needs: Needs) -> Basis:
    """The best taps between the half bins around those of `coarse`. A strong path then needs no second tap."""
    factor, overlaps = 1 << (_FINER - 1), _overlaps(link, _FINER)
    centres = coarse.points * factor
    points = np.unique(np.add.outer(centres, np.arange(-factor, factor + 1)) % len(overlaps))
    gram = overlaps[np.subtract.outer(centres, centres)] + RIDGE * np.eye(len(centres))
    # The coarse taps' fit stands in for h, as it is far quicker to look at.
    spectrum = np.linalg.solve(gram, coarse.spectrum).T @ overlaps[np.subtract.outer(points, centres)].T
    noise_peak = needs.noise_peak(len(h), link.subcarriers)
    picks = pick_taps(spectrum, points, overlaps, len(centres), 1 - needs.noise - needs.aim, noise_peak)[0]
    return taps_at(link, h, _FINER, points[picks])


def taps_at(link: Link, h: Complex, fineness: int, points: Ints) -> Basis:
    delays = points / (link.span << fineness)
    spectrum = conjugate_tones(link.positions, delays).T.astype(h.dtype) @ h.T / link.subcarriers
    rows = scipy.linalg.blas.ztrsm(1, gram_factor(link, delays), spectrum, trans_a=2)
    return Basis(fineness, points, powers_of(rows).sum(axis=1), spectrum)


def every_bin(link: Link, h: Complex) -> Basis:
    """The grid's own DFT. Gaps are filled so that they spread as little as may be over the bins."""
    spread = np.zeros((len(h), link.span), h.dtype)
    spread[:, link.positions] = h
    for _ in range(_FILL_ROUNDS if link.span > link.subcarriers else 0):
        bins = scipy.fft.ifft(spread)
        profile = powers_of(bins).sum(axis=0)
        spread = scipy.fft.fft(bins * (profile / (profile + np.median(profile) + 1e-30)))
        spread[:, link.positions] = h
    bins = scipy.fft.ifft(spread)
    gains = powers_of(bins).sum(axis=0, dtype=float)
    order = np.argsort(-gains, kind="stable")
    return Basis(0, order, gains[order], bins.T[order], float(gains.sum()))
