"""The part of a residual that is channel: its Wiener estimate on the delays that stand well above the noise."""

import numpy as np
import scipy.fft
import scipy.linalg
import scipy.ndimage

from tap_core.arrays import Complex, Floats
from tap_core.link import Link
from tap_core.noise.floor import STRONG, Floor
from tap_core.noise.over_delay import place_index
from tap_core.noise.weights import Weights

_MOST_BINS = 512
"""Bounds the time. On more delays than this, the residual is kept as it is."""
_TAPS_A_BIN = 1.5
"""Taps this dense reach any delay between them, on the band's edges too."""
_LEAST_RIDGE = 1e-7


def diffuse_part(link: Link, residual: Complex, floor: Floor, weights: Weights) -> tuple[Complex, float]:
    """A·X̂ with X̂ = (AᴴWA + Λ)⁻¹AᴴW·R, and its expected error. Λ is the noise over the power of each tap.

    `floor` is that of the weighted residual.
    """
    strong, bins = (
        scipy.ndimage.maximum_filter1d(floor.smoothed > STRONG * floor.noise, 3, mode="wrap"),
        len(floor.noise),
    )
    if not strong.any():
        return np.zeros_like(residual), 0.0
    if np.count_nonzero(strong) > _MOST_BINS:
        return weights.apply(residual), float(floor.noise.mean()) + (1 - weights.mean) * float(floor.excess.mean())
    points = round(_TAPS_A_BIN * bins)
    nearest = np.rint(np.arange(points) / points * bins).astype(int) % bins
    taps = np.flatnonzero(strong[nearest])
    nearest, places = nearest[taps], place_index(link)
    noise = floor.noise[nearest] / weights.tones.mean()
    ridges = noise / np.maximum(floor.profile[nearest] - noise, noise / 4) * (_TAPS_A_BIN * bins / link.subcarriers)

    def matched(rows: Complex | Floats) -> Complex:
        """Aᴴ·rows / tones, on the whole lattice."""
        spread = np.zeros((*rows.shape[:-1], points), np.result_type(rows, np.complex64))
        spread[..., places] = rows * (1 / link.subcarriers)
        return np.asarray(scipy.fft.ifft(spread, norm="forward", overwrite_x=True))

    apart = taps[:, None] - taps
    weighted_gram, gram = matched(weights.tones.astype(float))[apart], matched(np.ones(link.subcarriers))[apart]

    def estimate(rows: Complex, weight: float) -> tuple[Complex, float]:
        inverse = _inverse(weighted_gram + np.diag(np.maximum(ridges / weight, _LEAST_RIDGE)))
        error = float(noise @ np.einsum("ab,ba->a", inverse, gram).real) / (weight * link.subcarriers)
        amplitudes = np.zeros((len(rows), points), np.complex64)
        amplitudes[:, taps] = matched(rows * weights.tones)[:, taps] @ inverse.T
        return scipy.fft.fft(amplitudes, overwrite_x=True)[:, places], error

    part, error = estimate(residual.reshape(-1, link.subcarriers), 1.0)
    part, usual_error = part.reshape(residual.shape), error
    for direction, weight in zip(weights.directions.T, weights.of_directions, strict=True):
        along, its_error = estimate(direction.conj() @ residual, max(float(weight), _LEAST_RIDGE))
        part += direction[:, None] * (along - direction.conj() @ part)[:, None]
        error += (its_error - usual_error) / link.ports
    return part.astype(np.complex64), error


def _inverse(positive_definite: Complex) -> Complex:
    upper = scipy.linalg.lapack.zpotri(scipy.linalg.cholesky(positive_definite, check_finite=False))[0]
    return np.asarray(upper + np.triu(upper, 1).conj().T)
