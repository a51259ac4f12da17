"""The search for the step that just meets the target, or just fits the budget. Each trial is rounded and counted."""

import math

from tap_core.delays.view import View
from tap_core.format.changes import MAX_STEP
from tap_core.format.coder import Coder, finish
from tap_core.format.scene import UPDATE, copy_scene
from tap_core.format.syntax import code_scene, scale_points
from tap_core.rays.fit import copy_fit, correlate, residual_energy
from tap_core.rays.goal import FINEST, aim_of, clean_error, dimensions
from tap_core.rays.quantise import quantise
from tap_core.simd.jit import Record, inner

_MOST_TRIALS = 24
_BLIND_SHARE = 0.4
_BITS_AN_OCTAVE = 0.7
"""What one parameter saves when the step doubles. Many are zero already."""


@inner
def land(view: View, dialect: Record, bench: Record, coder: Coder, norm: float, step: float, fit_error: float) -> bool:
    """Try steps from this one on, and give whether any beat `bench.chosen`. The winner is also noted in the goal."""
    goal, update = bench.goal, bench.base.kind == UPDATE
    aim, parameters = aim_of(goal), dimensions(view.geometry, bench.fit.tap_count, bench.fit.ray_count) + 1
    wanted = aim if fit_error < 0.97 * aim else 1.04 * fit_error + parameters * goal.grain / 12
    budget = goal.max_bits if goal.max_bits else 1 << 40
    least_change = 2 ** (1 / 8) if update else 1.002
    # The fit's sums cannot show so small an error, so the step comes from the formula, and the caller checks it.
    blind = 0 < goal.target < FINEST and fit_error < FINEST
    if blind:
        step = math.sqrt(max(_BLIND_SHARE * 12 * goal.target / parameters, goal.grain))
    too_fine, too_coarse, improved, good = 0.0, math.inf, False, False
    for trial in range(1, _MOST_TRIALS):
        error, spare, step = _try_step(view, dialect, bench, coder, norm, step)
        length = finish(coder)
        fits = 8 * length <= budget
        if fits and _beats(error, length, goal, aim):
            copy_scene(bench.draft, bench.chosen)
            goal.error, goal.length, goal.step, goal.spare, improved = error, length, step, spare, True
        if blind and fits:
            break
        too_fine, too_coarse = (too_fine, step) if fits and error > wanted else (step, too_coarse)
        for_target = math.sqrt((0.995 * wanted - fit_error) / max(error - fit_error, 1e-3 * wanted))
        for_budget = 2 ** min((8 * length - budget + 3) / (_BITS_AN_OCTAVE * parameters), 1.0)
        change = min(max(for_target, for_budget, 0.4), 2.0)
        starved = error > aim and for_budget > for_target
        goal.starved |= starved or not fits

        # A trial is good if it meets the target, or fills the budget. Further ones must promise some bits.
        full = fits and starved and 8 * length > budget - 8 - budget // 50
        good = good or full or (fits and error <= wanted)
        promise = abs(math.log2(change)) * parameters * _BITS_AN_OCTAVE
        trials, worthwhile = (8, 0.5) if goal.thorough else (2, 6.0) if update else (3, 6.0)
        if good and (trial >= trials or (promise < worthwhile and (full or (fits and error <= wanted)))):
            break
        if too_coarse < too_fine * (least_change + 0.01) or (goal.length and trial >= 8):
            break
        stride = least_change * 1.01 ** (trial - 1)
        step *= max(change, stride) if too_fine == step else min(change, 1 / stride)
        if not too_fine < step < too_coarse:
            step = math.sqrt(too_fine * too_coarse)
    goal.starved &= goal.error > aim
    return improved


@inner
def _try_step(
    view: View, dialect: Record, bench: Record, coder: Coder, norm: float, step: float
) -> tuple[float, float, float]:
    """Write the report for a step, and give its error, the goal's `spare`, and the nearest step that it could have."""
    draft, rounding, trial = bench.draft, bench.rounding, bench.trial
    copy_scene(bench.base, draft)
    rounding.unit = step
    if draft.kind == UPDATE:
        rounding.unit = unit = draft.scale / norm
        index = min(max(round(8 * math.log2(step / unit)), -MAX_STEP), MAX_STEP)
        draft.step_change, step = index - draft.step, unit * 2 ** (index / 8)
    copy_fit(view.geometry, bench.fit, trial)
    quantise(view, dialect, trial, rounding, draft)
    residual = residual_energy(view, trial)
    scaled = draft.kind != UPDATE and draft.ray_count > 0 and not draft.layers
    if scaled:
        match = correlate(view, trial, 0.0, 0.0)[0].real
        energy = residual - 1 + 2 * match
        stretch = min(max(match / energy, 0.5), 2.0)
        residual -= (stretch - 1) * (2 * match - (stretch + 1) * energy)
        draft.scale = stretch * step * norm
    exact, spare = draft.scale, 0.0
    code_scene(coder, dialect, bench.habits, draft, True)
    if scaled:
        # Counting the worst that rounding the scale can do keeps every choice free of the input's own scale.
        worst = (1 - residual) * (2 ** (0.5 / scale_points(draft)) - 1) ** 2
        residual, spare = residual + worst, worst - (1 - residual) * (draft.scale / exact - 1) ** 2
    return clean_error(bench.goal, residual, dimensions(view.geometry, draft.tap_count, draft.ray_count)), spare, step


@inner
def _beats(error: float, length: int, goal: Record, aim: float) -> bool:
    """Meeting the target comes first, then size. Short of the target, the error decides."""
    if not goal.length:
        return True
    if error <= aim and goal.error <= aim:
        return bool((length, error) < (goal.length, goal.error))
    return bool(error < goal.error)
