"""One snapshot in, one report of rays out, in two calls that hold no GIL: the fit, and its report."""

import math

from tap_core.arrays import Complex, Floats
from tap_core.delays.spectrum import fill_spectrum
from tap_core.delays.view import Geometry, Intake, Placement, View
from tap_core.format.coder import Coder, finish
from tap_core.format.config import Config
from tap_core.format.scene import KEY, MAX_RAYS, PLAIN, UPDATE, clear, copy_scene, correct
from tap_core.format.syntax import code_scene
from tap_core.noise.profile import measure_profile
from tap_core.rays.axes import choose_rotations
from tap_core.rays.fit import residual_energy
from tap_core.rays.fitting import fit_error, fit_rays, fit_to_the_noise, polish, refit_memory, shed_ray
from tap_core.rays.goal import Goal, absorbed_by, aim_of, parameter_count
from tap_core.rays.noise import doubts_noise, is_vague, settle_noise, trusts_floor
from tap_core.rays.panels import loosen, settle_layout
from tap_core.rays.rate_control import optimise_near, search_step
from tap_core.rays.request import FIT, GAVE_UP, NOISE, Packed, Request, Search
from tap_core.rays.scratch import Scratch
from tap_core.simd.jit import in_place, inner, stage

_PRICE_FACTORS = (1.0, 1.3, 1.0, 0.8, 1.6, 1.1, 1.0, 1.3)
"""Polishes prune at these in turn, so that each ends in another fit."""
_POLISH_WORK = 3e6
"""Bounds the time of the best effort without a clock, so that equal input gives equal bytes."""
_LARGEST_SPARING = 400
"""Where `rdoq` will choose among the rays, a budget of up to this many bits is fitted as if it were larger."""
_SPARE, _MOST_SPARE_BITS, _SPARE_IN_UPDATES = 0.3, 24, 0.5
"""By this share, but for no more than about one ray; or in an update, by the last share."""
_NOISE_TOLERANCE = 0.04
"""The noise's standard deviation, as a share of the target, above which all antennas are measured."""


@in_place
def fit_snapshot(
    tools: Packed,
    packed_intake: Packed,
    packed_request: Packed,
    proposals: Floats,
    h: Complex,
    power: float,
    noise: float,
    noise_at_paths: float,
    hint: float,
    extras: bool | None,
) -> tuple[int, int, float, float, float, float, float, bool, bool]:
    """Fit rays to h [antenna, subcarrier]. Gives an `Outcome`'s fields, which are quicker to return bare.

    `power` is mean|h|², and the noises are shares of it; `noise` is negative if it is to be estimated, and
    `hint` is then what the caller takes it for, or 0.
    An UPDATE starts from `scratch.memory`, and becomes a KEY if that no longer describes the channel.
    For `extras`, see `Request.extras`.
    """
    geometries, tables, configs, scratches, _, _ = tools
    view, config, scratch = View(geometries[0], *tables), configs[0], scratches[0]
    intake = Intake(Placement(*packed_intake[0]), *packed_intake[1])
    request = Request(Search(*packed_request[0]), *packed_request[1])
    geometry, goal, fit = view.geometry, scratch.goal, scratch.fit
    stage, kind, norm = request.stage, request.kind, math.sqrt(power * geometry.branches)
    _set_goal(goal, request)
    goal.noise, goal.gain_noise = noise, noise_at_paths / h.size
    fit.tap_count = fit.ray_count = fit.layout.count = 0
    if extras is not None and geometry.panels > 1:
        loosen(geometry, config, fit)

    tolerance = _NOISE_TOLERANCE * goal.target if noise else math.inf
    measure_profile(view, intake, h, 1 / norm, tolerance, scratch.profile)
    scratch.profile.noise *= request.floor_to_noise
    if stage == NOISE and noise < 0 and trusts_floor(scratch.profile, hint):
        return 0, 0, 1.0, min(scratch.profile.noise, 1.0), 0.0, 0.0, 1.0, False, False
    fill_spectrum(view, intake, h, 1 / norm, scratch.profile.tile)
    settle_noise(view, scratch, hint)
    if stage == NOISE:
        return 0, 0, 1.0, goal.noise, 0.0, 0.0, 1.0, False, False

    norm /= math.sqrt(geometry.times)  # From here on it scales a report's gains, which are those of one time.
    residual = -1.0
    if extras is not None and kind == UPDATE:
        residual = refit_memory(view, config, scratch, norm)
    if residual < 0:
        clear(scratch.base, PLAIN if kind == PLAIN else KEY, request.layers, geometry.gains)
        scratch.base.horizon = request.horizon
        residual = residual_energy(view, fit)
    else:
        goal.step_trials = request.search.update_step_trials
    scratch.base.counter, scratch.base.sinr = request.counter, request.sinr
    if goal.rdoq_steps and goal.max_bits <= _LARGEST_SPARING:
        fresh = min(_SPARE * goal.max_bits, _MOST_SPARE_BITS)
        goal.max_bits += int(_SPARE_IN_UPDATES * goal.max_bits if scratch.base.kind == UPDATE else fresh)
    if extras is not None and geometry.panels > 1:
        residual = settle_layout(view, config, scratch, proposals, residual)
    if noise < 0 and trusts_floor(scratch.profile, hint) and is_vague(goal):
        step, residual = fit_to_the_noise(view, scratch, proposals, residual, stage != FIT)
    else:
        step, residual = fit_rays(view, scratch, proposals, residual)
    error = fit_error(geometry, scratch, residual)
    if goal.gave_up:
        fit.tap_count = fit.ray_count = 0
    doubts = noise < 0 and doubts_noise(view, scratch, hint, goal.target or error)
    goal.max_bits, goal.norm = request.max_bits, norm
    taps = GAVE_UP if goal.gave_up else fit.tap_count
    return 0, taps, residual, goal.noise, goal.noise_std, 0.0, step, error > aim_of(goal), doubts


@in_place
def report_fit(
    tools: Packed, step: float, residual: float, polishes: int | None
) -> tuple[int, int, float, float, float, float, float, bool]:
    """Write the report of the fit that gave this step and residual. Gives an `Outcome`'s fields but the last.

    Afterwards `scratch.memory` is what the BS makes of the report. For `polishes`, see `Request.polishes`.
    """
    geometries, tables, configs, scratches, states, data = tools
    view, config, scratch, coder = View(geometries[0], *tables), configs[0], scratches[0], Coder(states[0], data)
    geometry, goal, fit = view.geometry, scratch.goal, scratch.fit
    if goal.gave_up:
        return 0, GAVE_UP, 1 - goal.noise, goal.noise, goal.noise_std, 0.0, 1.0, True
    if polishes is None:
        _search(view, config, scratch, coder, step, residual)
    else:
        _search_variations(view, config, scratch, coder, step, residual, polishes)
    if goal.length:
        code_scene(coder, config, scratch.habits, scratch.chosen, True)
        finish(coder)
        copy_scene(scratch.chosen, scratch.memory)
        correct(config, scratch.memory)
    absorbed = absorbed_by(goal, parameter_count(geometry, fit.tap_count, fit.ray_count))
    error, short = max(goal.error - goal.scale_margin, 0.0), _needs_remainder(geometry, scratch, absorbed)
    return goal.length, scratch.memory.tap_count, error, goal.noise, goal.noise_std, absorbed, goal.step, short


@inner
def _set_goal(goal: Goal, request: Request) -> None:
    goal.target, goal.max_bits, goal.max_taps = request.target, request.max_bits, request.max_taps
    goal.last_step, goal.last_error = request.last_step, request.last_error
    goal.max_rays, goal.rays_left = request.search.max_rays, 16 * MAX_RAYS
    goal.step_trials, goal.worthwhile_bits = request.search.step_trials, request.search.worthwhile_bits
    goal.rdoq_steps, goal.rdoq_work = request.search.rdoq_steps, request.search.rdoq_work
    goal.may_give_up, goal.gave_up = request.may_give_up, False
    goal.price_factor, goal.out_of_bits, goal.length = 1.0, False, 0
    goal.error, goal.scale_margin, goal.step = 1.0, 0.0, 1.0


@stage
def _search(
    view: View, config: Config, scratch: Scratch, coder: Coder, step: float, residual: float
) -> tuple[bool, float, float]:
    if scratch.base.kind != UPDATE:
        choose_rotations(view.geometry, scratch.fit, step, scratch.axes, scratch.base)
    return search_step(view, config, scratch, coder, step, fit_error(view.geometry, scratch, residual))


@stage
def _search_variations(
    view: View, config: Config, scratch: Scratch, coder: Coder, step: float, residual: float, polishes: int
) -> None:
    """Search the fit's step, and then that of whatever variations of it the effort and the budget call for."""
    geometry, goal, fit = view.geometry, scratch.goal, scratch.fit
    work, polished, rival = 0.0, 0, math.inf
    while True:
        improved, plain, near = _search(view, config, scratch, coder, step, residual)
        if near and goal.rdoq_steps and plain <= rival:
            improved |= optimise_near(view, config, scratch, coder, near)
        empty = not goal.length or (goal.out_of_bits and scratch.chosen.ray_count == 0)
        work += fit.ray_count * (fit.tap_count + 40) * (fit.ray_count + 40) * geometry.blocks / 4
        if fit.ray_count > 1 and (empty or (goal.out_of_bits and improved and fit.ray_count <= 16)):
            step, residual = shed_ray(view, scratch)
            step, rival = (step, math.inf) if empty else (min(step, goal.step), plain)
        elif polished < polishes and work < _POLISH_WORK and goal.rays_left:
            step, residual = polish(view, scratch, _PRICE_FACTORS[polished % len(_PRICE_FACTORS)])
            polished, rival = polished + 1, math.inf
        else:
            break


@inner
def _needs_remainder(geometry: Geometry, scratch: Scratch, absorbed: float) -> bool:
    """Whether rays missed the aim for a reason other than noise or bits, or are nearly as many as the beams."""
    goal, fit = scratch.goal, scratch.fit
    unexplained = goal.error > 8 * (absorbed + 10 * goal.gain_noise) + 4 * goal.noise_std
    if goal.error > aim_of(goal) and not goal.out_of_bits and (goal.out_of_rays or unexplained):
        return True
    return bool(geometry.sites >= 8 and fit.ray_count > max(48, 0.3 * fit.tap_count * geometry.sites))
