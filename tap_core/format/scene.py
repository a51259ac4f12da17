"""A scene: the taps and rays that a report describes, and all that tracking remembers.

Delays and angles are integers in units of 2^−32 of a period, so that both ends hold the very same values.
Gains are floating point, but nothing that is parsed depends on them.
"""

import cmath
import math

import numpy as np

from tap_core.arrays import Complex
from tap_core.format.dialect import TURN_EXTENT, lattice_points, level_of, phase_points
from tap_core.link import MAX_RX
from tap_core.simd.jit import Record, inline, inner, kernel
from tap_core.simd.records import Box, layout

MAX_RAYS = 512
MAX_SLOTS = 2 * MAX_RX
MAX_ROTATIONS = 8
TILTS, TWISTS = 12, 16
CIRCLE = 1 << 32
RADIANS = 2 * math.pi / CIRCLE
PLAIN, KEY, UPDATE = 0, 1, 2
"""A report stands alone, starts tracking, or changes the scene that tracking remembers."""

TAP = layout(delay="i8", level="i4", nudge="i4")
RAY = layout(
    gain=("c16", MAX_SLOTS),  # in units of the scene's scale
    u="i8",
    v="i8",
    spin="i8",  # how far the gain turns from one report to the next
    tap="i4",
    level="i4",  # at step 0
    age="i4",
    last_turn="i4",
    last_change="i4",
    # What this report says of the ray.
    keep="i4",
    turn="i4",
    nudge_u="i4",
    nudge_v="i4",
    magnitude=("i4", MAX_SLOTS),
    phase=("i4", MAX_SLOTS),
)
ROTATION = layout(pair="i4", tilt="i4", twist="i4")
SCENE = layout(
    scale="f8",
    kind="i8",
    layers="i8",
    slots="i8",
    counter="i8",
    age="i8",
    step="i8",  # the quantiser's step is 2^(step/8)
    step_change="i8",
    shift="i8",
    turn="i8",
    last_shift="i8",
    last_turn="i8",
    has_remainder="i8",
    old_taps="i8",
    old_rays="i8",
    tap_count="i8",
    ray_count="i8",
    rotation_count="i8",
    rotations=(ROTATION, MAX_ROTATIONS),
    taps=(TAP, MAX_RAYS),
    rays=(RAY, MAX_RAYS),
)

_RAYS_START = SCENE.itemsize - MAX_RAYS * RAY.itemsize
_COSINES, _SINES = (f(np.pi / 2 * np.arange(1, TILTS + 1) / TILTS) for f in (np.cos, np.sin))
_TWISTS = np.exp(2j * np.pi * np.arange(TWISTS) / TWISTS)
_SPIN_LEARNING = np.array([16, 10, 8, 6])
"""Sixteenths of a turn that go into the spin, by the ray's age."""


def freeze(scene: Box) -> bytes:
    """The part of a scene that is in use."""
    return bytes(scene.bytes[: _RAYS_START + int(scene.record["ray_count"]) * RAY.itemsize])


def thaw(frozen: bytes, scene: Box) -> None:
    scene.bytes[: len(frozen)] = frozen


@inner
def copy_scene(source: Record, target: Record) -> None:
    target.scale, target.kind, target.layers, target.slots = source.scale, source.kind, source.layers, source.slots
    target.counter, target.age, target.has_remainder = source.counter, source.age, source.has_remainder
    target.step, target.step_change = source.step, source.step_change
    target.shift, target.last_shift = source.shift, source.last_shift
    target.turn, target.last_turn = source.turn, source.last_turn
    target.old_taps, target.tap_count = source.old_taps, source.tap_count
    target.old_rays, target.ray_count = source.old_rays, source.ray_count
    target.rotation_count = source.rotation_count
    for index in range(source.rotation_count):
        target.rotations[index] = source.rotations[index]
    for index in range(source.tap_count):
        target.taps[index] = source.taps[index]
    for index in range(source.ray_count):
        target.rays[index] = source.rays[index]


@inner
def clear(scene: Record, kind: int, layers: int, slots: int) -> None:
    scene.kind, scene.layers, scene.slots, scene.scale = kind, layers, slots, 1.0
    scene.age = scene.step = scene.step_change = scene.has_remainder = scene.rotation_count = 0
    scene.shift = scene.turn = scene.last_shift = scene.last_turn = 0
    scene.old_taps = scene.old_rays = scene.tap_count = scene.ray_count = 0


@inline
def pair_count(slots: int, pols: int) -> int:
    """A rotation mixes the two polarisations (pair 0, if there are two), or stream 0 with another."""
    return slots // pols + pols - 2


@inline
def pair_slots(pair: int, slots: int, pols: int) -> tuple[int, int, int]:
    """The pair mixes each slot in range(0, stop, stride) with the one `apart` from it: (stop, stride, apart)."""
    return (slots, 2, 1) if pols == 2 and pair == 0 else (pols, 1, (pair + 2 - pols) * pols)


@inner
def rotate(rotation: Record, slots: int, pols: int, sign: int, gain: Complex) -> None:
    """A Givens rotation of gain [slot]: towards the coded axes if `sign` is 1, back if it is −1."""
    cosine, sine = _COSINES[rotation.tilt], sign * _SINES[rotation.tilt] * _TWISTS[rotation.twist]
    stop, stride, apart = pair_slots(rotation.pair, slots, pols)
    for slot in range(0, stop, stride):
        a, b = gain[slot], gain[slot + apart]
        gain[slot], gain[slot + apart] = cosine * a + sine.conjugate() * b, cosine * b - sine * a


@inner
def rotate_all(scene: Record, pols: int, sign: int, gain: Complex) -> None:
    for index in range(scene.rotation_count):
        rotate(scene.rotations[index if sign > 0 else scene.rotation_count - 1 - index], scene.slots, pols, sign, gain)


@kernel
def unwrapped(delay: int) -> float:
    """A delay in periods. It is known only modulo 1, and is taken to lie from −⅛ to ⅞."""
    return ((delay + CIRCLE // 8) % CIRCLE - CIRCLE // 8) / CIRCLE


@inline
def weight_of(ray: Record, slots: int) -> int:
    weight = 0
    for slot in range(slots):
        weight += np.int64(ray.magnitude[slot]) * ray.magnitude[slot]
    return weight


@inline
def polar(magnitude: int, phase: int) -> complex:
    return cmath.rect(float(magnitude), 2 * math.pi * phase / phase_points(magnitude)) if magnitude else 0j


@inline
def moved(count: int, extent: int, level: int) -> int:
    """How far `count` points of a lattice reach."""
    return count * (CIRCLE // lattice_points(extent, level)) if count else 0


@inner
def common_level(scene: Record) -> int:
    """The level that sets the lattices of the changes that all rays share."""
    level = 0
    for tap in range(scene.old_taps):
        level = max(level, scene.taps[tap].level - scene.step + 4)
    return level


@inner
def coast(dialect: Record, scene: Record) -> None:
    """Move a remembered scene on by one report: each ray's spin, and the shift and turn that all share."""
    level = common_level(scene)
    shift, turn = moved(scene.shift, dialect.delay_extent, level), moved(scene.turn, TURN_EXTENT, level)
    for tap in range(scene.old_taps):
        scene.taps[tap].delay = (scene.taps[tap].delay + shift) % CIRCLE
    for index in range(scene.old_rays):
        ray = scene.rays[index]
        spin = cmath.rect(1.0, (ray.spin + turn) % CIRCLE * RADIANS)
        for slot in range(scene.slots):
            ray.gain[slot] *= spin


@inner
def correct_ray(dialect: Record, scene: Record, ray: Record, step: int) -> None:
    """Apply what the report says of one ray. A new ray starts with no gain."""
    level = ray.level - step
    turn = moved(ray.turn, TURN_EXTENT, level)
    ray.u = (ray.u + moved(ray.nudge_u, dialect.u_extent, level) + CIRCLE) % (2 * CIRCLE) - CIRCLE
    ray.v = (ray.v + moved(ray.nudge_v, dialect.v_extent, level) + CIRCLE) % (2 * CIRCLE) - CIRCLE
    if turn:
        ray.spin = (ray.spin + (turn * _SPIN_LEARNING[min(max(ray.age - 1, 0), 3)] >> 4)) % CIRCLE
        phasor = cmath.rect(1.0, turn % CIRCLE * RADIANS)
        for slot in range(scene.slots):
            ray.gain[slot] *= phasor
    weight = weight_of(ray, scene.slots)
    if weight:
        size = 2 ** (step / 8)
        rotate_all(scene, dialect.pols, 1, ray.gain)
        for slot in range(scene.slots):
            ray.gain[slot] += size * polar(ray.magnitude[slot], ray.phase[slot])
        rotate_all(scene, dialect.pols, -1, ray.gain)
        ray.level = max(ray.level, level_of(weight) + step)
    ray.last_turn, ray.last_change = min(abs(ray.turn), 3), min(weight, 3)
    ray.age = min(ray.age + 1, 255)


@inner
def correct(dialect: Record, scene: Record) -> None:
    """Apply the rest of a report, after `coast`. Rays that were let go leave, and so do taps with no ray."""
    scene.step += scene.step_change
    for tap in scene.taps[: scene.old_taps]:
        tap.delay = (tap.delay + moved(tap.nudge, dialect.delay_extent, tap.level - scene.step)) % CIRCLE
    for tap in scene.taps[: scene.tap_count]:
        tap.nudge = -1  # from here on, the tap's new index
    rays = 0
    for index in range(scene.ray_count):
        ray = scene.rays[index]
        if ray.keep:
            correct_ray(dialect, scene, ray, scene.step)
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
    scene.last_shift, scene.last_turn, scene.age = abs(scene.shift), abs(scene.turn), min(scene.age + 1, 255)


@inner
def begin_ray(scene: Record, ray: Record, tap: int) -> None:
    """Blank all but the ray's angles, magnitudes and phases."""
    ray.tap, ray.keep = tap, 1
    ray.spin = ray.age = ray.turn = ray.nudge_u = ray.nudge_v = ray.last_turn = ray.last_change = 0
    ray.level = level_of(weight_of(ray, scene.slots)) + scene.step + scene.step_change
    for slot in range(scene.slots):
        ray.gain[slot] = 0
