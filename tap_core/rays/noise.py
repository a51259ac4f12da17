"""Settling how much noise a snapshot has, also where its delay profile shows no floor."""

import math

from tap_core.delays.view import View
from tap_core.format.scene import MAX_RAYS
from tap_core.noise.survey import find_floor
from tap_core.rays.fit import inner_product, look, residual_energy
from tap_core.rays.goal import aim_of, dimensions, noise_peak, ray_bits
from tap_core.rays.pursuit import add_ray, list_profile
from tap_core.rays.refine import sweep
from tap_core.simd.jit import Record, inner
from tap_core.simd.lanes import WIDTH

_NEGLIGIBLE = 0.02
_BUDGETED_ERROR = 1e-3
"""Stands for the target in judging whether noise is negligible, where there is no target."""
_FEW_SAMPLES = 256
"""Fewer cannot show that nothing stands out, so they are fitted further, which can only underrate the noise."""
_UNEVEN = 0.75
"""A residual whose floor is under this share of its mean still holds paths."""


@inner
def settle_noise(view: View, bench: Record) -> None:
    """Complete the goal's noise, doubt and grain. This may leave rays in the fit."""
    geometry, goal, survey, fit = view.geometry, bench.goal, bench.survey, bench.fit
    samples = geometry.tones * geometry.sites * geometry.slots
    if goal.noise < 0 and (survey.flat or survey.noise < _NEGLIGIBLE * (goal.target or _BUDGETED_ERROR)):
        goal.noise, goal.doubt = survey.noise * survey.flat, survey.noise * survey.doubt * survey.flat
    else:
        if goal.noise < 0:
            ceiling, max_taps = survey.noise, goal.max_taps
            goal.noise, goal.doubt, goal.max_taps = 0.0, 0.0, MAX_RAYS
            goal.noise = min(_noise_left(view, bench, samples), ceiling)
            goal.grain, goal.max_taps = 0.0, max_taps
            if goal.max_bits or fit.tap_count > max_taps:
                fit.tap_count = fit.ray_count = 0
        goal.doubt = goal.noise / math.sqrt(samples)
    goal.noise = min(goal.noise, 1.0)
    goal.grain, goal.cramped = goal.grain or goal.noise / samples, False
    goal.noise_on_tap = noise_peak(geometry, goal, 0.0)


@inner
def _noise_left(view: View, bench: Record, samples: int) -> float:
    """The noise is what remains when no ray stands out from the rest, if that is spread evenly over delay."""
    geometry, goal, fit = view.geometry, bench.goal, bench.fit
    # Noise that lies below all the rays that a report could hold does not matter.
    most = min(goal.max_rays, 2 + goal.max_bits / ray_bits(geometry)) if goal.max_bits else goal.max_rays
    residual, ceiling = 1.0, 1.0
    list_profile(geometry, bench.survey, goal, 0.0, bench.candidates)
    while True:
        if 3 * dimensions(geometry, fit.tap_count + 1, fit.ray_count + 1) > 2 * samples:
            # More rays would fit anything. If those so far truly stood out, paths are left, and hide the noise.
            if samples > 2 * _FEW_SAMPLES:
                return 0.0
            break
        if residual < 0.1 * aim_of(goal) or fit.ray_count >= most:
            return 0.0
        goal.grain = min(residual, ceiling) / max(samples, _FEW_SAMPLES)
        goal.noise_on_tap = noise_peak(geometry, goal, 0.0)
        energy = add_ray(view, fit, bench.candidates, goal, 0.0, 0.0)
        residual -= energy
        if not energy or fit.ray_count < 8 or fit.ray_count % (fit.ray_count // 4) == 0:
            sweep(view, fit, 2, 1.0)
            believed, residual = min(residual, ceiling), residual_energy(view, fit)
            if not energy:
                ceiling = min(ceiling, _floor_of_residual(view, bench, residual))
                if min(residual, ceiling) > 0.9 * believed:
                    break
                list_profile(geometry, bench.survey, goal, 0.0, bench.candidates)
    floor = _floor_of_residual(view, bench, residual)
    return floor / (1 - dimensions(geometry, fit.tap_count, fit.ray_count) / (2 * samples))


@inner
def _floor_of_residual(view: View, bench: Record, residual: float) -> float:
    """The most of the residual that can be noise, which is even over delay and unrelated between neighbouring sites."""
    geometry, fit, survey = view.geometry, bench.fit, bench.resurvey
    related, whole = 0j, 1e-300
    for row in range(geometry.size):
        look(view, fit, row / geometry.size, fit.tap_count)
        survey.profile[row] = inner_product(geometry, fit.residual, fit.residual)
        whole += survey.profile[row] * geometry.sites
        for lanes in fit.residual[: geometry.blocks]:
            for lane in range(1, min(geometry.sites, WIDTH)):
                related += complex(lanes[lane], lanes[WIDTH + lane]) * complex(
                    lanes[lane - 1], -lanes[WIDTH + lane - 1]
                )
    survey.antennas, survey.width = geometry.slots * geometry.sites, 1 / geometry.tones
    find_floor(geometry, survey)
    # Rays take the noise at their own delays and angles with them, which leaves narrow dips and some relation.
    samples = geometry.tones * survey.antennas
    by_chance = 2.5 / math.sqrt(samples) + dimensions(geometry, fit.tap_count, fit.ray_count) / (4 * samples)
    white = residual * max(1 - 3 * max(abs(related) / whole - by_chance, 0), 0)
    return float(min(survey.noise, white) if survey.broad and survey.noise < _UNEVEN * residual else white)
