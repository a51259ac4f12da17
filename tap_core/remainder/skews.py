"""Finding each chain's own delay, by lining up its power delay profile with the others'."""

import numpy as np

from tap_core.arrays import Floats, Ints
from tap_core.format.distortion import SKEW_POINTS, Skews
from tap_core.remainder.basis import Needs, water_level
from tap_core.simd.jit import inner, kernel

_POINTS_A_BIN = 2
_KEPT_SHARE = 0.7
"""Of the saving that the profiles promise, as found on `tap_lab.captures`."""
_MATCHED_POINTS = 48
"""Profiles are matched against this many of the strongest points of their reference."""


def find_skews(powers: Floats, needs: Needs) -> tuple[Skews | None, float]:
    """Skews for `powers` [stream, port, half bin], if any may pay, and about the share of the bits that they save."""
    streams, ports, points = powers.shape
    kinds = [_aligned(powers.sum(axis=axis, dtype=np.float32)) for axis in (1, 0)]
    if not any(shifted for _, _, shifted in kinds):
        return None, 0.0
    profile = powers.sum(axis=(0, 1))
    level = water_level(profile, _POINTS_A_BIN * (needs.aim + needs.noise)) + _POINTS_A_BIN * needs.noise / points

    def bits(profile: Floats) -> float:
        return streams * ports * float(np.log2(1 + profile / (level + 1e-12)).sum()) / _POINTS_A_BIN

    found, saved, cost, plain = [], 0.0, 0.0, bits(profile)
    for skews, aligned, _ in kinds:
        own_cost = float((2.5 + 1.2 * np.log2(1 + np.abs(skews))).sum())
        saving = max(_KEPT_SHARE * (plain - bits(aligned)) - own_cost, 0)
        found.append(skews * (saving > 0))
        saved, cost = saved + saving, cost + own_cost * (saving > 0)
    if not saved or cost > needs.max_bits / 2:
        return None, 0.0
    return Skews(*found), saved / (_KEPT_SHARE * plain) if needs.max_bits == np.inf else 0.0


@kernel
def _aligned(profiles: Floats) -> tuple[Ints, Floats, bool]:
    """For profiles [chain, half bin]: the skews, their sum once moved by whole points, and whether any moved."""
    chains, points = profiles.shape
    twice, matches, lags = np.empty(2 * points, np.float32), np.empty(points, np.float32), np.zeros(chains)
    aligned, shifted = profiles[np.argmax(profiles.sum(axis=1))].copy(), False
    for _ in range(2):
        reference, aligned, shifted = aligned, np.zeros(points, np.float32), False
        strongest = np.flatnonzero(reference >= np.sort(reference)[-min(_MATCHED_POINTS, points)])[:_MATCHED_POINTS]
        for chain in range(chains):
            for point in range(points):
                twice[point] = twice[points + point] = profiles[chain, point]
            peak, lags[chain] = _best_lag(twice, reference, strongest, matches)
            shifted |= peak != 0
            for point in range(points):
                aligned[point] += twice[peak + point]
        if not shifted:
            break
    skews = (lags - np.sort(lags)[chains // 2]) * (SKEW_POINTS / _POINTS_A_BIN)
    return np.rint(skews).astype(np.int64), aligned, shifted


@inner
def _best_lag(twice: Floats, reference: Floats, strongest: Ints, matches: Floats) -> tuple[int, float]:
    """Where a profile, given twice over, matches the reference best: as a point, and as a signed lag between points."""
    points = len(matches)
    for lag in range(points):
        matches[lag] = 0
    for point in strongest:
        weight, moved = reference[point], twice[point:]
        for lag in range(points):
            matches[lag] += weight * moved[lag]
    peak = 0
    for lag in range(points):
        peak = lag if matches[lag] > matches[peak] else peak
    before, after = matches[peak - 1], matches[(peak + 1) % points]
    between = (after - before) / max(4 * matches[peak] - 2 * (before + after), 1e-30)
    return peak, peak - points * (2 * peak >= points) + min(max(between, -0.5), 0.5)
