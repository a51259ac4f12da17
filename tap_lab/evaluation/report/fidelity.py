"""The sections on rebuilding the channel."""

import numpy as np
import pandas as pd

from tap_lab.evaluation.physics import ENERGY_SHARE
from tap_lab.evaluation.report import plots
from tap_lab.evaluation.report.averages import (
    CURVE,
    PLACE,
    READING_SIZES,
    UE,
    apart,
    as_sizes,
    bits_to_reach,
    frontier,
    least,
    mean_error,
    operating_points,
    pool_of,
    side_by_side,
    with_pool,
    within_budgets,
)
from tap_lab.evaluation.report.parts import Heading, Parts, Plot, Table
from tap_lab.evaluation.trials import FLOOR_DB, PAPER, PAPER_TAPS, SHIPPED, TARGET_DB

PAPER_FIGURES_DB = {"rt_uma": -21.2, "rt_inf": -29.8, "cdl_a": -35.7}
TAIL_BUDGET = 1024
POINTS_PER_OCTAVE = 2
TAILS = ["nmse_db", "linear_mean_db", "p90_db", "p95_db"]


def curves(rows: pd.DataFrame) -> pd.DataFrame:
    """The best operating points, thinned for plotting."""
    points = operating_points(rows)
    best = frontier(points, "bits", -points.nmse_db, CURVE)
    steps = np.floor(POINTS_PER_OCTAVE * np.log2(best.bits.clip(lower=1)))
    return plots.in_method_order(least(best.assign(step=steps), "nmse_db", [*CURVE, "step"]))


def by_taps(rows: pd.DataFrame) -> pd.DataFrame:
    """Each UE's report at each tap limit, with the finest quantiser."""
    return least(rows.dropna(subset="taps").astype({"taps": int}), "nmse_db", [*CURVE, *UE, "taps"])


def against_bits(rows: pd.DataFrame, budgets: tuple[int, ...]) -> Parts:
    yield Heading(
        "NMSE against bits",
        "NMSE is ‖H − Ĥ‖² / ‖H‖² over all antennas and the whole band, for one UE's newest snapshot. Means are of the "
        f"values in dB, each counted down to {FLOOR_DB:.0f} dB; the linear mean averages before taking the logarithm, "
        "as CsiNet's field does. Bits are the mean of those really sent. Either all UEs use one setting, or each takes "
        "its best report within a budget, and pays nothing to say which. TAP tracking and CsiNet-LSTM-UPA build on "
        "earlier reports; our other methods report one snapshot from nothing.",
    )
    for profile, group in apart(curves(rows)).groupby("profile", sort=False):
        yield Plot(f"Profile: {profile}", plots.curves(group, "bits", "nmse_db", "environment"))
    points = operating_points(rows)
    for mean, gain, name in ("mean", points.nmse_db, "target"), ("linear mean", points.linear_mean_db, "linear-target"):
        needed = plots.in_method_order(bits_to_reach(points, -gain, -TARGET_DB)).sort_values("profile", kind="stable")
        caption = f"Mean bits at which the {mean} reaches {TARGET_DB:.0f} dB"
        yield Table(caption, needed, f"bits-to-{name}", as_sizes(needed, ["profile", "method"]), READING_SIZES)
    yield from within_each_budget(rows, budgets, "nmse-against-bits")
    if len(fitting := within_budgets(rows, [TAIL_BUDGET])):
        yield Plot(f"Spread within a budget of {TAIL_BUDGET:,} bits", plots.histograms(fitting))


def within_each_budget(rows: pd.DataFrame, budgets: tuple[int, ...], name: str) -> Parts:
    budgeted = plots.in_method_order(mean_error(within_budgets(rows, budgets), [*CURVE, "budget"]))
    if len(budgeted):
        pooled = pool_of(budgeted).sort_values("profile", kind="stable")
        shown = side_by_side(pooled, ["profile", "method"], "budget", "linear_mean_db")
        shown = shown[["profile", "method", *sorted(pooled.budget.unique())]]
        yield Table(
            "Linear mean NMSE (dB) within each budget, all test UEs",
            budgeted[[*CURVE, "budget", "bits", *TAILS]],
            name,
            shown.rename(columns={budget: f"{budget:,} bits" for budget in budgets}),
            "The file adds the sizes really sent, the mean in dB and the tails, for each environment.",
        )


def as_csinet(rows: pd.DataFrame, budgets: tuple[int, ...]) -> Parts:
    yield Heading(
        "A row for your table",
        f"NMSE as CsiNet's field takes it, on {len(rows.drop_duplicates(UE)):,} samples: each sample's error over its "
        "power, within the angle-delay patch, averaged before the logarithm. A budget counts every bit of a report.",
    )
    yield from within_each_budget(rows, budgets, "csinet-nmse")


def against_size(rows: pd.DataFrame) -> Parts:
    yield Heading(
        "NMSE against taps, compression ratio and quantiser width",
        "The paper's measures of size. A compression ratio counts real numbers, not bits. TAP is charged for a whole "
        "matrix of taps × antennas here, although it sends far fewer numbers.",
    )
    tapped = by_taps(rows)
    if len(tapped):
        points = plots.in_method_order(mean_error(tapped, [*CURVE, "taps"]))
        yield Plot("Against taps, all test UEs", plots.curves(pool_of(points), "taps", "nmse_db"))
        at_paper_taps = points[points.taps == PAPER_TAPS].sort_values("profile", kind="stable")
        yield Table(
            f"Mean NMSE (dB) with {PAPER_TAPS} taps",
            side_by_side(at_paper_taps, ["profile", "method"], "environment", "nmse_db"),
            "nmse-at-20-taps",
        )
        yield Table("Mean and tails at each tap count", points[[*CURVE, "taps", *TAILS]], "nmse-against-taps")
        yield Plot(f"Spread with {PAPER_TAPS} taps", plots.histograms(tapped[tapped.taps == PAPER_TAPS]))

    sized = rows[rows.taps.notna() | rows.width.notna()]
    if sized.empty:
        return
    sized = sized.assign(
        compression_ratio=sized.groupby(["profile", "method", "setting"]).compression_ratio.transform("mean")
    )
    ratios = pool_of(mean_error(sized, [*CURVE, "compression_ratio", "setting"]))
    best = frontier(ratios, "compression_ratio", -ratios.nmse_db, CURVE)
    yield Plot("Against the compression ratio", plots.curves(best, "compression_ratio", "nmse_db"))
    widths = sized.dropna(subset="width")
    if len(widths):
        distance = np.abs(np.log(widths.compression_ratio / widths.profile.map(_ratio_at_paper_taps(sized))))
        nearest = widths[distance.fillna(0) == distance.groupby([widths.profile, widths.method]).transform("min")]
        points = pool_of(mean_error(nearest, [*CURVE, "width"]))
        if len(points):
            caption = f"Against the quantiser's width, at the size nearest to {PAPER_TAPS} taps"
            yield Plot(caption, plots.curves(points, "width", "nmse_db"))


def _ratio_at_paper_taps(sized: pd.DataFrame) -> "pd.Series[float]":
    return sized[sized.taps == PAPER_TAPS].groupby("profile").compression_ratio.max()


def against_the_paper(rows: pd.DataFrame) -> Parts:
    rows = rows[(rows.profile == "wide") & rows.environment.isin(PAPER_FIGURES_DB) & rows.method.isin([SHIPPED, PAPER])]
    if rows.taps.isna().all():
        return
    yield Heading(
        "Beside the paper's figures",
        "The paper's channels are not public, so the data differ: these are our own scenes of the same kinds, on its "
        "8×8 array and 1620 subcarriers. Its figures are at its best tap count.",
    )
    points = mean_error(by_taps(rows), [*CURVE, "taps"]).assign(paper_db=lambda t: t.environment.map(PAPER_FIGURES_DB))
    points = points.dropna(subset="paper_db")
    best = least(points[points.taps <= np.where(points.method == PAPER, 64, 48)], "nmse_db", CURVE)
    enough = points[points.nmse_db <= points.paper_db].groupby(CURVE).taps.min().rename("taps_to_match_paper")
    table = best.join(enough, on=CURVE)[["environment", "paper_db", "method", "taps", *TAILS, enough.name]]
    caption = "At the best tap count: up to 64 for the paper's method, and up to 48 for TAP as shipped"
    yield Table(caption, table.sort_values("environment", kind="stable"), "beside-the-paper")


def energy(rows: pd.DataFrame, paths: pd.DataFrame) -> Parts:
    tapped = by_taps(rows)
    tapped = tapped.assign(taps=tapped.taps.where(tapped.nmse_db <= 10 * np.log10(1 - ENERGY_SHARE), np.inf))
    needed = pd.concat([paths, least(tapped, "taps", [*CURVE, *UE])])
    if needed.empty:
        return
    yield Heading(
        f"Taps for {ENERGY_SHARE:.0%} of the energy",
        "True paths counts distinct delays, strongest first. A method needs fewer, since one tap holds all the paths "
        "that the band cannot tell apart. Methods are counted in the steps in which they were tried.",
    )
    groups = with_pool(needed).groupby([*PLACE, "method"], sort=False).taps
    counts = pd.DataFrame({name: groups.quantile(q, "higher") for name, q in (("median", 0.5), ("p90", 0.9))})
    table = counts.stack().rename_axis([*CURVE, "statistic"]).replace(np.inf, np.nan).rename("taps").reset_index()
    yield Table(
        "Taps; a dash if more than were tried",
        side_by_side(table, ["profile", "method", "statistic"], "environment", "taps"),
        "taps-for-energy",
    )


def delay_error(rows: pd.DataFrame) -> Parts:
    yield Heading(
        "The error from a delay offset",
        "Least squares can turn a path's phase but not its slope across the band B. One path, rebuilt from a delay "
        "that is off by Δτ, against the closed form.",
    )
    yield Plot("One path", plots.curves(rows, "offset_ns", "nmse_db"))
