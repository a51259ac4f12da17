"""Starting a fit from the scene that the BS already has."""

import cmath
import math

from tap_core.delays.view import Geometry, View
from tap_core.format.config import Config
from tap_core.format.lattices import TURN_EXTENT, lattice_points
from tap_core.format.layout import copy_layout, fill_weights
from tap_core.format.scene import CIRCLE, UPDATE, Scene, coast, common_level, copy_scene
from tap_core.rays.fit import Fit, add_tap, correlate, mix_in
from tap_core.rays.motion import set_in_motion
from tap_core.rays.panel_turns import correlate_panels, turn_apart
from tap_core.simd.jit import inner, stage

_WIDEST_JUMP_BINS = 16
_LONGEST_GAP = 4
"""In horizons, between two reports."""
_DEAD_ZONE = 1.5
"""A shared shift or turn of fewer lattice points than this is left to the rays."""


@inner
def load_scene(geometry: Geometry, scene: Scene, unit: float, fit: Fit) -> None:
    fit.tap_count, fit.ray_count, fit.loose = 0, scene.old_rays, False
    copy_layout(scene.layout, fit.layout)
    for tap in range(scene.old_taps):
        add_tap(geometry, fit, scene.taps[tap].delay / CIRCLE, tap)
    for index in range(scene.old_rays):
        ray, known = fit.rays[index], scene.rays[index]
        ray.u, ray.v, ray.tap, ray.origin = known.u / CIRCLE, known.v / CIRCLE, known.tap, index
        ray.leader, ray.tied = known.leader, known.tied
        fill_weights(scene.layout, known.leader, known.tied, known.u, known.v, known.twists, ray.weights)
        for branch in range(geometry.gains):
            ray.gain[branch] = known.gain[branch] * unit
        if geometry.times > 1:
            set_in_motion(geometry, known.doppler / CIRCLE, ray.gain)
        mix_in(geometry, fit, ray, 1.0)


@inner
def _likeness(view: View, fit: Fit, shift: float, least: float) -> float:
    """The size of `correlate`'s match, whatever phase each panel has jumped to."""
    if view.geometry.panels > 1:
        return correlate_panels(view, fit, shift, least)
    return abs(correlate(view, fit, shift, least)[0])


@inner
def _find_shift(view: View, fit: Fit) -> float:
    """The radio's jump in timing since the last report."""
    width, shift = 1 / view.geometry.span, 0.0
    match, energy = correlate(view, fit, 0.0, 0.0)
    best = _likeness(view, fit, 0.0, 0.0) if view.geometry.panels > 1 else abs(match)
    if best < 0.6 * math.sqrt(energy):
        least, best = energy / (2 * fit.tap_count), 0.0
        for halves in range(-2 * _WIDEST_JUMP_BINS, 2 * _WIDEST_JUMP_BINS + 1):
            size = _likeness(view, fit, halves * width / 2, least)
            if size > best:
                best, shift = size, halves * width / 2
        best = _likeness(view, fit, shift, 0.0)
    # A parabola through three points, again if its peak lay far from the middle one.
    for _ in range(3):
        early, late = (
            _likeness(view, fit, shift - 0.2 * width, 0.0),
            _likeness(view, fit, shift + 0.2 * width, 0.0),
        )
        move = min(max(0.1 * (late - early) / max(2 * best - early - late, 1e-9), -0.4), 0.4)
        shift += move * width
        if abs(move) < 0.05:
            break
        best = _likeness(view, fit, shift, 0.0)
    return shift


@stage
def resume(view: View, config: Config, memory: Scene, unit: float, scene: Scene, fit: Fit) -> None:
    """Coast `memory` into `scene`, with the shift and turn that best fit the snapshot, and load it into `fit`."""
    elapsed = _find_elapsed(view, config, memory, unit, scene, fit) if memory.horizon else 0
    _load_coasted(view, config, memory, (0, 0, elapsed), False, unit, scene, fit)
    level = common_level(scene)
    points = lattice_points(config.delay_extent, level)
    shift = _on_lattice(_find_shift(view, fit), points)
    turns = cmath.phase(correlate(view, fit, shift / points, 0.0)[0]) / (2 * math.pi)
    turn = _on_lattice(turns, lattice_points(TURN_EXTENT, level))
    apart = config.panels > 1 and turn_apart(view, fit, shift / points, scene)
    if shift or turn or apart:
        _load_coasted(view, config, memory, (shift, 0 if apart else turn, elapsed), apart, unit, scene, fit)
    scene.kind = UPDATE


@inner
def _load_coasted(
    view: View,
    config: Config,
    memory: Scene,
    common: tuple[int, int, int],
    apart: bool,
    unit: float,
    scene: Scene,
    fit: Fit,
) -> None:
    """If panels turn `apart`, their turns are those in fit.layout."""
    copy_scene(memory, scene)
    if apart:
        copy_layout(fit.layout, scene.layout)
    scene.shift, scene.turn, scene.elapsed = common
    coast(config, scene)
    load_scene(view.geometry, scene, unit, fit)


@stage
def _find_elapsed(view: View, config: Config, memory: Scene, unit: float, scene: Scene, fit: Fit) -> int:
    """The intervals since the last report, by which the rays' Dopplers best foretell the snapshot.

    It is sought only in the first update. From then on the rays' spins have learned what it leaves.
    """
    best, elapsed = 0.0, memory.last_elapsed
    for count in range(_LONGEST_GAP * (memory.horizon + 1) + 1 if memory.age == 1 else 0):
        _load_coasted(view, config, memory, (0, 0, count), False, unit, scene, fit)
        match = _likeness(view, fit, 0.0, 0.0)
        if match > best:
            best, elapsed = match, count
    return elapsed


@inner
def _on_lattice(value: float, points: int) -> int:
    return round(value * points) if abs(value * points) > _DEAD_ZONE else 0
