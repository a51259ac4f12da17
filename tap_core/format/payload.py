"""Whole payloads: a scene, perhaps a remainder, and the end."""

import numpy as np

from tap_core.arrays import Complex, Floats
from tap_core.errors import TapError
from tap_core.format.coder import Coder, finish
from tap_core.format.config import Config
from tap_core.format.gains import Habits
from tap_core.format.remainder import Remainder, code_body, code_head
from tap_core.format.scene import CIRCLE, UPDATE, Scene, clear, correct, unwrapped
from tap_core.format.syntax import code_scene
from tap_core.link.steering import sum_rays
from tap_core.simd.jit import inner, kernel, refusing
from tap_core.simd.records import Items

LOUDEST = 1e37


@kernel
def write_empty(coder: Coder, config: Config, habits: Habits, scene: Scene, opening: tuple[int, int, int, int]) -> int:
    """The report of a channel of zeros, from its kind, layers, branches and counter. Gives its length."""
    kind, layers, branches, scene.counter = opening
    clear(scene, kind, layers, branches)
    code_scene(coder, config, habits, scene, True)
    return finish(coder)


@kernel
def write(coder: Coder, config: Config, habits: Habits, scene: Scene, remainder: Remainder | None) -> int:
    """Gives the payload's length, which may be more than `coder.data` could hold."""
    scene.has_remainder = remainder is not None
    code_scene(coder, config, habits, scene, True)
    if remainder is not None:
        code_head(coder, config.span, len(remainder.delays), remainder.step, remainder.fineness)
        code_body(coder, config, remainder)
    return finish(coder)


@refusing
def read_scene(
    coder: Coder, config: Config, habits: Items[Habits], scenes: Items[Scene], kind: int, layers: int, apply: bool
) -> tuple[int, bool]:
    """Parse a report's scene into scenes[0]. Gives its layers, and whether a remainder follows.

    Unless it is to `apply` the report, it leaves the symbols as `write` takes them.
    """
    scene = scenes[0]
    if kind == UPDATE:
        scene.kind = UPDATE
    else:
        clear(scene, kind, layers, (layers or config.rx) * config.pols)
    code_scene(coder, config, habits[0], scene, False)
    if not scene.has_remainder:
        finish(coder)
    if apply:
        correct(config, scene)
        _check_loudness(scene)
    return scene.layers, bool(scene.has_remainder)


@inner
def _check_loudness(scene: Scene) -> None:
    loudness = 0.0
    for ray in scene.rays[: scene.ray_count]:
        for branch in range(scene.branches):
            loudness += abs(ray.gain[branch].real) + abs(ray.gain[branch].imag)
    if loudness * scene.scale > LOUDEST:
        raise TapError("the report is too loud for complex64: it is altered, or from another link")


def read_remainder(coder: Coder, config: Config, branches: int) -> Remainder:
    taps, step, fineness = _read_head(coder, config)
    magnitudes, phases = np.zeros((2, taps, branches, config.rows, config.cols), np.int32)
    remainder = Remainder(step, fineness, np.zeros(taps, np.int64), np.zeros(taps, np.int64), magnitudes, phases)
    _read_body(coder, config, remainder)
    return remainder


@refusing
def _read_head(coder: Coder, config: Config) -> tuple[int, float, int]:
    return code_head(coder, config.span, 1, 1.0, 0)


@refusing
def _read_body(coder: Coder, config: Config, remainder: Remainder) -> None:
    code_body(coder, config, remainder)
    finish(coder)


@kernel
def taps_of(config: Config, scenes: Items[Scene]) -> tuple[Floats, Complex]:
    """Delays [tap] in periods, and complex64 amplitudes [tap, stream, port]."""
    scene = scenes[0]
    delays, taps = np.empty(scene.tap_count), np.empty(scene.ray_count, np.int64)
    angles, gains = np.empty((2, scene.ray_count)), np.empty((scene.ray_count, scene.branches), np.complex128)
    for tap in range(scene.tap_count):
        delays[tap] = unwrapped(scene.taps[tap].delay)
    for index in range(scene.ray_count):
        ray = scene.rays[index]
        taps[index], angles[0, index], angles[1, index] = ray.tap, ray.u / CIRCLE, ray.v / CIRCLE
        for branch in range(scene.branches):
            gains[index, branch] = scene.scale * ray.gain[branch]
    amplitudes = sum_rays(config.rows, config.cols, angles[0], angles[1], gains, taps, len(delays))
    shape = len(delays), scene.branches // config.pols, config.pols * config.rows * config.cols
    return delays, amplitudes.astype(np.complex64).reshape(shape)
