"""Encode a channel file as a `.tap` file, a slab at a time."""

import itertools
import threading
from collections.abc import Iterator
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
from tap_core.files.decode import rebuild
from tap_core.files.gaps import Gaps, find_gaps
from tap_core.files.header import Header
from tap_core.files.junk import junk_tones
from tap_core.files.load import Progress, open_channels, read_snapshots
from tap_core.files.sources import check_not_data
from tap_core.quality import nmse_db
from tap_core.simd.threads import share, worker_count

_RUN = 64
"""The most snapshots that one thread encodes in turn. Tracking starts afresh with each run."""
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
        coder = _SlabEncoder(header, given, None if denoise else 0.0, worker_count(workers), progress)
        slabs = read_snapshots(chosen, header)
        junk = junk_tones(header, first := next(slabs))
        noted = header.model_copy(update={"junk": junk, "options": given | {"denoise": denoise}})
        write_tap(target, noted, itertools.chain.from_iterable(map(coder.encode, itertools.chain([first], slabs))))


@dataclass
class _SlabEncoder:
    header: Header
    options: dict[str, Any]
    noise_var: float | None
    threads: int
    progress: Progress | None
    done: int = 0

    def __post_init__(self) -> None:
        self._target = Encoder(self.header.link, **self.options).options.target  # Bad options are no snapshot's fault.
        self._rounds = self.header.rounds and self.noise_var == 0

    def encode(self, snapshots: Complex) -> list[Entry]:
        entries: dict[int, Entry] = {}
        alone = 1 if self._rounds else min(_RUN, -(-len(snapshots) // (4 * self.threads)))
        run = _RUN if self.options.get("track") else alone
        encode_run, caller = self._encode_rounded if self._rounds else self._encode_run, threading.get_ident()

        def work(starts: Iterator[int]) -> None:
            for start in starts:
                coded = encode_run(snapshots[start : start + run], self.done + start, self.options)
                entries.update(enumerate(coded, start))
                if self.progress and threading.get_ident() == caller:
                    self.progress(self.done + len(entries), self.header.snapshots)

        share(work, iter(range(0, len(snapshots), run)), self.threads)
        self.done += len(snapshots)
        if self.progress:
            self.progress(self.done, self.header.snapshots)
        return [
            Entry(gaps, report._replace(nmse_db=round(_STEPS_A_DB * report.nmse_db) / _STEPS_A_DB))
            for gaps, report in (entries[index] for index in range(len(snapshots)))
        ]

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
            restored = self.header.as_restored(np.stack([*rebuild(self.header, iter(entries))]))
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
