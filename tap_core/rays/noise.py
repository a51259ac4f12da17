"""Settling how much white noise a snapshot has, and whether its noise is white at all."""

import math

from tap_core.arrays import Floats
from tap_core.delays.view import Geometry, View
from tap_core.format.scene import MAX_RAYS
from tap_core.noise.profile import Profile, find_floor
from tap_core.rays.fit import Fit, inner_product, residual_at, residual_energy
from tap_core.rays.goal import SELECTION, Goal, absorbed_by, aim_of, noise_peak, parameter_count, ray_bits
from tap_core.rays.pursuit import add_ray, list_profile
from tap_core.rays.refine import sweep
from tap_core.rays.scratch import Scratch
from tap_core.simd.jit import inner, kernel, stage
from tap_core.simd.lanes import WIDTH, conj, load, real_product, spread, total

_NEGLIGIBLE = 0.02
USUAL_ERROR = 1e-3
"""Stands for the target in judging whether noise is negligible, where there is no target."""
_FEW_SAMPLES = 256
"""Fewer cannot show that nothing stands out, so they are fitted further, which can only underrate the noise."""
_UNEVEN = 0.75
"""A residual whose floor is under this share of its mean still holds paths."""
HINT_RANGE = 4.0
"""A given noise power yields to a measured one that is within this factor of it."""
_WHITE_SHARE, _ALL_NOISE = 0.5, 0.8
"""Beyond that range, a floor is still noise if it spans this share of the delays, and has paths above it."""

_VAGUE = 0.1
"""The profile's estimate is revised if its standard deviation is over this share of the target."""
_HIDDEN, _HIDDEN_GAINS, _HIDDEN_SPREAD = 2.0, 12, 0.3
"""A fit that noise ends has this many times the error that it absorbed, plus this many gains' noise, give or take this
share. Measured on the packaged path sets at 0 and 5 dB SNR."""
_EXCESS_SIGMAS = 2.5

_PROBES, _FIRST_PROBE, _PROBE_STEP, _PROBE_SHARE = 5, 3.0, 2.0, 1 / 128
"""The noise is probed before the first tap, where no path is: from this many bins, in steps of this many, or of this
share of the period if that is less."""
_PROBE_SIGMAS = 4.5
_SHARED, _SHARED_SIGMAS = 0.25, 2.5
"""The correlation from which the first two UE antennas share their noise, and its allowance for chance."""
_NOISE_BINS, _NOISE_SHARE = 64, 1 / 4
"""An estimator leaves its noise on about this many delays or more, or on this share of them."""
MATERIAL = 0.15
"""Noise under this share of a report's error is harmless, whatever it is like."""


@stage
def settle_noise(view: View, scratch: Scratch, hint: float) -> None:
    """Complete the goal's noise, noise_std and gain_noise. This may leave rays in the fit."""
    geometry, goal, profile = view.geometry, scratch.goal, scratch.profile
    samples = geometry.tones * geometry.sites * geometry.branches
    negligible = _NEGLIGIBLE * (goal.target or USUAL_ERROR)
    if goal.noise < 0 and trusts_floor(profile, hint):
        goal.noise, goal.noise_std = profile.noise, profile.noise * profile.relative_std
    else:
        if goal.noise < 0:
            if hint and (profile.is_flat or hint < negligible or samples <= 2 * _FEW_SAMPLES):
                goal.noise = hint
            else:
                goal.noise = _noise_by_fitting(view, scratch, samples, hint) if profile.noise >= negligible else 0.0
        goal.noise_std = goal.noise / math.sqrt(samples)
    goal.noise = min(goal.noise, 1.0)
    goal.gain_noise, goal.out_of_rays = goal.gain_noise or goal.noise / samples, False
    goal.noise_on_tap = noise_peak(geometry, goal, 0.0)


@inner
def trusts_floor(profile: Profile, hint: float) -> bool:
    """Whether the profile's floor is the noise, given what the caller said of it (0 for nothing)."""
    is_white = profile.quiet_share > _WHITE_SHARE and profile.noise < _ALL_NOISE
    return bool(profile.is_flat and (not hint or profile.noise < HINT_RANGE * hint or is_white))


@inner
def is_vague(goal: Goal) -> bool:
    """Whether the noise is known too roughly to take it from a residual, and see the target in what remains."""
    return bool(goal.noise_std > _VAGUE * goal.target * (1 - goal.noise) > 0)


@kernel
def error_at_the_noise(absorbed: float, gain_noise: float) -> float:
    """The usual error of a fit that holds every ray which stands out from the noise. It misses those that do not."""
    return _HIDDEN * absorbed + _HIDDEN_GAINS * gain_noise


@inner
def revise_noise(geometry: Geometry, fit: Fit, goal: Goal, residual: float) -> None:
    """A fit that holds every ray which stands out leaves little but noise. Weigh that against the profile."""
    absorbed = absorbed_by(goal, parameter_count(geometry, fit.tap_count, fit.ray_count))
    by_profile = residual - goal.noise + 2 * SELECTION * absorbed
    by_fit = error_at_the_noise(absorbed, goal.gain_noise)
    fit_std = _HIDDEN_SPREAD * by_fit + _HIDDEN_GAINS / 3 * goal.gain_noise
    variance = goal.noise_std**2 + fit_std**2
    if by_profile - by_fit < _EXCESS_SIGMAS * math.sqrt(variance):
        goal.noise = min(goal.noise + (by_profile - by_fit) * goal.noise_std**2 / variance, 1.0)
        goal.noise_std *= fit_std / math.sqrt(variance)


@inner
def doubts_noise(view: View, scratch: Scratch, hint: float, error: float) -> bool:
    """Whether the noise may not be white, by enough to matter to a report with this error."""
    geometry, goal, fit = view.geometry, scratch.goal, scratch.fit
    material = MATERIAL * error
    if scratch.profile.uneven > material or hint > HINT_RANGE * goal.noise + material:
        return True
    first, gap = _first_delay(fit.delays[: fit.tap_count])
    step = min(_PROBE_STEP, _PROBE_SHARE * geometry.span)
    if gap * geometry.span < 2 * (_FIRST_PROBE + _PROBES * step):
        return False
    floor, louder, quieter = goal.noise / geometry.tones, 0, 0
    samples = _PROBES * geometry.sites * geometry.branches
    slack = floor * _PROBE_SIGMAS * (1 / math.sqrt(samples) + 2 / samples) + material / min(
        _NOISE_BINS, _NOISE_SHARE * geometry.span
    )
    shared, whole, stream = spread(0j), 1e-30, geometry.pols * geometry.site_blocks
    for probe in range(_PROBES):
        residual_at(view, fit, first - (_FIRST_PROBE + probe * step) / geometry.span, fit.tap_count)
        level = inner_product(geometry, fit.residual, fit.residual)
        louder, quieter = louder + (level > floor + slack), quieter + (level < floor - slack)
        for block in range(min(stream, geometry.blocks - stream)):
            shared += load(fit.residual, block) * conj(load(fit.residual, block + stream))
            whole += total(real_product(load(fit.residual, block), load(fit.residual, block)))
    # Noise that UE antennas share peaks higher than it would on each by itself.
    is_shared = abs(total(shared)) > whole * (
        _SHARED + _SHARED_SIGMAS / math.sqrt(_PROBES * geometry.pols * geometry.sites)
    )
    return bool(2 * max(louder, quieter) > _PROBES or (is_shared and goal.noise > 2 * error))


@inner
def _first_delay(delays: Floats) -> tuple[float, float]:
    """The delay that ends the longest gap between these, and that gap, both in periods."""
    first, longest = 0.0, 0.0
    for delay in delays:
        gap = 1.0
        for other in delays:
            apart = delay - other - math.floor(delay - other)
            gap = min(gap, apart) if apart else gap
        if gap > longest:
            first, longest = delay, gap
    return first, longest


@stage
def _noise_by_fitting(view: View, scratch: Scratch, samples: int, hint: float) -> float:
    """For a profile that shows no floor. Where fitting shows none either, or one far from the hint, the hint stands."""
    goal, fit, max_taps = scratch.goal, scratch.fit, scratch.goal.max_taps
    goal.noise, goal.noise_std, goal.max_taps = 0.0, 0.0, MAX_RAYS
    noise = min(_noise_left(view, scratch, samples), scratch.profile.noise)
    if hint and not hint / HINT_RANGE < noise < hint * HINT_RANGE:
        noise = min(hint, SELECTION * residual_energy(view, fit))
    goal.gain_noise, goal.max_taps = 0.0, max_taps
    if goal.max_bits or fit.tap_count > max_taps:
        fit.tap_count = fit.ray_count = 0
    return noise


@stage
def _noise_left(view: View, scratch: Scratch, samples: int) -> float:
    """The noise is what remains when no ray stands out from the rest, if that is spread evenly over delay."""
    geometry, goal, fit = view.geometry, scratch.goal, scratch.fit
    # Noise that lies below all the rays that a report could hold does not matter.
    most = min(goal.max_rays, 2 + goal.max_bits / ray_bits(geometry)) if goal.max_bits else goal.max_rays
    residual, ceiling = 1.0, 1.0
    list_profile(geometry, scratch.profile, goal, 0.0, scratch.candidates)
    while True:
        if 3 * parameter_count(geometry, fit.tap_count + 1, fit.ray_count + 1) > 2 * samples:
            # More rays would fit anything. If those so far truly stood out, paths are left, and hide the noise.
            if samples > 2 * _FEW_SAMPLES:
                return 0.0
            break
        if residual < 0.1 * aim_of(goal) or fit.ray_count >= most:
            return 0.0
        goal.gain_noise = min(residual, ceiling) / max(samples, _FEW_SAMPLES)
        goal.noise_on_tap = noise_peak(geometry, goal, 0.0)
        energy = add_ray(view, fit, scratch.candidates, goal, 0.0, 0.0)
        residual -= energy
        if not energy or fit.ray_count < 8 or fit.ray_count % (fit.ray_count // 4) == 0:
            sweep(view, fit, 2, 1.0)
            believed, residual = min(residual, ceiling), residual_energy(view, fit)
            if not energy:
                ceiling = min(ceiling, _floor_of_residual(view, scratch, residual))
                if min(residual, ceiling) > 0.9 * believed:
                    break
                list_profile(geometry, scratch.profile, goal, 0.0, scratch.candidates)
    floor = _floor_of_residual(view, scratch, residual)
    return floor / (1 - parameter_count(geometry, fit.tap_count, fit.ray_count) / (2 * samples))


@inner
def _floor_of_residual(view: View, scratch: Scratch, residual: float) -> float:
    """The most of the residual that can be noise, which is even over delay and unrelated between neighbouring sites."""
    geometry, fit, profile = view.geometry, scratch.fit, scratch.residual_profile
    related, whole = 0j, 1e-300
    for row in range(geometry.fft_size):
        residual_at(view, fit, row / geometry.fft_size, fit.tap_count)
        profile.power[row] = inner_product(geometry, fit.residual, fit.residual)
        whole += profile.power[row] * geometry.sites
        for lanes in fit.residual[: geometry.blocks]:
            for lane in range(1, min(geometry.sites, WIDTH)):
                related += complex(lanes[lane], lanes[WIDTH + lane]) * complex(
                    lanes[lane - 1], -lanes[WIDTH + lane - 1]
                )
    profile.antennas, profile.width = geometry.branches * geometry.sites, 1 / geometry.tones
    find_floor(geometry, profile)
    # Rays take the noise at their own delays and angles with them, which leaves narrow dips and some relation.
    samples = geometry.tones * profile.antennas
    by_chance = 2.5 / math.sqrt(samples) + parameter_count(geometry, fit.tap_count, fit.ray_count) / (4 * samples)
    white = residual * max(1 - 3 * max(abs(related) / whole - by_chance, 0), 0)
    return float(min(profile.noise, white) if profile.is_broad and profile.noise < _UNEVEN * residual else white)
