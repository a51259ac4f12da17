"""The study's page."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from tap_lab.baselines.transformer import Training
from tap_lab.evaluation.channels import STEP_S
from tap_lab.evaluation.report import names, plots, summary
from tap_lab.evaluation.report.averages import ALL, UE, envelope, frontier, pool_of, side_by_side, with_pool
from tap_lab.evaluation.report.page import reasons, write_rows
from tap_lab.evaluation.report.parts import Heading, Parts, Plot, Table
from tap_lab.evaluation.report.writing import write_page
from tap_lab.evaluation.sweep import Row
from tap_lab.evaluation.trials import ETYPE2, TRANSFORMER
from tap_lab.study.measure import TRACKED_REPORTS, Condition

CONTEST = ["experiment", "rank"]
HOW = (
    "All UEs use one setting of a method. Where a payload lies between two settings, reports are shared between them. "
    "Bits are means, without RI or CQI. SGCS is taken for each layer on subbands of 4 resource blocks."
)


def write_report(
    rows: Sequence[Row],
    conditions: Sequence[Condition],
    payloads: Sequence[int],
    training: Training | None,
    notes: Sequence[str],
    folder: Path,
) -> Path:
    table, left_out = write_rows(rows, folder)
    table = table.astype({"rank": int})
    scores = pd.concat(_at_payloads(group, payloads) for _, group in table.groupby([*CONTEST, "method"], sort=False))
    parts = [*_who_wins(scores)]
    for condition in conditions:
        parts += _section(condition, *(frame[frame.experiment == condition.name] for frame in (table, scores)))
    parts += [*(_learning(training) if training else ()), *reasons(left_out), *names.glossary(table.method)]
    unfinished = training is not None and not training.flat
    warning = "The transformer's training was stopped before its held-out curve was flat, so it can do better."
    return write_page("CSI compression, as TR 38.843 measures it", warning * unfinished, parts, notes, folder)


def _at_payloads(rows: pd.DataFrame, payloads: Sequence[int]) -> pd.DataFrame:
    """One method's SGCS for each UE, with the shares of two settings that give the best mean at each payload."""
    means, layers = rows.groupby("setting")[["bits", "sgcs"]].mean(), list(rows.filter(regex=r"^sgcs(_\d)?$"))
    sizes, _ = envelope(means.bits, means.sgcs)
    corners = [means.sgcs[means.bits == size].idxmax() for size in sizes]
    each_ue = rows.set_index(["setting", *CONTEST, "method", "environment", *UE])[layers]
    mixed = []
    for payload in payloads:
        bits = payload * rows["rank"].iloc[0]
        shares = [np.interp(bits, sizes, one, left=np.nan) for one in np.eye(len(sizes))]
        parts = [share * each_ue.loc[setting] for share, setting in zip(shares, corners, strict=True)]
        mixed.append(sum(parts[1:], parts[0]).assign(payload=payload))
    return pd.concat(mixed).reset_index()


def _who_wins(scores: pd.DataFrame) -> Parts:
    duels = [
        duel
        for (condition, rank), group in scores.groupby(CONTEST, sort=False)
        for duel in summary.duels(
            group.assign(size=group.payload * rank).pivot(
                index=["method", "environment", *UE], columns="size", values="sgcs"
            ),
            summary.SGCS._replace(name=f"SGCS at rank {rank}"),
            str(condition),
        )
    ]
    yield from summary.opening(duels, HOW)


def _section(condition: Condition, rows: pd.DataFrame, scores: pd.DataFrame) -> Parts:
    yield Heading(condition.name.capitalize(), _described(condition))
    curve = ["environment", "rank", "method"]
    means = pool_of(with_pool(rows).groupby([*curve, "setting"])[["bits", "sgcs"]].mean().reset_index())
    best = frontier(means, "bits", means.sgcs, curve).assign(panel=lambda table: "Rank " + table["rank"].astype(str))
    name = condition.name.replace(" ", "-")
    yield Plot("SGCS against bits", plots.curves(best, "bits", "sgcs", "panel"), name)

    layers = list(scores.filter(regex="^sgcs"))
    table = with_pool(scores).groupby([*curve, "payload"], sort=False)[layers].mean().reset_index()
    table = plots.in_method_order(table).sort_values("rank", kind="stable")
    baseline = table[["environment", "rank", "payload"]].merge(table[table.method == ETYPE2], how="left").sgcs
    table["gain_percent"] = 100 * (table.sgcs / baseline.to_numpy() - 1)
    pooled = table[table.environment == ALL]
    gains = pooled.gain_percent.map(" ({:+.1f}%)".format).where(
        pooled.gain_percent.notna() & (pooled.method != ETYPE2), ""
    )
    cells = (pooled.sgcs.map("{:.3f}".format) + gains.str.replace("-", "−")).where(pooled.sgcs.notna())
    shown = side_by_side(
        pooled.assign(cell=cells, size=pooled.payload.map("{} bits".format)), curve[1:], "size", "cell"
    )
    note = "A dash marks a method with no report so small. The file adds each layer, and the UEs of each speed."
    yield Table("SGCS at each payload for a layer, and the gain over eType II", table, name, shown, note)


def _described(condition: Condition) -> str:
    tracking = f" A method that tracks sends {TRACKED_REPORTS} reports, and is scored on the last."
    if condition.snr_db is None:
        return f"The UE has one exact snapshot, and the report is scored against it.{tracking}"
    step_ms = 1e3 * STEP_S
    times = ", ".join(f"{step_ms * (condition.delay + later):g}" for later in range(condition.period))
    return (
        f"The UE has {condition.window} estimates at an SNR of {condition.snr_db:g} dB, which it is not told, and "
        f"reports every {step_ms * condition.period:g} ms. A report is scored against the true channel {times} ms "
        f"after the newest estimate. eType II reports that estimate; our other methods predict.{tracking}"
    )


def _learning(training: Training) -> Parts:
    curve = pd.DataFrame(training.curve)
    yield Heading(
        "The transformer's training",
        f"It ran for {curve.step.max():,} steps, in {curve.cpu_s.max() / 60:,.1f} minutes of processor time, and its "
        f"held-out curve is {'flat' if training.flat else 'not yet flat'}. SGCS is the mean over layers and payloads. "
        "Step 0 is what its linear experts reach alone.",
    )
    points = curve.assign(sgcs=curve.held_out_sgcs, method=TRANSFORMER)
    yield Plot("Held-out SGCS", plots.curves(points, "step", "sgcs", "method"), "learning-curve")
    yield Table("Every check", curve, "learning-curve")
