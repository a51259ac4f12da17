"""Rate-distortion optimised quantisation: each symbol tries its neighbours, at the bits that the coder really takes.

A change stays if it lowers error + price · bits. Beyond the limit on either, that term is steeper, and within it
flatter, by more in each pass. So the report ends just inside its limit.
"""

import math

from tap_core.delays.view import View
from tap_core.format.coder import Coder
from tap_core.format.config import Config
from tap_core.format.gains import MAX_MAGNITUDE
from tap_core.format.lattices import lattice_points, phase_points
from tap_core.format.motion import doppler_points
from tap_core.format.places import angle_at, angle_index
from tap_core.format.scene import CIRCLE, Ray, angle_extents, begin_ray, polar, weight_of
from tap_core.format.syntax import code_scene
from tap_core.rays.fit import NEW, Fit, inner_product, lift_ray, mix_in, residual_at, residual_energy
from tap_core.rays.goal import PRICE
from tap_core.rays.ordering import Rounding, arrange
from tap_core.rays.quantise import (
    round_change,
    round_delay,
    round_magnitudes,
    round_phase,
    round_places,
    symbols_of,
    take_decoded,
    want,
)
from tap_core.rays.scratch import Ledger, Scratch
from tap_core.simd.jit import inline, inner, stage
from tap_core.simd.lanes import load, store

_PASSES, _LAST_RESORTS = 2, 3
"""The second kind follow while the report is beyond its limit."""
_STEEPENING = 1.6
_NO_CHANGE, _PHASE_SAVING, _PLACE_SAVING, _SMALL_SAVING, _LARGE_SAVING, _ANY_SAVING = -1.0, 1.0, 1.5, 4.0, 7.0, 60.0
"""The most bits that a change is likely to save. It is not counted unless that would pay for its error."""
_PHASE_LUCK, _MAGNITUDE_LUCK = 0.1, 0.3
"""In steps squared, what a gain's change may win beyond that gain. A new magnitude also rounds the places anew."""
_DROP, _AFRESH, _CALM, _STILL, _U, _V, _DOPPLER, _TURN, _GAINS = 0, 1, 2, 3, 4, 6, 8, 10, 12
"""The changes to a ray. From `_U` on they go down and up in turn, and from `_GAINS` on each branch has four."""


@stage
def optimise_symbols(view: View, config: Config, scratch: Scratch, coder: Coder) -> None:
    """Improve `scratch.draft` and `scratch.trial`, as `quantise` left them, on the terms in `scratch.ledger`."""
    fit, rounding, ledger = scratch.trial, scratch.rounding, scratch.ledger
    ledger.residual, ledger.bits = residual_energy(view, fit), _count(config, scratch, coder)
    for turn in range(_PASSES + _LAST_RESORTS):
        if turn >= _PASSES and ledger.bits <= ledger.max_bits and ledger.residual <= ledger.max_residual:
            break
        ledger.steepness = _STEEPENING ** ((turn * turn + turn + 1) / 2)
        for tap in range(fit.tap_count):
            for place in range(rounding.firsts[tap], rounding.firsts[tap] + rounding.counts[tap]):
                if place >= rounding.anchor_place:
                    _improve_ray(view, config, scratch, coder, place)
    arrange(fit, rounding, scratch.draft)


@stage
def _improve_ray(view: View, config: Config, scratch: Scratch, coder: Coder, place: int) -> None:
    """Try each change to a ray and, if it is its tap's strongest, to the delay."""
    fit, rounding, ledger, scene = scratch.trial, scratch.rounding, scratch.ledger, scratch.draft
    index = rounding.sequence[place]
    ray, symbols = fit.rays[index], symbols_of(fit, index, rounding, scene)
    home, slot = (rounding.rounded, index) if ray.origin == NEW else (scene.rays, ray.origin + 0)
    ledger.tap_error = _tap_error(view, fit, ray.tap)
    lift_ray(view.geometry, fit, ray)
    for change in range(_GAINS + 4 * scene.branches):
        ledger.symbols[0] = symbols
        if ray.origin == NEW:
            saving = _change_new(view, config, scratch, index, symbols, change)
        else:
            saving = _change_old(view, config, scratch, symbols, change)
        spoils = place == rounding.anchor_place and not _anchors(symbols, scene.branches)
        upkeep = ledger.upkeep_bits * (symbols.keep - ledger.symbols[0].keep)
        if saving == _NO_CHANGE or spoils or not _pays(view, config, scratch, coder, index, saving, upkeep):
            home[slot] = ledger.symbols[0]
    for direction in range(-1, 2 if place == rounding.firsts[ray.tap] and place != rounding.anchor_place else -1, 2):
        rounding.offsets[ray.tap] += direction
        if _pays(view, config, scratch, coder, index, _LARGE_SAVING, 0.0):
            break
        rounding.offsets[ray.tap] -= direction
    round_delay(config, scratch.fit.delays[ray.tap], fit, ray.tap, rounding, scene)


@inner
def _anchors(symbols: Ray, branches: int) -> bool:
    """Whether it can be a precoder report's first ray, whose first phase is 0."""
    for branch in range(branches if symbols.keep else 0):
        if symbols.magnitude[branch]:
            return bool(symbols.phase[branch] == 0)
    return False


@inner
def _change_new(view: View, config: Config, scratch: Scratch, index: int, symbols: Ray, change: int) -> float:
    scene, rounding, direction = scratch.draft, scratch.rounding, 2 * (change & 1) - 1
    level, fitted = symbols.level - scene.step - scene.step_change, scratch.fit.rays[index]
    if not symbols.keep and change != _AFRESH:
        return _NO_CHANGE
    if change == _DROP:
        symbols.keep = 0
        return _ANY_SAVING
    if change >= _GAINS or change == _AFRESH:
        want(view.geometry, config, scratch.trial, rounding, scene, symbols, False)
        before, kept = symbols.level, symbols.keep
        if change == _AFRESH:
            round_magnitudes(rounding, scene.branches, symbols, 0.5)
            for branch in range(scene.branches):
                round_phase(rounding, branch, symbols)
            same = kept and _same_gains(symbols, scratch.ledger.symbols[0], scene.branches)
            saving = _NO_CHANGE if same else _PLACE_SAVING
        else:
            saving = _change_gain(scratch, symbols, change)
        if saving == _NO_CHANGE:
            return saving
        begin_ray(scene, symbols, 0)
        if symbols.level != before or not kept:
            round_places(config, scene, fitted, symbols)
        return saving if _has_gain(symbols, scene.branches) else _NO_CHANGE
    u_extent, v_extent = angle_extents(config, scene, symbols)
    if change >> 1 == _U >> 1 and config.cols > 1 and _lies_towards(fitted.u, symbols.u, direction):
        symbols.u = _beside(symbols.u, lattice_points(u_extent, level), direction)
    elif change >> 1 == _V >> 1 and config.rows > 1 and _lies_towards(fitted.v, symbols.v, direction):
        symbols.v = _beside(symbols.v, lattice_points(v_extent, level), direction)
    elif change >> 1 == _DOPPLER >> 1 and view.geometry.times > 1:
        symbols.doppler = _beside(symbols.doppler, doppler_points(scene, level), direction)
    else:
        return _NO_CHANGE
    return _PLACE_SAVING


@inner
def _change_old(view: View, config: Config, scratch: Scratch, symbols: Ray, change: int) -> float:
    scene, rounding, direction = scratch.draft, scratch.rounding, 2 * (change & 1) - 1
    if change == _DROP:
        symbols.keep = 1 - symbols.keep
        return _ANY_SAVING
    if not symbols.keep:
        return _NO_CHANGE
    if change in (_CALM, _STILL):
        busy = _has_gain(symbols, scene.branches) or (change == _STILL and symbols.turn != 0)
        symbols.turn *= change == _CALM
        for branch in range(scene.branches):
            symbols.magnitude[branch] = 0
        return _ANY_SAVING if busy else _NO_CHANGE
    if change >> 1 == _U >> 1 and config.cols > 1:
        symbols.nudge_u += direction
        return _saving(symbols.nudge_u, direction)
    if change >> 1 == _V >> 1 and config.rows > 1:
        symbols.nudge_v += direction
        return _saving(symbols.nudge_v, direction)
    if change >> 1 == _DOPPLER >> 1 and view.geometry.times > 1:
        symbols.nudge_doppler += direction
        return _saving(symbols.nudge_doppler, direction)
    if change >= _GAINS:
        want(view.geometry, config, scratch.trial, rounding, scene, symbols, True)
        return _change_gain(scratch, symbols, change)
    if change == _AFRESH or change >> 1 == _TURN >> 1:
        symbols.turn += direction * (change != _AFRESH)
        if change == _AFRESH or _has_gain(symbols, scene.branches):
            round_change(view.geometry, config, scratch.trial, rounding, scene, symbols)
            return _LARGE_SAVING
        return _saving(symbols.turn, direction)
    return _NO_CHANGE


@inner
def _change_gain(scratch: Scratch, symbols: Ray, change: int) -> float:
    """One step in a branch's magnitude or in its phase, given `rounding.wanted`."""
    branch, direction = (change - _GAINS) >> 2, 2 * (change & 1) - 1
    rounding, magnitude, of_phase = scratch.rounding, symbols.magnitude[branch], (change - _GAINS) & 2
    if not (magnitude > 0 if of_phase else 0 <= magnitude + direction <= MAX_MAGNITUDE):
        return _NO_CHANGE
    before = _miss(rounding, branch, symbols)
    if of_phase:
        symbols.phase[branch] = (symbols.phase[branch] + direction) % phase_points(magnitude)
        saving, luck = _PHASE_SAVING, _PHASE_LUCK
    else:
        symbols.magnitude[branch] += direction
        round_phase(rounding, branch, symbols)
        saving, luck = _saving(symbols.magnitude[branch], direction), _MAGNITUDE_LUCK
    worth = luck + saving * PRICE * scratch.ledger.steepness / 2
    return saving if _miss(rounding, branch, symbols) - before < worth else _NO_CHANGE


@inline
def _miss(rounding: Rounding, branch: int, symbols: Ray) -> float:
    """One gain's error, in steps squared."""
    miss = rounding.wanted[branch] - polar(symbols.magnitude[branch], symbols.phase[branch])
    return float(miss.real**2 + miss.imag**2)


@inline
def _same_gains(a: Ray, b: Ray, branches: int) -> bool:
    same = True
    for branch in range(branches):
        same &= a.magnitude[branch] == b.magnitude[branch] and a.phase[branch] == b.phase[branch]
    return same


@inline
def _lies_towards(fitted: float, angle: int, direction: int) -> bool:
    apart = fitted - angle / CIRCLE
    return (apart - round(apart)) * direction >= 0


@inline
def _saving(value: int, direction: int) -> float:
    """For a symbol that has just moved in this direction. Only one that came nearer to zero can save bits."""
    return 0.0 if value * direction > 0 else _LARGE_SAVING if value == 0 else _SMALL_SAVING


@inline
def _has_gain(symbols: Ray, branches: int) -> bool:
    return weight_of(symbols, branches) > 0


@inline
def _beside(angle: int, points: int, direction: int) -> int:
    return angle_at((angle_index(angle, points) + direction) % points, points)


@inner
def _pays(view: View, config: Config, scratch: Scratch, coder: Coder, index: int, saving: float, upkeep: float) -> bool:
    """Whether the ray's symbols, as they now are, lower the cost. If so, the trial fit and the ledger take them."""
    geometry, fit, rounding, ledger = view.geometry, scratch.trial, scratch.rounding, scratch.ledger
    ray, scene = fit.rays[index], scratch.draft
    mix, delay, ledger.ray[0] = fit.mixes[ray.tap], fit.delays[ray.tap], ray
    for block in range(geometry.blocks):
        store(fit.before, block, load(mix, block))
    mix_in(geometry, fit, ray, -1.0)
    take_decoded(geometry, config, ray, rounding, scene, symbols_of(fit, index, rounding, scene))
    mix_in(geometry, fit, ray, 1.0)
    round_delay(config, scratch.fit.delays[ray.tap], fit, ray.tap, rounding, scene)
    tap_error = _tap_error(view, fit, ray.tap)
    residual = ledger.residual + tap_error - ledger.tap_error
    bar = _cost(ledger, ledger.residual, ledger.bits) - ledger.price * (upkeep + 0.01)
    if _cost(ledger, residual, ledger.bits - saving) < bar:
        bits = _count(config, scratch, coder)
        if _cost(ledger, residual, bits) < bar:
            ledger.residual, ledger.bits, ledger.tap_error = residual, bits, tap_error
            return True
    fit.rays[index], fit.delays[ray.tap] = ledger.ray[0], delay
    for block in range(geometry.blocks):
        store(mix, block, load(fit.before, block))
    return False


@inner
def _tap_error(view: View, fit: Fit, tap: int) -> float:
    """What a tap adds to the residual energy that the others leave. It fills `fit.residual`."""
    residual_at(view, fit, fit.delays[tap], fit.tap_count)
    mix = fit.mixes[tap]
    return -2 * inner_product(view.geometry, mix, fit.residual) - inner_product(view.geometry, mix, mix)


@stage
def _count(config: Config, scratch: Scratch, coder: Coder) -> float:
    arrange(scratch.trial, scratch.rounding, scratch.draft)
    code_scene(coder, config, scratch.habits, scratch.draft, True)
    return float(8 * coder.state.position + 32 - math.log2(coder.state.range))


@inline
def _cost(ledger: Ledger, residual: float, bits: float) -> float:
    if ledger.max_bits < math.inf:
        return residual + ledger.price * _hinge(bits - ledger.max_bits, ledger.steepness)
    return _hinge(residual - ledger.max_residual, ledger.steepness) + ledger.price * bits


@inline
def _hinge(excess: float, steepness: float) -> float:
    return excess * steepness if excess > 0 else excess / steepness
