"""The study's conditions, and one method's SGCS under one of them."""

from dataclasses import dataclass

import numpy as np

from tap_core.codec import Ends
from tap_lab.baselines.method import CannotRun
from tap_lab.baselines.swept import Swept, label
from tap_lab.evaluation.channels import Channels, Ue
from tap_lab.evaluation.measures import labels, with_noise
from tap_lab.evaluation.similarity import Similarity, columns
from tap_lab.evaluation.sweep import Outcome, Row

WINDOW = 8
TRACKED_REPORTS = 6


@dataclass(frozen=True)
class Condition:
    """Times are in intervals between snapshots."""

    name: str
    snr_db: float | None = None
    """Of the UE's estimates. If None, the UE has one exact snapshot, and knows that it is exact."""
    delay: int = 0
    """From the newest snapshot to the report's first use."""
    period: int = 1
    """Between reports. A report is scored at each of these times."""

    @property
    def window(self) -> int:
        return 1 if self.snr_db is None else WINDOW


def measure(channels: Channels, condition: Condition, rank: int, method: Swept) -> Outcome:
    common = labels(channels, condition.name) | {"method": method.name, "rank": rank}
    try:
        return Outcome([common | row for ue in channels.ues for row in _rows(channels, ue, condition, rank, method)])
    except CannotRun as reason:
        return Outcome([common | {"left_out": str(reason)}])


def _rows(channels: Channels, ue: Ue, condition: Condition, rank: int, method: Swept) -> list[Row]:
    suited = [(options, ends) for options, ends in method.ends(channels.link) if ends.layers in (None, rank)]
    if not suited:
        raise CannotRun(f"none of its settings has {rank} layers")
    tracks = any(ends.track for _, ends in suited)
    if tracks and channels.snapshots == 1:
        raise CannotRun("it needs several snapshots of a UE, and these channels have one")
    future = condition.delay + condition.period - 1
    past = condition.window + (TRACKED_REPORTS - 1) * condition.period * tracks
    h = ue.window(channels.link, past + future)
    seen = (h if condition.snr_db is None else with_noise(ue, h, condition.snr_db))[:past]
    truths = [Similarity(channels.link, truth, rank) for truth in h[-condition.period :]]

    def row(ends: Ends) -> Row:
        # A report for one time serves its period best if that time is the middle.
        ahead = condition.delay + (0 if ends.horizon else (condition.period - 1) / 2)
        noise_var = 0.0 if condition.snr_db is None else None
        stops = range(condition.window if ends.track else past, past + 1, condition.period)
        sent, sizes = zip(
            *(ends.encode(seen[stop - condition.window : stop], noise_var, ahead) for stop in stops), strict=True
        )
        for report in sent[:-1]:
            ends.decode(report)
        rebuilt = ends.over_time(sent[-1], range(condition.period))
        scores = [truth.layers(rows, ends.ordered) for truth, rows in zip(truths, rebuilt, strict=True)]
        return {
            "ue": ue.number,
            "time": ue.time,
            "bits": np.mean(sizes[1:] or sizes),
            **columns(np.mean(scores, axis=0)),
        }

    return [{"setting": label(options)} | row(ends) for options, ends in suited]
