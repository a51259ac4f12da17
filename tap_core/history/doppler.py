"""The best linear estimate of a snapshot, from the Doppler spectrum of a ray or of the paths at one delay."""

from functools import lru_cache

import numpy as np

from tap_core.arrays import Complex, Floats
from tap_core.simd.jit import inner, kernel

_RAY_ITERATIONS = 8
_NOISE_MARGIN = 1.5
"""One ray gives so few samples that its spectrum would follow the noise, were that not overstated."""
_UNUSUAL_SHARE = 0.05
"""The prior chance of a Doppler shift that no other ray has."""


@lru_cache(maxsize=64)
def doppler_grid(count: int, ahead: float) -> tuple[Floats, Complex]:
    """Cosines and sines [2, lag, Doppler] of a window's waves a, and their values `ahead` of its newest snapshot."""
    grid = 256 if ahead else 128
    angles = 2 * np.pi * (np.arange(grid) / grid - 0.5)
    lags = np.outer(np.arange(count), angles)
    return np.stack([np.cos(lags), np.sin(lags)]), np.exp(1j * angles * (count - 1 + ahead))


@kernel
def periodogram(covariance: Complex, waves: Floats) -> Floats:
    powers = np.empty(waves.shape[2])
    _quadratic_forms(covariance, waves, powers)
    for doppler in range(len(powers)):
        powers[doppler] = max(powers[doppler], 0) / (len(covariance) * len(powers))
    return powers


@kernel
def refine_spectrum(powers: Floats, covariance: Complex, noise: float, waves: Floats, iterations: int) -> None:
    """Move towards the powers p that make C = Σ p·a·aᴴ + noise·I the likeliest cause of the sample covariance R.

    The fixed point is p ← p·(aᴴC⁻¹RC⁻¹a) / (aᴴC⁻¹a).
    """
    grid = len(powers)
    inverse, half, whole = np.empty_like(covariance), np.empty_like(covariance), np.empty_like(covariance)
    wanted, modelled = np.empty(grid), np.empty(grid)
    for _ in range(iterations):
        _model(powers, noise, waves, inverse)
        _invert(inverse)
        _multiply(inverse, covariance, half)
        _multiply(half, inverse, whole)
        _quadratic_forms(whole, waves, wanted)
        _quadratic_forms(inverse, waves, modelled)
        for doppler in range(grid):
            powers[doppler] *= max(wanted[doppler], 0) / modelled[doppler]


@kernel
def wiener_weights(powers: Floats, noise: float, waves: Floats, later: Complex) -> tuple[Complex, float]:
    """Weights [time] that estimate the snapshot whose phasors are `later`, and the signal power that they miss."""
    count = waves.shape[1]
    inverse, cross = np.empty((count, count), np.complex128), np.zeros(count, np.complex128)
    _model(powers, noise, waves, inverse)
    _invert(inverse)
    for time in range(count):
        for doppler in range(len(powers)):
            cross[time] += powers[doppler] * later[doppler] * complex(waves[0, time, doppler], -waves[1, time, doppler])
    weights = np.zeros(count, np.complex128)
    explained, noise_gain, signal = 0.0, 0.0, powers.sum()
    for time in range(count):
        for other in range(count):
            weights[time] += cross[other] * inverse[other, time]
        explained += (weights[time] * cross[time].conjugate()).real
        noise_gain += weights[time].real ** 2 + weights[time].imag ** 2
    return weights, max(signal - explained - noise * noise_gain, 0.0)


@kernel
def smooth_gains(gains: Complex, gain_noise: float, waves: Floats, later: Complex) -> tuple[Complex, float, float]:
    """The best estimate [ray, branch] of the newest of each ray's gains [ray, time, branch].

    Gives the expected error of those estimates too, and the noise that they share with the newest snapshot.
    """
    rays, count, branches = gains.shape
    covariances, pooled = np.zeros((rays, count, count), np.complex128), np.zeros((count, count), np.complex128)
    energies, pooled_noise = np.zeros(rays), 0.0
    for ray in range(rays):
        for branch, time, other in np.ndindex(branches, count, count):
            product = gains[ray, time, branch] * gains[ray, other, branch].conjugate()
            covariances[ray, time, other] += product * (1 / branches)
        for time in range(count):
            energies[ray] += covariances[ray, time, time].real / count
        weight = 1 / (energies[ray] + 4 * gain_noise)
        pooled_noise += weight * max(gain_noise, 1e-5 * energies[ray])
        for time, other in np.ndindex(count, count):
            pooled[time, other] += weight * covariances[ray, time, other]
    # One ray gives few samples, so its spectrum starts from that of them all.
    usual = periodogram(pooled, waves)
    refine_spectrum(usual, pooled, pooled_noise, waves, _RAY_ITERATIONS)
    whole, powers, error, shared = usual.sum() + 1e-300, np.empty_like(usual), 0.0, 0.0
    newest = np.zeros((rays, branches), np.complex128)
    for ray in range(rays):
        noise = max(_NOISE_MARGIN * gain_noise, 1e-5 * energies[ray])
        for doppler in range(len(usual)):
            powers[doppler] = energies[ray] * (usual[doppler] / whole + _UNUSUAL_SHARE / len(usual))
        refine_spectrum(powers, covariances[ray], noise, waves, _RAY_ITERATIONS)
        weights, missed = wiener_weights(powers, noise, waves, later)
        for branch, time in np.ndindex(branches, count):
            newest[ray, branch] += weights[time] * gains[ray, time, branch]
            error += gain_noise * (weights[time].real ** 2 + weights[time].imag ** 2)
        error, shared = error + branches * missed, shared + branches * gain_noise * weights[count - 1].real
    return newest, error, shared


@inner
def _model(powers: Floats, noise: float, waves: Floats, model: Complex) -> None:
    for lag in range(len(model)):
        real, imag = 0.0 if lag else noise, 0.0
        for doppler in range(len(powers)):
            real += powers[doppler] * waves[0, lag, doppler]
            imag += powers[doppler] * waves[1, lag, doppler]
        for time in range(len(model) - lag):
            model[time + lag, time], model[time, time + lag] = complex(real, imag), complex(real, -imag)


@inner
def _quadratic_forms(matrix: Complex, waves: Floats, forms: Floats) -> None:
    """aᴴ·M·a for each Doppler, from the sums of Hermitian M's diagonals."""
    for doppler in range(len(forms)):
        forms[doppler] = 0
    for lag in range(len(matrix)):
        diagonal = 0j
        for time in range(len(matrix) - lag):
            diagonal += matrix[time + lag, time] + (matrix[time, time + lag].conjugate() if lag else 0)
        for doppler in range(len(forms)):
            forms[doppler] += diagonal.real * waves[0, lag, doppler] + diagonal.imag * waves[1, lag, doppler]


@inner
def _multiply(a: Complex, b: Complex, product: Complex) -> None:
    for row in range(len(a)):
        for col in range(len(a)):
            value = 0j
            for each in range(len(a)):
                value += a[row, each] * b[each, col]
            product[row, col] = value


@inner
def _invert(matrix: Complex) -> None:
    """Gauss–Jordan in place. A positive definite matrix needs no pivoting."""
    for pivot in range(len(matrix)):
        scale = 1 / matrix[pivot, pivot].real
        matrix[pivot, pivot] = 1
        for col in range(len(matrix)):
            matrix[pivot, col] *= scale
        for row in range(len(matrix)):
            if row != pivot:
                factor, matrix[row, pivot] = matrix[row, pivot], 0
                for col in range(len(matrix)):
                    matrix[row, col] -= factor * matrix[pivot, col]
