"""What a job measures of one method on a few UEs. Each row is one report of one UE."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tap_core import Link, precoding, quality
from tap_core.arrays import Complex, Floats
from tap_core.precoding import Precoder
from tap_core.precoding.eigenbeams import eigenbeams
from tap_lab.baselines.method import Feedback, Method
from tap_lab.evaluation.channels import Channels, Ue
from tap_lab.evaluation.sweep import Outcome, Row

SGCS_SUBBANDS = 18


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


def measure(channels: Channels, trial: Trial, trained: Outcome | None = None) -> Outcome:
    method = trial.method
    if isinstance(method, Learned):
        assert trained
        method = method.build(*method.arguments, channels.link, trained.weights)
    rows = (_precoder_rows if trial.rank else _channel_rows)(channels, trial, method)
    common = labels(channels, trial.experiment) | {
        "method": method.name,
        "snr_db": trial.snr_db,
        "snapshots": trial.snapshots,
    }
    return Outcome([common | row for row in rows])


def labels(channels: Channels, experiment: str) -> Row:
    return {"experiment": experiment, "environment": channels.environment, "profile": channels.profile}


def observe(ue: Ue, link: Link, trial: Trial) -> tuple[Complex, Complex]:
    """The clean newest snapshot, and the window as the UE measures it. Every method meets the same noise."""
    window = ue.window(link, trial.snapshots)
    if trial.snr_db is None:
        return window[-1].copy(), window
    noise = np.random.default_rng(ue.number).standard_normal((*window.shape, 2), np.float32).view(np.complex64)
    return window[-1], window + noise[::-1, ..., 0] * math.sqrt(10 ** (-trial.snr_db / 10) / 2)


def _size(ue: Ue, report: Feedback) -> Row:
    return {"setting": report.setting, "ue": ue.number, "bits": report.bits}


def _channel_rows(channels: Channels, trial: Trial, method: Method) -> Iterator[Row]:
    for ue in channels.ues:
        truth, window = observe(ue, channels.link, trial)
        for report in method.reports(channels.link, window):
            yield _size(ue, report) | {
                "taps": report.taps,
                "width": report.width,
                "compression_ratio": report.numbers and report.numbers / (2 * truth.size),
                "nmse_db": quality.nmse_db(truth, report.rebuild()),
            }


def _precoder_rows(channels: Channels, trial: Trial, method: Method) -> Iterator[Row]:
    """At rank 1, the UEs of a group are also served together. A last group that is not full is served one by one."""
    rank = trial.rank or 1
    for group in channels.parts(channels.together):
        truths, windows = zip(*(observe(ue, group.link, trial) for ue in group.ues), strict=True)
        served = _Served(np.array(truths), rank)
        multi_user = rank == 1 and len(truths) == channels.together > 1
        for reports in zip(*(method.reports(group.link, window) for window in windows), strict=True):
            rebuilt = [report.rebuild() for report in reports]
            beams, similarities = served.beams(rebuilt, reports[0].is_precoder)
            for snr_db in trial.link_snrs_db:
                noise = 10 ** (-snr_db / 10)
                shared = served.rates_together(beams, noise) if multi_user else np.full(len(beams), np.nan)
                for index, (ue, report) in enumerate(zip(group.ues, reports, strict=True)):
                    alone = quality.spectral_efficiency(truths[index], Precoder(beams[index]), noise, "sic")
                    yield _size(ue, report) | {
                        "rank": rank,
                        "link_snr_db": snr_db,
                        "sgcs": float(similarities[index]),
                        "capacity": alone,
                        "sum_rate": float(shared.sum()),
                    }


class _Served:
    """The BS's side, the same for every method: it takes only directions from a report, and gains from an exact CQI."""

    def __init__(self, truths: Complex, rank: int) -> None:
        self.truths, self.rank = truths, rank
        self.subband = math.ceil(truths.shape[-1] / SGCS_SUBBANDS)
        self.present = eigenbeams(truths, self.subband, rank).gains > 0
        self.gains = np.sqrt(eigenbeams(truths, 1, 1).gains.mean(axis=(1, 2))).astype(np.float32)

    def beams(self, rebuilt: Sequence[Complex], are_precoders: bool) -> tuple[Complex, Floats]:
        """Each UE's precoder [ue, layer, port, subcarrier], and its mean SGCS on subbands."""
        group = np.array(rebuilt)
        each_tone, each_subband = (
            precoding.mrt(group, normalisation="layer", subband=size)
            if are_precoders
            else precoding.svd(group, normalisation="layer", subband=size, max_rank=self.rank)
            for size in (1, self.subband)
        )
        # A layer that the channel lacks has no right beam, and a codebook cannot leave it out: it is not scored.
        similarities = quality.sgcs(self.truths, each_subband).mean(axis=(1, 2), where=self.present)
        layers = np.maximum(each_tone.ranks, 1).astype(np.float32)[:, None, None]
        return each_tone.weights / np.sqrt(layers), similarities

    def rates_together(self, beams: Complex, noise: float) -> Floats:
        """Regularised zero forcing on each subcarrier at equal powers, and LMMSE receivers."""
        rows = beams.conj() * self.gains[:, None, None, None]
        return quality.user_rates(self.truths, precoding.rzf(rows, noise, normalisation="total"), noise)
