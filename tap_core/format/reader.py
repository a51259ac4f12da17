"""From a payload's bytes to its taps."""

import threading
from typing import NamedTuple

import numpy as np

from tap_core.errors import TapError
from tap_core.format.coder import Coder, CoderState
from tap_core.format.config import Config
from tap_core.format.gains import Habits
from tap_core.format.payload import LOUDEST, read_remainder, read_scene, taps_of
from tap_core.format.priors import config_of
from tap_core.format.remainder import Remainder
from tap_core.format.scene import PLAIN, UPDATE, Scene, freeze, thaw, unwrapped
from tap_core.format.syntax import OPENINGS
from tap_core.format.taps import Taps
from tap_core.format.versions import FORMAT
from tap_core.link import Link
from tap_core.simd.records import Box, blank


class Symbols(NamedTuple):
    """What `payload.write` needs to write a payload again."""

    scene: bytes
    remainder: Remainder | None


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.state, self.habits, self.scene = blank(CoderState), Box(Habits), Box(Scene)


_scratch = _Scratch()


def read(link: Link, payload: bytes, memory: bytes = b"", report_format: int = FORMAT) -> tuple[Taps, bytes]:
    """The taps, and what tracking must remember for the next update. An update needs the last report's `memory`."""
    config = config_of(link, report_format)
    scene, layers, remainder = _parse(link, config, payload, memory, apply=True)
    taps = _taps(link, config, scene, layers)
    if remainder is not None:
        extra = remainder.amplitudes.reshape(-1, *taps.amplitudes.shape[1:])
        if not np.abs(extra).sum(axis=0).max() < LOUDEST:
            raise TapError("the report's remainder is too loud for complex64: it is altered, or from another link")
        taps = taps._replace(
            delays_s=np.concatenate([taps.delays_s, [unwrapped(delay) * link.period_s for delay in remainder.delays]]),
            amplitudes=np.concatenate([taps.amplitudes, extra], dtype=np.complex64),
        )
    return taps, b"" if OPENINGS[payload[0]].kind == PLAIN else freeze(scene)


def remembered(link: Link, memory: bytes) -> Taps:
    """The rays that tracking holds."""
    thaw(memory, _scratch.scene)
    return _taps(link, config_of(link), _scratch.scene, _scratch.scene.record.layers)


def symbols(link: Link, payload: bytes, memory: bytes = b"") -> Symbols:
    scene, _, remainder = _parse(link, config_of(link), payload, memory, apply=False)
    return Symbols(freeze(scene), remainder)


def _parse(
    link: Link, config: Config, payload: bytes, memory: bytes, apply: bool
) -> tuple[Box[Scene], int, Remainder | None]:
    """The scene, which lasts until this thread's next call; its layers; and the remainder."""
    scene, (kind, layers, _, _) = _scratch.scene, OPENINGS[payload[0]]
    if layers > min(link.rx, link.ports):
        raise TapError(
            f"the report has {layers} layers, more than {link} can carry: it is altered, or from another link"
        )
    if kind == UPDATE:
        thaw(memory, scene)
    coder = Coder(_scratch.state, np.frombuffer(bytearray(payload), np.uint8))
    layers, has_remainder = read_scene(coder, config, _scratch.habits.items, scene.items, kind, layers, apply)
    return scene, layers, read_remainder(coder, config, scene.record.branches) if has_remainder else None


def _taps(link: Link, config: Config, scene: Box[Scene], layers: int) -> Taps:
    delays, amplitudes = taps_of(config, scene.items)
    return Taps(link, delays * link.period_s, amplitudes, layers, link.centre)
