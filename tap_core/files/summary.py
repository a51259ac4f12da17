"""What a `.tap` file or a channel file holds."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tap_core.arrays import Complex, Floats, Ints
from tap_core.files.container import Entry, open_tap
from tap_core.files.header import Header

_FIGURES = np.dtype([("bits", np.int32), ("taps", np.int16), ("nmse_db", np.float32), ("met", bool)])
_EXACT_DB = -100
"""No taps and an error below this: the snapshot was zero."""


class Summary(NamedTuple):
    header: Header
    bits: Ints
    """For each report, as are `taps` and `nmse_db`."""
    taps: Ints
    nmse_db: Floats
    missed: int
    """Reports that did not meet their target."""
    empty_in: Ints
    """For each of the link's tones, the snapshots that hold something, but not on it."""
    nans: int
    file_bytes: int

    @property
    def live(self) -> NDArray[np.bool_]:
        """For each report, whether its snapshot holds anything. Means are over these only."""
        return (self.taps > 0) | (self.nmse_db > _EXACT_DB)

    @property
    def mean_nmse_db(self) -> float:
        """The mean of the ratios; NaN if every snapshot is zero."""
        ratios = 10 ** (self.nmse_db[self.live].astype(float) / 10)
        return 10 * math.log10(ratios.mean()) if len(ratios) else math.nan


def summarise(path: str | Path) -> Summary:
    path = Path(path)
    with open_tap(path) as (header, entries):
        empty_in, nans = np.zeros(header.link.subcarriers, np.int64), 0

        def figures_of(entry: Entry) -> tuple[int, int, float, bool]:
            nonlocal empty_in, nans
            gaps, report = entry
            if gaps.packed:
                empty_in += gaps.empty_tones & ~gaps.empty_tones.all()
                nans += 0 if gaps.missing is None else np.count_nonzero(gaps.missing)
            return report.bits, report.taps, report.nmse_db, report.target_met

        table = np.fromiter(map(figures_of, entries), _FIGURES)
    missed = np.count_nonzero(~table["met"])
    return Summary(header, table["bits"], table["taps"], table["nmse_db"], missed, empty_in, nans, path.stat().st_size)


class Survey(NamedTuple):
    rms: float
    not_finite: int
    blank: int
    """Snapshots with nothing but zeros and NaN."""
    empty_tones: Ints
    """The indices of tones that hold nothing in any snapshot."""


def survey(header: Header, slabs: Iterator[Complex]) -> Survey:
    """One pass over a channel file's snapshots."""
    energy, not_finite, blank = np.zeros(header.link.subcarriers), 0, 0
    for snapshots in slabs:
        finite = np.isfinite(snapshots)
        by_tone = np.square(np.abs(snapshots), dtype=float).sum(axis=(1, 2), where=finite)
        energy += by_tone.sum(axis=0)
        not_finite += np.count_nonzero(~finite)
        blank += np.count_nonzero(~by_tone.any(axis=1))
    rms = math.sqrt(energy.sum() / max(header.snapshots * math.prod(header.link.shape) - not_finite, 1))
    return Survey(rms, not_finite, blank, header.link.indices[energy == 0])
