"""What the steps of an encode hand each other."""

from typing import NamedTuple

import numpy as np

from tap_core.arrays import Complex, Floats
from tap_core.encoding.effort import Effort
from tap_core.encoding.options import Options
from tap_core.format.reader import read
from tap_core.link import Link
from tap_core.rays.goal import error_behind

NO_PROPOSALS = np.zeros(0)


class Snapshot(NamedTuple):
    h: Complex
    """Contiguous complex64 [stream, port, subcarrier]."""
    power: float
    """mean|h|²"""
    noise: float | None = None
    """The share of `power` that is noise, if known."""
    noise_at_paths: float = 0.0
    """The same, had every delay as much noise as those of the paths; 0 if it is white."""


class Memory(NamedTuple):
    """What the BS has from the last tracked report, and how that report came out."""

    scene: bytes = b""
    step: float = 1.0
    error: float = 0.0
    fresh: tuple[int, int] = (0, 0)
    """The bytes and taps of the last report that was coded from nothing, whether or not it was sent."""


NO_MEMORY = Memory()


class Job(NamedTuple):
    """All that one report is to be, but for its channel."""

    link: Link
    options: Options
    effort: Effort
    target: float
    proposals: Floats = NO_PROPOSALS
    """Delays to try first, in periods."""
    memory: Memory = NO_MEMORY
    counter: int = 0


class Coded(NamedTuple):
    """Errors and noise are shares of the snapshot's power."""

    payload: bytes
    taps: int
    error: float
    noise: float
    absorbed: float = 0.0
    """The part of `error` that is noise which the report took for channel."""
    noise_std: float = 0.0
    """The standard deviation of `error` that comes of not knowing the noise exactly."""
    memory: Memory = NO_MEMORY
    layers: int = 0
    """How many a precoder report delivers."""

    def meets(self, target: float) -> bool:
        return self.error + self.noise_std <= target * (1 - self.noise)

    def measured(self, residual: float) -> "Coded":
        """With the error that follows from what it really leaves of the snapshot."""
        return self._replace(error=error_behind(residual, self.noise, self.absorbed))


def rebuilt(job: Job, coded: Coded) -> Complex:
    """What the payload gives the BS, as rows that are not yet turned into eigenbeams."""
    return read(job.link, coded.payload, job.memory.scene)[0].streams()
