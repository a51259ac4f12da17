"""What the steps of an encode hand each other."""

from typing import NamedTuple

import numpy as np

from tap_core.arrays import Complex, Floats
from tap_core.encoding.effort import Effort
from tap_core.encoding.options import Options
from tap_core.format.distortion import Seams
from tap_core.format.reader import read
from tap_core.format.scene import NO_SINR, UPDATE
from tap_core.format.syntax import OPENINGS
from tap_core.format.tracked import Held, Tracked
from tap_core.link import Link
from tap_core.rays.goal import STD_MARGIN, error_behind
from tap_core.simd.power import mean_power

NO_PROPOSALS = np.zeros(0)


class NoiseInDoubt(Exception):
    """The noise may not be white, so coding should start again from a closer look at it."""

    def __init__(self, white: float) -> None:
        self.white = white
        """The share of the power that was taken for white noise."""


class Snapshot(NamedTuple):
    h: Complex
    """Contiguous complex64 [stream, port, subcarrier]."""
    power: float
    """mean|h|²"""
    noise: float | None = None
    """The share of `power` that is noise, if known."""
    noise_at_paths: float = 0.0
    """The same, had every delay as much noise as those of the paths; 0 if it is white."""


class Watch(NamedTuple):
    """How following the radio's jumps has paid."""

    wait: int = 0
    """The updates of rays to let pass before the next look."""
    pause: int = 0
    """How many that was after the last look."""
    ray_bytes: float = 0.0
    """The mean size of the last few updates of rays; 0 if there were none since the key."""
    loss: float = 0.0
    """The bytes that updates of taps have lately taken beyond that."""


class Memory(NamedTuple):
    """What the BS has from the last tracked report, and how that report came out."""

    scene: bytes = b""
    step: float = 1.0
    error: float = 0.0
    fresh: tuple[int, int] = (0, 0)
    """The bytes and taps of the last report that was coded from nothing, whether or not it was sent."""
    held: Held | None = None
    seams: Seams = ()
    watch: Watch = Watch()
    fresh_merit: float = 0.0
    """Of the last precoder report that was coded from nothing."""
    whole: bool = False
    """Whether a precoder report's rows are the channel's own."""

    @property
    def tracked(self) -> Tracked:
        """Without the seams, which the steps of an encode do not see."""
        return Tracked(self.scene, self.held)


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
    sent: int = 0
    """The tracked reports so far."""
    counter: int = 0
    """The four bits that tie a tracked report to the last."""
    noise_hint: float = 0.0
    """The share of the power that the caller takes for noise, where the noise is estimated; 0 for none."""
    floor_to_noise: float = 1.0
    """See `Request`. It is not 1 where undoing a radio has tilted the noise."""
    checks_noise: bool = False
    """Whether the ray coder raises `NoiseInDoubt`, or takes all noise for white."""
    earlier: Complex | None = None
    """The snapshot behind the last tracked report, if its noise was in doubt."""
    times: int = 1
    """How many snapshots, one interval apart, are stacked as the streams of the one to code."""
    sinr: int = NO_SINR
    data_noise_var: float | None = None
    """The noise power that a rank is chosen for; None for the window's own."""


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
    unsure: float = 0.0
    """What `error` would grow by, were something that the window cannot show to be the other way."""
    examined: bool = False
    """Whether its noise was in doubt, so that the next tracked report should compare its snapshot with this one."""
    level: float = 1.0
    """The factor that restores a precoder report's absolute level."""

    def meets(self, target: float) -> bool:
        return self.error + self.noise_std + self.unsure <= target * (1 - self.noise)

    def rank(self, aim: float) -> tuple[float, float]:
        """Lower is better: the error, as far as it misses the aim, and then the size."""
        return max(self.error, aim), len(self.payload)

    def measured(self, residual: float) -> "Coded":
        """With the error that follows from what it really leaves of the snapshot."""
        return self._replace(error=error_behind(residual, self.noise, self.absorbed))


def rebuilt(job: Job, coded: Coded) -> Complex:
    """What the payload gives the BS, as rows that are not yet turned into eigenbeams."""
    return read(job.link, coded.payload, job.memory.tracked)[0].stacked(job.times)


def decoded(job: Job, snapshot: Snapshot, coded: Coded) -> tuple[Coded, Complex]:
    """With the taps, error and memory that its payload really gives; and what it leaves of the snapshot."""
    taps, tracked = read(job.link, coded.payload, job.memory.tracked)
    left = snapshot.h - taps.streams()
    coded = coded._replace(taps=len(taps.delays_s)).measured(mean_power(left) / snapshot.power)
    if tracked.held or (tracked.scene and coded.memory.scene):
        fresh = job.memory.fresh if OPENINGS[coded.payload[0]].kind == UPDATE else (len(coded.payload), coded.taps)
        memory = coded.memory._replace(scene=tracked.scene, held=tracked.held, error=coded.error, fresh=fresh)
        coded = coded._replace(memory=memory)
    return coded, left


def aim_of(job: Job, noisy: Coded) -> float:
    """The error to stay under, with room for the doubt about the noise that `noisy` tells of."""
    return (job.target or job.effort.remainder_depth) * (1 - noisy.noise) - STD_MARGIN * noisy.noise_std
