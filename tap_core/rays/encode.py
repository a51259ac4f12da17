"""One snapshot in, one report of rays out, in a single call that holds no GIL."""

import math
from typing import NamedTuple

from tap_core.arrays import Complex, Floats
from tap_core.delays.spectrum import fill_spectrum
from tap_core.delays.view import Intake, View
from tap_core.format.coder import Coder, finish
from tap_core.format.scene import KEY, MAX_RAYS, PLAIN, UPDATE, clear, copy_scene, correct
from tap_core.format.syntax import code_scene
from tap_core.noise.survey import take_survey
from tap_core.rays.axes import choose_rotations
from tap_core.rays.fit import residual_energy
from tap_core.rays.fitting import fit_error, fit_rays, polish, refit_memory, shed_ray
from tap_core.rays.goal import absorbed_by, aim_of, dimensions
from tap_core.rays.landing import land
from tap_core.rays.noise import settle_noise
from tap_core.simd.jit import Record, inner, kernel

NOISE, FIT, FAST, BEST = range(4)
"""How far an encode goes: it only estimates the noise, or only fits rays, or reports at either effort."""

_FAST_RAYS = 256
_THRIFTS = (1.0, 1.3, 1.0, 0.8, 1.6, 1.1, 1.0, 1.3)
_POLISH_WORK = 3e6
"""Bounds the time of the best effort without a clock, so that equal input gives equal bytes."""


class Request(NamedTuple):
    stage: int
    norm: float
    """√Σ_slot mean|h|². The rest are shares of its square."""
    target: float
    noise: float
    """Negative if it is to be estimated."""
    noise_at_paths: float
    max_bits: int
    max_taps: int
    kind: int
    layers: int
    counter: int
    last_step: float
    last_error: float


class Outcome(NamedTuple):
    length: int
    """0 if nothing fits the budget, or if the stage makes no report."""
    taps: int
    error: float
    """After the FIT stage, the residual."""
    noise: float
    doubt: float
    absorbed: float
    step: float
    wanting: bool
    """Whether a remainder might help."""


@kernel
def encode_rays(
    view: View,
    intake: Intake,
    dialect: Record,
    benches: Record,
    coder: Coder,
    h: Complex,
    proposals: Floats,
    request: Request,
) -> tuple[int, int, float, float, float, float, float, bool]:
    """Write the report for h [antenna, subcarrier]. Gives an `Outcome`'s fields, which are quicker to return bare.

    An UPDATE starts from `bench.memory`, and becomes a KEY if that no longer describes the channel.
    Afterwards `bench.chosen` holds the report's symbols, and `bench.memory` what the BS makes of them.
    """
    bench = benches[0]
    geometry, goal, fit = view.geometry, bench.goal, bench.fit
    stage, norm, kind = request.stage, request.norm, request.kind
    goal.target, goal.noise = request.target, request.noise
    goal.max_bits, goal.max_taps = request.max_bits, request.max_taps
    goal.last_step, goal.last_error = request.last_step, request.last_error
    goal.grain = request.noise_at_paths / (geometry.tones * geometry.sites * geometry.slots)
    goal.max_rays, goal.room = MAX_RAYS - 1 if stage == BEST else _FAST_RAYS, 16 * MAX_RAYS
    goal.thorough, goal.thrift, goal.starved, goal.length = stage == BEST, 1.0, False, 0
    goal.error, goal.spare, goal.step = 1.0, 0.0, 1.0
    fit.tap_count = fit.ray_count = 0

    take_survey(view, intake, h, 1 / norm, 0.04 * goal.target if goal.noise < 0 else math.inf, bench.survey)
    if stage == NOISE and goal.noise < 0 and bench.survey.flat:
        return 0, 0, 1.0, min(bench.survey.noise, 1.0), 0.0, 0.0, 1.0, False
    fill_spectrum(view, intake, h, 1 / norm, bench.survey.tile)
    settle_noise(view, bench)
    if stage == NOISE:
        return 0, 0, 1.0, goal.noise, 0.0, 0.0, 1.0, False
    residual = refit_memory(view, dialect, bench, norm) if kind == UPDATE else -1.0
    if residual < 0:
        clear(bench.base, PLAIN if kind == PLAIN else KEY, request.layers, geometry.slots)
        residual = residual_energy(view, fit)
    bench.base.counter = request.counter
    step, residual = fit_rays(view, bench, proposals, residual)
    if stage == FIT:
        return 0, fit.tap_count, residual, goal.noise, goal.doubt, 0.0, step, goal.cramped

    _report(view, dialect, bench, coder, norm, step, residual)
    if goal.length:
        code_scene(coder, dialect, bench.habits, bench.chosen, True)
        finish(coder)
        copy_scene(bench.chosen, bench.memory)
        correct(dialect, bench.memory)
    absorbed = absorbed_by(goal, dimensions(geometry, fit.tap_count, fit.ray_count))
    error, wanting = max(goal.error - goal.spare, 0.0), _wanting(geometry, bench, absorbed)
    return goal.length, bench.memory.tap_count, error, goal.noise, goal.doubt, absorbed, goal.step, wanting


@inner
def _report(
    view: View, dialect: Record, bench: Record, coder: Coder, norm: float, step: float, residual: float
) -> None:
    """Land the fit, and then whatever variations of it the effort and the budget call for."""
    geometry, goal, fit = view.geometry, bench.goal, bench.fit
    work, polishes = 0.0, 0
    while True:
        if bench.base.kind != UPDATE:
            choose_rotations(geometry, fit, step, bench.axes, bench.base)
        improved = land(view, dialect, bench, coder, norm, step, fit_error(geometry, bench, residual))
        empty = not goal.length or (goal.starved and bench.chosen.ray_count == 0)
        work += fit.ray_count * (fit.tap_count + 40) * (fit.ray_count + 40) * geometry.blocks / 4
        if fit.ray_count > 1 and (empty or (goal.starved and improved and fit.ray_count <= 16)):
            step, residual = shed_ray(view, bench)
            step = step if empty else min(step, goal.step)
        elif goal.thorough and polishes < len(_THRIFTS) and work < _POLISH_WORK and goal.room:
            step, residual = polish(view, bench, _THRIFTS[polishes])
            polishes += 1
        else:
            break


@inner
def _wanting(geometry: Record, bench: Record, absorbed: float) -> bool:
    """Whether rays missed the aim for a reason other than noise or bits, or are nearly as many as the beams."""
    goal, fit = bench.goal, bench.fit
    unexplained = goal.error > 8 * (absorbed + 10 * goal.grain) + 4 * goal.doubt
    if goal.error > aim_of(goal) and not goal.starved and (goal.cramped or unexplained):
        return True
    return bool(geometry.sites >= 8 and fit.ray_count > max(48, 0.3 * fit.tap_count * geometry.sites))
