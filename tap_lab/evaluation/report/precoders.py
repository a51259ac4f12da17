"""The sections on what a BS achieves with the reports."""

import pandas as pd

from tap_lab.evaluation.report import plots
from tap_lab.evaluation.report.averages import (
    CURVE,
    PLACE,
    READING_SIZES,
    apart,
    as_sizes,
    bits_to_reach,
    frontier,
    pool_of,
    with_pool,
)
from tap_lab.evaluation.report.parts import Heading, Panel, Parts, Plot, Table
from tap_lab.evaluation.trials import SMALL_REPORT_BITS

PERFECT = "Perfect CSI"
GOAL_PERCENT = 95


def _measures(rows: pd.DataFrame) -> list[str]:
    return ["bits", "sum_rate", "capacity", *rows.filter(regex=r"^sgcs(_\d)?$")]


def settings(rows: pd.DataFrame) -> pd.DataFrame:
    """The means for each setting, with rates also as a percentage of perfect CSI's."""
    conditions = [*PLACE, "rank", "link_snr_db"]
    means = with_pool(rows).groupby([*conditions, "method", "setting"], sort=False)[_measures(rows)].mean()
    means = means.reset_index()
    perfect = means[conditions].merge(means[means.method == PERFECT], how="left")
    shares = {f"{rate}_share": 100 * means[rate] / perfect[rate] for rate in ("sum_rate", "capacity")}
    return plots.in_method_order(means.assign(**shares).astype({"rank": int}))


def best_for(points: pd.DataFrame, measure: str) -> pd.DataFrame:
    points = points.dropna(subset=["bits", measure])
    return frontier(points, "bits", points[measure], [*CURVE, "rank"])


def _by_rank(points: pd.DataFrame, x: str, y: str) -> list[Panel]:
    points = points.dropna(subset=y).sort_values("rank", kind="stable")
    return plots.curves(points.assign(panel="Rank " + points["rank"].astype(str)), x, y, "panel")


def against_bits(rows: pd.DataFrame) -> Parts:
    yield Heading(
        "Precoding against bits",
        "Each UE reports its exact channel, and has a mean gain of 1 for each pair of antennas. The BS sends power 1 "
        "at 10 dB over the noise, with a precoder for 2 resource blocks. Together, 4 UEs of one cell get a layer each, "
        "by regularised zero forcing, and receive by LMMSE. A curve joins the best of a method's settings, each used "
        "by every UE; bits are means, without RI or CQI. SGCS is taken for each layer on the smaller of TS 38.214's "
        "two subband sizes, and a layer that a channel lacks is not scored. The Type II codebooks are searched both "
        "for power and for SGCS.",
    )
    points = settings(rows)
    together = best_for(points, "sum_rate_share")
    if len(together):
        yield Plot("Sum rate", plots.curves(apart(together), "bits", "sum_rate_share", "environment"))
        needed = plots.in_method_order(bits_to_reach(together, together.sum_rate_share, GOAL_PERCENT))
        caption = f"Mean bits for {GOAL_PERCENT}% of perfect CSI's sum rate"
        yield Table(caption, needed, "bits-to-sum-rate", as_sizes(needed, ["method"]), READING_SIZES)
    yield Plot(
        "Single-user capacity, all test UEs",
        _by_rank(pool_of(best_for(points, "capacity_share")), "bits", "capacity_share"),
    )
    best = pool_of(best_for(points, "sgcs"))
    yield Plot("SGCS, the mean of the layers, all test UEs", _by_rank(best, "bits", "sgcs"))
    highest = best[best["rank"] == best["rank"].max()]
    if len(highest) and (rank := int(highest["rank"].max())) > 1:
        layers = [highest.assign(sgcs=highest[f"sgcs_{n}"], panel=f"Layer {n}") for n in range(1, rank + 1)]
        yield Plot(f"SGCS of each layer at rank {rank}", plots.curves(pd.concat(layers), "bits", "sgcs", "panel"))
    yield Table("Every setting", points.drop(columns="link_snr_db"), "precoding-against-bits")


def against_snr(rows: pd.DataFrame) -> Parts:
    yield Heading(
        "Precoding against SNR",
        f"TAP has {SMALL_REPORT_BITS} bits at rank 1 and twice that above, about as eType II with paramCombination 6 "
        "and R = 2. The paper's method has 20 taps of 6 bits. The table gives each method's bits.",
    )
    points = pool_of(settings(rows))
    yield Plot("Single-user capacity", _by_rank(points, "link_snr_db", "capacity"))
    yield Plot("Sum rate", _by_rank(points, "link_snr_db", "sum_rate"))
    yield Table("All test UEs", points[["rank", "method", "link_snr_db", *_measures(points)]], "precoding-against-snr")
