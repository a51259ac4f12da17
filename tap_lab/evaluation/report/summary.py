"""The report's opening: who wins at a few sizes, by how much, and on how many UEs."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import t as student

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


class Duel(NamedTuple):
    measure: Measure
    setting: str
    """The link or the condition."""
    size: int
    winner: str
    winner_score: float
    loser: str
    loser_score: float
    margin: float
    """Half the 95% confidence interval of the mean lead, over the UEs."""
    ues_won: int
    ues: int

    def in_words(self) -> dict[str, str]:
        scores = abs(self.winner_score - self.loser_score), self.margin, self.winner_score, self.loser_score
        lead, margin, high, low = (self.measure.form.format(score).replace("-", "−") for score in scores)
        verdict = "beats" if scores[0] > self.margin else "may lead"
        return {
            "contest": f"{self.measure.name}, {self.setting}, {self.size:,} bits",
            "result": f"{self.winner} {verdict} {self.loser} by {lead} ± {margin} ({high} against {low})",
            "ues_won": f"{self.ues_won} of {self.ues}",
        }


def who_wins(channel: pd.DataFrame, served: pd.DataFrame) -> Parts:
    contests = [(NMSE, channel.assign(score=channel.nmse_db.clip(lower=FLOOR_DB)))]
    if len(served):
        contests.append((SGCS, served[served["rank"] == 1].assign(score=served.sgcs)))
    found = [
        duel
        for measure, rows in contests
        for profile, group in rows.dropna(subset="bits").groupby("profile", sort=False)
        for duel in duels(_each_ue(group, measure), measure, str(profile))
    ]
    yield from opening(found, "Each UE spends the same mean bits on each method, shared between its best settings.")


def opening(found: list[Duel], how: str) -> Parts:
    if found:
        rivals = (
            "TAP at its defaults, against the best rival that has so small a report, and against any codec of yours."
        )
        yield Heading("Who wins", f"{rivals} {how} “±” gives a 95% confidence interval over the UEs.")
        table = pd.DataFrame(found).assign(measure=[duel.measure.name for duel in found])
        yield Table("At equal bits", table, "who-wins", pd.DataFrame(duel.in_words() for duel in found))


def _each_ue(rows: pd.DataFrame, measure: Measure) -> pd.DataFrame:
    def at_each_size(reports: pd.DataFrame) -> "pd.Series[float]":
        bits, gains = envelope(reports.bits, measure.sign * reports.score)
        return pd.Series(np.interp(measure.sizes, bits, gains, left=np.nan), measure.sizes)

    return rows.groupby(["method", "environment", *UE])[["bits", "score"]].apply(at_each_size)


def duels(gains: pd.DataFrame, measure: Measure, setting: str) -> Iterator[Duel]:
    """`gains` has a row for each method and UE, and a column for each size. More is better."""
    for size in gains:
        ues = gains[size].unstack("method").dropna(axis="columns")
        means = ues.mean().sort_values(ascending=False)
        rivals = [name for name in means.index if name not in (SHIPPED, BEST, TRACKED)] if SHIPPED in means else []
        for rival in dict.fromkeys([*rivals[:1], *(name for name in rivals if name.endswith("(yours)"))]):
            winner, loser = (SHIPPED, rival) if means[SHIPPED] > means[rival] else (rival, SHIPPED)
            scores = winner, measure.sign * means[winner], loser, measure.sign * means[loser]
            leads = ues[winner] - ues[loser]
            margin = student.ppf(0.975, len(leads) - 1) * leads.sem()
            yield Duel(measure, setting, size, *scores, margin, int(np.sum(leads > 0)), len(ues))
