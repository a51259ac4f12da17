"""From a payload's bytes to its taps."""

import threading

import numpy as np

from tap_core.errors import TapError
from tap_core.format.coder import CODER_STATE, Coder
from tap_core.format.dialect import dialect_of
from tap_core.format.gains import HABITS
from tap_core.format.payload import LOUDEST, read_remainder, read_scene, taps_of
from tap_core.format.remainder import Remainder
from tap_core.format.scene import PLAIN, SCENE, UPDATE, freeze, thaw, unwrapped
from tap_core.format.syntax import OPENINGS
from tap_core.format.taps import Taps
from tap_core.link import Link
from tap_core.simd.records import Box, blank

_threads = threading.local()


def read(link: Link, payload: bytes, memory: bytes = b"") -> tuple[Taps, bytes]:
    """The taps, and what tracking must remember for the next update. An update needs the last report's `memory`."""
    taps, remainder, scene = _parse(link, payload, memory)
    if remainder is not None:
        extra = remainder.amplitudes.reshape(-1, *taps.amplitudes.shape[1:])
        if not np.abs(extra).sum(axis=0).max() < LOUDEST:
            raise TapError("the report's remainder is too loud for complex64: it is altered, or from another link")
        taps = taps._replace(
            delays_s=np.concatenate([taps.delays_s, [unwrapped(delay) * link.period_s for delay in remainder.delays]]),
            amplitudes=np.concatenate([taps.amplitudes, extra], dtype=np.complex64),
        )
    return taps, b"" if OPENINGS[payload[0]].kind == PLAIN else freeze(scene)


def symbols(link: Link, payload: bytes) -> tuple[bytes, Remainder | None]:
    """What `payload.write` needs to write this untracked payload again: its frozen scene, and its remainder."""
    _, remainder, scene = _parse(link, payload, b"")
    scene.record["old_taps"] = scene.record["old_rays"] = 0
    return freeze(scene), remainder


def _parse(link: Link, payload: bytes, memory: bytes) -> tuple[Taps, Remainder | None, Box]:
    if not hasattr(_threads, "scratch"):
        _threads.scratch = blank(CODER_STATE), Box(HABITS), Box(SCENE)
    state, habits, scene = _threads.scratch
    kind, layers, _, _ = OPENINGS[payload[0]]
    if layers > min(link.rx, link.ports):
        raise TapError(
            f"the report has {layers} layers, more than {link} can carry: it is altered, or from another link"
        )
    if kind == UPDATE:
        thaw(memory, scene)
    coder, dialect = Coder(state, np.frombuffer(bytearray(payload), np.uint8)), dialect_of(link)
    layers, has_remainder = read_scene(coder, dialect, habits.array, scene.array, kind, layers)
    delays, amplitudes = taps_of(dialect, scene.array)
    remainder = read_remainder(coder, dialect, amplitudes.shape[1] * link.pols) if has_remainder else None
    return Taps(link, delays * link.period_s, amplitudes, layers, link.centre), remainder, scene
