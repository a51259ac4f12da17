"""Rotating polarisations and streams to their principal axes, where that saves more bits than it costs."""

import cmath
import math

import numpy as np

from tap_core.arrays import Complex
from tap_core.delays.view import Geometry
from tap_core.format.scene import (
    MAX_BRANCHES,
    MAX_RAYS,
    MAX_ROTATIONS,
    TILTS,
    TWISTS,
    Scene,
    pair_branches,
    pair_count,
    rotate,
)
from tap_core.rays.fit import Fit
from tap_core.simd.jit import inner
from tap_core.simd.records import Record, array


class Axes(Record):
    gains: Complex = array(np.complex64, MAX_RAYS, MAX_BRANCHES)  # in steps, as rotated so far


_ROTATION_BITS = 10.0


@inner
def choose_rotations(geometry: Geometry, fit: Fit, step: float, axes: Axes, scene: Scene) -> None:
    """One pass of Jacobi rotations on the gains' covariance, in which every ray counts about the same."""
    branches, pols, gains = geometry.gains, geometry.pols, axes.gains[: fit.ray_count]
    for index in range(len(gains)):
        for branch in range(branches):
            gains[index, branch] = fit.rays[index].gain[branch] * (math.sqrt(geometry.times) / step)
    scene.rotation_count = 0
    for pair in range(min(pair_count(branches, pols), MAX_ROTATIONS)):
        stop, stride, apart = pair_branches(pair, branches, pols)
        excess, cross = 0.0, 0j
        for gain in gains:
            for branch in range(0, stop, stride):
                a, b = gain[branch], gain[branch + apart]
                power_a, power_b = a.real**2 + a.imag**2, b.real**2 + b.imag**2
                weight = 1 / (power_a + power_b + 2)
                excess, cross = excess + weight * (power_a - power_b), cross + weight * b * a.conjugate()
        rotation = scene.rotations[scene.rotation_count]
        rotation.pair = pair
        rotation.tilt = max(round(math.atan2(2 * abs(cross), excess) / math.pi * TILTS) - 1, 0)
        rotation.twist = round(cmath.phase(cross) / (2 * math.pi) * TWISTS) % TWISTS
        saved = 0.0
        for gain in gains:
            before = _spread(gain, branches)
            rotate(rotation, branches, pols, 1, gain)
            saved += math.log2(before / _spread(gain, branches))
        if saved > _ROTATION_BITS:
            scene.rotation_count += 1
        else:
            for gain in gains:
                rotate(rotation, branches, pols, -1, gain)


@inner
def _spread(gain: Complex, branches: int) -> float:
    """About two to the power of the bits that these gains take."""
    product = 1.0
    for branch in range(branches):
        product *= 1 + 2 * (gain[branch].real ** 2 + gain[branch].imag ** 2)
    return product
