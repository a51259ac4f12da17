import numpy as np
import pandas as pd
import pytest

from tap_lab.evaluation.report import averages


def table(**columns):
    return pd.DataFrame({"profile": "nr", "environment": "room", "method": "OMP", "time": 0, **columns})


def test_means_are_in_decibels_down_to_the_floor_and_also_linear():
    means, _ = averages.mean_error(table(nmse_db=[-10.0, -90.0], bits=[8, 16]), averages.CURVE).itertuples()
    assert (means.environment, means.nmse_db, means.p90_db) == ("all", -30, -14)
    assert means.linear_mean_db == pytest.approx(-13.01, abs=0.01)


def test_each_ue_takes_its_best_report_and_none_is_dropped_from_a_mean():
    rows = table(ue=[0, 0, 0, 1, 1], bits=[50, 90, 120, 70, 110], nmse_db=[-5.0, -4, -9, -3, -8])
    best = averages.within_budgets(rows, [64, 100, 128])
    assert best[["budget", "nmse_db"]].to_numpy().tolist() == [[100, -5], [100, -3], [128, -9], [128, -8]]


def test_a_method_stays_until_a_budget_holds_its_largest_report():
    rows = table(ue=[0, 0], bits=[900, 4200], nmse_db=[-9.0, -26])
    assert averages.within_budgets(rows, [1024, 4096, 16384, 65536]).nmse_db.tolist() == [-9, -9, -26]


def test_operating_points_are_the_settings_and_every_budget_at_their_real_sizes():
    rows = table(ue=[0, 0, 1, 1], setting=list("abab"), bits=[50.0, 90, 70, 200], nmse_db=[-5.0, -9, -3, -80])
    points = averages.pool_of(averages.operating_points(rows))
    assert set(zip(points.bits, points.nmse_db, strict=True)) == {(60, -4), (80, -6), (145, -29.5)}


@pytest.mark.parametrize(
    ("goal", "bits", "shown"), [(50, 100, "≤ 100"), (85, 100, "100"), (90, 250, "250"), (99, np.nan, np.nan)]
)
def test_a_goal_is_read_off_the_envelope_and_never_beyond_it(goal, bits, shown):
    points = table(bits=[400, 100, 300, 800], share=[95.0, 85, 86, 94])
    needed = averages.bits_to_reach(points, points.share, goal)
    assert needed.bits[0] == pytest.approx(bits, nan_ok=True)
    assert str(averages.as_sizes(needed, ["method"]).room[0]) == str(shown)
