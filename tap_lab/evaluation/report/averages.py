"""How rows are averaged and compared. Each function takes and returns a table with named columns."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tap_core.arrays import Floats
from tap_lab.evaluation.trials import FLOOR_DB

PLACE = ["profile", "environment"]
CURVE = [*PLACE, "method"]
UE = ["ue", "time"]
"""Within an environment, these name one test window."""
ALL = "all"
READING_SIZES = (
    "Between two measured sizes, reports are shared between them. "
    "“≤” marks a method whose smallest report is already past the goal, and a dash one that never gets there."
)


def with_pool(rows: pd.DataFrame) -> pd.DataFrame:
    """Adds the environment "all", in which every UE counts once."""
    return pd.concat([rows.assign(environment=ALL), rows], ignore_index=True)


def apart(table: pd.DataFrame) -> pd.DataFrame:
    return table[table.environment != ALL]


def pool_of(table: pd.DataFrame) -> pd.DataFrame:
    return table[table.environment == ALL]


def mean_error(rows: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """The mean of each UE's NMSE in dB, counted down to `FLOOR_DB`, with its tail and the mean taken linearly."""
    rows = with_pool(rows).assign(linear=lambda rows: 10 ** (rows.nmse_db / 10))
    groups = rows.assign(floored=rows.nmse_db.clip(lower=FLOOR_DB)).groupby(list(by), sort=False)
    columns = {
        "nmse_db": groups.floored.mean(),
        "linear_mean_db": 10 * np.log10(groups.linear.mean()),
        "p90_db": groups.floored.quantile(0.9),
        "p95_db": groups.floored.quantile(0.95),
        "bits": groups.bits.mean(),
    }
    return pd.DataFrame(columns).reset_index()


def least(rows: pd.DataFrame, column: str, by: Sequence[str]) -> pd.DataFrame:
    """The row with the least `column` in each group."""
    return rows.loc[rows.groupby(list(by), sort=False)[column].idxmin()]


def within_budgets(rows: pd.DataFrame, budgets: Sequence[int]) -> pd.DataFrame:
    """Each UE's best report within each budget.

    A method appears once every UE has a report that fits, and up to the first budget that holds its largest report.
    """
    method = [rows.profile, rows.method]
    smallest = rows.groupby([*CURVE, *UE]).bits.transform("min").groupby(method).transform("max")
    largest = rows.bits.groupby(method).transform("max")
    fitting = {
        budget: rows[(rows.bits <= budget) & (smallest <= budget) & (largest > before)]
        for before, budget in zip((0, *budgets), budgets, strict=False)
    }
    best = [least(part, "nmse_db", [*CURVE, *UE]).assign(budget=budget) for budget, part in fitting.items()]
    return pd.concat(best, ignore_index=True)


def operating_points(rows: pd.DataFrame) -> pd.DataFrame:
    """The mean `bits` that are really sent, and the mean errors, in every way in which a method can be run.

    Either all UEs use one setting, or each takes its best report within a budget, which may be any number of bits.
    """
    sent = with_pool(rows.assign(source=rows.environment, linear=10 ** (rows.nmse_db / 10)))
    sent = sent.assign(nmse_db=sent.nmse_db.clip(lower=FLOOR_DB))
    means, each_ue = ["bits", "nmse_db", "linear"], [*CURVE, "source", *UE]
    ues = sent.drop_duplicates(each_ue).groupby(CURVE).size().rename("ues")
    by_setting = sent.groupby([*CURVE, "setting"], sort=False)[means]
    fixed = by_setting.mean().assign(served=by_setting.size()).reset_index()

    # As the budget grows, one UE after another moves to a better report, and the sums change by the difference.
    better = frontier(sent, "bits", -sent.linear, each_ue).sort_values("bits", kind="stable")
    changes = better.groupby(each_ue)[means].diff()
    changes = changes.fillna(better[means]).assign(served=changes.bits.isna().astype(int))
    sums = changes.groupby([better[key] for key in CURVE]).cumsum()
    budgeted = better[CURVE].join(sums[means].div(sums.served, axis="index")).assign(served=sums.served)
    budgeted = budgeted[~better.duplicated([*CURVE, "bits"], keep="last")]

    points = pd.concat([fixed, budgeted], ignore_index=True).join(ues, on=CURVE).query("served == ues")
    return points[[*CURVE, "bits", "nmse_db"]].assign(linear_mean_db=10 * np.log10(points.linear.clip(lower=1e-15)))


def frontier(points: pd.DataFrame, cost: str, gain: "pd.Series[float]", by: Sequence[str]) -> pd.DataFrame:
    """The points of each group that gain more than every cheaper one."""
    ordered = points.assign(gain=gain).sort_values([cost, "gain"], ascending=[True, False])
    groups = [ordered[key] for key in by]
    best_before = ordered.gain.groupby(groups).cummax().groupby(groups).shift(fill_value=-np.inf)
    return points[(ordered.gain > best_before).loc[points.index]]


def envelope(bits: "pd.Series[float]", gains: "pd.Series[float]") -> tuple[Floats, Floats]:
    """The corners of the most gain for each mean size. Both increase.

    A point on the line between two corners is reached by using each for a share of the reports. So a method is not
    charged for the gaps between the settings that were tried, and is credited with nothing that it cannot do.
    """
    corners: list[tuple[float, float]] = []
    for size, gain in sorted(zip(bits, gains, strict=True), key=lambda point: (point[0], -point[1])):
        if corners and gain <= corners[-1][1]:
            continue
        while len(corners) > 1:
            (size_a, gain_a), (size_b, gain_b) = corners[-2:]
            if (gain_b - gain_a) * (size - size_a) > (gain - gain_a) * (size_b - size_a):
                break
            corners.pop()
        corners.append((size, gain))
    sizes, best = np.array(corners).T
    return sizes, best


def bits_to_reach(points: pd.DataFrame, gain: "pd.Series[float]", goal: float) -> pd.DataFrame:
    """The mean `bits` at which each curve's envelope reaches `goal`; NaN if it never does.

    `at_most` marks a curve whose smallest report is already past the goal.
    """
    crossings = []
    for curve, group in points.groupby(CURVE, sort=False):
        bits, gains = envelope(group.bits, gain[group.index])
        crossings.append((*curve, np.interp(goal, gains, bits, right=np.nan), gains[0] > goal))
    return pd.DataFrame(crossings, columns=[*CURVE, "bits", "at_most"])


def as_sizes(needed: pd.DataFrame, rows: Sequence[str]) -> pd.DataFrame:
    """`bits_to_reach`'s table for reading, with a column for each environment."""
    sizes = needed.at_most.map({True: "≤ ", False: ""}) + needed.bits.map("{:,.0f}".format)
    return side_by_side(needed.assign(size=sizes.where(needed.bits.notna())), rows, "environment", "size")


def side_by_side(table: pd.DataFrame, rows: Sequence[str], columns: str, values: str) -> pd.DataFrame:
    """One column for each value of `columns`. Both directions keep the order in which their values first appear."""
    spread = table.pivot(index=list(rows), columns=columns, values=values).reset_index()
    return table[list(rows)].drop_duplicates().merge(spread)[[*rows, *table[columns].unique()]]
