"""The newest snapshot with less noise, from rays fitted to the whole window: each gain is smoothed over time."""

import math

import numpy as np

from tap_core.history.doppler import doppler_grid, smooth_gains
from tap_core.history.estimate import Estimate
from tap_core.link import Link
from tap_core.rays.found import FoundRays
from tap_core.rays.goal import NOISE_LIMITED

_LEAST_LIKENESS = 0.4
_PLACE_PARAMETERS = 1.5
"""A ray's delay and two angles, counted as complex numbers."""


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
    gains, in_gains, shared = smooth_gains(fit.gains, gain_noise, *doppler_grid(count, 0))
    in_places = _PLACE_PARAMETERS * gain_noise * rays / count
    beyond_noise = fit.residual + gain_noise * fit.gains.size - fit.noise - 2 * fit.noise / entries**0.5
    missed = NOISE_LIMITED * (in_gains + in_places) + max(beyond_noise, 0) / count

    energy = count * fit.power  # of the whole window, in newest snapshots
    return Estimate(fit.rebuilt(link, gains), energy * missed, shared=energy * (shared + in_places))
