"""The UEs that are measured: simulated ones, whose paths suit any link, and ones recorded in a file."""

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Protocol, Self

import numpy as np

from tap_core import Link, TapError
from tap_core.arrays import Complex
from tap_core.encoding.measured import FirstDelays
from tap_core.link.profiles import PROFILES
from tap_core.paths import WALKING_KMH, Paths, PathSet, frequency_response, timing_offset_s
from tap_lab import datasets

STEP_S = 5e-3
LONGEST_WINDOW = 16
SERVED_TOGETHER = 4
DRAW_STEP_S = 1.0


class Ue(Protocol):
    @property
    def number(self) -> int:
        """Its index in the path set or the file."""
        ...

    @property
    def time(self) -> int:
        """The index of its newest snapshot in the file, which tells several windows of one UE apart."""
        ...

    @property
    def content(self) -> bytes: ...

    def window(self, link: Link, snapshots: int, draw: int = 0) -> Complex:
        """The clean channel [time, rx, port, subcarrier]. Its newest snapshot does not depend on `snapshots`.

        That snapshot has a mean power of 1. Each `draw` is another moment, as far as the UE has any.
        """
        ...


def _levelled(window: Complex) -> Complex:
    newest = window[-1].astype(complex)
    return np.asarray((window / np.sqrt(np.vdot(newest, newest).real / newest.size)).astype(np.complex64))


@dataclass(frozen=True)
class SimulatedUe:
    """Its timing leaves the first path somewhere between −50 and 200 ns."""

    number: int
    paths: Paths
    speed_kmh: float = WALKING_KMH
    time: int = 0

    @property
    def content(self) -> bytes:
        return b"".join(field.tobytes() for field in (*self.paths, np.array(self.speed_kmh)))

    def window(self, link: Link, snapshots: int, draw: int = 0) -> Complex:
        delays_s, amplitudes = self.paths.taps(
            link, draw * DRAW_STEP_S - STEP_S * np.arange(snapshots)[::-1], self.speed_kmh
        )
        return _levelled(frequency_response(link, delays_s + timing_offset_s(self.number), amplitudes))


@dataclass(frozen=True)
class RecordedUe:
    number: int
    snapshots: Complex
    time: int = 0

    @property
    def content(self) -> bytes:
        return self.snapshots.tobytes()

    def window(self, link: Link, snapshots: int, draw: int = 0) -> Complex:
        end = len(self.snapshots) - draw % (len(self.snapshots) - snapshots + 1)
        return _levelled(self.snapshots[end - snapshots : end])


@dataclass(frozen=True, repr=False, eq=False)
class Channels:
    environment: str
    profile: str
    link: Link
    ues: Sequence[Ue]
    snapshots: int = LONGEST_WINDOW
    """The longest window that the UEs can give."""
    together: int = SERVED_TOGETHER
    """Each run of this many UEs can be served at once."""
    measured: FirstDelays | None = None
    """If the channels' delays were cut, only what is left is scored."""

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(
            repr((self.link.fingerprint, self.measured, [(ue.number, ue.time) for ue in self.ues])).encode()
        )
        for ue in self.ues:
            digest.update(ue.content)
        return digest.hexdigest()

    def __repr__(self) -> str:
        return f"Channels({self.environment!r}, {self.profile!r}, {self.digest})"

    def scored(self, rebuilt: Complex) -> Complex:
        return self.measured.part(rebuilt) if self.measured else rebuilt

    def parts(self, size: int) -> list[Self]:
        return [replace(self, ues=self.ues[start : start + size]) for start in range(0, len(self.ues), size)]

    def with_panel(self, rows: int, cols: int) -> Self:
        """Simulated UEs as a single-polarised array of another shape sees them."""
        link = Link(self.link.indices, self.link.spacing_hz, rows=rows, cols=cols)
        return replace(self, profile=f"{rows}×{cols}", link=link)


@dataclass(frozen=True)
class Study:
    """Every environment in every profile. No training UE is a test UE."""

    test: list[Channels]
    train: list[Channels]
    simulated: bool
    notes: list[str]


def pooled(sets: Sequence[Channels]) -> Channels:
    """One profile's UEs, taken from each environment in turn."""
    ues = [ue for turn in itertools.zip_longest(*(channels.ues for channels in sets)) for ue in turn if ue]
    return replace(sets[0], environment="all", ues=ues)


def simulated(folder: Path, environments: Sequence[str], profiles: Sequence[str], ues: int) -> Study:
    """From the `train` and `test` folders that `tap-csi dataset` writes."""
    train, test = (datasets.load(folder / split, environments) for split in datasets.SPLITS)
    tested = {name: list(itertools.islice(_cell_by_cell(paths), ues)) for name, paths in test.items()}
    for name, found in tested.items():
        if len(found) < ues:
            raise TapError(f"{name} has {len(found)} test UEs in groups that share a BS: lower --ues, or generate more")
    trained = {name: [SimulatedUe(*ue) for ue in enumerate(paths.ues)] for name, paths in train.items()}
    test_sets, train_sets = (
        [Channels(name, profile, PROFILES[profile], split[name]) for profile in profiles for name in environments]
        for split in (tested, trained)
    )
    return Study(test_sets, train_sets, simulated=True, notes=[paths.credit for paths in test.values()])


def _cell_by_cell(paths: PathSet) -> Iterator[SimulatedUe]:
    """Groups that share a BS, from each drop in turn, so that a few UEs already cover every drop."""
    cells = [np.flatnonzero(np.equal(paths.cells, cell)) for cell in np.unique(paths.cells)]
    for end in range(SERVED_TOGETHER, max(map(len, cells)) + 1, SERVED_TOGETHER):
        for members in cells:
            if end <= len(members):
                yield from (SimulatedUe(int(ue), paths.ues[ue]) for ue in members[end - SERVED_TOGETHER : end])
