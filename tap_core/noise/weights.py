"""Noise that sits on some tones, or in some directions across the ports, and the weights that even it out."""

import math
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.ndimage

from tap_core.arrays import Complex, Floats
from tap_core.link import Link
from tap_core.noise.over_delay import bin_count, delay_profile, over_delays, stretch_levels

_LOUD = 3.0
"""Noise is weighted down from this many times the usual."""
_LOUD_SIGMAS = 4
_POOLED_SAMPLES = 32
_MOST_LOUD_DIRECTIONS = 1 / 8
"""As a share of the ports, or one for each UE antenna. With more, a ray's gain could not be told from the rest."""
_LEAST_SITES = 4
_STRAY_PATH = 5
"""Among the quiet delays, one with this many times their median holds a path."""
_EVEN, _MANY_TONES = 6, 1 / 12
"""Noise in one direction differs by less than this factor over half the delays, and covers this share of the tones."""
_ALONG = 0.25
"""The share of an excess that must follow the channel for it to be channel."""
_MISFIT_SIGMAS = 5
_SPUR, _SPUR_NEIGHBOURS = 10, 9
_FEW_TONES = 8
_COMPARED_PORTS = 32
_SHARED_CORRELATION = 0.05
"""The mean |correlation|² between ports, beyond chance, from which they share what they hold."""


class Weights(NamedTuple):
    """Each is the usual noise power over the power there, and at most 1."""

    tones: Floats
    """[subcarrier]"""
    directions: Complex
    """[port, direction]: orthonormal."""
    of_directions: Floats

    @property
    def mean(self) -> float:
        return float(self.tones.mean()) * (1 - float((1 - self.of_directions).sum()) / len(self.directions))

    def apply(self, noise: Complex) -> Complex:
        """To `noise` [rx, port, subcarrier]."""
        if len(self.of_directions):
            noise = noise - (self.directions * (1 - self.of_directions)) @ (self.directions.conj().T @ noise)
        return np.asarray(noise * self.tones, np.complex64)


def across_antennas(link: Link, h: Complex, material: float) -> tuple[Weights, float]:
    """Weights against a noisy port, or an interferer that ports share; and what uneven noise adds to any ray's.

    Both come from the quieter half of the delays of h [rx, port, subcarrier]. A step across the band also reaches those
    with one pattern over the ports, but from one tone, and is left alone. Noise that UE antennas share cannot be
    weighted down, since each has gains of its own. Noise under `material`, such as rounding, gets no weights.
    """
    spectra = over_delays(link, h.reshape(-1, link.subcarriers)).reshape(link.rx, link.ports, -1)
    profile = (abs(spectra) ** 2).mean(axis=(0, 1))
    nearby = scipy.ndimage.uniform_filter1d(profile, bin_count(link) // 8, mode="wrap")
    is_quiet = nearby <= np.median(nearby)
    is_quiet &= profile <= _STRAY_PATH * np.median(profile[is_quiet])
    quiet = spectra[..., is_quiet].swapaxes(0, 1).reshape(link.ports, -1)
    powers, directions = np.linalg.eigh(quiet @ quiet.conj().T / quiet.shape[1])
    most = max(math.ceil(_MOST_LOUD_DIRECTIONS * link.ports), min(link.rx, link.ports // 2))
    usual = max(powers[:-most].mean(), 0) if link.rows * link.cols >= _LEAST_SITES else math.inf
    # The largest eigenvalue that even noise reaches, by Marchenko and Pastur. Tapered bins count half.
    by_chance = usual * max(_LOUD, 1.5 * (1 + math.sqrt(2 * len(quiet) / quiet.shape[1])) ** 2)

    def is_everywhere(direction: Complex) -> bool:
        along = direction.conj() @ spectra
        levels = stretch_levels((abs(along) ** 2).mean(axis=0))
        tones = _spread_over((abs(scipy.fft.fft(along * is_quiet)) ** 2).sum(axis=0))
        return levels[0] > max(_LOUD * usual, levels[2] / _EVEN) and tones > _MANY_TONES * link.subcarriers

    loud = np.flatnonzero(powers > max(by_chance, material))[::-1][:most]
    loud = loud[[is_everywhere(directions[:, each]) for each in loud]]
    panels = (directions[:, loud] * np.sqrt(powers[loud])).T.reshape(-1, link.rows, link.cols)
    in_beams = abs(scipy.fft.fft2(panels, (2 * link.rows, 2 * link.cols))) ** 2 / (link.rows * link.cols)
    weights = Weights(np.ones(link.subcarriers, np.float32), directions[:, loud], usual / powers[loud])
    by_rx = spectra[..., is_quiet].reshape(link.rx, -1)
    at_the_ue = np.linalg.eigvalsh(by_rx @ by_rx.conj().T / by_rx.shape[1])
    return weights, float(in_beams.sum(axis=0).max() + at_the_ue[-1] - at_the_ue.mean())


def misfit(link: Link, left: Complex, weights: Weights) -> float:
    """The power by which a fit is seen to be wrong in the directions that were weighted down, given what it `left`."""
    if not len(weights.of_directions):
        return 0.0
    along = weights.directions.conj().T @ left
    profile, rows = delay_profile(link, along, tapered=False), math.prod(along.shape[:2])
    noise = float(np.mean(stretch_levels(profile)[:3])) * (1 + _MISFIT_SIGMAS / math.sqrt(rows * link.subcarriers))
    return max(float(profile.mean()) - noise, 0.0) * len(weights.of_directions) / link.ports


def spur_weights(residual: Complex) -> Floats:
    """[subcarrier]: against tones that tower over their neighbours. A diffuse part would take them in at the edges."""
    powers = (abs(residual) ** 2).mean(axis=(0, 1))
    around = scipy.ndimage.median_filter(powers, _SPUR_NEIGHBOURS, mode="mirror")
    is_spur = powers > _SPUR * (1 + _LOUD_SIGMAS / math.prod(residual.shape[:2])) * around
    return np.asarray(np.where(is_spur, around / (powers + 1e-30), 1), np.float32)


def tone_weights(noise: Complex, channel: Complex) -> Floats:
    """[subcarrier], from `noise` beside the `channel`, both [rx, port, subcarrier].

    UE antennas may share the noise, so only ports count as samples.
    """
    ports, powers = noise.shape[1], (abs(noise) ** 2).mean(axis=(0, 1))
    width = min(math.ceil(_POOLED_SAMPLES / ports), len(powers) // 4)
    usual = float(np.quantile(scipy.ndimage.uniform_filter1d(powers, width), 0.3))
    weights = np.ones(len(powers), np.float32)
    # Single tones first, so that they do not pass for a band.
    for pooled in 1, width:
        levels, samples = scipy.ndimage.uniform_filter1d(powers * weights, pooled), pooled * ports
        loud = levels > usual * max(_LOUD, 1 + _LOUD_SIGMAS / math.sqrt(samples) + 2 * _LOUD_SIGMAS / samples)
        weights[loud] *= usual / levels[loud]
    return np.ones_like(weights) if _follows(noise * (1 - weights), channel) else weights


def is_channel(left: Complex, channel: Complex, profile: Floats) -> bool:
    """Whether what is `left` beside the `channel`, with this profile over delay, has too much pattern to be noise."""
    return _follows(left, channel) or _is_shared(left, profile)


def _follows(left: Complex, channel: Complex) -> bool:
    """Whether it has the channel's own pattern over the antennas, tone by tone, as a step in the band does."""
    along = abs((channel.conj() * left).sum(axis=(0, 1))) ** 2 / ((abs(channel) ** 2).sum(axis=(0, 1)) + 1e-30)
    return bool(along.sum() > max(_ALONG, 3 / math.prod(left.shape[:2])) * (abs(left) ** 2).sum())


def _is_shared(noise: Complex, profile: Floats) -> bool:
    """Whether the ports of `noise` [rx, port, subcarrier], which has this profile over delay, are related."""
    rows = noise[:, :_COMPARED_PORTS].swapaxes(0, 1)
    rows = rows.reshape(len(rows), -1)
    if len(rows) < 2:
        return False
    samples = min(_spread_over(profile), _spread_over((abs(noise) ** 2).sum(axis=(0, 1))))
    rows = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-30)
    correlations = abs(rows @ rows.conj().T)[np.triu_indices(len(rows), 1)] ** 2
    return bool(correlations.mean() > _SHARED_CORRELATION + (1 + 3 / math.sqrt(len(correlations))) / samples)


def is_patterned_spur(noise: Complex) -> bool:
    """Whether `noise` [rx, port, subcarrier] sits on a few tones, and turns steadily from port to port as paths do."""
    powers = (abs(noise) ** 2).sum(axis=(0, 1))
    steps = abs((noise[:, 1:] * noise[:, :-1].conj()).sum(axis=1)).sum() / (powers.sum() + 1e-30)
    return bool(_spread_over(powers) < _FEW_TONES and steps > 2.5 / math.sqrt(noise.shape[1]))


def _spread_over(powers: Floats) -> float:
    """Over how many places these powers are spread, were they equal."""
    shares = powers / (powers.sum(dtype=float) + 1e-300)
    return 1 / (float(shares @ shares) or 1)
