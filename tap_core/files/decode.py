"""Restore a channel file from a `.tap` file, a slab at a time."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tap_core.arrays import Complex
from tap_core.atomic import check_distinct
from tap_core.decoder import Decoder
from tap_core.files.container import Entry, open_tap
from tap_core.files.load import Progress
from tap_core.files.sinks import writing_array
from tap_core.workers.line import Parcel
from tap_core.workers.spread import Task, spread

_RUNS_A_SLAB = 128


def decode_file(
    source: str | Path, target: str | Path, *, workers: int | None = None, progress: Progress | None = None
) -> None:
    """Restore the array with its shape, axis order, type and scale, as .npy, .npz or .mat."""
    source, target = Path(source), Path(target)
    check_distinct(source, target)
    with open_tap(source) as (header, entries), writing_array(target, header) as piece:
        rebuilder, done = Rebuilder(), 0
        for slab, count in header.slabs():
            snapshots = np.empty((count, *header.link.shape), np.complex64)
            rebuilder = _decode_slab([*itertools.islice(entries, count)], rebuilder, snapshots, workers)
            header.fill(piece(slab), snapshots)
            done += count
            if progress:
                progress(done, header.snapshots)
        next(entries, None)  # Reaches the checks at the end of the file.


class Rebuilder:
    """Takes entries in turn. A snapshot is [rx, port, subcarrier] in the link's order, with its gaps as they were."""

    def __init__(self) -> None:
        self._decoder: Decoder | None = None

    def snapshot(self, entry: Entry, out: Complex | None = None) -> Complex:
        gaps, report = entry
        if self._decoder is None or self._decoder.link != gaps.link:
            self._decoder = Decoder(gaps.link)
        snapshot = np.empty(gaps.shape, np.complex64) if out is None else out
        gaps.restore(self._decoder.decode(report), snapshot)
        return snapshot

    def snapshots(self, entries: Sequence[Entry]) -> Complex:
        snapshots = np.empty((len(entries), *entries[0].gaps.shape), np.complex64)
        for entry, out in zip(entries, snapshots, strict=True):
            self.snapshot(entry, out)
        return snapshots


def _decode_slab(entries: list[Entry], before: Rebuilder, into: Complex, workers: int | None) -> Rebuilder:
    """Runs are decoded side by side, so they are cut where tracking starts afresh. Gives the last one's rebuilder."""
    edges = [0]
    for place, (_, report) in enumerate(entries):
        if report.counter == 0 and place > edges[-1] + len(entries) // _RUNS_A_SLAB:
            edges.append(place)
    runs, after = [slice(*ends) for ends in itertools.pairwise([*edges, len(entries)])], list[Rebuilder]()

    def parcel(place: int) -> Parcel:
        return into[:0], (entries[runs[place]], Rebuilder() if place else before, place == len(runs) - 1)

    def keep(place: int, snapshots: Complex, rebuilders: list[Rebuilder]) -> None:
        into[runs[place]] = snapshots
        after.extend(rebuilders)

    spread(Task(len(runs), parcel, _decode_run, keep, max(into[run].nbytes for run in runs)), workers)
    return after[0]


def _decode_run(_: Complex, run: tuple[list[Entry], Rebuilder, bool]) -> tuple[Complex, list[Rebuilder]]:
    entries, rebuilder, is_last = run
    return rebuilder.snapshots(entries), [rebuilder] * is_last
