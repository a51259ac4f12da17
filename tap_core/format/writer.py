"""From a report's symbols to its bytes."""

import math
import threading
from typing import NamedTuple

import numpy as np

from tap_core.arrays import Ints
from tap_core.format.coder import Coder, CoderState
from tap_core.format.extension import code_extension, open_tap_update
from tap_core.format.gains import Habits
from tap_core.format.payload import end, write_scene
from tap_core.format.priors import config_of, extension_priors
from tap_core.format.reader import Symbols
from tap_core.format.scene import Scene, thaw
from tap_core.link import Link
from tap_core.simd.records import Box, blank

_LIKELY_BYTES_A_VALUE = 3
"""A report that outgrows its buffer has to be written again."""


class Written(NamedTuple):
    payload: bytes
    bits: float
    """Before they are rounded up to whole bytes."""
    expected: Ints | None
    """The size that the coder expected of each of the remainder's entries."""


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.coder = Coder(blank(CoderState), np.empty(1 << 14, np.uint8))
        self.habits, self.scene = Box(Habits), Box(Scene)


_scratch = _Scratch()


def write(link: Link, symbols: Symbols, priors: Ints | None = None, coder: Coder | None = None) -> Written:
    """`priors` are the extension's. They, and a `coder` to see what it learned, are for training."""
    coder, expected = coder or _scratch.coder, None
    extended, remainder = symbols.extension.present, symbols.extension.remainder
    if remainder and (likely := _LIKELY_BYTES_A_VALUE * remainder.values.size) > len(coder.data):
        coder = Coder(coder.state, np.empty(likely, np.uint8))
    if symbols.scene:
        thaw(symbols.scene, _scratch.scene)
        write_scene(coder, config_of(link), _scratch.habits.items, _scratch.scene.items, extended)
    else:
        open_tap_update(coder, True, symbols.counter, symbols.holds_rays)
    if extended:
        weights = extension_priors() if priors is None else priors
        expected = code_extension(coder, link, symbols.setting, weights, symbols.extension)[1]
    bits = 8 * int(coder.state.position) + 32 - math.log2(coder.state.range)
    length = end(coder)
    if length > len(coder.data):
        return write(link, symbols, priors, Coder(coder.state, np.empty(length, np.uint8)))
    return Written(coder.data[:length].tobytes(), bits, expected)
