"""The contract that TAP and each of its rivals fulfil."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from tap_core import Link, TapError
from tap_core.arrays import Complex, Floats

Weights = dict[str, Floats]
"""A trained network's parameters, by name."""


class CannotRun(TapError):
    """A method is not defined on a link. The message says why, and the report repeats it."""


class Feedback(NamedTuple):
    """One report, as the UE has finished it."""

    setting: str
    """Names the operating point. Reports of different UEs with one setting are averaged together."""
    bits: float
    """Everything that crosses the air, side information included."""
    rebuild: Callable[[], Complex]
    """The BS's work. Gives the newest snapshot [rx, port, subcarrier], or rows [layer, port, subcarrier]
    whose conjugates are the beams."""
    taps: int | None = None
    numbers: int | None = None
    """Real numbers sent, before quantisation: what a compression ratio counts."""
    width: int | None = None
    """Bits for each real number, where a uniform quantiser is used."""
    flops: float | None = None
    """The leading terms of the UE's arithmetic, where they have a closed form."""
    is_precoder: bool = False
    """The rows are the beams themselves, in order. Otherwise the BS takes their singular vectors."""


class Method(Protocol):
    """A method and a range of its settings. Settings share what work they can, so a sweep stays cheap."""

    @property
    def name(self) -> str: ...

    def reports(self, link: Link, window: Complex) -> Iterator[Feedback]:
        """One report for each setting, from `window` [time, rx, port, subcarrier], oldest first.

        No method is told the noise. One that is not defined for the link raises `CannotRun`.
        """
        ...


@dataclass(frozen=True)
class PerfectCsi:
    name: str = "Perfect CSI"

    def reports(self, link: Link, window: Complex) -> Iterator[Feedback]:
        yield Feedback("exact", math.nan, window[-1].copy)
