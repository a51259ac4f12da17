import contextlib
import copy

import numpy as np
import pytest

from tap_core import Decoder, Encoder, Link, TapError, TrackingError, quality
from tap_core.link.profiles import NR

LINK = Link(96, 720e3, rx=2, rows=2, cols=4)


def test_ten_thousand_reports_never_drift_while_paths_come_and_go(channels):
    rng, count = np.random.default_rng(0), 10
    encoder, decoder = Encoder(LINK, track=True), Decoder(LINK)
    delays_s, u, v, spins = (np.zeros(count) for _ in range(4))
    gains, life = np.zeros((count, 2, 1), complex), np.zeros(count)
    sizes, fresh_sizes = [], []
    for step in range(10_000):
        for path in np.flatnonzero(life <= 0):
            delays_s[path], u[path], v[path], spins[path] = rng.uniform(
                [0, -0.5, -0.2, -0.05], [600e-9, 0.5, 0.2, 0.05]
            )
            gains[path], life[path] = channels.gaussian(rng, 2, 1) * rng.uniform(0.2, 1), rng.integers(50, 1000)
        life -= 1
        delays_s, u = delays_s - spins * 3e-10, u + 1e-5
        gains *= np.exp(2j * np.pi * spins)[:, None, None]
        h = channels.waves(LINK, delays_s, u, v, gains)
        report = encoder.encode(h[None], 0)
        error = quality.nmse_db(h, decoder.decode(bytes(report)))
        assert error < -19.95
        assert report.nmse_db == pytest.approx(error, abs=0.1)
        sizes.append(report.bits)
        if step % 100 == 0:
            fresh_sizes.append(Encoder(LINK).encode(h[None], 0).bits)
    assert max(np.mean(sizes[:1000]), np.mean(sizes[-1000:])) < np.mean(fresh_sizes) / 4


def test_a_radios_jumps_in_timing_and_phase_cost_few_bits(channels):
    rng, tracked, fresh = np.random.default_rng(0), 0, 0
    for ue in (2, 5, 8):
        encoder, decoder = Encoder(LINK, track=True), Decoder(LINK)
        for step, h in enumerate(channels.traced(LINK, ue, 12)):
            jumped = h * np.exp(2j * np.pi * (rng.random() + rng.uniform(-100e-9, 100e-9) * LINK.frequencies_hz))
            report = encoder.encode(jumped[None])
            assert quality.nmse_db(jumped, decoder.decode(report)) < -19.9
            tracked, fresh = tracked + report.bits * (step > 0), fresh + Encoder(LINK).encode(jumped[None]).bits
    assert tracked < fresh / 2


def test_a_new_channel_a_new_scale_and_silence_are_followed(channels):
    a, b = channels.traced(LINK, 2, 2), channels.traced(LINK, 7, 2)
    encoder, decoder = Encoder(LINK, track=True), Decoder(LINK)
    for h in (*a, *b, *b * 1e6, *a * 0, *a):
        assert quality.nmse_db(h, decoder.decode(encoder.encode(h[None]))) < -19.9


def test_under_a_budget_updates_refine_the_channel(channels):
    encoder, decoder = Encoder(LINK, track=True, max_bits=96), Decoder(LINK)
    errors = []
    for h in channels.traced(LINK, 2, 12, kmh=1):
        report = encoder.encode(h[None])
        assert report.bits <= 96
        errors.append(quality.nmse_db(h, decoder.decode(report)))
    assert errors[-1] < errors[0] - 3


@pytest.mark.parametrize("form", [bytes, lambda report: report], ids=["bare", "in its envelope"])
@pytest.mark.parametrize("arrivals", [[1], [0, 2], [0, 1, 1], [0, 0], [0, 1, 2, 1]], ids=str)
def test_a_fault_in_the_order_is_an_error_until_the_encoder_starts_afresh(channels, form, arrivals):
    h = channels.traced(LINK, 2, 24)
    encoder, decoder = Encoder(LINK, track=True), Decoder(LINK)
    reports = [form(encoder.encode(each[None])) for each in h[:-1]]
    for index in arrivals[:-1]:
        decoder.decode(reports[index])
    for report in reports[arrivals[-1]], *reports[3:]:
        with pytest.raises(TrackingError, match="reset"):
            decoder.decode(report)
    encoder.reset()
    assert quality.nmse_db(h[-1], decoder.decode(form(encoder.encode(h[-1:])))) < -19.9


def test_the_envelope_sees_what_the_short_counter_cannot(channels):
    h = channels.traced(LINK, 2, 18)
    encoder, restarted = Encoder(LINK, track=True), Encoder(LINK, track=True)
    reports = [encoder.encode(each[None]) for each in h]
    others = [restarted.encode(each[None]) for each in h[5:7]]
    for stranger in reports[17], others[1]:
        decoder = Decoder(LINK)
        decoder.decode(reports[0])
        with pytest.raises(TrackingError, match="lost"):
            decoder.decode(stranger)


def test_copies_old_epochs_and_refused_calls_do_not_confuse_a_decoder(channels):
    h, encoder, decoder = channels.traced(LINK, 2, 3), Encoder(LINK, track=True), Decoder(LINK)
    twin = copy.deepcopy(encoder)
    first = encoder.encode(h[:1])
    with pytest.raises(TapError, match="subcarriers"):
        decoder.decode(first, [[1], [2, 3]])
    decoder.decode(first)
    twins = [twin.encode(each[None]) for each in h]
    with pytest.raises(TrackingError, match="afresh"):
        decoder.decode(twins[1])
    decoder.decode(twins[0])
    with pytest.raises(TrackingError, match="before the encoder started afresh"):
        decoder.decode(first)


def test_limits_change_between_reports_and_tracking_goes_on(channels):
    h = channels.waves(LINK, *np.random.default_rng(0).random((3, 6)) * [[600e-9], [1], [1]], np.ones((6, 2, 1)))
    encoder, decoder = Encoder(LINK, track=True), Decoder(LINK)

    def report_under(**limits):
        encoder.set_limits(**limits)
        report = encoder.encode(h[None], 0)
        return report, quality.nmse_db(h, decoder.decode(report))

    assert report_under()[0].bits > 100
    report, error = report_under(target_nmse_db=-20, max_bits=40)
    assert report.bits <= 40
    assert error < -20
    assert report_under(target_nmse_db=-35)[1] < -35
    assert report_under(max_taps=2)[0].taps <= 2
    with pytest.raises(TapError, match="max_bits"):
        encoder.set_limits(max_bits=1)
    assert encoder.options.max_taps == 2


@pytest.mark.parametrize("kmh", [0, 3])
def test_a_gap_of_any_length_in_bare_bytes_is_an_error_and_never_stays_wrong(channels, kmh):
    gaps = accepted = 0
    for ue in range(6):
        encoder, decoder = Encoder(LINK, track=True), Decoder(LINK)
        reports = [bytes(encoder.encode(h[None])) for h in channels.traced(LINK, ue, 80, kmh)]
        for last in range(30):
            decoder.decode(reports[last])
            for gap in (1, 2, 3, 4, 5, 15, 16, 17, 32, 48):
                late = [report for report in reports[last + 1 + gap :][:2] if report[0] > 190]
                stale, outcomes = copy.deepcopy(decoder), []
                for report in late if len(late) == 2 else ():
                    with contextlib.suppress(TrackingError):
                        outcomes.append(stale.decode(report))
                assert len(outcomes) <= (gap > 3)
                gaps, accepted = gaps + (len(late) == 2), accepted + len(outcomes)
    assert gaps > 1500
    assert accepted < gaps / 100


@pytest.mark.parametrize("link", [NR, Link(96, 720e3, rx=8, pols=2, cols=8)], ids=["nr", "eight rx"])
@pytest.mark.parametrize("budget", [32, 40])
def test_under_a_budget_too_small_for_a_ray_the_channel_builds_up(channels, link, budget):
    finals = []
    for ue in range(6):
        encoder, decoder, errors = Encoder(link, track=True, max_bits=budget), Decoder(link), []
        for h in channels.traced(link, ue, 40, kmh=1):
            report = encoder.encode(h[None], 0)
            errors.append(quality.nmse_db(h, decoder.decode(bytes(report))))
            assert report.bits <= budget
            assert report.nmse_db == pytest.approx(errors[-1], abs=0.3)
            assert report.target_met == (report.taps > 0)
        finals.append(np.mean(errors[-10:]))
    assert max(finals) < -1
    assert np.mean(finals) < -5


@pytest.mark.parametrize("lost", [0, 1, 3])
def test_a_lost_piece_of_a_key_is_an_error(channels, lost):
    encoder, decoder = Encoder(NR, track=True, max_bits=32), Decoder(NR)
    reports = [bytes(encoder.encode(h[None], 0)) for h in channels.traced(NR, 2, 6, kmh=1)]
    del reports[lost]
    with pytest.raises(TrackingError, match="reset"):
        list(map(decoder.decode, reports))
