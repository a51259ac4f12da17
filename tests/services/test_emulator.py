import json
import subprocess
import sys
from contextlib import ExitStack, closing

import numpy as np
import pytest

from tap_core import TapError, precoding, quality
from tap_core.calibration.flaws import Flaws, Radio
from tap_core.link.profiles import PROFILES
from tap_services import Reason
from tap_services.emulator.channels import Channels
from tap_services.emulator.loop import Emulator
from tap_services.emulator.settings import Scene
from tap_services.processes import read_metrics


@pytest.fixture
def play(connect):
    def play(reports=48, ues=4, **settings):
        scene = Scene(ues=ues, **{"radio": "ideal"} | settings)
        with closing(Emulator(scene, connect(PROFILES[scene.profile]))) as emulator:
            return emulator.play(reports)

    return play


@pytest.fixture
def small(client):
    """Makes an emulator on the small link."""
    with ExitStack() as emulators:
        yield lambda **settings: emulators.enter_context(closing(Emulator(Scene(ues=4, **settings), client)))


def play_on(emulator, rounds, **controls):
    """The scores of that many more rounds, under these controls."""
    emulator.change(**controls)
    emulator.end_round()
    emulator.scores.take_recent()
    emulator.play(emulator.scores.run.reports + rounds * emulator.scene.ues)
    return emulator.scores.take_recent()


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


def test_a_budget_that_the_updates_fit_keeps_the_link(small):
    emulator = small(radio="ideal", scenario="umi")
    assert play_on(emulator, 1).bits > 100
    assert play_on(emulator, 5).bits < 40
    limited = play_on(emulator, 2, max_bits=40)
    assert limited.nmse_db < -19
    assert limited.refused == {}


def test_calibration_brings_a_raw_radios_bits_down_and_ends_with_that_radio(small):
    emulator = small(track=False)
    before = play_on(emulator, 25)
    assert emulator.summary().calibration is None
    after = play_on(emulator, 5)
    assert after.bits < before.bits / 2
    assert max(before.nmse_db, after.nmse_db) < -19
    assert emulator.summary().calibrated_bits == after.bits
    assert emulator.summary().calibration.startswith("Calibrated")

    ideal = play_on(emulator, 5, radio="ideal")
    assert (ideal.calibrated_bits, ideal.refused) == (None, {})
    assert ideal.bits < 1.1 * after.bits


def test_a_change_that_the_encoder_would_refuse_is_refused_at_once(small):
    emulator = small(method="taps")
    with pytest.raises(TapError, match="cannot track"):
        emulator.change(track=True)
    assert play_on(emulator, 1).refused == {}


def test_the_beam_is_drawn_as_it_leaves_the_antennas(small):
    ideal = small(radio="ideal", scenario="umi").play_cell(range(4)).frame
    radio = Radio(ideal.link, Flaws(phase_deg=360, delay_s=5e-9))
    undone = precoding.svd(radio(ideal.truth), normalisation="total", noise_var=0.01)
    flawed = ideal._replace(radio=radio, perfect_precoder=undone)
    assert flawed.curves()["perfect_beam_db"] == pytest.approx(ideal.curves()["perfect_beam_db"], abs=0.1)


def test_paths_come_and_go_smoothly(link):
    steady, blocked = (Channels("umi", link, 1, 0, blockage) for blockage in (0, 0.25))
    way_m = np.arange(0, 8, 0.01)
    apart = np.array([quality.nmse(steady.channel(0, m), blocked.channel(0, m)) for m in way_m])
    assert apart.min() < 0.05
    assert apart.max() > 0.5
    assert np.abs(np.diff(np.sqrt(apart))).max() < 0.15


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


def test_a_prediction_between_snapshots_vouches_for_its_target(small, services):
    def missed():
        return sum(count for name, count in read_metrics(services[0].url).items() if "missed_targets" in name)

    emulator = small(radio="ideal", scenario="umi", predict=True, delay_ms=2, target_nmse_db=-10)
    play_on(emulator, 4)
    before = missed()
    assert play_on(emulator, 2).nmse_db < -10
    assert missed() == before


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
