"""A scene: the taps and rays that a report describes, and all that tracking remembers.

Delays and angles are integers in units of 2^−32 of a period, so that both ends hold the very same values.
Gains are floating point, but nothing that is parsed depends on them.
"""

import cmath
import math

import numpy as np

from tap_core.arrays import Complex, Ints
from tap_core.format.config import Config
from tap_core.format.lattices import DOPPLER_EXTENTS, TURN_EXTENT, lattice_points, level_of, phase_points
from tap_core.format.layout import Layout, copy_layout
from tap_core.link.limits import MAX_PANELS, MAX_RX
from tap_core.simd.jit import inline, inner, kernel
from tap_core.simd.records import Box, Int32, Items, Record, array, offset_of

MAX_RAYS = 512
MAX_BRANCHES = 2 * MAX_RX
MAX_ROTATIONS = 8
TILTS, TWISTS = 12, 16
CIRCLE = 1 << 32
RADIANS = 2 * math.pi / CIRCLE
PLAIN, KEY, UPDATE, PIECE = range(4)
"""A report stands alone, starts tracking, changes the scene that tracking remembers, or is part of a key."""
NO_SINR = -1


class Tap(Record):
    delay: int
    level: Int32
    nudge: Int32


class Ray(Record):
    gain: Complex = array(complex, MAX_BRANCHES)  # in units of the scene's scale
    u: int
    v: int
    spin: int  # how far the gain turns from one report to the next
    doppler: int  # how far it turns in one interval of the horizon
    tap: Int32
    level: Int32  # at step 0
    age: Int32
    last_turn: Int32
    last_change: Int32
    # Only on a link of several panels: see `layout`.
    leader: Int32
    tied: Int32
    twists: Ints = array(np.uint32, MAX_PANELS)
    # What this report says of the ray.
    keep: Int32
    turn: Int32
    nudge_u: Int32
    nudge_v: Int32
    nudge_doppler: Int32
    twist_nudges: Ints = array(np.int32, MAX_PANELS)
    magnitude: Ints = array(np.int32, MAX_BRANCHES)
    phase: Ints = array(np.int32, MAX_BRANCHES)


class Rotation(Record):
    pair: Int32
    tilt: Int32
    twist: Int32


class Scene(Record):
    scale: float
    kind: int
    layers: int
    branches: int
    counter: int
    age: int
    step: int  # the quantiser's step is 2^(step/8)
    step_change: int
    shift: int
    turn: int
    last_shift: int
    last_turn: int
    horizon: int  # in intervals. Gains are those of its middle
    elapsed: int  # intervals since the last report
    last_elapsed: int
    sinr: int  # a code, or NO_SINR
    extended: int
    old_taps: int
    old_rays: int
    tap_count: int
    ray_count: int
    rotation_count: int
    layout: Layout  # of no panels if the link has just one
    rotations: Items[Rotation] = array(Rotation, MAX_ROTATIONS)
    taps: Items[Tap] = array(Tap, MAX_RAYS)
    rays: Items[Ray] = array(Ray, MAX_RAYS)  # these two are last, so that `freeze` can leave out those not in use


_TAPS_START, _TAP_COUNT = offset_of(Scene, "taps"), offset_of(Scene, "tap_count")
_RAYS_START, _RAY_COUNT = offset_of(Scene, "rays"), offset_of(Scene, "ray_count")
_COSINES, _SINES = (f(np.pi / 2 * np.arange(1, TILTS + 1) / TILTS) for f in (np.cos, np.sin))
_TWISTS = np.exp(2j * np.pi * np.arange(TWISTS) / TWISTS)
_SPIN_LEARNING = np.array([16, 10, 8, 6])
"""Sixteenths of a turn that go into the spin, by the ray's age."""


def freeze(scene: Box[Scene]) -> bytes:
    """The part of a scene that is in use."""
    rays_end = _RAYS_START + scene.whole_at(_RAY_COUNT) * Ray.dtype.itemsize
    return b"".join((scene.bytes[: _end_of_taps(scene)], scene.bytes[_RAYS_START:rays_end]))


def thaw(frozen: bytes, scene: Box[Scene]) -> None:
    scene.bytes[:_TAPS_START] = frozen[:_TAPS_START]
    end = _end_of_taps(scene)
    scene.bytes[_TAPS_START:end] = frozen[_TAPS_START:end]
    scene.bytes[_RAYS_START : _RAYS_START + len(frozen) - end] = frozen[end:]


def _end_of_taps(scene: Box[Scene]) -> int:
    return _TAPS_START + scene.whole_at(_TAP_COUNT) * Tap.dtype.itemsize


@inner
def copy_scene(source: Scene, target: Scene) -> None:
    target.scale, target.kind, target.layers, target.branches = (
        source.scale,
        source.kind,
        source.layers,
        source.branches,
    )
    target.counter, target.age, target.extended = source.counter, source.age, source.extended
    target.step, target.step_change = source.step, source.step_change
    target.shift, target.last_shift = source.shift, source.last_shift
    target.turn, target.last_turn = source.turn, source.last_turn
    target.sinr = source.sinr
    target.horizon, target.elapsed, target.last_elapsed = source.horizon, source.elapsed, source.last_elapsed
    target.old_taps, target.tap_count = source.old_taps, source.tap_count
    target.old_rays, target.ray_count = source.old_rays, source.ray_count
    target.rotation_count = source.rotation_count
    copy_layout(source.layout, target.layout)
    for index in range(source.rotation_count):
        target.rotations[index] = source.rotations[index]
    for index in range(source.tap_count):
        target.taps[index] = source.taps[index]
    for index in range(source.ray_count):
        target.rays[index] = source.rays[index]


@inner
def clear(scene: Scene, kind: int, layers: int, branches: int) -> None:
    scene.kind, scene.layers, scene.branches, scene.scale = kind, layers, branches, 1.0
    scene.age = scene.step = scene.step_change = scene.extended = scene.rotation_count = 0
    scene.shift = scene.turn = scene.last_shift = scene.last_turn = 0
    scene.horizon = scene.elapsed = scene.last_elapsed = 0
    scene.sinr = NO_SINR
    scene.old_taps = scene.old_rays = scene.tap_count = scene.ray_count = scene.layout.count = 0


@inline
def pair_count(branches: int, pols: int) -> int:
    """A rotation mixes the two polarisations (pair 0, if there are two), or stream 0 with another."""
    return branches // pols + pols - 2


@inline
def pair_branches(pair: int, branches: int, pols: int) -> tuple[int, int, int]:
    """The pair mixes each branch in range(0, stop, stride) with the one `apart` from it: (stop, stride, apart)."""
    return (branches, 2, 1) if pols == 2 and pair == 0 else (pols, 1, (pair + 2 - pols) * pols)


@inner
def rotate(rotation: Rotation, branches: int, pols: int, sign: int, gain: Complex) -> None:
    """A Givens rotation of gain [branch]: towards the coded axes if `sign` is 1, back if it is −1."""
    cosine, sine = _COSINES[rotation.tilt], sign * _SINES[rotation.tilt] * _TWISTS[rotation.twist]
    stop, stride, apart = pair_branches(rotation.pair, branches, pols)
    for branch in range(0, stop, stride):
        a, b = gain[branch], gain[branch + apart]
        gain[branch], gain[branch + apart] = cosine * a + sine.conjugate() * b, cosine * b - sine * a


@inner
def rotate_all(scene: Scene, pols: int, sign: int, gain: Complex) -> None:
    for index in range(scene.rotation_count):
        rotate(
            scene.rotations[index if sign > 0 else scene.rotation_count - 1 - index], scene.branches, pols, sign, gain
        )


@kernel
def unwrapped(delay: int) -> float:
    """A delay in periods. It is known only modulo 1, and is taken to lie from −⅛ to ⅞."""
    return ((delay + CIRCLE // 8) % CIRCLE - CIRCLE // 8) / CIRCLE


@inline
def weight_of(ray: Ray, branches: int) -> int:
    weight = 0
    for branch in range(branches):
        weight += np.int64(ray.magnitude[branch]) * ray.magnitude[branch]
    return weight


@inline
def polar(magnitude: int, phase: int) -> complex:
    return cmath.rect(float(magnitude), 2 * math.pi * phase / phase_points(magnitude)) if magnitude else 0j


@inline
def moved(count: int, extent: int, level: int) -> int:
    """How far `count` points of a lattice reach."""
    return count * (CIRCLE // lattice_points(extent, level)) if count else 0


@inner
def common_level(scene: Scene) -> int:
    """The level that sets the lattices of the changes that all rays share."""
    level = 0
    for tap in range(scene.old_taps):
        level = max(level, scene.taps[tap].level - scene.step + 4)
    return level


@inner
def group_level(scene: Scene, leader: int) -> int:
    """The same for the turns of one group's panels; 0 if it has no ray to speak of."""
    level = 0
    for ray in scene.rays[: scene.old_rays]:
        if ray.leader == leader:
            level = max(level, ray.level - scene.step + 4)
    return level


@inline
def angle_extents(config: Config, scene: Scene, ray: Ray) -> tuple[int, int]:
    """A tied ray's angles must be as fine as its whole group is wide."""
    if config.panels > 1 and ray.tied:
        return int(scene.layout.panels[ray.leader].u_extent), int(scene.layout.panels[ray.leader].v_extent)
    return config.u_extent, config.v_extent


@inner
def coast(config: Config, scene: Scene) -> None:
    """Move a remembered scene on by one report: each ray's spin and Doppler, and the shift and turn that all share."""
    level = common_level(scene)
    shift, turn = moved(scene.shift, config.delay_extent, level), moved(scene.turn, TURN_EXTENT, level)
    for tap in range(scene.old_taps):
        scene.taps[tap].delay = (scene.taps[tap].delay + shift) % CIRCLE
    for panel in scene.layout.panels[: scene.layout.count]:
        panel.phase = (panel.phase + moved(panel.turn, TURN_EXTENT, group_level(scene, panel.leader))) % CIRCLE
    for index in range(scene.old_rays):
        ray = scene.rays[index]
        spin = cmath.rect(1.0, (ray.spin + turn + ray.doppler * scene.elapsed) % CIRCLE * RADIANS)
        for branch in range(scene.branches):
            ray.gain[branch] *= spin


@inline
def nudged_doppler(scene: Scene, ray: Ray, level: int) -> int:
    """Like an angle, it wraps only after two turns: a horizon's middle may lie between two intervals."""
    return (ray.doppler + moved(ray.nudge_doppler, DOPPLER_EXTENTS[scene.horizon], level) + CIRCLE) % (
        2 * CIRCLE
    ) - CIRCLE


@inner
def correct_ray(config: Config, scene: Scene, ray: Ray, step: int) -> None:
    """Apply what the report says of one ray. A new ray starts with no gain."""
    level = ray.level - step
    turn = moved(ray.turn, TURN_EXTENT, level)
    u_extent, v_extent = angle_extents(config, scene, ray)
    ray.u = (ray.u + moved(ray.nudge_u, u_extent, level) + CIRCLE) % (2 * CIRCLE) - CIRCLE
    ray.v = (ray.v + moved(ray.nudge_v, v_extent, level) + CIRCLE) % (2 * CIRCLE) - CIRCLE
    ray.doppler = nudged_doppler(scene, ray, level)
    for panel in range(scene.layout.count):
        nudge = moved(ray.twist_nudges[panel], scene.layout.panels[panel].twist_extent, level)
        ray.twists[panel] = (ray.twists[panel] + nudge) % CIRCLE
    if turn:
        ray.spin = (ray.spin + (turn * _SPIN_LEARNING[min(max(ray.age - 1, 0), 3)] >> 4)) % CIRCLE
        phasor = cmath.rect(1.0, turn % CIRCLE * RADIANS)
        for branch in range(scene.branches):
            ray.gain[branch] *= phasor
    weight = weight_of(ray, scene.branches)
    if weight:
        size = 2 ** (step / 8)
        rotate_all(scene, config.pols, 1, ray.gain)
        for branch in range(scene.branches):
            ray.gain[branch] += size * polar(ray.magnitude[branch], ray.phase[branch])
        rotate_all(scene, config.pols, -1, ray.gain)
        ray.level = max(ray.level, level_of(weight) + step)
    ray.last_turn, ray.last_change = min(abs(ray.turn), 3), min(weight, 3)
    ray.age = min(ray.age + 1, 255)


@inner
def correct(config: Config, scene: Scene) -> None:
    """Apply the rest of a report, after `coast`. Rays that were let go leave, and so do taps with no ray."""
    scene.step += scene.step_change
    for panel in scene.layout.panels[: scene.layout.count]:
        panel.turn = 0
    for tap in scene.taps[: scene.old_taps]:
        tap.delay = (tap.delay + moved(tap.nudge, config.delay_extent, tap.level - scene.step)) % CIRCLE
    for tap in scene.taps[: scene.tap_count]:
        tap.nudge = -1  # from here on, the tap's new index
    rays = 0
    for index in range(scene.ray_count):
        ray = scene.rays[index]
        if ray.keep:
            correct_ray(config, scene, ray, scene.step)
            tap = scene.taps[ray.tap]
            tap.nudge, tap.level = 0, max(tap.level, ray.level)
            if rays < index:
                scene.rays[rays] = ray
            rays += 1
    taps = 0
    for tap in scene.taps[: scene.tap_count]:
        if tap.nudge == 0:
            tap.nudge, taps = taps, taps + 1
    for ray in scene.rays[:rays]:
        ray.tap = scene.taps[ray.tap].nudge
    for index in range(scene.tap_count):
        if scene.taps[index].nudge >= 0:
            scene.taps[scene.taps[index].nudge] = scene.taps[index]
    scene.old_taps = scene.tap_count = taps
    scene.old_rays = scene.ray_count = rays
    scene.last_elapsed = scene.elapsed
    scene.last_shift, scene.last_turn, scene.age = abs(scene.shift), abs(scene.turn), min(scene.age + 1, 255)


@inner
def begin_ray(scene: Scene, ray: Ray, tap: int) -> None:
    """Blank all but the ray's angles, Doppler, place on the panels, magnitudes and phases."""
    ray.tap, ray.keep = tap, 1
    ray.spin = ray.age = ray.turn = ray.nudge_u = ray.nudge_v = ray.nudge_doppler = ray.last_turn = ray.last_change = 0
    ray.level = level_of(weight_of(ray, scene.branches)) + scene.step + scene.step_change
    for branch in range(scene.branches):
        ray.gain[branch] = 0
    for panel in range(scene.layout.count):
        ray.twist_nudges[panel] = 0
