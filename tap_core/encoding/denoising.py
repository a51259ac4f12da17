"""The channel in a snapshot whose noise is not white.

Rays are fitted down to the broad level of what they leave, and that is split into noise and a diffuse part. Tones and
ports with more than their share of the noise are then filled in from the rays and fitted again, which weights the fit.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from tap_core.arrays import Complex, Floats
from tap_core.encoding.calibrated import undone
from tap_core.encoding.job import Job, Snapshot
from tap_core.encoding.rays import find_rays, is_in_doubt, noise_of
from tap_core.format.radio import correction_of
from tap_core.history.estimate import Estimate
from tap_core.history.recent import recent
from tap_core.noise.floor import DOMINANT, STRONG, Hump, Shape, broad_level, onset_of
from tap_core.noise.over_delay import TAPER_LOSS, delay_profile, has_profile
from tap_core.noise.residual import Split, split
from tap_core.noise.weights import Weights, across_antennas, is_patterned_spur, misfit, spur_weights, tone_weights
from tap_core.rays.found import FoundRays
from tap_core.rays.goal import SELECTION
from tap_core.rays.noise import HINT_RANGE, MATERIAL, USUAL_ERROR, error_at_the_noise
from tap_core.simd.power import mean_power

_QUICK_FIT = 0.01
"""The NMSE of a first look, where there is no target."""
_MOST_FITS, _SETTLED = 8, 0.7
"""Fits end when the next would lower the level by less than this factor."""
_LARGEST_STEP = 4
"""While a port is weighted down, the level falls by no more than this factor, or rays would fit the gap."""
_UNSEEN = 1.4
"""Coloured noise hides more of the channel than white, whose level is known. Measured under the noises of `kinds`."""
_WEAKEST_RAY = 1e-4
"""No gain's noise is taken for less than this share of the target, since rays so weak would never be sent."""
_LASTING, _FLEETING = 0.6, 0.25
"""A hump is channel if the snapshot before holds over the first share of it, and noise if under the second."""
_STEADY = 0.9
"""Neither means anything unless that snapshot holds this share of the rays."""


class Denoised(NamedTuple):
    """Powers are shares of the snapshot's."""

    estimate: Estimate
    profile: Floats
    """[bin]: the noise over delay."""
    at_paths: float
    absorbed: float
    unsure: float
    """What could be either noise or channel."""

    @property
    def share(self) -> float:
        return min(float(self.profile.mean()), 1.0)


class _Rays(NamedTuple):
    found: FoundRays
    h: Complex
    level: float
    """The noise that they were fitted down to."""


def coloured_noise(job: Job, window: Complex, newest: Snapshot) -> Denoised | None:
    return measured_noise(job, window, newest)[1]


def measured_noise(job: Job, window: Complex, newest: Snapshot) -> tuple[float, Denoised | None]:
    """The newest snapshot's share of noise; and `denoised`, where a quick fit of rays gives cause for it."""
    if newest.noise is not None:
        return newest.noise, None
    quick, ideal = job._replace(link=job.link.uncalibrated, target=job.target or _QUICK_FIT), newest
    if job.link.calibration:
        ideal = Snapshot(h := undone(job, newest.h), mean_power(h))
    outcome = find_rays(quick, ideal, may_give_up=True)[1]
    if is_in_doubt(quick, ideal, outcome) and (found := denoised(job, window, newest, outcome.noise)):
        return found.share, found
    return noise_of(job, newest) if job.link.calibration else outcome.noise, None


def denoised(job: Job, window: Complex, newest: Snapshot, white: float) -> Denoised | None:
    """None if the noise is `white` after all, as the ray coder measured it, or if what looks like more is channel."""
    if not has_profile(job.link):
        return None
    scale, before = np.float32(newest.power**-0.5), window[-2] if len(window) > 1 else job.earlier
    if not job.link.calibration:
        return _denoised(job, newest.h * scale, before, white)
    seen, correction = newest.h * scale, correction_of(job.link)
    ideal, before = undone(job, seen), None if before is None else undone(job, before)
    size = math.sqrt(mean_power(ideal))
    found = _denoised(job._replace(link=job.link.uncalibrated), ideal / np.float32(size), before, white)
    if found is None:
        return None
    clean, to_seen = correction.apply(found.estimate.h * np.float32(size)), size**2 / correction.noise_gain
    estimate = Estimate(clean, found.estimate.missed * max(to_seen, 1))
    return Denoised(estimate, found.profile * to_seen, *(each * to_seen for each in found[2:]))


def _denoised(job: Job, h: Complex, before: Complex | None, white: float) -> Denoised | None:
    """`h` has unit mean power."""
    link, material = job.link, MATERIAL * (job.target or USUAL_ERROR)
    profile, antennas = delay_profile(link, h), link.rx * link.ports
    onset, broadest = onset_of(profile, antennas), broad_level(profile, antennas)

    def analysed(rays: _Rays, weights: Weights) -> Split:
        strongest = (abs(rays.found.gains) ** 2).sum(axis=(1, 2)).max(initial=0) * link.subcarriers / TAPER_LOSS
        judge = partial(_judge_hump, job, h, rays.h, before, strongest > DOMINANT * broadest)
        # A gap in the grid would spread the rays over all delays.
        gapless = rays.found.rebuilt(link, rays.found.gains[:, 0], True) if link.span > link.subcarriers else rays.h
        return split(link, h, rays.h, delay_profile(link, gapless), weights, onset, judge)

    # Rays would take a weight's gap for channel, so they start from the data as they are.
    weights, crest = across_antennas(link, h, material)
    least = crest + float(np.median(delay_profile(link, h, tapered=False)))
    rays = _descend(job, h, _fit(job, h, max(broadest, least)), least, None)
    weights = weights._replace(tones=spur_weights(h - rays.h))
    found = analysed(rays, weights)
    weights = weights._replace(tones=weights.tones * tone_weights(weights.apply(found.noise), h - found.noise))
    left = mean_power(found.noise)
    if weights.mean < 1 and left - mean_power(weights.apply(found.noise)) > material:
        plain = _account(h, rays, found, weights, rays.level)
        weighted = analysed(rays := _descend(job, h, rays, 0.0, weights), weights)
        # A weighted gain has the noise of the weighted residual, over the mean weight squared.
        result = _account(h, rays, weighted, weights, _at_paths(rays, weighted.floor.noise) / weights.mean**2)
        # Where the first rays stood in for the data, some of their error stays.
        missed = result.estimate.missed + plain.estimate.missed * (1 - weights.mean) ** 2
        missed += misfit(link, weighted.noise, weights)
        return min(plain, result._replace(estimate=result.estimate._replace(missed=missed)), key=_missed)
    differs = found.is_coloured or (found.is_white and abs(left + found.diffuse_error - white) > material)
    if found.unsure < material and (left < material or not differs):
        return None
    if least - crest > _SETTLED * rays.level:
        found = analysed(rays := _descend(job, h, rays, crest, None), weights)
    return _account(h, rays, found, weights, _at_paths(rays, found.floor.noise))


def _missed(found: Denoised) -> float:
    return found.estimate.missed


def _account(h: Complex, rays: _Rays, found: Split, weights: Weights, level: float) -> Denoised:
    """For rays whose gains have noise of this level."""
    floor, (count, _, branches), left = found.floor, rays.found.gains.shape, mean_power(found.noise)
    in_rays = level / h.size * count * (branches + 1.5)
    weak = float(floor.excess[floor.smoothed <= STRONG * floor.noise].sum()) / len(floor.noise)
    seen = max(in_rays + weak, 2 * SELECTION * in_rays + floor.beneath)
    missed = max(_UNSEEN * error_at_the_noise(in_rays, level / h.size), seen) + found.diffuse_error
    absorbed = in_rays + found.diffuse_error
    # The fit took in some of the noise, and left some of the channel.
    share = max(left + 2 * absorbed - missed, left / 2)
    shape = floor.noise + max(left - mean_power(weights.apply(found.noise)), 0)
    noises = shape * (share / shape.mean())
    unsure = found.unsure + share * is_patterned_spur(found.noise)
    return Denoised(Estimate(h - found.noise, missed), noises, _at_paths(rays, noises), absorbed, unsure)


def _descend(job: Job, h: Complex, rays: _Rays, least: float, weights: Weights | None) -> _Rays:
    """Fit again and again, each time down to the broad level that the last fit left, but not below `least`."""
    link = job.link
    for turn in range(_MOST_FITS):
        left = weights.apply(h - rays.h) if weights else h - rays.h
        level = max(broad_level(delay_profile(link, left), link.rx * link.ports), least, _weakest(job, h))
        if (level > _SETTLED * rays.level and (turn or not weights)) or not mean_power(left):
            break
        level = max(level, rays.level / _LARGEST_STEP) if weights and len(weights.of_directions) else level
        rays = _fit(job, rays.h + left if weights else h, level)
    return rays


def _fit(job: Job, h: Complex, level: float) -> _Rays:
    """The rays that stand out from noise of this level at their delays; none if the channel is not made of rays."""
    level, power = max(level, _weakest(job, h)), mean_power(h)
    snapshot = Snapshot(h, power, min(level / power, 1.0), level / power)
    found = find_rays(job._replace(target=0.0), snapshot, may_give_up=True)[0]
    return _Rays(found, found.rebuilt(job.link, found.gains[:, 0]), level)


def _weakest(job: Job, h: Complex) -> float:
    return _WEAKEST_RAY * (job.target or USUAL_ERROR) * h.size


def _at_paths(rays: _Rays, profile: Floats) -> float:
    places = np.rint(rays.found.delays[rays.found.taps] * len(profile)).astype(int) % len(profile)
    return float(profile[places].mean() if len(places) else profile.max())


def _judge_hump(
    job: Job, h: Complex, rays: Complex, before: Complex | None, has_path: bool, shape: Shape, residual: Complex
) -> tuple[bool, bool]:
    """A `Judge` that goes by the caller's hint, or else by the snapshot before, or else by the hump's outline.

    With no dominant path above it, a hump is the channel itself, unless it begins too early.
    """
    if shape.hump is Hump.NONE or not (has_path or shape.is_early):
        return False, True
    if hint := job.noise_hint:
        with_hump, without = (float(floor.noise.mean()) for floor in (shape.floor_with_hump, shape.floor))
        return with_hump * without < hint**2 and with_hump < HINT_RANGE * hint, True
    lasting = None if before is None else _lasting_share(job, h, rays, before, residual)
    if lasting is not None and not _FLEETING < lasting < _LASTING:
        return lasting < _FLEETING, lasting > _LASTING or shape.hump is not Hump.DECAY
    return shape.hump is Hump.PLATEAU and has_path, shape.hump is Hump.DECAY and not shape.is_early


def _lasting_share(job: Job, h: Complex, rays: Complex, before: Complex, residual: Complex) -> float | None:
    """How much of the residual the snapshot before holds too. None if its rays were others."""
    if not (power := mean_power(before)) or not rays.any():
        return None
    pair = np.stack([before * np.float32(power**-0.5), h])
    before = recent(job.link, pair, 1.0, min(mean_power(residual), 1.0))[0].reshape(h.shape)
    steady = np.vdot(rays, before) / np.vdot(rays, rays)
    if abs(steady) < _STEADY:
        return None
    return float(abs(np.vdot(residual, before - steady * rays) / np.vdot(residual, residual)))
