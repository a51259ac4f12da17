"""Encode a channel file as a `.tap` file, a slab at a time."""

import itertools
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tap_core.arrays import Complex
from tap_core.atomic import check_distinct
from tap_core.encoder import Encoder
from tap_core.encoding.options import DEEPEST_TARGET_DB
from tap_core.errors import TapError
from tap_core.files.container import SIGNATURE, Entry, write_tap
from tap_core.files.decode import Rebuilder
from tap_core.files.gaps import Gaps, find_gaps
from tap_core.files.header import Header
from tap_core.files.junk import junk_tones
from tap_core.files.load import Progress, open_channels, read_snapshots
from tap_core.files.sources import check_not_data
from tap_core.format.report import Report
from tap_core.quality import nmse_db
from tap_core.workers.line import Parcel
from tap_core.workers.spread import Task, spread

_Packed = tuple[bytes, Report]
"""A snapshot's packed gaps, and its report."""

_TRACKED_RUN = 64
"""Tracking starts afresh after this many snapshots, so that runs can be encoded side by side."""
_RUNS_A_SLAB = 128
_ROUNDING_TRIES = 6
_ROUNDING_MARGIN_DB = 0.1
_STEPS_A_DB = 64
"""The estimate's full precision would add a sixth to a file of small reports."""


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
    source, target = Path(source), Path(target)
    check_distinct(source, target)
    check_not_data(target, ".tap", SIGNATURE)
    if options.get("layers"):
        raise TapError("a .tap file restores whole channels, so it cannot hold `layers` reports")
    given = {name: value for name, value in options.items() if value is not None}
    with open_channels(source, layout, variable) as (chosen, header):
        encode_run = _RunEncoder(header, given, None if denoise else 0.0)
        slabs = read_snapshots(chosen, header)
        junk = junk_tones(header, first := next(slabs))
        noted = header.model_copy(update={"junk": junk, "options": given | {"denoise": denoise}})
        write_tap(target, noted, _entries(itertools.chain([first], slabs), encode_run, workers, progress))


def _entries(
    slabs: Iterable[Complex], encode_run: "_RunEncoder", workers: int | None, progress: Progress | None
) -> Iterator[Entry]:
    header, done, gaps = encode_run.header, 0, Gaps(b"", encode_run.header)
    for snapshots in slabs:
        for packed, report in _encode_slab(snapshots, done, encode_run, workers, progress):
            gaps = gaps if packed == gaps.packed else Gaps(packed, header)
            yield Entry(gaps, report._replace(nmse_db=round(_STEPS_A_DB * report.nmse_db) / _STEPS_A_DB))
        done += len(snapshots)
        if progress:
            progress(done, header.snapshots)


def _encode_slab(
    snapshots: Complex, first: int, encode_run: "_RunEncoder", workers: int | None, progress: Progress | None
) -> Iterator[_Packed]:
    run, caller, runs = encode_run.length(len(snapshots)), threading.get_ident(), dict[int, list[_Packed]]()

    def parcel(place: int) -> Parcel:
        return snapshots[place * run :][:run], first + place * run

    def keep(place: int, _: object, coded: list[_Packed]) -> None:
        runs[place] = coded
        if progress and threading.get_ident() == caller:
            progress(first + min(len(runs) * run, len(snapshots)), encode_run.header.snapshots)

    spread(Task(-(-len(snapshots) // run), parcel, encode_run, keep, snapshots[:run].nbytes), workers)
    return itertools.chain.from_iterable(runs[place] for place in range(len(runs)))


@dataclass
class _RunEncoder:
    """Encodes snapshots that follow each other, on any thread or in any process."""

    header: Header
    options: dict[str, Any]
    noise_var: float | None

    def __post_init__(self) -> None:
        self._target = Encoder(self.header.link, **self.options).options.target  # Bad options are no snapshot's fault.
        self._rounds = self.header.rounds and self.noise_var == 0

    def length(self, snapshots: int) -> int:
        """Of a run, in a slab of this many."""
        if self.options.get("track"):
            return _TRACKED_RUN
        return 1 if self._rounds else snapshots // _RUNS_A_SLAB + 1

    def __call__(self, snapshots: Complex, first: int) -> tuple[Complex, list[_Packed]]:
        entries = (self._encode_rounded if self._rounds else self._encode_run)(snapshots, first, self.options)
        return snapshots[:0], [(gaps.packed, report) for gaps, report in entries]

    def _encode_run(self, snapshots: Complex, first: int, options: dict[str, Any]) -> list[Entry]:
        entries: list[Entry] = []
        try:
            for packed, alike in itertools.groupby(snapshots, lambda snapshot: find_gaps(snapshot, self.header)):
                gaps = Gaps(packed, self.header)
                if not entries or gaps.link != entries[-1].gaps.link:
                    encoder = Encoder(gaps.link, **options)
                for snapshot in alike:
                    report = encoder.encode(gaps.remove(snapshot)[None], self.noise_var, measured=gaps.measured)
                    entries.append(Entry(gaps, report))
        except TapError as error:
            raise TapError(f"snapshot {first + len(entries)}: {error}") from error
        return entries

    def _encode_rounded(self, snapshots: Complex, first: int, options: dict[str, Any]) -> list[Entry]:
        """Rounding to the file's integers adds to the error, so measure it, and aim deeper until the target holds."""
        aim_db = target_db = 10 * np.log10(self._target) if self._target else np.inf
        for _ in range(_ROUNDING_TRIES):
            entries = self._encode_run(snapshots, first, options)
            restored = self.header.as_restored(Rebuilder().snapshots(entries))
            errors_db = nmse_db(np.nan_to_num(snapshots), np.nan_to_num(restored), axis=(1, 2, 3))
            excess_db = np.max(errors_db - target_db, initial=0, where=[entry.report.target_met for entry in entries])
            if not excess_db:
                break
            aim_db = max(aim_db - excess_db - _ROUNDING_MARGIN_DB, DEEPEST_TARGET_DB)
            options = options | {"target_nmse_db": aim_db}
        return [
            Entry(gaps, report._replace(nmse_db=error_db, target_met=bool(error_db <= target_db)))
            for (gaps, report), error_db in zip(entries, errors_db.tolist(), strict=True)
        ]
