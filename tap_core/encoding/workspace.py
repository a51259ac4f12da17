"""Each thread's scratch memory, fitted out for the link at hand."""

import math
import threading

import numpy as np

from tap_core.delays.grid import REACH
from tap_core.delays.view import View, tables
from tap_core.format.coder import CODER_STATE, Coder
from tap_core.format.dialect import dialect_of
from tap_core.link import Link
from tap_core.rays.bench import BENCH
from tap_core.simd.lanes import WIDTH, aligned_zeros
from tap_core.simd.records import Box, blank

_LONGEST_SCENE_BYTES = 1 << 17


class Workshop:
    def __init__(self) -> None:
        self.bench = Box(BENCH)
        self.fit, self.habits, self.memory, self.chosen = map(self.bench.part, ("fit", "habits", "memory", "chosen"))
        self.coder = Coder(blank(CODER_STATE), np.zeros(_LONGEST_SCENE_BYTES, np.uint8))
        self._spectrum = aligned_zeros(0)
        self._fitted_for = (0, 0)

    def fit_out(self, link: Link, streams: int) -> None:
        if self._fitted_for == (link.fingerprint, streams):
            return
        geometry, overlaps, u_beams, self.intake = tables(link, streams)
        shape = (int(geometry["blocks"]), int(geometry["size"]) + REACH, 2 * WIDTH)
        if self._spectrum.size < math.prod(shape):
            self._spectrum = aligned_zeros(math.prod(shape))
        self.view = View(geometry, overlaps, u_beams, self._spectrum[: math.prod(shape)].reshape(shape))
        self.dialect = dialect_of(link)
        self._fitted_for = (link.fingerprint, streams)


_threads = threading.local()


def workshop(link: Link, streams: int) -> Workshop:
    """This thread's workshop, with `view`, `intake` and `dialect` set for snapshots of [streams, port, subcarrier]."""
    shop: Workshop = getattr(_threads, "workshop", None) or vars(_threads).setdefault("workshop", Workshop())
    shop.fit_out(link, streams)
    return shop
