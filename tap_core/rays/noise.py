"""Settling how much noise a snapshot has, also where its delay profile shows no floor."""

import math

from tap_core.delays.view import View
from tap_core.format.scene import MAX_RAYS
from tap_core.noise.profile import find_floor
from tap_core.rays.fit import inner_product, residual_at, residual_energy
from tap_core.rays.goal import aim_of, noise_peak, parameter_count, ray_bits
from tap_core.rays.pursuit import add_ray, list_profile
from tap_core.rays.refine import sweep
from tap_core.rays.scratch import Scratch
from tap_core.simd.jit import inner
from tap_core.simd.lanes import WIDTH

_NEGLIGIBLE = 0.02
_BUDGETED_ERROR = 1e-3
"""Stands for the target in judging whether noise is negligible, where there is no target."""
_FEW_SAMPLES = 256
"""Fewer cannot show that nothing stands out, so they are fitted further, which can only underrate the noise."""
_UNEVEN = 0.75
"""A residual whose floor is under this share of its mean still holds paths."""


@inner
def settle_noise(view: View, scratch: Scratch) -> None:
    """Complete the goal's noise, doubt and gain_noise. This may leave rays in the fit."""
    geometry, goal, profile, fit = view.geometry, scratch.goal, scratch.profile, scratch.fit
    samples = geometry.tones * geometry.sites * geometry.branches
    if goal.noise < 0 and (profile.is_flat or profile.noise < _NEGLIGIBLE * (goal.target or _BUDGETED_ERROR)):
        goal.noise, goal.noise_std = (
            profile.noise * profile.is_flat,
            profile.noise * profile.relative_std * profile.is_flat,
        )
    else:
        if goal.noise < 0:
            ceiling, max_taps = profile.noise, goal.max_taps
            goal.noise, goal.noise_std, goal.max_taps = 0.0, 0.0, MAX_RAYS
            goal.noise = min(_noise_left(view, scratch, samples), ceiling)
            goal.gain_noise, goal.max_taps = 0.0, max_taps
            if goal.max_bits or fit.tap_count > max_taps:
                fit.tap_count = fit.ray_count = 0
        goal.noise_std = goal.noise / math.sqrt(samples)
    goal.noise = min(goal.noise, 1.0)
    goal.gain_noise, goal.out_of_rays = goal.gain_noise or goal.noise / samples, False
    goal.noise_on_tap = noise_peak(geometry, goal, 0.0)


@inner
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
