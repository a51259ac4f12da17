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
        decoder, done = None, 0
        for slab, count in header.slabs():
            snapshots = np.empty((count, *header.link.shape), np.complex64)
            decoder = _decode_slab([*itertools.islice(entries, count)], decoder, snapshots, workers)
            header.fill(piece(slab), snapshots)
            done += count
            if progress:
                progress(done, header.snapshots)
        next(entries, None)  # Reaches the checks at the end of the file.


def rebuild(entries: Sequence[Entry], decoder: Decoder | None = None) -> tuple[Complex, Decoder | None]:
    """[snapshot, rx, port, subcarrier] in the link's order, with gaps as they were; and the decoder to go on with."""
    snapshots = np.empty((len(entries), *entries[0].gaps.shape), np.complex64)
    for (gaps, report), snapshot in zip(entries, snapshots, strict=True):
        decoder = decoder if decoder and decoder.link == gaps.link else Decoder(gaps.link)
        gaps.restore(decoder.decode(report), snapshot)
    return snapshots, decoder if entries[-1].report.epoch else None


def _decode_slab(entries: list[Entry], decoder: Decoder | None, into: Complex, workers: int | None) -> Decoder | None:
    """Runs are decoded side by side, so they are cut where tracking starts afresh."""
    edges, decoders = [0], dict[int, Decoder | None]()
    for place, (_, report) in enumerate(entries):
        if report.counter == 0 and place > edges[-1] + len(entries) // _RUNS_A_SLAB:
            edges.append(place)
    runs = [slice(*ends) for ends in itertools.pairwise([*edges, len(entries)])]

    def parcel(place: int) -> Parcel:
        return into[:0], (entries[runs[place]], None if place else decoder)

    def keep(place: int, snapshots: Complex, to_go_on_with: Decoder | None) -> None:
        into[runs[place]], decoders[place] = snapshots, to_go_on_with

    spread(Task(len(runs), parcel, _decode_run, keep, max(into[run].nbytes for run in runs)), workers)
    return decoders[len(runs) - 1]


def _decode_run(_: Complex, run: tuple[list[Entry], Decoder | None]) -> Parcel:
    return rebuild(*run)
