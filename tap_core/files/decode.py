"""Restore a channel file from a `.tap` file, a slab at a time."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tap_core.arrays import Complex
from tap_core.atomic import check_distinct
from tap_core.decoder import Decoder
from tap_core.files.container import Entry, open_tap
from tap_core.files.header import Header
from tap_core.files.load import Progress
from tap_core.files.sinks import writing_array


def decode_file(source: str | Path, target: str | Path, *, progress: Progress | None = None) -> None:
    """Restore the array with its shape, axis order, type and scale, as .npy, .npz or .mat."""
    source, target = Path(source), Path(target)
    check_distinct(source, target)
    with open_tap(source) as (header, entries), writing_array(target, header) as piece:
        rebuilt, done = rebuild(header, entries), 0
        for slab, count in header.slabs():
            header.fill(piece(slab), np.fromiter(rebuilt, np.dtype((np.complex64, header.link.shape)), count))
            done += count
            if progress:
                progress(done, header.snapshots)
        next(rebuilt, None)  # Reaches the checks at the end of the file.


def rebuild(header: Header, entries: Iterator[Entry]) -> Iterator[Complex]:
    """Each snapshot [rx, port, subcarrier] in the link's order, with its gaps as they were."""
    for link, group in itertools.groupby(entries, key=lambda entry: entry.gaps.link):
        decoder = Decoder(link)
        for gaps, report in group:
            snapshot = np.empty(header.link.shape, np.complex64)
            gaps.restore(decoder.decode(report), snapshot)
            yield snapshot
