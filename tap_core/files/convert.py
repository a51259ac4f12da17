"""Encode a channel file as a `.tap` file, and decode it again, a slab at a time."""

import itertools
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tap_core.arrays import Complex
from tap_core.decoder import Decoder
from tap_core.encoder import Encoder
from tap_core.errors import TapError
from tap_core.files.container import Entry, open_tap, write_tap
from tap_core.files.describe import describe
from tap_core.files.gaps import Gaps, find_gaps
from tap_core.files.header import Header
from tap_core.files.load import read_snapshots
from tap_core.files.sinks import writing_array
from tap_core.files.sources import choose, open_variables
from tap_core.simd.threads import share, worker_count

Progress = Callable[[int, int], object]
"""Told the snapshots done, and their total."""

_RUN = 64
"""The most snapshots that one thread encodes in turn. Tracking starts afresh with each run."""


def encode_file(
    source: str | Path,
    target: str | Path,
    layout: dict[str, Any],
    *,
    variable: str | None = None,
    denoise: bool = False,
    workers: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> None:
    """Write one report for each snapshot. `layout` holds `describe`'s arguments, and `options` the `Encoder`'s.

    The target is against the file's own values, unless `denoise` is set.
    """
    source, target = _distinct(Path(source), Path(target))
    if options.get("layers"):
        raise TapError("a .tap file restores whole channels, so it cannot hold `layers` reports")
    with open_variables(source) as variables:
        chosen = choose(variables, variable)
        given = {name: value for name, value in options.items() if value is not None}
        header = describe(chosen, **layout).model_copy(update={"options": given | {"denoise": denoise}})
        coder = _SlabEncoder(header, given, None if denoise else 0.0, worker_count(workers), progress)
        write_tap(target, header, itertools.chain.from_iterable(map(coder.encode, read_snapshots(chosen, header))))


def decode_file(source: str | Path, target: str | Path, *, progress: Progress | None = None) -> None:
    """Restore the array with its shape, axis order, type and scale, as .npy or .mat."""
    source, target = _distinct(Path(source), Path(target))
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
    for gaps, group in itertools.groupby(entries, key=lambda entry: entry.gaps):
        decoder = Decoder(gaps.link)
        for entry in group:
            snapshot = np.empty(header.link.shape, np.complex64)
            gaps.restore(decoder.decode(entry.report), snapshot)
            yield snapshot


@dataclass
class _SlabEncoder:
    header: Header
    options: dict[str, Any]
    noise_var: float | None
    threads: int
    progress: Progress | None
    done: int = 0

    def __post_init__(self) -> None:
        Encoder(self.header.link, **self.options)  # Bad options are no snapshot's fault.

    def encode(self, snapshots: Complex) -> list[Entry]:
        entries: dict[int, Entry] = {}
        run = _RUN if self.options.get("track") else min(_RUN, -(-len(snapshots) // (4 * self.threads)))
        caller = threading.get_ident()

        def work(starts: Iterator[int]) -> None:
            for start in starts:
                entries.update(enumerate(self._encode_run(snapshots[start : start + run], self.done + start), start))
                if self.progress and threading.get_ident() == caller:
                    self.progress(self.done + len(entries), self.header.snapshots)

        share(work, iter(range(0, len(snapshots), run)), self.threads)
        self.done += len(snapshots)
        if self.progress:
            self.progress(self.done, self.header.snapshots)
        return [entries[index] for index in range(len(snapshots))]

    def _encode_run(self, snapshots: Complex, first: int) -> list[Entry]:
        entries: list[Entry] = []
        try:
            for packed, alike in itertools.groupby(snapshots, find_gaps):
                gaps = Gaps(packed, self.header)
                encoder = Encoder(gaps.link, **self.options)
                for snapshot in alike:
                    report = encoder.encode(gaps.remove(snapshot)[None], self.noise_var)
                    # The estimate's full precision would add a sixth to a file of small reports.
                    entries.append(Entry(gaps, report._replace(nmse_db=round(64 * report.nmse_db) / 64)))
        except TapError as error:
            raise TapError(f"snapshot {first + len(entries)}: {error}") from error
        return entries


def _distinct(source: Path, target: Path) -> tuple[Path, Path]:
    if target.exists() and target.samefile(source):
        raise TapError(f"{target} is the input: write to another file")
    return source, target
