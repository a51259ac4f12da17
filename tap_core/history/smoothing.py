"""The newest snapshot with less noise, from rays fitted to the whole window: each gain is smoothed over time."""

import math

import numpy as np

from tap_core.arrays import Complex
from tap_core.history.doppler import LOADING, likeliest_spectra, wiener_weights
from tap_core.history.estimate import Estimate
from tap_core.link import Link
from tap_core.rays.found import FoundRays

_LEAST_LIKENESS = 0.4
_PLACE_PARAMETERS = 1.5
"""A ray's delay and two angles, counted as complex numbers."""
# These were chosen on the packaged path sets and TR 38.901 drops, from −10 to 10 dB SNR and 3 to 60 km/h.
_MISSED = 1.5
"""The error is this many times what the rays hold of it, since the weakest are missing."""
_POOLED_ITERATIONS, _RAY_ITERATIONS = 3, 5
_NOISE_MARGIN = 1.9
"""One ray gives so few samples that its spectrum would follow the noise, were that not overstated."""
_UNUSUAL_SHARE = 0.05
"""The prior chance of a Doppler shift that no other ray has."""
_NOISE_EDGE = 2.5
"""Noise alone spreads its eigenvalues by twice √(snapshots / entries) each way."""
_DEEP_TARGET, _SPARE_COURSES = 3e-3, 2
"""Below this NMSE, so many are added for a moving channel, whose weak rays have courses that the noise hides."""


def main_courses(by_time: Complex, noise: float, entries: int, target: float) -> Complex:
    """Orthonormal rows [course, time], strongest first, that gather the signal of a window with this covariance.

    A slow channel has one or two, and rays are quicker to find in those, and stand out more, than in every snapshot.
    """
    strengths, courses = np.linalg.eigh(by_time)
    spread = 1 + _NOISE_EDGE * math.sqrt(len(by_time) / entries)
    count = np.count_nonzero(strengths > spread * min(noise, spread * strengths[0]))
    count += _SPARE_COURSES * (count > 1 and target < _DEEP_TARGET)
    return np.asarray(courses.conj().T[::-1][: max(count, 1)])


def related_snapshots(fit: FoundRays, gain_noise: float) -> int:
    """How many of the newest snapshots have their strength in the same rays. Older ones are another channel."""
    _, count, branches = fit.gains.shape
    strengths = np.sqrt(np.maximum((abs(fit.gains) ** 2).sum(axis=2, dtype=float) - branches * gain_noise, 0))
    energies = (strengths**2).sum(axis=0)
    unlike = np.flatnonzero((strengths[:, -1] @ strengths) ** 2 < _LEAST_LIKENESS**2 * energies * energies[-1])
    return count - 1 - int(unlike[-1]) if len(unlike) else count


def smooth(link: Link, fit: FoundRays, gain_noise: float) -> Estimate:
    rays, count, _ = fit.gains.shape
    entries = count * math.prod(link.shape)
    gains, in_gains, shared = _smoothed_gains(fit.gains, gain_noise)
    in_places = _PLACE_PARAMETERS * gain_noise * rays / count
    beyond_noise = fit.residual + gain_noise * fit.gains.size - fit.noise - 2 * fit.noise / entries**0.5
    missed = _MISSED * (in_gains + in_places) + max(beyond_noise, 0) / count

    energy = count * fit.power  # of the whole window, in newest snapshots
    return Estimate(fit.rebuilt(link, gains), energy * missed, shared=energy * (shared + in_places))


def _smoothed_gains(gains: Complex, gain_noise: float) -> tuple[Complex, float, float]:
    """The best estimate [ray, branch] of the newest of each ray's gains [ray, time, branch].

    Gives the expected error of those estimates too, and the noise that they share with the newest snapshot.
    """
    _, count, branches = gains.shape
    by_ray = np.ascontiguousarray((gains @ gains.conj().swapaxes(1, 2)).transpose(1, 2, 0)) / branches
    energies = by_ray.trace().real / count
    # One ray gives few samples, so its spectrum starts from that of them all.
    shares = 1 / (energies + 4 * gain_noise)
    pooled_noise = np.maximum(gain_noise, LOADING * energies) @ shares[:, None]
    usual = likeliest_spectra(by_ray @ shares[:, None], pooled_noise + 1e-300, _POOLED_ITERATIONS)
    start = energies * (usual / (usual.sum() + 1e-300) + _UNUSUAL_SHARE / usual.size)
    noises = np.maximum(_NOISE_MARGIN * gain_noise, LOADING * energies)
    weights, missed = wiener_weights(likeliest_spectra(by_ray, noises, _RAY_ITERATIONS, start), noises, count, 0)
    error = branches * (gain_noise * np.vdot(weights, weights).real + missed.sum())
    return (weights.T[:, None] @ gains)[:, 0], float(error), branches * gain_noise * float(weights[-1].real.sum())
