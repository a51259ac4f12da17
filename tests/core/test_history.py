import numpy as np
import pytest

from tap_core import Decoder, Encoder, Link, quality

LINK = Link(128, 720e3, pols=2, rows=2, cols=8)
UES = range(9)


def error_db(window, truth, ahead=0, **options):
    return quality.nmse_db(truth, Decoder(LINK).decode(Encoder(LINK, **options).encode(window, ahead=ahead)))


@pytest.mark.parametrize("kmh", [3, 30, 60])
def test_history_improves_the_estimate(channels, kmh):
    gains = []
    for ue in UES:
        h = channels.traced(LINK, ue, 8, kmh)
        window = channels.noisy(h, 0, ue)
        gains.append(error_db(window[-1:], h[-1], target_nmse_db=-40) - error_db(window, h[-1], target_nmse_db=-40))
    assert np.mean(gains) > 2


def test_history_is_left_alone_where_noise_does_not_matter(channels):
    window = channels.noisy(channels.traced(LINK, 2, 4), 30)
    assert Encoder(LINK).encode(window) == Encoder(LINK).encode(window[-1:])


@pytest.mark.parametrize(("kmh", "ahead"), [(3, 4), (20, 0.5), (30, 1), (60, 1)])
def test_prediction_beats_holding_the_last_snapshot(channels, kmh, ahead):
    gains = []
    for ue in UES:
        h = channels.traced(LINK, ue, np.r_[0:7, 6 + ahead] * 5e-3, kmh)
        predicted = error_db(channels.noisy(h[:-1], 20, ue), h[-1], ahead, target_nmse_db=-30)
        gains.append(quality.nmse_db(h[-1], h[-2]) - predicted)
    assert np.mean(gains) > 12


def test_what_cannot_be_predicted_is_not_claimed(channels):
    window = np.concatenate([channels.traced(LINK, ue) for ue in (2, 5, 8, 11, 14, 17)])
    window /= np.linalg.norm(window.reshape(6, -1), axis=1)[:, None, None, None]
    report = Encoder(LINK).encode(window[:-1], ahead=1)
    assert not report.target_met
    assert quality.nmse_db(window[-1], Decoder(LINK).decode(report)) < quality.nmse_db(window[-1], window[-2])


FLAWS = {
    "a snapshot of zeros": lambda h, other: h[2].fill(0),
    "padding": lambda h, other: h[:2].fill(0),
    "another channel": lambda h, other: np.copyto(h[:4], other[:4] * np.linalg.norm(h[:4]) / np.linalg.norm(other[:4])),
    "a step in gain": lambda h, other: np.multiply(h[:5], 0.7, out=h[:5]),
}


@pytest.mark.parametrize("flaw", FLAWS.values(), ids=FLAWS)
def test_flawed_history_still_predicts_better_than_holding_and_says_how_well(channels, flaw):
    for ue in UES:
        h = channels.traced(LINK, ue, 9, 10)
        window = channels.noisy(h[:-1], 30, ue)
        flaw(window, channels.traced(LINK, ue + 12, 8))
        report = Encoder(LINK).encode(window, ahead=1)
        error = quality.nmse_db(h[-1], Decoder(LINK).decode(report))
        assert error < max(quality.nmse_db(h[-1], h[-2]) + 0.5, -19)
        assert error < -17 or not report.target_met


def test_padding_is_no_history(channels):
    window = channels.noisy(channels.traced(LINK, 2, 8), 0)
    window[:5] = 0
    assert Encoder(LINK).encode(window) == Encoder(LINK).encode(window[5:])


@pytest.mark.parametrize("rms", [2e-25, 1, 5e24])
def test_a_prediction_that_fades_to_nothing_is_an_empty_report_at_any_scale(channels, rms):
    window = rms * channels.gaussian(np.random.default_rng(0), 4, *LINK.shape)
    report = Encoder(LINK).encode(window, noise_var=0, ahead=64)
    assert not report.target_met
    assert np.mean(abs(Decoder(LINK).decode(report).astype(complex)) ** 2) < 0.5 * rms**2


@pytest.mark.parametrize("kmh", [3, 40])
def test_a_fractional_horizon_is_claimed_only_under_a_doppler_bound(channels, kmh):
    turns = kmh / 3.6 * 3.5e9 / 3e8 * 5e-3
    for ue in UES:
        h = channels.traced(LINK, ue, np.r_[0:7, 6.5] * 5e-3, kmh)
        unbounded, bounded = (Encoder(LINK, max_doppler=bound).encode(h[:-1], ahead=0.5) for bound in (None, turns))
        error = quality.nmse_db(h[-1], Decoder(LINK).decode(bounded))
        assert (unbounded.target_met, bounded.target_met) == (False, turns < 0.5)
        assert bytes(unbounded) == bytes(bounded)
        assert bounded.nmse_db > error - 1.5


def test_a_window_helps_where_each_ray_stands_far_above_the_noise(channels):
    """Such a ray's covariance over time is nearly singular."""
    link = Link(1620, 60e3, rows=8, cols=8)
    encoder, decoder = Encoder(link, target_nmse_db=-40), Decoder(link)
    for ue in range(12):
        h = channels.traced(link, ue, 8)
        window = channels.noisy(h, 0, ue)
        one, eight = (quality.nmse_db(h[-1], decoder.decode(encoder.encode(window[-count:]))) for count in (1, 8))
        assert eight < one - 2 or one < -35


@pytest.mark.parametrize("snapshots", [2, 8])
def test_a_prediction_that_claims_its_target_is_near_it(channels, snapshots):
    link, claimed = Link(52, 360e3, rx=2, pols=2, rows=2, cols=4), []
    for ue in range(72):
        h = channels.traced(link, ue, snapshots + 1, 30)
        report = Encoder(link, target_nmse_db=-15).encode(h[:-1], 0, ahead=1)
        claimed += [quality.nmse_db(h[-1], Decoder(link).decode(report))] * report.target_met
    assert len(claimed) > 24
    assert max(claimed) < -12.5
