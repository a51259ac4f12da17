"""From a snapshot to a fit that suits the goal."""

import math

from tap_core.arrays import Floats
from tap_core.delays.view import Geometry, View
from tap_core.format.config import Config
from tap_core.format.scene import MAX_RAYS
from tap_core.rays.fit import remove_ray, residual_energy
from tap_core.rays.goal import (
    MOST_PARAMETERS,
    absorbed_by,
    aim_of,
    clean_error,
    estimated_bits,
    parameter_count,
    price_of,
    ray_bits,
)
from tap_core.rays.noise import revise_noise
from tap_core.rays.pruning import prune_by_trial, tidy, trim, weakest_ray
from tap_core.rays.pursuit import choose_step, grow, list_profile, list_proposals
from tap_core.rays.refine import OVER_RELAXATION, sweep
from tap_core.rays.scratch import Scratch
from tap_core.rays.tracking import resume
from tap_core.simd.jit import inline, inner, stage

_ROOM_TO_ROUND = 0.85
"""A fit is done when its error is under this share of the aim."""
_ROUNDS = 4
"""The last two only add rays, so that adding and tidying cannot undo each other for ever."""
_POLISH_SWEEPS = 4


@stage
def refit_memory(view: View, config: Config, scratch: Scratch, norm: float) -> float:
    """Fit the remembered rays to the snapshot, and give the residual; or −1, with no rays, if they are of no use."""
    fit, memory, goal = scratch.fit, scratch.memory, scratch.goal
    unit = memory.scale / norm
    if memory.old_rays and 0.1 < unit * 2 ** (memory.step / 8) / goal.last_step < 10:
        resume(view, config, memory, unit, scratch.base, fit)
        sweep(view, fit, 2, 1.0)
        residual = residual_energy(view, fit)
        if residual - goal.noise < max(0.3 * (1 - goal.noise), 2 * goal.last_error):
            # Rays that an update lets go still hold their places in its scene.
            goal.rays_left = MAX_RAYS - 1 - memory.old_rays
            return residual
    fit.tap_count = fit.ray_count = 0
    return -1.0


@inline
def fit_error(geometry: Geometry, scratch: Scratch, residual: float) -> float:
    return clean_error(scratch.goal, residual, parameter_count(geometry, scratch.fit.tap_count, scratch.fit.ray_count))


@inner
def _list_candidates(geometry: Geometry, scratch: Scratch) -> None:
    goal = scratch.goal
    least = price_of(goal, math.sqrt(aim_of(goal) / MOST_PARAMETERS)) * ray_bits(geometry)
    list_profile(geometry, scratch.profile, goal, max(least, goal.noise_on_tap) / 2, scratch.candidates)


@stage
def _settle(view: View, scratch: Scratch, sweeps: int, relaxation: float) -> tuple[float, float]:
    sweep(view, scratch.fit, sweeps, relaxation)
    residual = residual_energy(view, scratch.fit)
    return choose_step(view.geometry, scratch.fit, scratch.goal, residual), residual


@inner
def _done(geometry: Geometry, scratch: Scratch, step: float, residual: float) -> bool:
    """Whether the fit has reached the target, the noise, or the budget."""
    goal, fit = scratch.goal, scratch.fit
    absorbed = absorbed_by(goal, parameter_count(geometry, fit.tap_count, fit.ray_count))
    if fit_error(geometry, scratch, residual) < max(_ROOM_TO_ROUND * aim_of(goal), 3 * absorbed + 2 * goal.noise_std):
        return True
    return _fills_budget(geometry, scratch, step)


@inner
def _fills_budget(geometry: Geometry, scratch: Scratch, step: float) -> bool:
    max_bits = scratch.goal.max_bits
    return bool(max_bits and estimated_bits(geometry, scratch.fit, step) > 0.9 * max_bits)


@inner
def fit_rays(view: View, scratch: Scratch, proposals: Floats, residual: float) -> tuple[float, float]:
    """Grow, refine and tidy the fit. Gives the step that suits it, and its residual."""
    geometry, goal, fit, candidates = view.geometry, scratch.goal, scratch.fit, scratch.candidates
    if len(proposals):
        list_proposals(proposals, candidates)
        residual = grow(view, fit, candidates, goal, residual)
    step = 0.0
    for turn in range(_ROUNDS):
        rays = fit.ray_count
        _list_candidates(geometry, scratch)
        residual = grow(view, fit, candidates, goal, residual)
        if goal.gave_up:
            return 1.0, residual
        if fit.ray_count > rays:
            sweep(view, fit, 1, OVER_RELAXATION)
            step, residual = _settle(view, scratch, 1, 1.0)
        elif step:
            break
        else:
            step = choose_step(geometry, fit, goal, residual)
        if turn < _ROUNDS - 2 and tidy(view, fit, goal, price_of(goal, step)):
            step, residual = _settle(view, scratch, 1, 1.0)
        if _done(geometry, scratch, step, residual):
            break
    return step, residual


@stage
def fit_to_the_noise(
    view: View, scratch: Scratch, proposals: Floats, residual: float, trimmed: bool
) -> tuple[float, float]:
    """Like `fit_rays`, but by way of every ray that stands out from the noise, which shows how much noise there is."""
    geometry, goal, fit = view.geometry, scratch.goal, scratch.fit
    target, goal.target = goal.target, 0.0
    step, residual = fit_rays(view, scratch, proposals, residual)
    goal.target = target
    if goal.gave_up:
        return step, residual
    if not (goal.out_of_rays or _fills_budget(geometry, scratch, step)):
        revise_noise(geometry, fit, goal, residual)
    rays = fit.ray_count
    if trimmed:
        trim(view, fit, goal, residual)
    return _settle(view, scratch, int(fit.ray_count < rays), 1.0)


@stage
def polish(view: View, scratch: Scratch, price_factor: float) -> tuple[float, float]:
    """Add more rays than pay, refine well, and keep those that still pay at `price_factor` times the price."""
    geometry, goal, fit = view.geometry, scratch.goal, scratch.fit
    _list_candidates(geometry, scratch)
    goal.price_factor = 0.5
    grow(view, fit, scratch.candidates, goal, residual_energy(view, fit))
    step, residual = _settle(view, scratch, _POLISH_SWEEPS, OVER_RELAXATION)
    goal.price_factor = price_factor
    prune_by_trial(view, fit, scratch.trial, goal, residual)
    step, residual = _settle(view, scratch, 2, OVER_RELAXATION)
    tidy(view, fit, goal, price_of(goal, step))
    goal.price_factor = 1.0
    sweep(view, fit, _POLISH_SWEEPS, OVER_RELAXATION)
    return _settle(view, scratch, 1, 1.0)


@stage
def shed_ray(view: View, scratch: Scratch) -> tuple[float, float]:
    """Drop the weakest ray. Under a budget, fewer rays more finely rounded may do better."""
    remove_ray(view.geometry, scratch.fit, weakest_ray(view.geometry, scratch.fit))
    return _settle(view, scratch, 1, 1.0)
