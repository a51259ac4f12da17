"""From a continuous fit to the integers of a report.

Rays are rounded one by one, each refitted to what the rounded ones left, so later rays make up for earlier errors.
"""

import cmath
import math

import numpy as np

from tap_core.arrays import Complex
from tap_core.delays.view import Geometry, View
from tap_core.format.config import Config
from tap_core.format.gains import MAX_MAGNITUDE
from tap_core.format.lattices import TURN_EXTENT, lattice_points, level_of, phase_points
from tap_core.format.places import angle_at, angle_index, delay_at
from tap_core.format.scene import (
    CIRCLE,
    UPDATE,
    Ray,
    Scene,
    begin_ray,
    correct_ray,
    moved,
    rotate_all,
    weight_of,
)
from tap_core.rays.fit import (
    NEW,
    Fit,
    FitRay,
    add_pattern,
    close_tap,
    lift_ray,
    open_tap,
    project,
    residual_at,
)
from tap_core.rays.goal import PRICE, ray_bits
from tap_core.rays.ordering import Rounding, arrange, order_rays, order_taps
from tap_core.rays.panel import steer
from tap_core.simd.jit import inline, inner

# In steps. Zeros and small magnitudes take fewer bits, so rounding leans towards them.
ROUND_UP, DEAD_ZONE = 0.42, 0.6
_NUDGE_DEAD_ZONE, _TURN_DEAD_ZONE, _CHANGE_DEAD_ZONE, _LEAST_CHANGE = 0.9, 0.7, 0.75, 0.6


@inner
def quantise(view: View, config: Config, fit: Fit, rounding: Rounding, scene: Scene) -> None:
    """Round `fit` in place, so that it becomes what the decoder will have, and put its symbols in `scene`.

    The scene comes cleared or coasted, with its step and rotations; `rounding.unit` gives its scale.
    """
    geometry, step = view.geometry, scene.step + scene.step_change
    start = order_taps(fit, rounding)
    anchored = scene.layers > 0 and scene.kind != UPDATE
    rounding.anchor, rounded = 0.0, 0
    for ray in scene.rays[: scene.old_rays]:
        ray.keep = 0
    for old in scene.taps[: scene.old_taps]:
        old.nudge = 0
    for tap in rounding.tap_order[: fit.tap_count]:
        residual_at(view, fit, fit.delays[tap], fit.tap_count)
        open_tap(geometry, fit)
        rounding.firsts[tap], weight = rounded, 0
        for index in rounding.ray_order[: order_rays(geometry, fit, tap, rounding)]:
            ray = fit.rays[index]
            lift_ray(geometry, fit, ray)
            symbols = rounding.rounded[rounded] if ray.origin == NEW else scene.rays[ray.origin]
            if ray.origin != NEW:
                _round_change(geometry, config, fit, ray, rounding, scene, symbols)
            elif _round_new(geometry, config, fit, ray, rounding, scene, symbols, anchored and rounded == 0):
                rounding.anchor = fit.delays[tap] if anchored and rounded == 0 else rounding.anchor
                weight, rounded = weight + weight_of(symbols, scene.branches), rounded + 1
            _adopt(geometry, config, fit, ray, rounding, scene, symbols)
        close_tap(geometry, fit, tap)
        rounding.counts[tap] = rounded - rounding.firsts[tap]
        if fit.origins[tap] == NEW:
            points = lattice_points(config.delay_extent, level_of(weight))
            delay = delay_at(round((fit.delays[tap] - rounding.anchor) * points) % points, points)
        else:
            old = scene.taps[fit.origins[tap]]
            old.nudge = _nudge(fit.delays[tap], old.delay, config.delay_extent, old.level - step, 1, _NUDGE_DEAD_ZONE)
            delay = (old.delay + moved(old.nudge, config.delay_extent, old.level - step)) % CIRCLE
        rounding.delays[tap], fit.delays[tap] = delay, delay / CIRCLE + rounding.anchor
    arrange(fit, rounding, 0.0 if anchored else start - 1 / geometry.span, scene)


@inner
def _want(fit: Fit, pols: int, rounding: Rounding, scene: Scene, have: Complex, turn: complex) -> None:
    """rounding.wanted = what must be added to have·turn to reach fit.next_gain, in steps on the coded axes."""
    size = 2 ** (-(scene.step + scene.step_change) / 8)
    per_unit = size / rounding.unit
    for branch in range(scene.branches):
        rounding.wanted[branch] = fit.next_gain[branch] * per_unit - (have[branch] * (size * turn) if turn else 0)
    rotate_all(scene, pols, 1, rounding.wanted)


@inner
def _round_magnitudes(rounding: Rounding, branches: int, symbols: Ray, dead_zone: float) -> float:
    """Gives the error that they remove, in steps squared."""
    gained = 0.0
    for branch in range(branches):
        size = math.sqrt(rounding.wanted[branch].real ** 2 + rounding.wanted[branch].imag ** 2)
        magnitude = 0 if size < dead_zone else max(int(min(size + ROUND_UP, MAX_MAGNITUDE)), 1)
        symbols.magnitude[branch] = magnitude
        gained += magnitude * (2 * size - magnitude)
    return gained


@inner
def _round_phases(rounding: Rounding, branches: int, symbols: Ray) -> None:
    for branch in range(branches):
        points = phase_points(symbols.magnitude[branch])
        symbols.phase[branch] = (
            round(cmath.phase(rounding.wanted[branch]) / (2 * math.pi) * points) % points if points else 0
        )


@inner
def _round_new(
    geometry: Geometry,
    config: Config,
    fit: Fit,
    ray: FitRay,
    rounding: Rounding,
    scene: Scene,
    symbols: Ray,
    anchors: bool,
) -> bool:
    """Magnitudes come first, since they set the angles' lattices. Gives whether the ray is kept."""
    _want(fit, config.pols, rounding, scene, symbols.gain, 0j)
    gained = _round_magnitudes(rounding, scene.branches, symbols, DEAD_ZONE)
    begin_ray(scene, symbols, 0)
    if gained < PRICE * ray_bits(geometry) / 2:
        symbols.keep = 0
        return False
    level = level_of(weight_of(symbols, scene.branches))
    symbols.u, symbols.v = _round_angle(ray.u, config.u_extent, level), _round_angle(ray.v, config.v_extent, level)
    _aim(geometry, fit, symbols.u, symbols.v)
    _want(fit, config.pols, rounding, scene, symbols.gain, 0j)
    if anchors:
        first = 0
        while symbols.magnitude[first] == 0:
            first += 1
        rounding.unit *= cmath.rect(1.0, cmath.phase(rounding.wanted[first]))
        _want(fit, config.pols, rounding, scene, symbols.gain, 0j)
    _round_phases(rounding, scene.branches, symbols)
    return True


@inline
def _round_angle(angle: float, extent: int, level: int) -> int:
    points = lattice_points(extent, level)
    return angle_at(angle_index(round(np.float64(angle) * CIRCLE), points), points)


@inner
def _aim(geometry: Geometry, fit: Fit, u: int, v: int) -> None:
    """The pattern at these rounded angles, and the best gain there."""
    steer(geometry, u / CIRCLE, v / CIRCLE, fit.pattern)
    project(geometry, fit.residual, fit.pattern, fit.next_gain)


@inner
def _nudge(wanted: float, have: int, extent: int, level: int, period: int, dead_zone: float) -> int:
    apart = (np.float64(wanted) - have / CIRCLE) / period
    points = (apart - np.rint(apart)) * period * lattice_points(extent, level)
    return round(float(points)) if abs(points) > dead_zone else 0


@inner
def _round_change(
    geometry: Geometry, config: Config, fit: Fit, ray: FitRay, rounding: Rounding, scene: Scene, symbols: Ray
) -> None:
    level = symbols.level - scene.step - scene.step_change
    symbols.keep = 1
    symbols.nudge_u = _nudge(ray.u, symbols.u, config.u_extent, level, 2, _NUDGE_DEAD_ZONE)
    symbols.nudge_v = _nudge(ray.v, symbols.v, config.v_extent, level, 2, _NUDGE_DEAD_ZONE)
    u = symbols.u + moved(symbols.nudge_u, config.u_extent, level)
    _aim(geometry, fit, u, symbols.v + moved(symbols.nudge_v, config.v_extent, level))
    match = 0j
    for branch in range(scene.branches):
        match += fit.next_gain[branch] * symbols.gain[branch].conjugate()
    turns = cmath.phase(match / rounding.unit) / (2 * math.pi)
    symbols.turn = _nudge(turns, 0, TURN_EXTENT, level, 1, _TURN_DEAD_ZONE)
    turn = cmath.rect(1.0, 2 * math.pi * moved(symbols.turn, TURN_EXTENT, level) / CIRCLE) if symbols.turn else 1 + 0j
    _want(fit, config.pols, rounding, scene, symbols.gain, turn)
    if _round_magnitudes(rounding, scene.branches, symbols, _CHANGE_DEAD_ZONE) < _LEAST_CHANGE:
        for branch in range(scene.branches):
            symbols.magnitude[branch] = 0
    _round_phases(rounding, scene.branches, symbols)


@inner
def _adopt(
    geometry: Geometry, config: Config, fit: Fit, ray: FitRay, rounding: Rounding, scene: Scene, symbols: Ray
) -> None:
    """The fit takes the ray as the decoder will have it. fit.pattern is at its rounded angles already."""
    decoded = rounding.decoded[0]
    if symbols.keep:
        rounding.decoded[0] = symbols
        correct_ray(config, scene, decoded, scene.step + scene.step_change)
        ray.u, ray.v = decoded.u / CIRCLE, decoded.v / CIRCLE
    for branch in range(scene.branches):
        ray.gain[branch] = decoded.gain[branch] * rounding.unit if symbols.keep else 0
    add_pattern(geometry, fit.residual, fit.pattern, ray.gain, -1.0)
