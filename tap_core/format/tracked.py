"""What both ends remember from one tracked report to the next, and what an extension does to it."""

from typing import NamedTuple

import numpy as np

from tap_core.arrays import Complex, Ints
from tap_core.format.distortion import Seams, Skews
from tap_core.format.jumps import NO_JUMPS, Jumps, shift_points
from tap_core.format.remainder import Anchor, Remainder
from tap_core.format.scene import CIRCLE
from tap_core.format.taps import Taps, check_loudness
from tap_core.link import Link


class Held(NamedTuple):
    """All of a report's taps, its rays' included. An update of taps moves them, and adds to them."""

    delays: Ints
    """From `origin`, in 1/CIRCLE of a period."""
    amplitudes: Complex
    """complex128 [tap, stream, port]"""
    anchor: Anchor
    origin: int = 0
    skews: Skews | None = None
    jumps: Jumps = NO_JUMPS

    def jumped(self, link: Link, jumps: Jumps) -> "Held":
        origin = (self.origin + jumps.shift * CIRCLE // shift_points(jumps.precision, link.span)) % CIRCLE
        amplitudes = self.amplitudes * jumps.gains(*self.amplitudes.shape[1:])
        return self._replace(amplitudes=amplitudes, origin=origin, jumps=jumps)

    def added(self, delays: Ints, amplitudes: Complex) -> "Held":
        """Taps at one delay become one, so updates cannot add more taps than their lattice has points."""
        places = {delay: place for place, delay in enumerate(self.delays.tolist())}
        new = np.array([delay not in places for delay in delays.tolist()])
        merged = np.concatenate([self.amplitudes, amplitudes[new]])
        merged[[places[delay] for delay in delays[~new].tolist()]] += amplitudes[~new]
        return self._replace(delays=np.concatenate([self.delays, delays[new]]), amplitudes=merged)

    def with_remainder(self, link: Link, remainder: Remainder, update: bool) -> "Held":
        delays = remainder.delays(link.span)
        anchor = Anchor(self.anchor.delay if update else int(delays[0]), remainder.octave)
        return self.added(delays, remainder.amplitudes(link))._replace(anchor=anchor)

    def taps(self, link: Link, layers: int = 0, seams: Seams = ()) -> Taps:
        check_loudness(self.amplitudes)
        periods = ((self.origin + self.delays + CIRCLE // 8) % CIRCLE - CIRCLE // 8) / CIRCLE
        amplitudes = self.amplitudes.astype(np.complex64, order="C")
        return Taps(link, periods * link.period_s, amplitudes, layers, link.centre, seams, self.skews)


class Tracked(NamedTuple):
    scene: bytes = b""
    """Frozen; empty once the taps have taken over."""
    held: Held | None = None
    """None where the scene's taps are all that there are."""
    seams: Seams = ()


UNTRACKED = Tracked()
