"""The search for the step that just meets the target, or just fits the budget. Each trial is rounded and counted."""

import math

from tap_core.delays.view import View
from tap_core.format.changes import MAX_STEP
from tap_core.format.coder import Coder, finish
from tap_core.format.config import Config
from tap_core.format.scene import PLAIN, UPDATE, copy_scene
from tap_core.format.syntax import code_scene, scale_points
from tap_core.rays.fit import copy_fit, correlate, residual_energy
from tap_core.rays.goal import FINEST, PRICE, Goal, aim_of, clean_error, parameter_count
from tap_core.rays.quantise import quantise
from tap_core.rays.rdoq import optimise_symbols
from tap_core.rays.scratch import Scratch
from tap_core.simd.jit import inner, stage

_MOST_TRIALS = 24
_FORMULA_SHARE = 0.4
"""The share of the target that rounding gets where the error is too small to measure."""
_BITS_AN_OCTAVE = 0.7
"""What one parameter saves when the step doubles. Many are zero already."""
_BUDGET_STEPS, _TARGET_STEPS = (0.8, 0.94, 0.68, 0.87, 1.04, 0.74), (1.06, 1.0, 1.12, 0.96, 1.03, 1.09)
"""The steps that `rdoq` tries, as multiples of the one that suits plain rounding."""
_BUDGET_PRICE = 0.5
"""Under a budget most symbols are small, and a bit is worth only this share of the usual price."""
_UPKEEP_BITS = -0.7
"""Under a budget, a ray that tracking holds is worth more to later reports than it costs them."""


@stage
def search_step(
    view: View, config: Config, scratch: Scratch, coder: Coder, step: float, fit_error: float
) -> tuple[bool, float, float]:
    """Try steps from this one on. The winner is also noted in the goal.

    Gives whether any beat `scratch.chosen`, their least error, and the step for `optimise_near`, or 0 for none.
    """
    goal, update = scratch.goal, scratch.base.kind == UPDATE
    aim, parameters = aim_of(goal), parameter_count(view.geometry, scratch.fit.tap_count, scratch.fit.ray_count) + 1
    wanted = aim if fit_error < 0.97 * aim else 1.04 * fit_error + parameters * goal.gain_noise / 12
    budget = goal.max_bits if goal.max_bits else 1 << 40
    least_change = 2 ** (1 / 8) if update else 1.002
    # The fit's sums cannot show so small an error, so the step comes from the formula, and the caller checks it.
    by_formula = 0 < goal.target < FINEST and fit_error < FINEST
    if by_formula:
        step = math.sqrt(max(_FORMULA_SHARE * 12 * goal.target / parameters, goal.gain_noise))
    too_fine, too_coarse, least, improved, good = 0.0, math.inf, math.inf, False, False
    for trial in range(1, _MOST_TRIALS):
        step = _round(view, config, scratch, step)
        error, length, won = _submit(view, config, scratch, coder, step)
        fits, improved = 8 * length <= budget, improved or won
        least = min(least, error) if fits else least
        if by_formula and fits:
            break
        too_fine, too_coarse = (too_fine, step) if fits and error > wanted else (step, too_coarse)
        for_target = math.sqrt((0.995 * wanted - fit_error) / max(error - fit_error, 1e-3 * wanted))
        for_budget = 2 ** min((8 * length - budget + 3) / (_BITS_AN_OCTAVE * parameters), 1.0)
        change = min(max(for_target, for_budget, 0.4), 2.0)
        out_of_bits = error > aim and for_budget > for_target
        goal.out_of_bits |= out_of_bits or not fits

        # A trial is good if it meets the target, or fills the budget. Further ones must promise some bits.
        full = fits and out_of_bits and 8 * length > budget - 8 - budget // 50
        good = good or full or (fits and error <= wanted)
        promise = abs(math.log2(change)) * parameters * _BITS_AN_OCTAVE
        settled = promise < goal.worthwhile_bits and (full or (fits and error <= wanted))
        if good and (trial >= goal.step_trials or settled):
            break
        if too_coarse < too_fine * (least_change + 0.01) or (goal.length and trial >= 8):
            break
        stride = least_change * 1.01 ** (trial - 1)
        step *= max(change, stride) if too_fine == step else min(change, 1 / stride)
        if not too_fine < step < too_coarse:
            step = math.sqrt(too_fine * too_coarse)
    goal.out_of_bits &= goal.error > aim
    if by_formula or not (goal.out_of_bits or goal.error <= aim):
        return improved, least, 0.0
    return improved, least, too_coarse if too_coarse < math.inf else step


@stage
def optimise_near(view: View, config: Config, scratch: Scratch, coder: Coder, step: float) -> bool:
    """Try steps around this one with their symbols optimised, and give whether any beat `scratch.chosen`."""
    goal, ledger, improved = scratch.goal, scratch.ledger, False
    ledger.max_bits, ledger.max_residual = goal.max_bits // 8 * 8 if goal.out_of_bits else math.inf, math.inf
    ledger.upkeep_bits = _UPKEEP_BITS * (scratch.base.kind != PLAIN and goal.out_of_bits)
    ledger.price = PRICE * step * step * (_BUDGET_PRICE if goal.out_of_bits else 1.0)
    work = (scratch.fit.ray_count**2 + 1) * (view.geometry.gains + 3)
    for trial in range(min(goal.rdoq_steps, goal.rdoq_work // work, len(_BUDGET_STEPS))):
        tried = _round(view, config, scratch, step * (_BUDGET_STEPS if goal.out_of_bits else _TARGET_STEPS)[trial])
        if not goal.out_of_bits:
            residual, scale = residual_energy(view, scratch.trial), scratch.draft.scale
            ledger.max_residual = residual + 0.999 * aim_of(goal) - _write(view, config, scratch, coder, tried)[0]
            scratch.draft.scale = scale
        optimise_symbols(view, config, scratch, coder)
        improved |= _submit(view, config, scratch, coder, tried)[2]
    return improved


@stage
def _submit(view: View, config: Config, scratch: Scratch, coder: Coder, step: float) -> tuple[float, int, bool]:
    """Write the draft, and choose it if it is the best so far. Gives its error and length, and whether it was."""
    goal = scratch.goal
    error, scale_margin = _write(view, config, scratch, coder, step)
    length = finish(coder)
    won = (8 * length <= goal.max_bits or not goal.max_bits) and _beats(error, length, goal, aim_of(goal))
    if won:
        copy_scene(scratch.draft, scratch.chosen)
        goal.error, goal.length, goal.step, goal.scale_margin = error, length, step, scale_margin
    return error, length, won


@stage
def _round(view: View, config: Config, scratch: Scratch, step: float) -> float:
    """Round the fit into the draft. Gives the nearest step that it could have."""
    draft, rounding, trial = scratch.draft, scratch.rounding, scratch.trial
    copy_scene(scratch.base, draft)
    rounding.unit = step
    if draft.kind == UPDATE:
        rounding.unit = unit = draft.scale / scratch.goal.norm
        index = min(max(round(8 * math.log2(step / unit)), -MAX_STEP), MAX_STEP)
        draft.step_change, step = index - draft.step, unit * 2 ** (index / 8)
    copy_fit(view.geometry, scratch.fit, trial)
    quantise(view, config, trial, rounding, draft)
    return step


@inner
def _write(view: View, config: Config, scratch: Scratch, coder: Coder, step: float) -> tuple[float, float]:
    """Write the draft. Gives its error and its scale margin."""
    draft, trial = scratch.draft, scratch.trial
    residual = residual_energy(view, trial)
    scaled = draft.kind != UPDATE and draft.ray_count > 0 and not draft.layers
    if scaled:
        match = correlate(view, trial, 0.0, 0.0)[0].real
        energy = residual - 1 + 2 * match
        stretch = min(max(match / energy, 0.5), 2.0)
        residual -= (stretch - 1) * (2 * match - (stretch + 1) * energy)
        draft.scale = stretch * step * scratch.goal.norm
    exact, scale_margin = draft.scale, 0.0
    code_scene(coder, config, scratch.habits, draft, True)
    if scaled:
        # Counting the worst that rounding the scale can do keeps every choice free of the input's own scale.
        worst = (1 - residual) * (2 ** (0.5 / scale_points(draft)) - 1) ** 2
        residual, scale_margin = residual + worst, worst - (1 - residual) * (draft.scale / exact - 1) ** 2
    parameters = parameter_count(view.geometry, draft.tap_count, draft.ray_count)
    return clean_error(scratch.goal, residual, parameters), scale_margin


@inner
def _beats(error: float, length: int, goal: Goal, aim: float) -> bool:
    """Meeting the target comes first, then size. Short of the target, the error decides."""
    if not goal.length:
        return True
    if error <= aim and goal.error <= aim:
        return bool((length, error) < (goal.length, goal.error))
    return bool(error < goal.error)
