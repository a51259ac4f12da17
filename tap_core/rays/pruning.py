"""Taking out the rays and taps that are not worth their bits."""

import math

import numpy as np

from tap_core.delays.view import Geometry, View
from tap_core.rays.fit import (
    NEW,
    Fit,
    FitRay,
    copy_fit,
    energy_of,
    inner_product,
    merge_taps,
    remove_ray,
    residual_energy,
)
from tap_core.rays.goal import DELAY_BITS, Goal, aim_of, clean_error, parameter_count, price_of, ray_bits
from tap_core.rays.pursuit import SHARING_BITS, choose_step, misfit, nearest_tap
from tap_core.rays.refine import OVER_RELAXATION, refine_tap
from tap_core.simd.jit import inner, stage

_NEIGHBOURHOOD_BINS = 1.2
_TRIAL_SWEEPS = 8
_UPKEEP_BITS = 3.0
"""What a ray that the BS has already costs to keep."""
_TRIMMED_SHARE = 0.6
"""Of what a fit leaves of the target, the most that one dropped ray may take. Rounding needs the rest."""
_HOPELESS = 30
"""No neighbours make up for a ray with this many times the energy that it needs."""


@inner
def _needed(geometry: Geometry, fit: Fit, goal: Goal, ray: FitRay, price: float) -> float:
    """The energy that a ray must remove to stay."""
    alone = energy_of(ray.gain, geometry.branches) > 0.99 * inner_product(
        geometry, fit.mixes[ray.tap], fit.mixes[ray.tap]
    )
    bits = ray_bits(geometry) + alone * DELAY_BITS if ray.origin == NEW else _UPKEEP_BITS
    return float(max(price * bits * (fit.ray_count > 1), 0.7 * goal.noise_on_tap))


@inner
def tidy(view: View, fit: Fit, goal: Goal, price: float) -> int:
    """Drop rays and merge taps that are not worth their bits. Gives how many went."""
    geometry, before = view.geometry, fit.ray_count + fit.tap_count
    for index in range(fit.ray_count - 1, -1, -1):
        ray = fit.rays[index]
        if energy_of(ray.gain, geometry.branches) < _needed(geometry, fit, goal, ray, price):
            remove_ray(geometry, fit, index)
    for tap in range(fit.tap_count - 1, -1, -1):
        host, apart = nearest_tap(fit, tap)
        if host < 0 or fit.origins[tap] != NEW or abs(apart) * geometry.span > 0.6:
            continue
        own, hosts = fit.mixes[tap], fit.mixes[host]
        energy, host_energy = inner_product(geometry, own, own), inner_product(geometry, hosts, hosts)
        share = energy / (energy + host_energy + 1e-30)
        if host_energy * share * misfit(view, apart) < price * SHARING_BITS:
            fit.delays[host] -= share * apart
            merge_taps(geometry, fit, host, tap)
    return int(before - fit.ray_count - fit.tap_count)


@inner
def weakest_ray(geometry: Geometry, fit: Fit) -> int:
    weakest, least = 0, math.inf
    for index in range(fit.ray_count):
        energy = energy_of(fit.rays[index].gain, geometry.branches)
        if energy < least:
            weakest, least = index, energy
    return weakest


@stage
def trim(view: View, fit: Fit, goal: Goal, residual: float) -> None:
    """Drop the weakest ray while the target has room for it. Each one that goes lowers the price."""
    geometry = view.geometry
    while fit.ray_count > 1:
        index, price = weakest_ray(geometry, fit), price_of(goal, choose_step(geometry, fit, goal, residual))
        room = aim_of(goal) - clean_error(goal, residual, parameter_count(geometry, fit.tap_count, fit.ray_count))
        energy = energy_of(fit.rays[index].gain, geometry.branches)
        if energy > min(_needed(geometry, fit, goal, fit.rays[index], price), _TRIMMED_SHARE * room):
            break
        remove_ray(geometry, fit, index)
        residual += energy


@stage
def prune_by_trial(view: View, fit: Fit, trial: Fit, goal: Goal, residual: float) -> None:
    """Drop each ray whose neighbours, once refined, can nearly make up for it."""
    geometry = view.geometry
    for index in range(fit.ray_count - 1, -1, -1):
        ray, price = fit.rays[index], price_of(goal, choose_step(geometry, fit, goal, residual))
        energy, needed = energy_of(ray.gain, geometry.branches), _needed(geometry, fit, goal, ray, price)
        if energy > _HOPELESS * needed or fit.ray_count == 1:
            continue
        copy_fit(geometry, fit, trial)
        remove_ray(geometry, trial, index)
        for _ in range(_TRIAL_SWEEPS):
            for tap in range(trial.tap_count):
                apart = trial.delays[tap] - fit.delays[ray.tap]
                if abs(apart - np.rint(apart)) * geometry.span < _NEIGHBOURHOOD_BINS:
                    refine_tap(view, trial, tap, OVER_RELAXATION)
        without = residual_energy(view, trial)
        # A strong ray's gain and angles take more bits than a weak one's.
        if without - residual < needed + price * (geometry.gains + 1.5) * math.log2(max(energy / needed, 1)):
            copy_fit(geometry, trial, fit)
            residual = without
