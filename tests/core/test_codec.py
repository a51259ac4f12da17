"""One report at a time, through the public interface."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tap_core import Decoder, Encoder, Link, TapError, quality
from tap_core.delays import delaynet
from tap_core.link.profiles import NR

SMALL = Link(64, 720e3, rx=2, rows=2, cols=4)
UES = range(12)


def send(link, window, noise_var=None, truth=None, **options):
    """The report, and the NMSE in dB of what its bytes decode to."""
    report = Encoder(link, **options).encode(window, noise_var)
    return report, quality.nmse_db(window[-1] if truth is None else truth, Decoder(link).decode(bytes(report)))


def mean_bits(channels, link, **options):
    return np.exp(np.mean([np.log(send(link, channels.traced(link, ue), **options)[0].bits) for ue in UES]))


def test_separate_paths_come_back_at_their_delays(channels):
    delays_s, gains = np.array([-30e-9, 110e-9, 1500e-9]), channels.gaussian(np.random.default_rng(0), 3, 2, 2)
    h = channels.waves(NR, delays_s, [0.1, -0.33, 0.48], [0.02, 0.2, -0.1], gains)
    report, error = send(NR, h[None], target_nmse_db=-40)
    assert error < -40
    assert report.bits < 400
    assert np.sort(Decoder(NR).read(report).delays_s) == pytest.approx(delays_s, abs=0.2e-9)


@pytest.mark.parametrize("target", [-5, -20, -35, -55, -80])
def test_the_target_is_met_and_the_estimate_is_true(channels, target):
    for ue in UES[:6]:
        report, error = send(SMALL, channels.traced(SMALL, ue), 0, target_nmse_db=target)
        assert report.target_met
        assert error < target + 0.05
        assert report.nmse_db == pytest.approx(error, abs=0.2)


def test_more_bits_give_less_error_and_are_never_exceeded(channels):
    errors = []
    for budget in (32, 71, 128, 400, 1500):
        found = [send(NR, channels.traced(NR, ue), max_bits=budget) for ue in UES]
        assert max(report.bits for report, _ in found) <= budget
        errors.append(np.mean([error for _, error in found]))
    assert np.all(np.diff(errors) < -1)


def test_the_first_limit_reached_ends_the_report(channels):
    h = channels.traced(NR, 2)
    free = send(NR, h)[0]
    assert send(NR, h, target_nmse_db=-20, max_bits=100_000, max_taps=100)[0].bits == free.bits
    assert not send(NR, h, target_nmse_db=-20, max_bits=free.bits // 2)[0].target_met
    assert not send(NR, h, target_nmse_db=-20, max_taps=1)[0].target_met


@pytest.mark.parametrize("method", ["rays", "taps"])
def test_max_taps_bounds_the_rank(channels, method):
    report = Encoder(NR, max_taps=5, target_nmse_db=-50, method=method).encode(channels.traced(NR, 2))
    strengths = np.linalg.svd(Decoder(NR).decode(report).reshape(-1, 273).astype(complex), compute_uv=False)
    assert report.taps == 5
    assert strengths[5] < 1e-5 * strengths[0]


def test_each_step_saves_bits(channels):
    taps, rays, best = (mean_bits(channels, NR, **each) for each in ({"method": "taps"}, {}, {"effort": "best"}))
    assert best < rays < taps / 1.5


@pytest.mark.parametrize("method", ["rays", "taps"])
def test_the_search_starts_from_delaynets_proposals(channels, method, monkeypatch):
    def payloads(finder):
        return np.array([bytes(send(NR, channels.traced(NR, ue), method=method, finder=finder)[0]) for ue in UES])

    pursued, proposed = payloads("pursuit"), payloads("delaynet")
    monkeypatch.setattr(delaynet, "propose", lambda *_: np.zeros(0))
    assert (payloads("delaynet") == pursued).all()
    assert np.mean(proposed != pursued) > 0.5


@pytest.mark.parametrize("method", ["rays", "taps"])
def test_delaynet_is_as_good_a_start_as_pursuit(channels, method):
    assert mean_bits(channels, NR, method=method, finder="delaynet") < 1.3 * mean_bits(channels, NR, method=method)


def test_the_papers_method_has_a_fixed_size_and_a_true_estimate(channels):
    found = [send(NR, channels.traced(NR, ue), method="paper", max_taps=12, amplitude_bits=6) for ue in UES[:4]]
    assert len({report.bits for report, _ in found}) == 1
    assert [report.nmse_db for report, _ in found] == pytest.approx([error for _, error in found], abs=0.1)


@pytest.mark.parametrize("tones", [16, 32, 64])
def test_delaynet_finds_a_path_that_leaves_other_bins_exactly_empty(tones):
    link = Link(tones, 1e6, cols=2)
    assert send(link, np.ones((1, *link.shape)), method="paper", max_taps=4)[1] < -25


def test_wrong_geometry_costs_bits_and_not_accuracy(channels):
    h = channels.traced(NR, 2)
    shuffled = h[:, :, np.random.default_rng(0).permutation(NR.ports)]
    report, error = send(NR, shuffled)
    assert error < -19.95
    assert send(NR, h)[0].bits < report.bits < 1.1 * send(NR, shuffled, method="taps")[0].bits


def test_a_dense_channel_is_not_taken_for_noise(channels):
    link, rng = Link(256, 200e3, cols=32), np.random.default_rng(0)
    delays_s = rng.uniform(0, 0.5 * link.period_s, 3000)
    gains = channels.gaussian(rng, 3000, 1, 1) * np.exp(-3 * delays_s / link.period_s)[:, None, None]
    report, error = send(link, channels.waves(link, delays_s, rng.random(3000), np.zeros(3000), gains)[None])
    assert error < -19.95
    assert report.taps > 80


@pytest.mark.parametrize("snr_db", [0, 10, 20, 40])
def test_noise_is_measured_and_takes_no_bits(channels, snr_db):
    for ue in UES:
        h = channels.traced(NR, ue)
        report, error = send(NR, channels.noisy(h, snr_db, ue), truth=h[0], target_nmse_db=-12)
        assert report.snr_db == pytest.approx(snr_db, abs=0.4)
        assert error < -11.7
        assert report.bits < (2 if snr_db == 0 else 1.3) * send(NR, h, target_nmse_db=-12)[0].bits + 16


def test_a_remainder_never_exceeds_a_small_budget(channels):
    for seed in range(300):
        link = Link(12 + seed % 20, 1e6, cols=1 + seed % 3)
        h = channels.gaussian(np.random.default_rng(seed), 1, *link.shape)
        assert Encoder(link, method="taps", max_bits=64).encode(h, np.array(0.0)).bits <= 64


@pytest.mark.parametrize(
    "link",
    [
        Link(127, 360e3, rows=4, cols=17),
        Link(128, 360e3, rx=2, pols=2, rows=2, cols=3),
        Link(np.sort(np.random.default_rng(0).choice(600, 300, replace=False)), 120e3, rx=8, pols=2, cols=2),
    ],
    ids=["68 sites", "6 sites", "scattered tones"],
)
@pytest.mark.parametrize("snr_db", [-10, 10])
def test_noise_is_measured_on_odd_links(channels, link, snr_db):
    found = [Encoder(link).encode(channels.noisy(channels.traced(link, ue), snr_db, ue)).snr_db for ue in UES]
    assert found == pytest.approx([snr_db] * len(UES), abs=2 if snr_db < 0 else 0.7)


def test_pure_noise_is_not_reported_unless_asked_for(channels):
    noise = channels.gaussian(np.random.default_rng(0), 1, *SMALL.shape)
    report, _ = send(SMALL, noise)
    assert report.bits <= 16
    assert not report.target_met
    for method in ("rays", "taps"):
        assert send(SMALL, noise, noise_var=0, method=method)[1] < -19.95


def test_the_rebuild_between_subcarriers_is_as_good(channels):
    coarse = Link(np.arange(0, 1272, 12), 30e3, pols=2, cols=4)
    fine = Link(np.arange(1261), 30e3, pols=2, cols=4)
    for ue in UES:
        report = Encoder(coarse, target_nmse_db=-25).encode(channels.traced(coarse, ue))
        assert quality.nmse_db(channels.traced(fine, ue)[0], Decoder(coarse).decode(report, fine.indices)) < -24


@pytest.mark.parametrize(
    "periods",
    [[0, 0.3, 0.6, 0.93], [0, 0.55, 0.9, 0.95], [-0.1, 0.01, 0.1, 0.3], [-0.2, -0.1, 0, 0.1], [0.7, 0.8, 0.95, 1.1]],
    ids=str,
)
def test_the_rebuild_between_subcarriers_places_the_period_by_the_paths(channels, periods):
    coarse, fine = Link(np.arange(0, 272, 4), 360e3, cols=8), Link(np.arange(269), 360e3, cols=8)
    gains = np.array([0.5, 0.7, 1, 0.6])[:, None, None]
    h, truth = (
        channels.waves(link, np.array(periods) * coarse.period_s, [0.1, -0.3, 0.4, 0], [0] * 4, gains)
        for link in (coarse, fine)
    )
    taps = Decoder(coarse).read(Encoder(coarse, target_nmse_db=-30).encode(h[None]))
    assert quality.nmse_db(truth, taps.rebuild(fine.indices)) < -29
    assert quality.nmse_db(truth, taps.rebuild(fine.indices, earliest_s=(periods[0] - 0.02) * coarse.period_s)) < -29
    assert quality.nmse_db(truth, taps.rebuild(fine.indices, earliest_s=(periods[0] + 0.02) * coarse.period_s)) > -10


@pytest.mark.parametrize("effort", ["fast", "best"])
def test_more_bits_never_cost_a_decibel_on_a_few_close_paths(channels, effort):
    rng = np.random.default_rng(0)
    for _ in range(25 if effort == "fast" else 8):
        count = rng.integers(2, 5)
        gains = channels.gaussian(rng, count, 2, 1) * 10 ** -rng.uniform(0, 1.5, (count, 1, 1))
        h = channels.waves(SMALL, rng.uniform(0, 30e-9, count), rng.uniform(-0.2, 0.2, count), [0] * count, gains)
        errors = [send(SMALL, h[None], 0, max_bits=bits, effort=effort)[1] for bits in (96, 128, 192, 256, 384)]
        assert np.diff(np.maximum(errors, -45)).max() < 1


def test_the_best_effort_is_never_larger_than_the_fast_one(channels):
    for ue in UES:
        h = channels.traced(SMALL, ue)[:, :, np.random.default_rng(ue).permutation(8)]
        fast, best = (send(SMALL, h, target_nmse_db=-35, effort=effort)[0] for effort in ("fast", "best"))
        assert best.bits <= fast.bits


def test_equal_input_gives_equal_bytes_in_any_form_order_and_thread(channels):
    windows = [(link, channels.noisy(channels.traced(link, ue, 3), 8)) for ue in UES[:4] for link in (NR, SMALL)]
    expected = [bytes(Encoder(link).encode(window)) for link, window in windows]

    def again(case):
        link, window = case
        return bytes(Encoder(link).encode(np.asfortranarray(window.astype(complex))))

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(again, windows[::-1] * 3)) == expected[::-1] * 3


def test_the_bs_imports_no_neural_runtime():
    script = (
        "import sys, tap_core; tap_core.warm_up(encoder=False); print(*{'onnxruntime', 'torch'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.strip() == b""


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda h: Link(11, 30e3, cols=2), "12 to 4096"),
        (lambda h: Link(np.r_[6:12, 0:6], 30e3, cols=2), "fftshift"),
        (lambda h: Link(np.arange(12) * 0.5, 30e3, cols=2), "whole"),
        (lambda h: Link(np.r_[0:12, 20_000], 30e3, cols=2), "span"),
        (lambda h: Link(12, 0, cols=2), "spacing_hz"),
        (lambda h: Link(12, 1e308, cols=2), "spacing_hz"),
        (lambda h: Link(12, 30e3, rows=16, cols=17), "256 ports"),
        (lambda h: Encoder(SMALL, target_nmse_db=20), "below 0"),
        (lambda h: Encoder(SMALL, max_bits=31), "from 32"),
        (lambda h: Encoder(SMALL, layers=3), "at most 2"),
        (lambda h: Encoder(SMALL, effort="slow"), "fast, best"),
        (lambda h: Encoder(SMALL, method="paper", max_bits=100), "lower max_taps"),
        (lambda h: Encoder(SMALL).encode(h[0]), r"h\[None\]"),
        (lambda h: Encoder(SMALL).encode(h.swapaxes(1, 2)), "order"),
        (lambda h: Encoder(SMALL).encode(np.repeat(h, 33, 0)), "1 to 32"),
        (lambda h: Encoder(SMALL).encode(h.astype(complex) * 1e-60), "rescale"),
        (lambda h: Encoder(SMALL).encode(h.astype(complex) * 1e60), "rescale"),
        (lambda h: Encoder(SMALL).encode(h, noise_var=-1), "noise_var"),
        (lambda h: Encoder(SMALL).encode(h, ahead=1), "two snapshots"),
        (lambda h: Decoder(NR).decode(Encoder(SMALL).encode(h)), "another link"),
        (lambda h: Decoder(SMALL).decode("00"), "bytes"),
        (lambda h: Decoder(SMALL).decode(Encoder(SMALL).encode(h), [np.nan]), "finite"),
    ],
)
def test_bad_input_names_its_cause(channels, call, cause):
    with pytest.raises(TapError, match=cause):
        call(channels.traced(SMALL, 0))


def test_a_looser_target_takes_fewer_bits_however_weak_each_path_is(channels):
    rng = np.random.default_rng(0)
    angles, gains = rng.uniform(-0.5, 0.5, (2, 60)), channels.gaussian(rng, 60, NR.rx, NR.pols)
    h = channels.waves(NR, rng.uniform(0, 1e-6, 60), *angles, gains)
    sent = [send(NR, h[None], 0, target_nmse_db=target) for target in (-3, -10, -20)]
    assert [error_db for _, error_db in sent] == pytest.approx([-3, -10, -20], abs=0.5)
    loose, middling, fine = (report.bits for report, _ in sent)
    assert 2 * loose < middling < 0.8 * fine
