"""From a snapshot to a fit that suits the goal."""

import math

from tap_core.arrays import Floats
from tap_core.delays.view import View
from tap_core.format.scene import MAX_RAYS
from tap_core.rays.fit import residual_energy
from tap_core.rays.goal import absorbed_by, aim_of, clean_error, dimensions, estimated_bits, price_of, ray_bits
from tap_core.rays.pruning import drop_weakest, prune_by_trial, tidy
from tap_core.rays.pursuit import choose_step, grow, list_profile, list_proposals
from tap_core.rays.refine import HASTE, sweep
from tap_core.rays.tracking import resume
from tap_core.simd.jit import Record, inline, inner

_ROOM_TO_ROUND = 0.85
"""A fit is done when its error is under this share of the aim."""
_ROUNDS = 4
"""The last two only add rays, so that adding and tidying cannot undo each other for ever."""
_POLISH_SWEEPS = 4
_MOST_PARAMETERS = 2000
"""No step is finer than one that spreads the aim over this many parameters."""


@inner
def refit_memory(view: View, dialect: Record, bench: Record, norm: float) -> float:
    """Fit the remembered rays to the snapshot, and give the residual; or −1, with no rays, if they are of no use."""
    fit, memory, goal = bench.fit, bench.memory, bench.goal
    unit = memory.scale / norm
    if memory.old_rays and 0.1 < unit * 2 ** (memory.step / 8) / goal.last_step < 10:
        resume(view, dialect, memory, unit, bench.base, fit)
        sweep(view, fit, 2, 1.0)
        residual = residual_energy(view, fit)
        if residual - goal.noise < max(0.3 * (1 - goal.noise), 2 * goal.last_error):
            # Rays that an update lets go still hold their places in its scene.
            goal.room = MAX_RAYS - 1 - memory.old_rays
            return residual
    fit.tap_count = fit.ray_count = 0
    return -1.0


@inline
def fit_error(geometry: Record, bench: Record, residual: float) -> float:
    return clean_error(bench.goal, residual, dimensions(geometry, bench.fit.tap_count, bench.fit.ray_count))


@inner
def _list_candidates(geometry: Record, bench: Record) -> None:
    goal = bench.goal
    least = price_of(goal, math.sqrt(aim_of(goal) / _MOST_PARAMETERS)) * ray_bits(geometry)
    list_profile(geometry, bench.survey, goal, max(least, goal.noise_on_tap) / 2, bench.candidates)


@inner
def _settle(view: View, bench: Record, sweeps: int, haste: float) -> tuple[float, float]:
    sweep(view, bench.fit, sweeps, haste)
    residual = residual_energy(view, bench.fit)
    return choose_step(view.geometry, bench.fit, bench.goal, residual), residual


@inner
def _done(geometry: Record, bench: Record, step: float, residual: float) -> bool:
    """Whether the fit has reached the target, the noise, or the budget."""
    goal, fit = bench.goal, bench.fit
    absorbed = absorbed_by(goal, dimensions(geometry, fit.tap_count, fit.ray_count))
    if fit_error(geometry, bench, residual) < max(_ROOM_TO_ROUND * aim_of(goal), 3 * absorbed + 2 * goal.doubt):
        return True
    return bool(goal.max_bits and estimated_bits(geometry, fit, step) > 0.9 * goal.max_bits)


@inner
def fit_rays(view: View, bench: Record, proposals: Floats, residual: float) -> tuple[float, float]:
    """Grow, refine and tidy the fit. Gives the step that suits it, and its residual."""
    geometry, goal, fit, candidates = view.geometry, bench.goal, bench.fit, bench.candidates
    if len(proposals):
        list_proposals(proposals, candidates)
        residual = grow(view, fit, candidates, goal, residual)
    step = 0.0
    for turn in range(_ROUNDS):
        rays = fit.ray_count
        _list_candidates(geometry, bench)
        residual = grow(view, fit, candidates, goal, residual)
        if fit.ray_count > rays:
            sweep(view, fit, 1, HASTE)
            step, residual = _settle(view, bench, 1, 1.0)
        elif step:
            break
        else:
            step = choose_step(geometry, fit, goal, residual)
        if turn < _ROUNDS - 2 and tidy(view, fit, goal, price_of(goal, step)):
            step, residual = _settle(view, bench, 1, 1.0)
        if _done(geometry, bench, step, residual):
            break
    return step, residual


@inner
def polish(view: View, bench: Record, thrift: float) -> tuple[float, float]:
    """Add more rays than pay, refine well, and keep those that still pay at `thrift` times the price."""
    geometry, goal, fit = view.geometry, bench.goal, bench.fit
    _list_candidates(geometry, bench)
    goal.thrift = 0.5
    grow(view, fit, bench.candidates, goal, residual_energy(view, fit))
    step, residual = _settle(view, bench, _POLISH_SWEEPS, HASTE)
    goal.thrift = thrift
    prune_by_trial(view, fit, bench.trial, goal, residual)
    step, residual = _settle(view, bench, 2, HASTE)
    tidy(view, fit, goal, price_of(goal, step))
    goal.thrift = 1.0
    sweep(view, fit, _POLISH_SWEEPS, HASTE)
    return _settle(view, bench, 1, 1.0)


@inner
def shed_ray(view: View, bench: Record) -> tuple[float, float]:
    """Drop the weakest ray. Under a budget, fewer rays more finely rounded may do better."""
    drop_weakest(view.geometry, bench.fit)
    return _settle(view, bench, 1, 1.0)
