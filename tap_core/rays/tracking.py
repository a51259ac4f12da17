"""Starting a fit from the scene that the BS already has."""

import cmath
import math

from tap_core.delays.view import View
from tap_core.format.dialect import TURN_EXTENT, lattice_points
from tap_core.format.scene import CIRCLE, UPDATE, coast, common_level, copy_scene
from tap_core.rays.fit import add_tap, correlate, mix_in
from tap_core.simd.jit import Record, inner

_WIDEST_JUMP_BINS = 16
_DEAD_ZONE = 1.5
"""A shared shift or turn of fewer lattice points than this is left to the rays."""


@inner
def load_scene(geometry: Record, scene: Record, unit: float, fit: Record) -> None:
    fit.tap_count, fit.ray_count = 0, scene.old_rays
    for tap in range(scene.old_taps):
        add_tap(geometry, fit, scene.taps[tap].delay / CIRCLE, tap)
    for index in range(scene.old_rays):
        ray, known = fit.rays[index], scene.rays[index]
        ray.u, ray.v, ray.tap, ray.origin = known.u / CIRCLE, known.v / CIRCLE, known.tap, index
        for slot in range(geometry.slots):
            ray.gain[slot] = known.gain[slot] * unit
        mix_in(geometry, fit, ray, 1.0)


@inner
def _find_shift(view: View, fit: Record) -> float:
    """The radio's jump in timing since the last report."""
    width, shift = 1 / view.geometry.span, 0.0
    match, energy = correlate(view, fit, 0.0, 0.0)
    best = abs(match)
    if best < 0.6 * math.sqrt(energy):
        least, best = energy / (2 * fit.tap_count), 0.0
        for halves in range(-2 * _WIDEST_JUMP_BINS, 2 * _WIDEST_JUMP_BINS + 1):
            size = abs(correlate(view, fit, halves * width / 2, least)[0])
            if size > best:
                best, shift = size, halves * width / 2
        best = abs(correlate(view, fit, shift, 0.0)[0])
    # A parabola through three points, again if its peak lay far from the middle one.
    for _ in range(3):
        early, late = (
            abs(correlate(view, fit, shift - 0.2 * width, 0.0)[0]),
            abs(correlate(view, fit, shift + 0.2 * width, 0.0)[0]),
        )
        move = min(max(0.1 * (late - early) / max(2 * best - early - late, 1e-9), -0.4), 0.4)
        shift += move * width
        if abs(move) < 0.05:
            break
        best = abs(correlate(view, fit, shift, 0.0)[0])
    return shift


@inner
def resume(view: View, dialect: Record, memory: Record, unit: float, scene: Record, fit: Record) -> None:
    """Coast `memory` into `scene`, with the shift and turn that best fit the snapshot, and load it into `fit`."""
    copy_scene(memory, scene)
    scene.shift = scene.turn = 0
    coast(dialect, scene)
    load_scene(view.geometry, scene, unit, fit)
    level = common_level(scene)
    points = lattice_points(dialect.delay_extent, level)
    shift = _on_lattice(_find_shift(view, fit), points)
    turns = cmath.phase(correlate(view, fit, shift / points, 0.0)[0]) / (2 * math.pi)
    turn = _on_lattice(turns, lattice_points(TURN_EXTENT, level))
    if shift or turn:
        copy_scene(memory, scene)
        scene.shift, scene.turn = shift, turn
        coast(dialect, scene)
        load_scene(view.geometry, scene, unit, fit)
    scene.kind = UPDATE


@inner
def _on_lattice(value: float, points: int) -> int:
    return round(value * points) if abs(value * points) > _DEAD_ZONE else 0
