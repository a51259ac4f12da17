import json
import subprocess
import sys
from contextlib import closing

import pytest

from tap_core import TapError
from tap_core.link.profiles import PROFILES
from tap_services import Reason
from tap_services.emulator.loop import Emulator
from tap_services.emulator.settings import Scene


@pytest.fixture
def play(connect):
    def play(reports=48, ues=4, **settings):
        scene = Scene(ues=ues, **settings)
        with closing(Emulator(scene, connect(PROFILES[scene.profile]))) as emulator:
            return emulator.play(reports)

    return play


def share(summary, users):
    return summary.spectral_efficiency[users]["feedback"] / summary.spectral_efficiency[users]["perfect"]


@pytest.mark.parametrize(
    "settings", [{"scenario": "uma"}, {"scenario": "umi", "profile": "wide"}, {"scenario": "inf", "method": "taps"}]
)
def test_feedback_meets_its_target_and_nears_perfect_csi(play, settings):
    summary = play(22, **settings)
    assert (summary.reports, summary.lost, summary.refused) == (22, 0, {})
    assert -24 < summary.nmse_db < -19
    assert 0.9 < share(summary, "single_user") < 1.001
    assert 0.4 < share(summary, "multi_user") < 1


def test_a_seed_fixes_everything_but_the_latency(play):
    first, again, other = (
        play(loss=0.2, seed=seed).model_dump(exclude={"latency_ms", "latency_p99_ms"}) for seed in (1, 1, 2)
    )
    assert first == again != other
    assert 0 < first["refused"][Reason.TRACKING_LOST] <= first["lost"]
    assert first["nmse_db"] < -19


def test_a_budget_holds_and_costs_accuracy(play):
    starved = play(max_bits=64)
    assert starved.bits <= 64
    assert starved.nmse_db > -15


def test_precoder_reports_are_scored_by_the_power_they_lose(play):
    summary = play(layers=1, max_bits=300)
    assert summary.nmse_db < -8
    assert share(summary, "single_user") > 0.95


def test_delay_costs_rate_and_prediction_wins_some_back(play):
    moving = {"speed_kmh": 30, "window": 8, "reports": 96, "scenario": "umi"}
    fresh, stale, predicted = (
        play(**moving, **late).spectral_efficiency["multi_user"]["feedback"]
        for late in ({}, {"delay_ms": 5}, {"delay_ms": 5, "predict": True})
    )
    assert stale < fresh
    assert stale < predicted


def test_with_every_report_lost_nothing_is_served(play):
    summary = play(8, loss=1)
    assert (summary.lost, summary.nmse_db, share(summary, "single_user"), share(summary, "multi_user")) == (
        8,
        None,
        0,
        0,
    )


def test_bad_encoder_options_are_refused(play):
    with pytest.raises(TapError, match="layers"):
        play(layers=99)


def test_the_demo_prints_one_json_object(tmp_path):
    command = [sys.executable, "-m", "tap_cli", "demo", "--reports", "30", "--json"]
    summary = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert summary["reports"] == 30
    assert summary["nmse_db"] < -19
    assert summary["bits"] > 0
    assert summary["latency_ms"] > 0
