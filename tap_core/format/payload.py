"""A payload's scene and its end, as Python calls them."""

import numpy as np

from tap_core.arrays import Complex, Floats, Ints
from tap_core.errors import TapError
from tap_core.format.coder import Coder, CoderState, finish
from tap_core.format.config import Config
from tap_core.format.gains import Habits
from tap_core.format.layout import fill_weights, on_each_panel
from tap_core.format.scene import CIRCLE, UPDATE, Scene, clear, correct, unwrapped
from tap_core.format.syntax import code_scene
from tap_core.link.steering import sum_rays
from tap_core.simd.jit import in_place, inner, kernel
from tap_core.simd.records import Items

LOUDEST = 1e37


@kernel
def write_empty(coder: Coder, config: Config, habits: Habits, scene: Scene, opening: tuple[int, ...]) -> int:
    """An empty report, from its kind, layers, branches, counter, horizon and SINR. Gives its length."""
    kind, layers, branches, scene.counter, horizon, sinr = opening
    clear(scene, kind, layers, branches)
    scene.horizon, scene.sinr = horizon, sinr
    code_scene(coder, config, habits, scene, True)
    return finish(coder)


@kernel
def write_scene(coder: Coder, config: Config, habits: Items[Habits], scenes: Items[Scene], extended: bool) -> None:
    scenes[0].extended = extended
    code_scene(coder, config, habits[0], scenes[0], True)


@in_place
def end(coder: Coder) -> int:
    """Gives the payload's length, which may be more than a writer's `coder.data` could hold."""
    return finish(coder)


@in_place
def read_scene(
    states: Items[CoderState],
    data: Ints,
    configs: Items[Config],
    habits: Items[Habits],
    scenes: Items[Scene],
    kind: int,
    layers: int,
    apply: bool,
) -> tuple[int, bool]:
    """Parse a report's scene into scenes[0]. Gives its layers, and whether more follows.

    Unless it is to `apply` the report, it leaves the symbols as `write_scene` takes them.
    """
    coder, config, scene = Coder(states[0], data), configs[0], scenes[0]
    if kind == UPDATE:
        scene.kind = UPDATE
    else:
        clear(scene, kind, layers, (layers or config.rx) * config.pols)
    code_scene(coder, config, habits[0], scene, False)
    if not scene.extended:
        finish(coder)
    if apply:
        correct(config, scene)
        _check_loudness(scene)
    return scene.layers, bool(scene.extended)


@inner
def _check_loudness(scene: Scene) -> None:
    loudness = 0.0
    for ray in scene.rays[: scene.ray_count]:
        for branch in range(scene.branches):
            loudness += abs(ray.gain[branch].real) + abs(ray.gain[branch].imag)
    if loudness * scene.scale > LOUDEST:
        raise TapError("the report is too loud for complex64: it is altered, or from another link")


@kernel
def taps_of(configs: Items[Config], scenes: Items[Scene]) -> tuple[Floats, Complex]:
    """Delays [tap] in periods, and complex64 amplitudes [tap, stream, port]."""
    config, scene = configs[0], scenes[0]
    delays, taps = np.empty(scene.tap_count), np.empty(scene.ray_count, np.int64)
    angles, gains = np.empty((2, scene.ray_count)), np.empty((scene.ray_count, scene.branches), np.complex128)
    for tap in range(scene.tap_count):
        delays[tap] = unwrapped(scene.taps[tap].delay)
    for index in range(scene.ray_count):
        ray = scene.rays[index]
        taps[index], angles[0, index], angles[1, index] = ray.tap, ray.u / CIRCLE, ray.v / CIRCLE
        for branch in range(scene.branches):
            gains[index, branch] = scene.scale * ray.gain[branch]
    if config.panels > 1:
        weights = np.empty((scene.ray_count, config.panels), np.complex64)
        for index in range(scene.ray_count):
            ray = scene.rays[index]
            fill_weights(scene.layout, ray.leader, ray.tied, ray.u, ray.v, ray.twists, weights[index])
        gains = on_each_panel(gains, weights, config.pols)  # type: ignore[assignment]
    amplitudes = sum_rays(config.rows, config.cols, angles[0], angles[1], gains, taps, len(delays))
    shape = len(delays), scene.branches // config.pols, config.panels * config.pols * config.rows * config.cols
    return delays, amplitudes.astype(np.complex64).reshape(shape)
