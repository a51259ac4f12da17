"""One report for several slots, against the channel that really follows."""

import numpy as np
import pytest

from tap_core import Batch, Decoder, Encoder, Link, TapError, TrackingError, quality
from tap_core.precoding import Precoder

LINK = Link(106, 720e3, rx=2, pols=2, rows=2, cols=4)
PAST = 6


def waves(times, seed=0):
    """Five plane waves, at any times in snapshot intervals."""
    rng = np.random.default_rng(seed)
    delays, u, v, dopplers = rng.uniform([[0], [-0.4], [-0.4], [-0.3]], [[600e-9], [0.4], [0.4], [0.3]], (4, 5))
    gains = rng.normal(size=(5, 2, 2, 2)) @ [1, 1j]
    parts = (
        np.outer(x, y) for x, y in ((dopplers, times), (v, range(2)), (u, range(4)), (-delays, LINK.frequencies_hz))
    )
    h = np.einsum("lap,lt,lr,lc,lk->taprck", gains, *(np.exp(2j * np.pi * part) for part in parts), optimize=True)
    return h.reshape(-1, *LINK.shape)


WINDOW = waves(np.arange(1 - PAST, 1))


@pytest.mark.parametrize(("horizon", "ahead"), [(1, 0), (2, 1), (3, 1), (4.5, 0)])
def test_the_target_holds_at_every_time_of_the_horizon(horizon, ahead):
    report = Encoder(LINK, horizon=horizon, target_nmse_db=-15).encode(WINDOW, 0, ahead)
    laters = np.arange(0, horizon + 0.1, 0.5)
    rebuilt = [Decoder(LINK).decode(bytes(report), later=later) for later in laters]
    errors = quality.nmse_db(waves(ahead + laters), np.array(rebuilt), axis=(1, 2, 3))
    assert report.target_met
    assert errors.max() < -14.5
    assert report.nmse_db == pytest.approx(errors.max() + 1, abs=1.5)


def test_one_report_takes_about_half_the_bits_of_three(channels):
    one = three = 0
    for ue in (2, 5, 8):
        window = channels.traced(LINK, ue, PAST, 15)
        one += Encoder(LINK, horizon=2, target_nmse_db=-15).encode(window, 0, 1).bits
        three += sum(Encoder(LINK, target_nmse_db=-15).encode(window, 0, ahead).bits for ahead in (1, 2, 3))
    assert one < 0.55 * three


@pytest.mark.parametrize("layers", [None, 1, 2])
def test_tracked_reports_hold_until_the_next_and_take_fewer_bits(layers):
    options = {"horizon": 2, "layers": layers, "target_nmse_db": -15}
    encoder, decoder, sizes = Encoder(LINK, track=True, **options), Decoder(LINK), []
    for now in range(0, 24, 3):
        report = encoder.encode(waves(now + np.arange(1 - PAST, 1)), 0, 1)
        sizes.append(report.bits)
        for later, h in enumerate(waves(now + np.arange(1, 4))):
            rows = decoder.decode(bytes(report), later=later)
            assert (1 - quality.received_power(h, Precoder(rows.conj())) if layers else quality.nmse(h, rows)) < 0.04
    assert np.mean(sizes[2:]) < 0.6 * Encoder(LINK, **options).encode(WINDOW, 0, 1).bits


def test_a_lost_report_is_still_noticed():
    encoder, decoder = Encoder(LINK, horizon=1, track=True), Decoder(LINK)
    reports = [bytes(encoder.encode(waves(now + np.arange(PAST)), 0)) for now in range(3)]
    decoder.decode(reports[0])
    with pytest.raises(TrackingError):
        decoder.decode(reports[2])


@pytest.mark.parametrize(
    ("options", "least"),
    [({"layers": 2, "horizon": 3}, 64), ({"layers": "auto", "track": True}, 64), ({"layers": "auto"}, 32)],
    ids=str,
)
def test_the_least_budget_holds_what_every_report_carries(options, least):
    with pytest.raises(TapError, match="max_bits"):
        Encoder(LINK, max_bits=least - 1, **options)
    assert Encoder(LINK, max_bits=least, **options).encode(WINDOW, 0).bits <= least


def test_the_pieces_of_a_key_can_be_asked_for_each_time_too():
    encoder, decoder = Encoder(LINK, horizon=2, track=True, max_bits=32), Decoder(LINK)
    reports = [encoder.encode(waves(now + np.arange(PAST)), 0) for now in range(8)]
    are_served = [[decoder.decode(report, later=later).any() for later in range(3)] for report in reports]
    assert (are_served[0], are_served[-1]) == ([False] * 3, [True] * 3)


@pytest.mark.parametrize(("max_doppler", "met"), [(None, True), (0.3, True), (0.8, False)])
def test_paths_that_may_turn_too_far_between_intervals_are_not_claimed(max_doppler, met):
    assert Encoder(LINK, horizon=2, target_nmse_db=-15, max_doppler=max_doppler).encode(WINDOW, 0).target_met == met


@pytest.mark.parametrize("horizon", [0, 1])
def test_a_claim_is_against_the_channel_that_has_faded(channels, horizon):
    link = Link(96, 360e3, rows=4, cols=4)
    h = channels.traced(link, 5, 6, 20)
    assert np.mean(abs(h[5]) ** 2) < 0.4 * np.mean(abs(h[4]) ** 2)
    report = Encoder(link, horizon=horizon, target_nmse_db=-15).encode(channels.noisy(h[:5], 20), ahead=1 - horizon)
    assert quality.nmse_db(h[5], Decoder(link).decode(report, later=horizon)) < report.nmse_db + 2


def test_what_cannot_be_predicted_is_not_claimed():
    window = np.concatenate([waves([0], seed) for seed in range(PAST)])
    assert not Encoder(LINK, horizon=2).encode(window, 0).target_met
    assert not Encoder(LINK, horizon=2).encode(window[-1:], 0).target_met


def test_a_still_channel_that_is_no_sum_of_few_rays_reaches_its_target():
    link, rng = Link(48, 720e3, cols=32), np.random.default_rng(0)
    taps = np.exp(-2j * np.pi * np.outer(np.arange(20) * 30e-9, link.frequencies_hz))
    h = (rng.normal(size=(1, 32, 20, 2)) @ [1, 1j]) @ taps
    report = Encoder(link, horizon=2).encode(np.stack([h] * 4), 0)
    assert report.target_met
    assert quality.nmse_db(h, Decoder(link).decode(report, later=2)) < -19.7


def test_a_batch_gives_the_times_that_are_asked_for():
    windows = np.stack([WINDOW, 0 * WINDOW])
    result = Batch(LINK, horizon=2).feed_back(windows, 0, 1, later=[0, 1.5])
    assert result.h_hat.shape == (2, 2, *LINK.shape)
    assert quality.nmse_db(waves([1, 2.5]), result.h_hat[0]) < -19.5
    assert result.status.tolist() == ["ok", "empty"]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Encoder(LINK, horizon=-1), "horizon"),
        (lambda: Encoder(LINK, horizon=16), "at most 15"),
        (lambda: Encoder(LINK, horizon=1, method="taps"), "no horizon"),
        (lambda: Decoder(LINK).decode(Encoder(LINK).encode(WINDOW), later=1), "beyond"),
        (lambda: Decoder(LINK).decode(Encoder(LINK, horizon=1).encode(WINDOW), later=1.5), "beyond"),
        (lambda: Decoder(LINK).decode(b"\0", later=np.nan), "later"),
        (lambda: Batch(LINK, horizon=1).feed_back(WINDOW[None], later=[0, 2]), "later"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(TapError, match=cause):
        call()
