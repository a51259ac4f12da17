"""What a job measures of one method on a few UEs. Each row is one report of one UE."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tap_core import Link, precoding, quality
from tap_core.arrays import Complex, Floats
from tap_core.precoding import Precoder
from tap_core.precoding.eigenbeams import eigenbeams
from tap_lab.baselines.codebooks.carrier import Carrier
from tap_lab.baselines.corrected import Corrected
from tap_lab.baselines.method import CannotRun, Feedback, Method, PerfectCsi
from tap_lab.baselines.tap import Tap
from tap_lab.evaluation.channels import Channels, Ue
from tap_lab.evaluation.similarity import Similarity, beams_of
from tap_lab.evaluation.sweep import Outcome, Row

BLOCKS_PER_PRECODER = 2
"""The smallest precoding group that TS 38.214 §5.1.2.3 allows."""


@dataclass(frozen=True)
class Learned:
    """A method that is built, as `build(*arguments, link, weights)`, once its network has been trained."""

    name: str
    build: Callable[..., Method] = field(repr=False)
    arguments: tuple[Any, ...]


@dataclass(frozen=True)
class Trial:
    experiment: str
    method: Method | Learned
    snapshots: int = 1
    snr_db: float | None = None
    """Of the UE's channel estimate. None is exact."""
    rank: int | None = None
    """If set, precoders of this rank are measured, not the rebuilt channel."""
    link_snrs_db: tuple[float, ...] = (10.0,)
    """The BS's total power over the noise at one UE antenna, through an entry of the channel of mean power."""
    tracked: bool = False
    """Each snapshot is reported in turn, so any window of two or more will do."""


def measure(channels: Channels, trial: Trial, trained: Outcome | None = None) -> Outcome:
    method = trial.method
    if isinstance(method, Learned):
        assert trained
        method = method.build(*method.arguments, channels.link.uncalibrated, trained.weights)
    rows = (_precoder_rows if trial.rank else _channel_rows)(channels, trial, _informed(method, channels))
    common = labels(channels, trial.experiment) | {
        "method": method.name,
        "snr_db": trial.snr_db,
        "snapshots": trial.snapshots,
    }
    try:
        return Outcome([common | row for row in rows])
    except CannotRun as reason:
        return left_out(channels, trial, str(reason))


def _informed(method: Method, channels: Channels) -> Method:
    """TAP is told what was measured, and uses a link's calibration by itself. A rival has it applied from outside."""
    if isinstance(method, Tap) and not method.as_in_the_paper:
        return Tap(method.name, method.settings, channels.measured)
    return Corrected(method) if channels.link.calibration and not isinstance(method, PerfectCsi) else method


def left_out(channels: Channels, trial: Trial, reason: str) -> Outcome:
    """The row that stands for a trial which cannot run."""
    what = {"method": trial.method.name, "rank": trial.rank, "left_out": reason}
    return Outcome([labels(channels, trial.experiment) | what])


def labels(channels: Channels, experiment: str) -> Row:
    return {"experiment": experiment, "environment": channels.environment, "profile": channels.profile}


def observe(ue: Ue, link: Link, trial: Trial) -> tuple[Complex, Complex]:
    """The clean newest snapshot, and the window as the UE measures it. Every method meets the same noise."""
    window = ue.window(link, trial.snapshots)
    if trial.snr_db is None:
        return window[-1].copy(), window
    return window[-1], with_noise(ue, window, trial.snr_db)


def with_noise(ue: Ue, window: Complex, snr_db: float) -> Complex:
    """For a window of unit power. The newest snapshot's noise does not depend on the window's length."""
    noise = np.random.default_rng([ue.number, ue.time]).standard_normal((*window.shape, 2), np.float32)
    return window + noise.view(np.complex64)[::-1, ..., 0] * math.sqrt(10 ** (-snr_db / 10) / 2)


def _size(ue: Ue, report: Feedback) -> Row:
    return {"setting": report.setting, "ue": ue.number, "time": ue.time, "bits": report.bits}


def _channel_rows(channels: Channels, trial: Trial, method: Method) -> Iterator[Row]:
    for ue in channels.ues:
        truth, window = observe(ue, channels.link, trial)
        for report in method.reports(channels.link, window):
            yield _size(ue, report) | {
                "taps": report.taps,
                "width": report.width,
                "compression_ratio": report.numbers and report.numbers / (2 * truth.size),
                "nmse_db": quality.nmse_db(truth, channels.scored(report.rebuild())),
            }


def _precoder_rows(channels: Channels, trial: Trial, method: Method) -> Iterator[Row]:
    """At rank 1, the UEs of a group are also served together. A last group that is not full is served one by one."""
    rank = trial.rank or 1
    for group in channels.parts(channels.together):
        truths, windows = zip(*(observe(ue, group.link, trial) for ue in group.ues), strict=True)
        served, similarities = (
            _Served(group.link, np.array(truths), rank),
            [Similarity(group.link, h, rank) for h in truths],
        )
        multi_user = rank == 1 and len(truths) == channels.together > 1
        for reports in zip(*(method.reports(group.link, window) for window in windows), strict=True):
            rebuilt, ordered = np.array([report.rebuild() for report in reports]), reports[0].is_precoder
            beams = served.beams(rebuilt, ordered)
            scores = [similarity.columns(rows, ordered) for similarity, rows in zip(similarities, rebuilt, strict=True)]
            for snr_db in trial.link_snrs_db:
                noise = 10 ** (-snr_db / 10)
                shared = served.rates_together(beams, noise) if multi_user else np.full(len(beams), np.nan)
                for index, (ue, report) in enumerate(zip(group.ues, reports, strict=True)):
                    alone = served.capacity(index, beams, noise)
                    yield _size(ue, report) | {
                        "rank": rank,
                        "link_snr_db": snr_db,
                        **scores[index],
                        "capacity": alone,
                        "sum_rate": float(shared.sum()),
                    }


class _Served:
    """The BS's side, the same for every method: it takes only directions from a report, and gains from an exact CQI."""

    def __init__(self, link: Link, truths: Complex, rank: int) -> None:
        self.truths, self.rank = truths, rank
        self.tones = max(round(BLOCKS_PER_PRECODER * link.subcarriers / Carrier.of(link).blocks), 1)
        self.gains = np.sqrt(eigenbeams(truths, 1, 1).gains.mean(axis=(1, 2))).astype(np.float32)

    def beams(self, rebuilt: Complex, ordered: bool) -> Complex:
        """Each UE's precoder [ue, layer, port, group of blocks], of total power 1."""
        found = beams_of(rebuilt, ordered, self.rank, self.tones)
        return np.asarray(found.weights / np.sqrt(np.maximum(found.ranks, 1).astype(np.float32)[:, None, None]))

    def capacity(self, ue: int, beams: Complex, noise: float) -> float:
        return quality.spectral_efficiency(self.truths[ue], Precoder(beams[ue], self.tones), noise, "sic")

    def rates_together(self, beams: Complex, noise: float) -> Floats:
        """Regularised zero forcing at equal powers, and LMMSE receivers."""
        rows = beams.conj() * self.gains[:, None, None, None]
        weights = precoding.rzf(rows, noise, normalisation="total").weights
        return quality.user_rates(self.truths, Precoder(weights, self.tones), noise)
