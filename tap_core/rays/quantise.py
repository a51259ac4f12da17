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
from tap_core.format.lattices import DOPPLER_EXTENTS, TURN_EXTENT, lattice_points, level_of, phase_points
from tap_core.format.layout import fill_weights, has_twist, twist_points
from tap_core.format.motion import doppler_points
from tap_core.format.places import angle_at, angle_index, delay_at
from tap_core.format.scene import (
    CIRCLE,
    RADIANS,
    UPDATE,
    Ray,
    Scene,
    angle_extents,
    begin_ray,
    correct_ray,
    moved,
    nudged_doppler,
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
from tap_core.rays.motion import bring_to_rest, set_in_motion
from tap_core.rays.ordering import Rounding, arrange, order_rays, order_taps
from tap_core.rays.panel import steer, weigh
from tap_core.simd.jit import inline, inner, stage

# In steps. Zeros and small magnitudes take fewer bits, so rounding leans towards them.
ROUND_UP, DEAD_ZONE = 0.42, 0.6
_NUDGE_DEAD_ZONE, _TURN_DEAD_ZONE, _CHANGE_DEAD_ZONE, _LEAST_CHANGE = 0.9, 0.7, 0.75, 0.6


@stage
def quantise(view: View, config: Config, fit: Fit, rounding: Rounding, scene: Scene) -> None:
    """Round `fit` in place, so that it becomes what the decoder will have, and put its symbols in `scene`.

    The scene comes cleared or coasted, with its step and rotations; `rounding.unit` gives its scale.
    """
    geometry = view.geometry
    anchored = scene.layers > 0 and scene.kind != UPDATE
    start = order_taps(fit, rounding)
    rounding.start, rounding.anchor, rounding.anchor_place = 0.0 if anchored else start - 1 / geometry.span, 0.0, -1
    for ray in scene.rays[: scene.old_rays]:
        ray.keep = 0
    for old in scene.taps[: scene.old_taps]:
        old.nudge = 0
    place = 0
    for tap in rounding.tap_order[: fit.tap_count]:
        residual_at(view, fit, fit.delays[tap], fit.tap_count)
        open_tap(geometry, fit)
        count = order_rays(geometry, fit, tap, rounding)
        rounding.firsts[tap], rounding.counts[tap], rounding.offsets[tap] = place, count, 0
        for index in rounding.ray_order[:count]:
            ray, symbols = fit.rays[index], symbols_of(fit, index, rounding, scene)
            lift_ray(geometry, fit, ray)
            anchors = anchored and rounding.anchor_place < 0
            if ray.origin != NEW:
                _round_old(geometry, config, fit, ray, rounding, scene, symbols)
            elif _round_new(geometry, config, fit, ray, rounding, scene, symbols, anchors) and anchors:
                rounding.anchor, rounding.anchor_place = fit.delays[tap], place
            take_decoded(geometry, config, ray, rounding, scene, symbols)
            add_pattern(geometry, fit.residual, fit.pattern, ray.gain, -1.0)  # at the rounded angles already
            rounding.sequence[place], place = index, place + 1
        close_tap(geometry, fit, tap)
        round_delay(config, fit.delays[tap], fit, tap, rounding, scene)
    arrange(fit, rounding, scene)


@inline
def symbols_of(fit: Fit, index: int, rounding: Rounding, scene: Scene) -> Ray:
    origin = fit.rays[index].origin
    return rounding.rounded[index] if origin == NEW else scene.rays[origin]


@inner
def round_delay(config: Config, wanted: float, fit: Fit, tap: int, rounding: Rounding, scene: Scene) -> None:
    """A tap's delay, once its rays are rounded, since they set its lattice."""
    if fit.origins[tap] == NEW:
        weight = 0
        for index in rounding.sequence[rounding.firsts[tap] : rounding.firsts[tap] + rounding.counts[tap]]:
            weight += weight_of(rounding.rounded[index], scene.branches) if rounding.rounded[index].keep else 0
        points = lattice_points(config.delay_extent, level_of(weight))
        delay = delay_at((round((wanted - rounding.anchor) * points) + rounding.offsets[tap]) % points, points)
    else:
        old = scene.taps[fit.origins[tap]]
        level = old.level - scene.step - scene.step_change
        old.nudge = _nudge(wanted, old.delay, config.delay_extent, level, 1, _NUDGE_DEAD_ZONE) + rounding.offsets[tap]
        delay = (old.delay + moved(old.nudge, config.delay_extent, level)) % CIRCLE
    rounding.delays[tap], fit.delays[tap] = delay, delay / CIRCLE + rounding.anchor


@inner
def want(
    geometry: Geometry, config: Config, fit: Fit, rounding: Rounding, scene: Scene, symbols: Ray, old: bool
) -> None:
    """rounding.wanted = what the ray must add to its gains to reach fit.next_gain, in steps on the coded axes."""
    step, wanted = scene.step + scene.step_change, rounding.wanted
    size = 2 ** (-step / 8)
    per_unit, turn = size / rounding.unit, complex(size)
    if old and symbols.turn:
        turn = cmath.rect(size, moved(symbols.turn, TURN_EXTENT, symbols.level - step) * RADIANS)
    _take_gain(geometry, fit, scene, symbols, old, wanted)
    for branch in range(scene.branches):
        wanted[branch] = wanted[branch] * per_unit - (symbols.gain[branch] * turn if old else 0)
    rotate_all(scene, config.pols, 1, wanted)


@inline
def _take_gain(geometry: Geometry, fit: Fit, scene: Scene, symbols: Ray, old: bool, gain: Complex) -> None:
    """fit.next_gain, at rest under the Doppler of `symbols`."""
    if geometry.times > 1:
        level = symbols.level - scene.step - scene.step_change
        doppler = nudged_doppler(scene, symbols, level) if old else symbols.doppler
        bring_to_rest(geometry, fit.next_gain, doppler / CIRCLE, gain)
    else:
        for branch in range(scene.branches):
            gain[branch] = fit.next_gain[branch]


@inner
def round_magnitudes(rounding: Rounding, branches: int, symbols: Ray, dead_zone: float) -> float:
    """Gives the error that they remove, in steps squared."""
    gained = 0.0
    for branch in range(branches):
        size = math.sqrt(rounding.wanted[branch].real ** 2 + rounding.wanted[branch].imag ** 2)
        magnitude = 0 if size < dead_zone else max(int(min(size + ROUND_UP, MAX_MAGNITUDE)), 1)
        symbols.magnitude[branch] = magnitude
        gained += magnitude * (2 * size - magnitude)
    return gained


@inner
def round_phase(rounding: Rounding, branch: int, symbols: Ray) -> None:
    points = phase_points(symbols.magnitude[branch])
    symbols.phase[branch] = (
        round(cmath.phase(rounding.wanted[branch]) / (2 * math.pi) * points) % points if points else 0
    )


@stage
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
    symbols.doppler = round(np.float64(ray.doppler) * CIRCLE)
    want(geometry, config, fit, rounding, scene, symbols, False)
    gained = round_magnitudes(rounding, scene.branches, symbols, DEAD_ZONE)
    begin_ray(scene, symbols, 0)
    if gained < PRICE * ray_bits(geometry) / 2:
        symbols.keep, ray.u, ray.v = 0, ray.u - np.rint(ray.u), ray.v - np.rint(ray.v)  # as `rdoq` may yet send it
        return False
    round_places(config, scene, ray, symbols)
    if geometry.panels > 1:
        take_decoded(geometry, config, ray, rounding, scene, symbols)
    _aim(geometry, fit, ray, symbols.u, symbols.v)
    want(geometry, config, fit, rounding, scene, symbols, False)
    if anchors:
        first = 0
        while symbols.magnitude[first] == 0:
            first += 1
        rounding.unit *= cmath.rect(1.0, cmath.phase(rounding.wanted[first]))
        want(geometry, config, fit, rounding, scene, symbols, False)
    for branch in range(scene.branches):
        round_phase(rounding, branch, symbols)
    return True


@inner
def round_places(config: Config, scene: Scene, ray: FitRay, symbols: Ray) -> None:
    """A new ray's angles, twists and Doppler, on the lattices of its level."""
    level = symbols.level - scene.step - scene.step_change
    symbols.leader, symbols.tied = ray.leader, ray.tied
    u_extent, v_extent = angle_extents(config, scene, symbols)
    symbols.u = _round_angle(ray.u, lattice_points(u_extent, level))
    symbols.v = _round_angle(ray.v, lattice_points(v_extent, level))
    for panel in range(scene.layout.count):
        symbols.twists[panel] = 0
        if has_twist(scene.layout, ray.leader, ray.tied, panel):
            points = twist_points(scene.layout.panels[panel], level)
            symbols.twists[panel] = delay_at(round(_twist_of(scene, ray, panel) * points) % points, points)
    symbols.doppler = _round_angle(ray.doppler, doppler_points(scene, level)) if scene.horizon else 0


@inline
def _twist_of(scene: Scene, ray: FitRay, panel: int) -> float:
    """In turns, against the ray's leader."""
    offset = scene.layout.panels[panel].phase - scene.layout.panels[ray.leader].phase
    return cmath.phase(ray.weights[panel] * ray.weights[ray.leader].conjugate()) / (2 * math.pi) - offset / CIRCLE


@inline
def _round_angle(angle: float, points: int) -> int:
    return angle_at(angle_index(round(np.float64(angle) * CIRCLE), points), points)


@inner
def _aim(geometry: Geometry, fit: Fit, ray: FitRay, u: int, v: int) -> None:
    """The pattern at these rounded angles and the ray's weights, and the best gain there."""
    steer(geometry, u / CIRCLE, v / CIRCLE, fit.pattern)
    if geometry.panels > 1:
        weigh(geometry, ray.weights, fit.pattern)
    project(geometry, fit.residual, fit.pattern, fit.next_gain)


@inner
def _nudge(wanted: float, have: int, extent: int, level: int, period: int, dead_zone: float) -> int:
    apart = (np.float64(wanted) - have / CIRCLE) / period
    points = (apart - np.rint(apart)) * period * lattice_points(extent, level)
    return round(float(points)) if abs(points) > dead_zone else 0


@stage
def _round_old(
    geometry: Geometry, config: Config, fit: Fit, ray: FitRay, rounding: Rounding, scene: Scene, symbols: Ray
) -> None:
    level = symbols.level - scene.step - scene.step_change
    symbols.keep = 1
    u_extent, v_extent = angle_extents(config, scene, symbols)
    symbols.nudge_u = _nudge(ray.u, symbols.u, u_extent, level, 2, _NUDGE_DEAD_ZONE)
    symbols.nudge_v = _nudge(ray.v, symbols.v, v_extent, level, 2, _NUDGE_DEAD_ZONE)
    extent = DOPPLER_EXTENTS[scene.horizon]
    symbols.nudge_doppler = _nudge(ray.doppler, symbols.doppler, extent, level, 1, _NUDGE_DEAD_ZONE) if extent else 0
    if geometry.panels > 1:
        _nudge_twists(scene, ray, symbols, level)
        take_decoded(geometry, config, ray, rounding, scene, symbols)
    u, v = symbols.u + moved(symbols.nudge_u, u_extent, level), symbols.v + moved(symbols.nudge_v, v_extent, level)
    _aim(geometry, fit, ray, u, v)
    _take_gain(geometry, fit, scene, symbols, True, rounding.wanted)
    match = 0j
    for branch in range(scene.branches):
        match += rounding.wanted[branch] * symbols.gain[branch].conjugate()
    turns = cmath.phase(match / rounding.unit) / (2 * math.pi)
    symbols.turn = _nudge(turns, 0, TURN_EXTENT, level, 1, _TURN_DEAD_ZONE)
    round_change(geometry, config, fit, rounding, scene, symbols)


@inner
def _nudge_twists(scene: Scene, ray: FitRay, symbols: Ray, level: int) -> None:
    for panel in range(scene.layout.count):
        symbols.twist_nudges[panel] = 0
        if has_twist(scene.layout, ray.leader, ray.tied, panel):
            wanted, extent = _twist_of(scene, ray, panel), scene.layout.panels[panel].twist_extent
            symbols.twist_nudges[panel] = _nudge(wanted, symbols.twists[panel], extent, level, 1, _NUDGE_DEAD_ZONE)


@inner
def round_change(geometry: Geometry, config: Config, fit: Fit, rounding: Rounding, scene: Scene, symbols: Ray) -> None:
    """What is added to an old ray's gains, after its turn."""
    want(geometry, config, fit, rounding, scene, symbols, True)
    worthless = round_magnitudes(rounding, scene.branches, symbols, _CHANGE_DEAD_ZONE) < _LEAST_CHANGE
    for branch in range(scene.branches):
        symbols.magnitude[branch] *= not worthless
        round_phase(rounding, branch, symbols)


@inner
def take_decoded(
    geometry: Geometry, config: Config, ray: FitRay, rounding: Rounding, scene: Scene, symbols: Ray
) -> None:
    """`ray` becomes what the decoder will make of `symbols`."""
    decoded = rounding.decoded[0]
    if symbols.keep:
        rounding.decoded[0] = symbols
        correct_ray(config, scene, decoded, scene.step + scene.step_change)
        ray.u, ray.v = decoded.u / CIRCLE, decoded.v / CIRCLE
        fill_weights(scene.layout, decoded.leader, decoded.tied, decoded.u, decoded.v, decoded.twists, ray.weights)
    for branch in range(scene.branches):
        ray.gain[branch] = decoded.gain[branch] * rounding.unit if symbols.keep else 0
    if geometry.times > 1:
        set_in_motion(geometry, decoded.doppler / CIRCLE, ray.gain)
