"""Noise as radios have it: what it costs, and that no report claims more than it delivers."""

from typing import get_args

import numpy as np
import pytest

from tap_core import Batch, Decoder, Encoder, Link, precoding, quality
from tap_core.link.profiles import NR
from tap_core.noise.kinds import NoiseKind, simulated_noise

NARROW = Link(52, 180e3, rx=4, pols=2, rows=2, cols=4)
UES = range(6)
COLOURED = [kind for kind in get_args(NoiseKind) if kind != "white"]


def unit(h):
    return h / np.sqrt(np.mean(abs(h[-1].astype(complex)) ** 2))


def noise(kind, shape, snr_db, seed):
    """No stronger than white noise at this SNR, neither in all nor at the first delays."""
    values = simulated_noise(kind, shape, np.random.default_rng(seed))
    first = np.mean(abs(np.fft.ifft(values, norm="ortho")[..., :4]) ** 2) if kind in COLOURED[:3] else 1
    return values * (10 ** (-snr_db / 20) / np.sqrt(max(first, 1)))


def send(link, window, truth, noise_var=None, ahead=0, **options):
    report = Encoder(link, **options).encode(window, noise_var, ahead)
    return report, quality.nmse_db(truth, Decoder(link).decode(bytes(report)))


def assert_honest(report, error):
    assert report.nmse_db > error - 2.5
    assert error < -18.3 or not report.target_met


def assert_as_good_as_white(results, references):
    assert np.exp(np.mean([np.log(a.bits / b.bits) for (a, _), (b, _) in zip(results, references, strict=True)])) < 1.3
    for (report, error), (_, reference) in zip(results, references, strict=True):
        assert_honest(report, error)
        assert error < max(reference, -20) + 2


def diffuse(link, rng, delays_s, powers=1.0):
    """One snapshot of unit power, with no structure across the antennas."""
    gains = rng.normal(size=(link.rx, link.ports, len(delays_s), 2)) @ [1, 1j] * np.sqrt(powers)
    return unit((gains @ np.exp(-2j * np.pi * np.outer(delays_s, link.frequencies_hz)))[None])


@pytest.mark.parametrize("link", [NR, NARROW], ids=["nr", "narrow"])
@pytest.mark.parametrize("kind", COLOURED)
def test_any_noise_costs_about_what_white_noise_does(channels, link, kind):
    hs, snr_db = [unit(channels.traced(link, ue)) for ue in UES], 10 if link is NR else 16
    results, whites = (
        [send(link, h + noise(each, h.shape, snr_db, ue), h[0]) for ue, h in enumerate(hs)] for each in (kind, "white")
    )
    assert_as_good_as_white(results, whites)


@pytest.mark.parametrize("kind", ["interpolated", "averaged"])
@pytest.mark.parametrize("late", [0.12, 0.3, 0.5, 0.85])
def test_an_estimators_noise_is_found_wherever_the_paths_lie(channels, kind, late):
    for ue in UES[:3]:
        h = unit(channels.traced(NR, ue) * np.exp(-2j * np.pi * late * NR.indices))
        report, error = send(NR, h + noise(kind, h.shape, 10, ue), h[0])
        assert report.target_met
        assert_honest(report, error)
        assert report.bits < 2 * send(NR, h, h[0])[0].bits


@pytest.mark.parametrize("tone", [0, 100, 136])
def test_one_tone_louder_than_the_whole_channel_is_weighted_out(channels, tone):
    for ue in UES[:3]:
        h = unit(channels.traced(NR, ue))
        seen = h + noise("white", h.shape, 20, ue) * np.where(np.arange(273) == tone, 300, 1)
        report, error = send(NR, seen, h[0], target_nmse_db=-25)
        assert (report.target_met, error < -24) == (True, True)
        assert report.bits < 1.3 * send(NR, h, h[0], target_nmse_db=-25)[0].bits


@pytest.mark.parametrize("link", [NR, NARROW, Link(np.r_[0:80, 80:240:2], 360e3, cols=16)])
@pytest.mark.parametrize("off_db", [-2, 2])
def test_a_noise_var_that_is_off_gives_nearly_the_right_ones_result(channels, link, off_db):
    hs = [unit(channels.traced(link, ue)) for ue in UES]
    results, rights = (
        [send(link, h + noise("white", h.shape, 13, ue), h[0], 0.05 * 10 ** (db / 10)) for ue, h in enumerate(hs)]
        for db in (off_db, 0)
    )
    assert_as_good_as_white(results, rights)


def test_a_noise_var_that_the_data_refute_is_not_believed(channels):
    h = unit(channels.traced(NR, 2))
    report, error = send(NR, h, h[0], noise_var=1.0)
    assert (report.target_met, error < -19.9) == (True, True)
    report, error = send(NR, h + noise("white", h.shape, 10, 0), h[0], noise_var=1e-4)
    assert (report.target_met, error < -19) == (False, True)


def test_a_noise_var_of_zero_keeps_everything(channels):
    h = unit(channels.traced(NARROW, 2))
    seen = h + noise("averaged", h.shape, 10, 0)
    assert send(NARROW, seen, seen[0], noise_var=0)[1] < -19.95


DENSE = {
    "a few dozen paths": lambda link, rng: diffuse(link, rng, rng.exponential(link.period_s / 28, 60)),
    "equal taps": lambda link, rng: diffuse(link, rng, rng.uniform(0, link.period_s / 5, 200)),
    "half the period": lambda link, rng: diffuse(
        link, rng, d := rng.uniform(0, link.period_s / 2, 400), np.exp(-6 * d / link.period_s)
    ),
}


@pytest.mark.parametrize("make", DENSE.values(), ids=DENSE)
def test_dense_channels_are_not_taken_for_noise(make):
    for seed in range(3):
        h = make(NR, np.random.default_rng(seed))
        report, error = send(NR, h + noise("white", h.shape, 28, seed), h[0])
        assert (report.target_met, error < -19.5) == (True, True)


def test_a_flawed_radio_under_coloured_noise_keeps_what_rays_miss(channels):
    for ue in UES:
        rng = np.random.default_rng(ue)
        h = unit(channels.traced(NR, ue) * np.exp(rng.normal(0, 0.15, (32, 2)) @ [[1], [1j]]))
        report, error = send(NR, h + noise("interpolated", h.shape, 15, ue), h[0])
        assert_honest(report, error)
        assert error < -18.3


def path_over_a_plateau(channels, lasting):
    """Three snapshots of one path, with equal taps behind it that are either channel or new each time."""
    path = unit(channels.waves(NR, [0.0], [0.1], [0.05], np.ones((1, 2, 2)))[None])
    rng, delays_s = np.random.default_rng(0), np.linspace(0, 0.25 * NR.period_s, 150)
    taps = [0.3 * diffuse(NR, rng, delays_s) for _ in range(1 if lasting else 3)] * (3 if lasting else 1)
    window = path + np.concatenate(taps) + noise("white", (3, *NR.shape), 35, 0)
    return window, (path + taps[0] * lasting)[0]


@pytest.mark.parametrize("lasting", [False, True], ids=["noise", "channel"])
def test_what_one_snapshot_cannot_tell_is_not_claimed_and_history_tells(channels, lasting):
    window, truth = path_over_a_plateau(channels, lasting)
    assert not Encoder(NR).encode(window[-1:]).target_met
    tracker, decoder = Encoder(NR, track=True), Decoder(NR)
    for snapshot in window:
        tracked = tracker.encode(snapshot[None])
        tracked_error = quality.nmse_db(truth, decoder.decode(tracked))
    told = send(NR, window[-1:], truth, noise_var=3e-4 if lasting else 0.09)
    for report, error in send(NR, window, truth), (tracked, tracked_error), told:
        assert (report.target_met, error < -19.5) == (True, True)
        assert lasting or report.bits < 200


@pytest.mark.parametrize("kind", ["averaged", "truncated", "spurs"])
def test_prediction_beams_and_tracking_stand_coloured_noise_too(channels, kind):
    for ue in UES[:3]:
        h = unit(channels.traced(NR, ue, 7))
        seen, white = (h + noise(each, h.shape, 12, ue) for each in (kind, "white"))
        (report, error), (reference, _) = (send(NR, each[:-1], h[-1], ahead=1) for each in (seen, white))
        assert_honest(report, error)
        assert report.bits < 2 * reference.bits

        beams = Encoder(NR, layers=1).encode(seen[-1:])
        loss = 1 - quality.received_power(h[-1], precoding.Precoder(Decoder(NR).decode(beams).conj()))
        assert_honest(beams, 10 * np.log10(loss))
        assert beams.bits < 2 * Encoder(NR, layers=1).encode(white[-1:]).bits

        tracker = Encoder(NR, track=True)
        bits = [tracker.encode(snapshot[None]).bits for snapshot in seen]
        assert bits[-1] < 0.7 * bits[0]


def degenerate(link, rng):
    """A few entries, tones, ports or delays, flat or random, and nothing or almost nothing elsewhere."""
    shape = (rng.choice([1, 2, 5]), *link.shape)
    values = rng.normal(size=(*shape, 2)) @ [1, 1j] if rng.random() < 0.7 else np.ones(shape)
    for axis, size in enumerate(shape[1:], 1):
        values = values * np.expand_dims(rng.permutation(size) < rng.choice([1, 2, size]), tuple({0, 1, 2, 3} - {axis}))
    values = np.fft.fft(values) if rng.random() < 0.3 else values
    return values + rng.choice([0, 1e-12, 1e-4]) * rng.normal(size=shape)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "link", [Link(24, 1e5, cols=4), Link(40, 1e5, cols=1), NARROW], ids=["small", "one port", "narrow"]
)
def test_channels_that_are_mostly_zero_are_coded_or_reported_as_missed(link):
    for seed in range(40):
        window = degenerate(link, rng := np.random.default_rng(seed))
        report, error = send(link, window, window[-1], ahead=int(len(window) > 1 and rng.random() < 0.3))
        assert np.isfinite([report.nmse_db, report.snr_db, error]).all()


def test_a_batch_looks_as_closely_as_a_single_encode(channels):
    h = unit(channels.traced(NR, 2))
    windows = np.stack([h + noise(kind, h.shape, 10, 0) for kind in get_args(NoiseKind)]).astype(np.complex64)
    assert Batch(NR).feed_back(windows).bits.tolist() == [Encoder(NR).encode(window).bits for window in windows]


@pytest.mark.parametrize("snr_db", [0, 5])
@pytest.mark.parametrize("steps", [1, 4])
def test_at_low_snr_reports_land_near_their_target(channels, snr_db, steps):
    windows = [channels.traced(NR, ue, steps) for ue in range(18)]
    results = [send(NR, channels.noisy(h, snr_db, ue), h[-1]) for ue, h in enumerate(windows)]
    assert np.mean([report.target_met for report, _ in results]) > 0.5
    assert np.median([error for _, error in results]) == pytest.approx(-20, abs=1.5)


@pytest.mark.parametrize("link", [NR, Link(128, 360e3, rows=4, cols=8)], ids=["nr", "one branch"])
def test_at_minus_10_db_a_longer_window_is_no_worse(channels, link):
    errors = []
    for ue in range(12):
        h = channels.traced(link, ue, 8)
        window = channels.noisy(h, -10, ue)
        errors.append([send(link, window[-count:], h[-1], target_nmse_db=-40)[1] for count in (1, 2, 4, 8)])
    # One snapshot of a lone ray is sometimes lucky, so single cases say little.
    assert np.mean(np.diff(errors) > 1) < 0.1
    assert np.diff(np.mean(errors, axis=0)).max() < -0.8


def test_paths_in_every_part_of_the_period_are_not_taken_for_an_interferer(channels):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        delays_s, angles = rng.uniform(0, NR.period_s, 24).repeat(4), rng.normal(0, 0.05, (2, 96))
        gains = channels.gaussian(rng, 96, 2, 2) * np.exp(-2 * delays_s / NR.period_s)[:, None, None]
        h = unit(channels.waves(NR, delays_s, *angles, gains)[None])
        assert send(NR, h + noise("white", h.shape, 20, seed), h[0], target_nmse_db=-40)[1] < -29


@pytest.mark.parametrize("kind", ["interpolated", "averaged", "truncated"])
@pytest.mark.parametrize(
    "link",
    [Link(64, 1.44e6, pols=2, rows=2, cols=4), Link(np.r_[-60:-1, 2:61], 625e3, rx=2, pols=2, cols=8)],
    ids=["full period", "gap"],
)
def test_a_rich_channel_and_an_estimators_noise_are_not_taken_for_each_other(channels, link, kind):
    excesses_db = []
    for ue in range(2, 72, 6):
        h = unit(channels.traced(link, ue))
        report, error = send(link, h + simulated_noise(kind, h.shape, np.random.default_rng(ue)) / 6, h[0])
        excesses_db.append(error - report.nmse_db)
    assert np.mean(excesses_db) < 0.6
    assert max(excesses_db) < 3


def test_the_noise_of_an_estimator_that_expects_a_decaying_channel_is_not_claimed(channels):
    link, lags = Link(132, 720e3, rx=2, pols=2, rows=2, cols=4), np.fft.fftfreq(132)
    expected = np.where(lags > -0.06, 30 * np.exp(-lags / 0.05), 0)
    for ue in UES:
        h = unit(channels.traced(link, ue))
        left = unit(np.fft.fft(noise("white", h.shape, 0, ue) * expected / (expected + 1)))
        assert_honest(*send(link, h + left / 6, h[0]))


def test_rounding_in_a_clean_channel_is_no_noisy_port(channels):
    link = Link(1620, 60e3, rows=8, cols=8)
    for ue in range(6):
        h = unit(channels.traced(link, ue))[:, :, np.random.default_rng(ue).permutation(link.ports)]
        estimated, told = (Encoder(link, target_nmse_db=-50, max_taps=20).encode(h, each) for each in (None, 0))
        assert estimated.snr_db > 50
        assert estimated.nmse_db < told.nmse_db + 1
