"""Whole payloads: a scene, perhaps a remainder, and the end."""

import numpy as np

from tap_core.arrays import Complex, Floats
from tap_core.errors import TapError
from tap_core.format.coder import Coder, finish
from tap_core.format.remainder import Remainder, code_body, code_head
from tap_core.format.scene import RADIANS, UPDATE, clear, correct, unwrapped
from tap_core.format.syntax import code_scene
from tap_core.simd.jit import Record, kernel, refusing

LOUDEST = 1e37


@kernel
def write_empty(
    coder: Coder, dialect: Record, habits: Record, scene: Record, opening: tuple[int, int, int, int]
) -> int:
    """The report of a channel of zeros, from its kind, layers, slots and counter. Gives its length."""
    kind, layers, slots, scene.counter = opening
    clear(scene, kind, layers, slots)
    code_scene(coder, dialect, habits, scene, True)
    return finish(coder)


@kernel
def write(coder: Coder, dialect: Record, habits: Record, scene: Record, remainder: Remainder | None) -> int:
    """Gives the payload's length, which may be more than `coder.data` could hold."""
    scene.has_remainder = remainder is not None
    code_scene(coder, dialect, habits, scene, True)
    if remainder is not None:
        code_head(coder, dialect.span, len(remainder.delays), remainder.step, remainder.fineness)
        code_body(coder, dialect, remainder)
    return finish(coder)


@refusing
def read_scene(
    coder: Coder, dialect: Record, habits: Record, scenes: Record, kind: int, layers: int
) -> tuple[int, bool]:
    """Parse a report's scene into scenes[0], and apply it. Gives its layers, and whether a remainder follows."""
    scene = scenes[0]
    if kind == UPDATE:
        scene.kind = UPDATE
    else:
        clear(scene, kind, layers, (layers or dialect.rx) * dialect.pols)
    code_scene(coder, dialect, habits[0], scene, False)
    if not scene.has_remainder:
        finish(coder)
    correct(dialect, scene)
    loudness = 0.0
    for ray in scene.rays[: scene.ray_count]:
        for slot in range(scene.slots):
            loudness += abs(ray.gain[slot].real) + abs(ray.gain[slot].imag)
    if loudness * scene.scale > LOUDEST:
        raise TapError("the report is too loud for complex64: it is altered, or from another link")
    return scene.layers, bool(scene.has_remainder)


def read_remainder(coder: Coder, dialect: Record, slots: int) -> Remainder:
    taps, step, fineness = _read_head(coder, dialect)
    magnitudes, phases = np.zeros((2, taps, slots, dialect["rows"], dialect["cols"]), np.int32)
    remainder = Remainder(step, fineness, np.zeros(taps, np.int64), np.zeros(taps, np.int64), magnitudes, phases)
    _read_body(coder, dialect, remainder)
    return remainder


@refusing
def _read_head(coder: Coder, dialect: Record) -> tuple[int, float, int]:
    return code_head(coder, dialect.span, 1, 1.0, 0)


@refusing
def _read_body(coder: Coder, dialect: Record, remainder: Remainder) -> None:
    code_body(coder, dialect, remainder)
    finish(coder)


@kernel
def taps_of(dialect: Record, scenes: Record) -> tuple[Floats, Complex]:
    """Delays [tap] in periods, and complex64 amplitudes [tap, stream, port]: Σ_ray gain·exp(j2π(u·col + v·row)).

    Rows and columns count from the panel's centre.
    """
    scene, rows, cols = scenes[0], dialect.rows, dialect.cols
    delays = np.empty(scene.tap_count)
    for tap in range(scene.tap_count):
        delays[tap] = unwrapped(scene.taps[tap].delay)
    amplitudes = np.zeros((scene.tap_count, scene.slots, rows, cols), np.complex128)
    along = np.empty(cols, np.complex128)
    for ray in scene.rays[: scene.ray_count]:
        u, v = ray.u * RADIANS, ray.v * RADIANS
        across, down = np.exp(1j * u), np.exp(1j * v)
        along[0] = scene.scale * np.exp(-0.5j * (u * (cols - 1) + v * (rows - 1)))
        for col in range(1, cols):
            along[col] = along[col - 1] * across
        for slot in range(scene.slots):
            gain = ray.gain[slot]
            for row in range(rows):
                for col in range(cols):
                    amplitudes[ray.tap, slot, row, col] += gain * along[col]
                gain *= down
    return delays, amplitudes.astype(np.complex64).reshape(
        len(delays), scene.slots // dialect.pols, dialect.pols * rows * cols
    )
