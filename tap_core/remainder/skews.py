"""Finding each chain's own delay, by lining up its power delay profile with the others'."""

import numpy as np
import scipy.fft

from tap_core.arrays import Floats, Ints
from tap_core.format.distortion import SKEW_POINTS, Skews
from tap_core.remainder.basis import Needs, water_level

_POINTS_A_BIN = 2
_KEPT_SHARE = 0.7
"""Of the saving that the profiles promise, as found on `tap_lab.captures`."""


def find_skews(powers: Floats, needs: Needs) -> tuple[Skews | None, float]:
    """Skews for `powers` [stream, port, half bin], if any may pay, and about the share of the bits that they save."""
    streams, ports, points = powers.shape
    profile = powers.sum(axis=(0, 1))
    level = water_level(profile, _POINTS_A_BIN * (needs.aim + needs.noise)) + _POINTS_A_BIN * needs.noise / points

    def bits(profile: Floats) -> float:
        return streams * ports * float(np.log2(1 + np.maximum(profile, 0) / (level + 1e-12)).sum()) / _POINTS_A_BIN

    found, saved, cost, plain = [], 0.0, 0.0, bits(profile)
    for profiles in (powers.sum(axis=1), powers.sum(axis=0)):
        skews, aligned = _aligned(profiles) if len(profiles) > 1 else (np.zeros(1, np.int64), profile)
        own_cost = float((2.5 + 1.2 * np.log2(1 + np.abs(skews))).sum())
        saving = max(_KEPT_SHARE * (plain - bits(aligned)) - own_cost, 0)
        found.append(skews * (saving > 0))
        saved, cost = saved + saving, cost + own_cost * (saving > 0)
    if not saved or cost > needs.max_bits / 2:
        return None, 0.0
    return Skews(*found), saved / (_KEPT_SHARE * plain) if needs.max_bits == np.inf else 0.0


def _aligned(profiles: Floats) -> tuple[Ints, Floats]:
    """Each chain's skew, and the sum of the profiles [chain, half bin] without them."""
    chains, points = profiles.shape
    spectra = scipy.fft.rfft(profiles)
    rates = (2 * np.pi / points * np.arange(spectra.shape[1])).astype(np.float32)
    reference, each = spectra[spectra[:, 0].real.argmax()], np.arange(chains)
    for _ in range(2):
        matches = scipy.fft.irfft(spectra * reference.conj(), points)
        peaks = matches.argmax(axis=1)
        before, peak, after = matches[each, peaks - 1], matches[each, peaks], matches[each, (peaks + 1) % points]
        lags = (peaks + (after - before) / (4 * peak - 2 * (before + after) + 1e-30) + points / 2) % points - points / 2
        skews = np.rint((lags - np.sort(lags)[chains // 2]) * (SKEW_POINTS / _POINTS_A_BIN))
        radians = (skews * (_POINTS_A_BIN / SKEW_POINTS)).astype(np.float32)[:, None] * rates
        reference = (spectra * (np.cos(radians) + 1j * np.sin(radians))).sum(axis=0)
    return skews.astype(np.int64), scipy.fft.irfft(reference, points)
