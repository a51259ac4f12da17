"""The best linear estimate of a snapshot, from the Doppler spectrum of a ray or of the paths at one delay.

A spectrum p models the snapshots' covariance as C = Σ p(ω)·a·aᴴ + noise·I, with a[t] = exp(jωt) and t counted from the
window's middle. Mixing each snapshot with its mirror image in time, by Q = ((1 − j)·I + (1 + j)·J) / 2, makes all
of that real: Q·a = cos ωt + sin ωt, and (Q·C·Qᴴ)[t, s] = Σ p·(cos ω(t − s) + sin ω(t + s)).

Many spectra are worked on together, along the last axis. Spectra are [sign of ω, |ω|, spectrum].
"""

from functools import lru_cache

import numpy as np

from tap_core.arrays import Complex, Floats
from tap_core.simd.jit import allocating, inline, inner, kernel

LOADING = 1e-5
"""A model's noise must be at least this share of its signal, or its inverse is lost to rounding."""

_SHIFTS, _SHORT_WINDOW = 64, 8
"""Doppler shifts of each sign. A longer window tells twice as many apart."""
_CHUNK = 32
"""About so many spectra at a time stay in the cache."""
_MOMENTUM, _PLAIN_STEPS = 0.8, 2
"""Peaks narrow slowly, and always the same way, so after the first steps each repeats this share of the last."""


@lru_cache(maxsize=64)
def _waves(count: int, shifts: int) -> Floats:
    """Cosines and sines [2, lag, |ω|] for a window of `count` snapshots, at this many Doppler shifts each way."""
    angles = np.outer(np.arange(count), np.pi * np.arange(shifts) / shifts)
    return np.stack([np.cos(angles), np.sin(angles)])


def likeliest_spectra(
    covariances: Complex, noises: Floats, iterations: int, start: Floats | None = None, is_fine: bool = False
) -> Floats:
    """The spectra most likely to cause the sample `covariances` R [time, time, spectrum].

    They begin as `start`, or as periodograms, and move towards the fixed point of p ← p·(aᴴC⁻¹RC⁻¹a) / (aᴴC⁻¹a).
    """
    count, samples = len(covariances), _mirrored(covariances)
    shifts = _SHIFTS * (1 + (is_fine or count > _SHORT_WINDOW)) if start is None else start.shape[1]
    waves = _waves(count, shifts)
    found: list[Floats] = [np.zeros((2, shifts, 0))]
    firsts = range(0, len(noises) - _CHUNK // 2, _CHUNK) or range(len(noises) > 0)
    for first in firsts:
        chunk = np.s_[..., first : first + _CHUNK if first < firsts[-1] else None]
        sample = samples[chunk].copy()
        found.append(spectra := _periodograms(sample, waves) if start is None else start[chunk].copy())
        _iterate(spectra, sample, noises[chunk], waves, iterations, _PLAIN_STEPS * (start is None))
    return np.concatenate(found, axis=2)


def wiener_weights(spectra: Floats, noises: Floats, count: int, ahead: float) -> tuple[Complex, Floats]:
    """Weights [time, spectrum] that estimate the snapshot `ahead` of the newest, and the signal that they miss."""
    shifts = spectra.shape[1]
    crosses = _crosses(count, shifts, ahead) @ spectra.reshape(2 * shifts, len(noises))
    return _solve(spectra, noises, _waves(count, shifts), crosses)


@lru_cache(maxsize=64)
def _crosses(count: int, shifts: int, ahead: float) -> Floats:
    """[real or imaginary · time, ω]: Q·a times the wave's value at the time wanted."""
    angles, times = np.outer([np.pi, -np.pi], np.arange(shifts) / shifts).ravel(), np.arange(count) - (count - 1) / 2
    turns = np.outer(times, angles)
    crosses = (np.cos(turns) + np.sin(turns)) * np.exp(1j * angles * (times[-1] + ahead))
    return np.concatenate([crosses.real, crosses.imag])


def _mirrored(covariances: Complex) -> Floats:
    """Re(Q·R·Qᴴ), which is all of R that the likelihood depends on."""
    both_ways = (covariances + covariances[::-1, ::-1].conj()) / 2
    return np.asarray(both_ways.real + both_ways.imag[:, ::-1])


@kernel
def _periodograms(sample: Floats, waves: Floats) -> Floats:
    (count, shifts), width = waves.shape[1:], sample.shape[2]
    spectra = np.empty((2, shifts, width))
    _quadratic_forms(sample, waves, np.empty((2, count, width)), spectra)
    up, down = spectra.reshape(2, -1)[0], spectra.reshape(2, -1)[1]
    for place in range(len(up)):
        even, odd = up[place] / (2 * shifts * count), down[place] / (2 * shifts * count)
        up[place], down[place] = max(even + odd, 0), max(even - odd, 0)
    return spectra


@kernel
def _iterate(spectra: Floats, sample: Floats, noises: Floats, waves: Floats, iterations: int, plain: int) -> None:
    inverse, half, whole = np.empty(sample.shape), np.empty(sample.shape), np.empty(sample.shape)
    wanted, modelled, steps = np.empty(spectra.shape), np.empty(spectra.shape), np.empty(spectra.shape)
    lags, steps[:] = np.empty((2, len(sample), len(noises))), 1
    for turn in range(iterations):
        _model(spectra, noises, waves, modelled, lags, inverse)
        _invert(inverse, lags[0, 0])
        _multiply(inverse, sample, half)
        _multiply(half, inverse, whole)
        _quadratic_forms(whole, waves, lags, wanted)
        _quadratic_forms(inverse, waves, lags, modelled)
        ratios = wanted.reshape(2, -1), modelled.reshape(2, -1)
        _step(spectra.reshape(2, -1), *ratios, steps.reshape(2, -1), _MOMENTUM * (turn >= plain))


@inner
def _step(powers: Floats, wanted: Floats, modelled: Floats, steps: Floats, momentum: float) -> None:
    """Multiply the powers by wanted / modelled, which come as even and odd parts."""
    for place in range(powers.shape[1]):
        above, below = modelled[0, place] + modelled[1, place], modelled[0, place] - modelled[1, place]
        both = 1 / (above * below)
        up = max(wanted[0, place] + wanted[1, place], 0) * below * both
        down = max(wanted[0, place] - wanted[1, place], 0) * above * both
        steps[0, place] = up * _carried(steps[0, place], momentum)
        steps[1, place] = down * _carried(steps[1, place], momentum)
        powers[0, place] *= steps[0, place]
        powers[1, place] *= steps[1, place]


@inline
def _carried(step: float, momentum: float) -> float:
    return 1 + momentum * (min(max(step, 0.5), 1.5) - 1)


@kernel
def _solve(spectra: Floats, noises: Floats, waves: Floats, crosses: Floats) -> tuple[Complex, Floats]:
    count, width = waves.shape[1], len(noises)
    inverse, lags = np.empty((count, count, width)), np.empty((2, count, width))
    _model(spectra, noises, waves, np.empty_like(spectra), lags, inverse)
    missed = lags[0, 0].copy()
    _invert(inverse, lags[0, 0])
    weights = np.zeros((count, width), np.complex128)
    for each in range(width):
        for time in range(count):
            weight = 0j
            for other in range(count):
                weight += complex(crosses[other, each], crosses[count + other, each]) * inverse[other, time, each]
            explained = weight.real * crosses[time, each] + weight.imag * crosses[count + time, each]
            missed[each] -= explained + noises[each] * (weight.real**2 + weight.imag**2)
            weights[time, each] += weight * (0.5 - 0.5j)
            weights[count - 1 - time, each] += weight * (0.5 + 0.5j)
        missed[each] = max(missed[each], 0)
    return weights, missed


@allocating
def _model(spectra: Floats, noises: Floats, waves: Floats, parts: Floats, lags: Floats, model: Floats) -> None:
    """Q·C·Qᴴ, by way of the spectra's even and odd `parts`, and of their sums with the waves at each lag."""
    for shift in range(spectra.shape[1]):
        for each in range(spectra.shape[2]):
            up, down = spectra[0, shift, each], spectra[1, shift, each]
            parts[0, shift, each], parts[1, shift, each] = up + down, up - down
    for part in range(2):
        np.dot(waves[part], parts[part], lags[part])
    for row in range(len(model)):
        for col in range(len(model)):
            across = row + col + 1 - len(model)
            cosines, sines, sign, diagonal = lags[0, abs(row - col)], lags[1, abs(across)], np.sign(across), row == col
            for each in range(model.shape[2]):
                model[row, col, each] = cosines[each] + sign * sines[each] + diagonal * noises[each]


@allocating
def _quadratic_forms(matrix: Floats, waves: Floats, diagonals: Floats, forms: Floats) -> None:
    """The even and odd parts of (Q·a)ᵀ·M·(Q·a), from the sums along M's diagonals and across them."""
    diagonals[:] = 0
    for row in range(len(matrix)):
        for col in range(len(matrix)):
            across = row + col + 1 - len(matrix)
            cosines, sines, sign = diagonals[0, abs(row - col)], diagonals[1, abs(across)], np.sign(across)
            for each in range(matrix.shape[2]):
                cosines[each] += matrix[row, col, each]
                sines[each] += sign * matrix[row, col, each]
    for part in range(2):
        np.dot(waves[part].T, diagonals[part], forms[part])


@inner
def _multiply(a: Floats, b: Floats, product: Floats) -> None:
    product[:] = 0
    for row in range(len(a)):
        for col in range(len(a)):
            for middle in range(len(a)):
                for each in range(a.shape[2]):
                    product[row, col, each] += a[row, middle, each] * b[middle, col, each]


@inner
def _invert(matrix: Floats, factors: Floats) -> None:
    """Gauss–Jordan in place. A positive definite matrix needs no pivoting."""
    width = matrix.shape[2]
    for pivot in range(len(matrix)):
        for each in range(width):
            factors[each], matrix[pivot, pivot, each] = 1 / matrix[pivot, pivot, each], 1
        for col in range(len(matrix)):
            for each in range(width):
                matrix[pivot, col, each] *= factors[each]
        for row in range(len(matrix)):
            if row != pivot:
                for each in range(width):
                    factors[each], matrix[row, pivot, each] = matrix[row, pivot, each], 0
                for col in range(len(matrix)):
                    for each in range(width):
                        matrix[row, col, each] -= factors[each] * matrix[pivot, col, each]
