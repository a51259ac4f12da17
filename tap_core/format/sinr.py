"""Each layer's SINR, which a report with `layers="auto"` carries. It takes the same bits whatever its value."""

from collections.abc import Sequence

from tap_core.format.coder import Coder, decide, uniform
from tap_core.format.contexts import ABSENT, HAS_SINR
from tap_core.format.scene import NO_SINR, UPDATE, Scene
from tap_core.simd.jit import inner

_LOWEST_DB, _STEP_DB, _FIRST_BITS = -11.0, 1.5, 5
_DROP_DB, _DROP_BITS = 1.5, 3
"""Each further layer is this much, times its code, below the one before it."""


@inner
def code_sinr(coder: Coder, scene: Scene) -> None:
    present = scene.sinr != NO_SINR
    if scene.kind != UPDATE:
        present = decide(coder, present, 0, (HAS_SINR, 0), ABSENT, ABSENT)
    count = 1 << (_FIRST_BITS + _DROP_BITS * (scene.layers - 1))
    scene.sinr = uniform(coder, scene.sinr, count) if present else NO_SINR


def sinr_code(sinr_db: Sequence[float]) -> int:
    code = _nearest((sinr_db[0] - _LOWEST_DB) / _STEP_DB, _FIRST_BITS)
    for layer in range(1, len(sinr_db)):
        drop = _nearest((sinr_from_code(code, layer)[-1] - sinr_db[layer]) / _DROP_DB, _DROP_BITS)
        code += drop << (_FIRST_BITS + _DROP_BITS * (layer - 1))
    return code


def sinr_from_code(code: int, layers: int) -> tuple[float, ...]:
    """In decibels; empty if the report has none."""
    if code == NO_SINR:
        return ()
    code, first = divmod(code, 1 << _FIRST_BITS)
    sinr_db = [_LOWEST_DB + _STEP_DB * first]
    for _ in range(1, layers):
        code, drop = divmod(code, 1 << _DROP_BITS)
        sinr_db.append(sinr_db[-1] - _DROP_DB * drop)
    return tuple(sinr_db)


def _nearest(value: float, bits: int) -> int:
    return round(min(max(value, 0), (1 << bits) - 1))
