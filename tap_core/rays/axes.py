"""Rotating polarisations and streams to their principal axes, where that saves more bits than it costs."""

import cmath
import math

from tap_core.format.scene import MAX_RAYS, MAX_ROTATIONS, MAX_SLOTS, TILTS, TWISTS, pair_count, pair_slots, rotate
from tap_core.simd.jit import Record, inner
from tap_core.simd.records import layout

AXES = layout(gains=("c8", (MAX_RAYS, MAX_SLOTS)))

_ROTATION_BITS = 10.0


@inner
def choose_rotations(geometry: Record, fit: Record, step: float, axes: Record, scene: Record) -> None:
    """One pass of Jacobi rotations on the gains' covariance, in which every ray counts about the same."""
    slots, pols, gains = geometry.slots, geometry.pols, axes.gains[: fit.ray_count]
    for index in range(len(gains)):
        for slot in range(slots):
            gains[index, slot] = fit.rays[index].gain[slot] * (1 / step)
    scene.rotation_count = 0
    for pair in range(min(pair_count(slots, pols), MAX_ROTATIONS)):
        stop, stride, apart = pair_slots(pair, slots, pols)
        excess, cross = 0.0, 0j
        for gain in gains:
            for slot in range(0, stop, stride):
                a, b = gain[slot], gain[slot + apart]
                power_a, power_b = a.real**2 + a.imag**2, b.real**2 + b.imag**2
                weight = 1 / (power_a + power_b + 2)
                excess, cross = excess + weight * (power_a - power_b), cross + weight * b * a.conjugate()
        rotation = scene.rotations[scene.rotation_count]
        rotation.pair = pair
        rotation.tilt = max(round(math.atan2(2 * abs(cross), excess) / math.pi * TILTS) - 1, 0)
        rotation.twist = round(cmath.phase(cross) / (2 * math.pi) * TWISTS) % TWISTS
        saved = 0.0
        for gain in gains:
            before = _spread(gain, slots)
            rotate(rotation, slots, pols, 1, gain)
            saved += math.log2(before / _spread(gain, slots))
        if saved > _ROTATION_BITS:
            scene.rotation_count += 1
        else:
            for gain in gains:
                rotate(rotation, slots, pols, -1, gain)


@inner
def _spread(gain: Record, slots: int) -> float:
    """About two to the power of the bits that these gains take."""
    product = 1.0
    for slot in range(slots):
        product *= 1 + 2 * (gain[slot].real ** 2 + gain[slot].imag ** 2)
    return product
