"""Each thread's scratch memory, fitted out for the link at hand. It carries nothing from one call to the next."""

import math
import threading

import numpy as np

from tap_core.delays.tables import tables
from tap_core.delays.view import REACH, Geometry, View
from tap_core.format.coder import Coder, CoderState
from tap_core.format.gains import Habits
from tap_core.format.priors import config_of
from tap_core.format.scene import Scene
from tap_core.link import Link
from tap_core.rays.scratch import Scratch
from tap_core.simd.lanes import WIDTH, aligned_zeros
from tap_core.simd.records import Box, blank, items_of

_LONGEST_SCENE_BYTES = 1 << 17


class Workspace:
    def __init__(self) -> None:
        self.scratch = Box(Scratch)
        self.habits: Box[Habits] = self.scratch.part("habits")
        self.memory: Box[Scene] = self.scratch.part("memory")
        self.coder = Coder(blank(CoderState), np.zeros(_LONGEST_SCENE_BYTES, np.uint8))
        self._packed_coder = items_of(self.coder.state), self.coder.data
        self._spectrum, self._own_geometry = aligned_zeros(0), Box(Geometry)
        self._fitted_for = (0, 0, 0)

    def fit_out(self, link: Link, streams: int, times: int) -> None:
        if self._fitted_for == (link.fingerprint, streams, times):
            return
        geometry, overlaps, u_beams, self.intake = tables(link, streams, times)
        if link.panels > 1:
            self._own_geometry.items[0] = geometry
            geometry = self._own_geometry.record
        shape = (geometry.blocks, geometry.fft_size + REACH, 2 * WIDTH)
        if self._spectrum.size < math.prod(shape):
            self._spectrum = aligned_zeros(math.prod(shape))
        self.view = View(geometry, overlaps, u_beams, self._spectrum[: math.prod(shape)].reshape(shape))
        self.config = config_of(link)
        self.tools = items_of(geometry), self.view[1:], items_of(self.config), self.scratch.items, *self._packed_coder
        self.packed_intake = self.intake.placement[:], self.intake[1:]
        self._fitted_for = (link.fingerprint, streams, times)


_threads = threading.local()


def workspace(link: Link, streams: int, times: int = 1) -> Workspace:
    """This thread's, with `view`, `intake` and `config` set for snapshots of [streams, port, subcarrier]."""
    space: Workspace = getattr(_threads, "space", None) or vars(_threads).setdefault("space", Workspace())
    space.fit_out(link, streams, times)
    return space
