"""The syntax of a report's scene, from its first byte. It both writes and reads: see `coder`."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from tap_core.errors import TapError
from tap_core.format.changes import code_changes
from tap_core.format.coder import ONE, Coder, code_share, decide, number, start, uniform, weighted_bit
from tap_core.format.config import Config
from tap_core.format.contexts import (
    ABSENT,
    FLAGS,
    MORE_BY_COUNT,
    MORE_BY_HABIT,
    MORE_BY_LEVEL,
    ROTATE,
    ROWS,
    TAP_COUNT,
)
from tap_core.format.gains import Habits, code_magnitudes, code_phases, forget
from tap_core.format.lattices import lattice_points, level_of
from tap_core.format.motion import code_doppler, code_horizon
from tap_core.format.panels import code_layout, code_ray_panels
from tap_core.format.places import FIRST_TAP, code_angles, code_delay, gap_place
from tap_core.format.scene import (
    KEY,
    MAX_RAYS,
    MAX_ROTATIONS,
    PIECE,
    PLAIN,
    TILTS,
    TWISTS,
    UPDATE,
    Scene,
    begin_ray,
    coast,
    pair_count,
    weight_of,
)
from tap_core.format.sinr import code_sinr
from tap_core.format.versions import EXTENSIONS, HORIZONS, LAYER_SINR
from tap_core.simd.jit import inner, stage
from tap_core.simd.lanes import load_reals, store

MAX_LAYERS = 4
COUNTER_PERIOD = 16
PAPER_BYTE = 0xFF
LEAST_EXPONENT = -104
SCALE_EXTENT = 600

_CASES = (*((kind, layers) for kind in (PLAIN, KEY) for layers in range(MAX_LAYERS + 1)), (PIECE, 0), (UPDATE, 0))
_KIND_SHARES = [
    [80, 80, 12, 2, 2, 8, 4, 1, 1, 1, 0, 64],
    [80, 80, 12, 2, 2, 6, 3, 1, 1, 1, 3, 64],
]
"""For each format, how many values of the first byte each kind and number of layers has."""
_KIND_EDGES = np.cumsum(np.insert(_KIND_SHARES, 0, 0, axis=1), axis=1)
UPDATE_BYTES = int(_KIND_EDGES[-1, -2]), int(_KIND_EDGES[-1, -1])
TAP_UPDATE_CHANCE = ONE // 64


class Opening(NamedTuple):
    kind: int
    layers: int
    """0 for an update, which has its scene's."""
    first: int
    stop: int


@cache
def openings(report_format: int) -> list[Opening]:
    """What each first byte says."""
    edges = _KIND_EDGES[report_format - 1].tolist()
    cases = [Opening(*case, *edges[index : index + 2]) for index, case in enumerate(_CASES)]
    return [case for case in cases for _ in range(case.first, case.stop)]


OPENINGS = openings(len(_KIND_SHARES))
"""Of the newest format."""


@inner
def code_scene(coder: Coder, config: Config, habits: Habits, scene: Scene, writing: bool) -> None:
    """A reader's scene comes cleared for its `Opening`, or for an update, as tracking remembers it.

    Both ends leave it coasted, and ready for `correct`.
    """
    start(coder, writing)
    case = len(_CASES) - 1 if scene.kind == UPDATE else scene.kind * (MAX_LAYERS + 1) + scene.layers
    code_share(coder, _KIND_EDGES[config.format - 1, case], _KIND_EDGES[config.format - 1, case + 1])
    if scene.kind != PLAIN:
        scene.counter = uniform(coder, scene.counter, COUNTER_PERIOD)
    weights, priors = coder.state.weights, config.weights[min(scene.layers, 1)]
    for row in range(ROWS):
        store(weights, row, load_reals(priors, row))  # as one vector: a row has as many columns as that has lanes
    coder.state.rate = config.rate
    if scene.kind == UPDATE and config.format >= EXTENSIONS:
        weighted_bit(coder, False, TAP_UPDATE_CHANCE)
    if scene.layers and config.format >= LAYER_SINR:
        code_sinr(coder, scene)
    if scene.kind != UPDATE and config.format >= HORIZONS:
        code_horizon(coder, scene)
    if scene.kind == UPDATE:
        code_changes(coder, config, scene)
        if not writing:
            coast(config, scene)
    elif 0 < scene.layers < config.rx:
        # Fine beams are cheaper as the whole channel, from which the BS takes the strongest.
        whole = decide(coder, scene.branches > scene.layers * config.pols, 3, (FLAGS, 0), ABSENT, ABSENT)
        scene.branches = (config.rx if whole else scene.layers) * config.pols
    forget(habits)
    _code_additions(coder, config, habits, scene)
    if scene.kind != UPDATE and scene.ray_count:
        _code_rotations(coder, config, scene)
        if not scene.layers:
            _code_scale(coder, scene)
    scene.extended = decide(coder, scene.extended != 0, 1 + (scene.ray_count > 0), (FLAGS, 0), ABSENT, ABSENT)


@stage
def _code_additions(coder: Coder, config: Config, habits: Habits, scene: Scene) -> None:
    """New rays, tap by tap: on the old taps, and then on new taps in order of delay."""
    step, update = scene.step + scene.step_change, scene.kind == UPDATE
    new_taps = number(coder, scene.tap_count - scene.old_taps, (TAP_COUNT + update, 0), ABSENT, ABSENT)
    if scene.old_taps + new_taps > MAX_RAYS:
        raise TapError("the report holds too many taps: it is altered, or from another link")
    scene.tap_count = scene.old_taps + new_taps
    if config.panels > 1 and new_taps and not scene.old_taps:
        code_layout(coder, config, scene.layout)
    # A precoder has no use for a bulk delay or a common phase.
    anchored = scene.layers > 0 and not update
    end, after, octave, sharing = scene.old_rays, 0, FIRST_TAP, 64
    for index in range(scene.tap_count):
        tap, first, weight = scene.taps[index], end, 0
        old = index < scene.old_taps
        level = tap.level - step if old else 0
        while True:
            if old or end > first:
                more = end < scene.ray_count and scene.rays[end].tap == index
                by_count, by_level = (MORE_BY_COUNT + old, 0), (MORE_BY_LEVEL + min(max(level, 0) // 4, 7), -8 * old)
                by_habit = (MORE_BY_HABIT + min(sharing >> 5, 7), -8 * old)
                more = decide(coder, more, min(end - first, 7), by_count, by_level, by_habit)
                sharing += (256 * more - sharing) >> 3
                if not more:
                    break
            if end == MAX_RAYS:
                raise TapError("the report holds too many rays: it is altered, or from another link")
            ray = scene.rays[end]
            code_magnitudes(coder, habits, scene, config.pols, ray, end - first, new_taps)
            begin_ray(scene, ray, index)
            level, weight, end = ray.level - step, weight + weight_of(ray, scene.branches), end + 1
        if not old:
            level, place = level_of(weight), index - scene.old_taps
            if place or not anchored:
                points, context = lattice_points(config.delay_extent, level), gap_place(place, new_taps)
                after, octave = code_delay(coder, config.span, tap.delay, points, after, octave, level, context)
            octave = FIRST_TAP - 1 if place == 0 else octave
            tap.delay, tap.level, tap.nudge = after, level + step, 0
        for new in range(first, end):
            if config.panels > 1:
                code_ray_panels(coder, scene, new, scene.rays[new].level - step)
            code_angles(coder, config, scene, new, scene.rays[new].level - step)
            if scene.horizon:
                code_doppler(coder, scene, new, scene.rays[new].level - step)
            else:
                scene.rays[new].doppler = 0
            code_phases(coder, habits, scene.branches, config.pols, scene.rays[new], anchored and new == 0)
    scene.ray_count = end


@inner
def _code_rotations(coder: Coder, config: Config, scene: Scene) -> None:
    pairs, count = pair_count(scene.branches, config.pols), 0
    while pairs and count < MAX_ROTATIONS:
        if not decide(coder, count < scene.rotation_count, count, (ROTATE + min(pairs, 3) - 1, 0), ABSENT, ABSENT):
            break
        rotation = scene.rotations[count]
        rotation.pair = uniform(coder, rotation.pair, pairs)
        rotation.tilt = uniform(coder, rotation.tilt, TILTS)
        rotation.twist = uniform(coder, rotation.twist, TWISTS)
        count += 1
    scene.rotation_count = count


@inner
def scale_points(scene: Scene) -> int:
    """The scale is as precise as one more gain would be."""
    weight = 0
    for ray in scene.rays[: scene.ray_count]:
        weight += weight_of(ray, scene.branches)
    return lattice_points(SCALE_EXTENT, level_of(weight))


@inner
def _code_scale(coder: Coder, scene: Scene) -> None:
    scene.scale = code_size(coder, scene.scale, scale_points(scene))


@inner
def code_size(coder: Coder, size: float, points: int) -> float:
    """A positive number, rounded to `points` values an octave. All usual sizes take the same bits."""
    index = max(round((math.log2(size) - LEAST_EXPONENT) * points), 0) if coder.state.writing else 0
    octave = uniform(coder, min(index // points, 127), 128)
    if octave == 127:
        octave += uniform(coder, index // points - 127, 96)
    return float(2.0 ** (LEAST_EXPONENT + octave + uniform(coder, index % points, points) / points))


def short_counter(payload: bytes, opening: Opening) -> int:
    """A tracked report's counter, which follows its opening at a sixteenth of that share each."""
    _, _, first, stop = opening
    return (int.from_bytes(payload[:2].ljust(2, b"\0")) - 256 * first) * COUNTER_PERIOD // (256 * (stop - first))
