"""The report's opening: who wins at a few sizes, by how much, and on how many UEs."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tap_lab.evaluation.report.averages import UE, envelope
from tap_lab.evaluation.report.parts import Heading, Parts, Table
from tap_lab.evaluation.trials import BEST, FLOOR_DB, SHIPPED, TRACKED


class Measure(NamedTuple):
    name: str
    sizes: Sequence[int]
    sign: int
    """1 if more is better, and otherwise −1."""
    form: str


NMSE = Measure("NMSE", (128, 512, 2048), -1, "{:.1f}\N{NO-BREAK SPACE}dB")
SGCS = Measure("SGCS at rank 1", (64, 128, 256), 1, "{:.3f}")
COLUMNS = ["measure", "profile", "size", "winner", "winner_score", "loser", "loser_score", "ues_won", "ues"]


def who_wins(channel: pd.DataFrame, served: pd.DataFrame) -> Parts:
    contests = [(NMSE, channel.assign(score=channel.nmse_db.clip(lower=FLOOR_DB)))]
    if len(served):
        contests.append((SGCS, served[served["rank"] == 1].assign(score=served.sgcs)))
    duels = [
        (measure, duel)
        for measure, rows in contests
        for profile, group in rows.dropna(subset="bits").groupby("profile", sort=False)
        for duel in _duels(group, measure, str(profile))
    ]
    if not duels:
        return
    yield Heading(
        "Who wins",
        "TAP at its defaults, against the best of the rivals that have so small a report, and against any codec of "
        "yours. Each UE spends the same mean bits on each method, shared between that method's best settings for it.",
    )
    table = pd.DataFrame([duel for _, duel in duels], columns=COLUMNS)
    yield Table("At equal bits", table, "who-wins", pd.DataFrame(_in_words(*duel) for duel in duels))


def _duels(rows: pd.DataFrame, measure: Measure, profile: str) -> Iterator[dict[str, Any]]:
    def at_each_size(reports: pd.DataFrame) -> "pd.Series[float]":
        bits, gains = envelope(reports.bits, measure.sign * reports.score)
        return pd.Series(np.interp(measure.sizes, bits, gains, left=np.nan), measure.sizes)

    rows = rows[~rows.method.isin([BEST, TRACKED])]
    gains = rows.groupby(["method", "environment", *UE])[["bits", "score"]].apply(at_each_size)
    for size in gains:
        ues = gains[size].unstack("method").dropna(axis="columns")
        means = ues.mean().sort_values(ascending=False)
        rivals = [name for name in means.index if name != SHIPPED] if SHIPPED in means else []
        for rival in dict.fromkeys([*rivals[:1], *(name for name in rivals if name.endswith("(yours)"))]):
            winner, loser = (SHIPPED, rival) if means[SHIPPED] > means[rival] else (rival, SHIPPED)
            scores = (winner, measure.sign * means[winner], loser, measure.sign * means[loser])
            counts = int(np.sum(ues[winner] > ues[loser])), len(ues)
            yield dict(zip(COLUMNS, (measure.name, profile, size, *scores, *counts), strict=True))


def _in_words(measure: Measure, duel: dict[str, Any]) -> dict[str, str]:
    def number(value: float) -> str:
        return measure.form.format(value).replace("-", "−")

    lead = number(abs(duel["winner_score"] - duel["loser_score"]))
    return {
        "contest": f"{measure.name}, {duel['profile']}, {duel['size']:,} bits",
        "result": f"{duel['winner']} beats {duel['loser']} by {lead} "
        f"({number(duel['winner_score'])} against {number(duel['loser_score'])})",
        "ues_won": f"{duel['ues_won']} of {duel['ues']}",
    }
