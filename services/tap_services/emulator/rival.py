"""What the TAP paper's payload would take for the accuracy that the emulator's reports reach."""

import time
from statistics import fmean

import numpy as np

from tap_core import Link, paper, quality
from tap_core.arrays import Complex
from tap_core.format.paper import MAX_AMPLITUDE_BITS, MIN_AMPLITUDE_BITS

_MOST_TAPS = 64
_SHARE_OF_TIME = 0.1


def fewest_bits(link: Link, h: Complex, nmse: float) -> int:
    """The smallest payload that reaches `nmse` on `h`, over tap counts and amplitude widths.

    If none with up to 64 taps does, it is the least that more taps could take.
    """

    def reaches(taps: int, width: int) -> bool:
        rebuilt = paper.rebuild(link, *paper.parse(paper.encode(h[None], link, taps, width), link))
        return quality.nmse(h, rebuilt) <= nmse

    best, width = None, MAX_AMPLITUDE_BITS
    for taps in range(1, _MOST_TAPS + 1):
        # Only a width that would beat the best so far is worth trying.
        while width >= MIN_AMPLITUDE_BITS:
            bits = paper.payload_bits(link, taps, width)
            if best is None or bits < best:
                if not reaches(taps, width):
                    break
                best = bits
            width -= 1
    return best or paper.payload_bits(link, _MOST_TAPS + 1, MIN_AMPLITUDE_BITS)


class Rival:
    """Goes through the first `ues` UEs over and over, in a tenth of the emulator's time."""

    def __init__(self, link: Link, ues: int) -> None:
        self._link, self._ues = link, ues
        fewest_bits(link, np.ones(link.shape, np.complex64), 1)  # loads DelayNet before the clock starts
        self.restart()

    def restart(self) -> None:
        self.bits: float | None = None
        """The mean of the last pass that is complete."""
        self._pass: dict[int, int] = {}
        self._due = time.monotonic()

    def wants(self, ue: int) -> bool:
        return ue < self._ues and ue not in self._pass and time.monotonic() >= self._due

    def compete(self, ue: int, h: Complex, nmse: float) -> None:
        start = time.thread_time()
        self._pass[ue] = fewest_bits(self._link, h, nmse)
        self._due += (time.thread_time() - start) / _SHARE_OF_TIME
        if len(self._pass) == self._ues:
            self.bits, self._pass = fmean(self._pass.values()), {}
