"""Coding on several panels: side by side, and at different sites."""

import numpy as np
import pytest

from tap_core import Batch, Decoder, Encoder, Link, TapError, calibrate, precoding, quality
from tap_core.calibration.flaws import Radio
from tap_core.quality import nmse_db

ONE = Link(96, 720e3, rx=2, pols=2, rows=2, cols=4)
TWO, FOUR = ONE.replace(panels=2), ONE.replace(panels=4)
UES = range(6)
STEP_S = 5e-3
PLACES = {
    "in a row": [(0, 0), (4.6, 0)],
    "in a column": [(0, 0), (0, 2.3)],
    "askew": [(0, 0), (-9.2, 3.3)],
    "two by two": [(0, 0), (0, 1.8), (2.9, 0), (2.9, 1.8)],
    "four in a row": [(2.7 * panel, 0) for panel in range(4)],
}


def turned(h, panels, rng):
    """With a phase of its own on each panel."""
    return h * np.exp(2j * np.pi * rng.random((panels, 1))).repeat(h.shape[-2] // panels, axis=0)


def side_by_side(channels, link, ue, places=None, steps=1):
    paths, times_s = channels.sets[ue % 3], np.arange(steps) * STEP_S
    h = paths.cfr(link, ue // 3, times_s, imperfect_timing=True, panel_places=places)
    return turned(h / np.sqrt(np.mean(abs(h) ** 2)), link.panels, np.random.default_rng(ue))


def each_site(channels, link, ue, count, steps=1):
    return [side_by_side(channels, link, ue + 21 * site, steps=steps) for site in range(count)]


def two_sites(channels, ue, steps=1):
    """For FOUR: each site has two panels."""
    return np.concatenate(each_site(channels, TWO, ue, 2, steps), axis=2)


def bits(link, h, target_nmse_db=-20, **options):
    report = Encoder(link, target_nmse_db=target_nmse_db, **options).encode(h, 0)
    assert nmse_db(h[-1], Decoder(link).decode(bytes(report))) < target_nmse_db + 0.1
    return report.bits


@pytest.mark.parametrize("name", PLACES)
def test_panels_side_by_side_cost_little_more_than_one_as_large(channels, name):
    link = ONE.replace(panels=len(PLACES[name]))
    whole = ONE.replace(cols=4 * link.panels)
    apart = sum(bits(link, side_by_side(channels, link, ue, PLACES[name])) for ue in UES)
    assert apart < 1.35 * sum(bits(whole, side_by_side(channels, whole, ue)) for ue in UES)


@pytest.mark.parametrize(("link", "count"), [(ONE, 2), (ONE, 3), (TWO, 2), (ONE.replace(rx=1, pols=1, rows=1), 16)])
def test_sites_cost_no_more_than_a_report_for_each(channels, link, count):
    joint = separate = 0
    for ue in range(3):
        sites = [side_by_side(channels, link, (ue + 7 * site) % 72) for site in range(count)]
        joint += bits(link.replace(panels=count * link.panels), np.concatenate(sites, axis=2))
        separate += sum(bits(link, h) for h in sites)
    assert joint < 1.1 * separate


@pytest.mark.parametrize(("gain", "most"), [(0.7, 1.1), (1.5, 1.1), (1e-3, 1), (0, 1)])
def test_a_panel_may_be_louder_or_silent(channels, gain, most):
    windows = [side_by_side(channels, TWO, ue) for ue in UES]
    louder = np.repeat([gain, 1], ONE.ports)[:, None]
    assert sum(bits(TWO, h * louder) for h in windows) < most * sum(bits(TWO, h) for h in windows)


@pytest.mark.parametrize(
    "sizes", [(2, 2, 2, 4), (4, 1, 1, 8), (8, 2, 2, 1), (16, 2, 1, 1), (16, 1, 2, 1), (1, 2, 2, 8)], ids=str
)
def test_a_wrong_description_keeps_the_accuracy(channels, sizes):
    link = ONE.replace(**dict(zip(("panels", "pols", "rows", "cols"), sizes, strict=True)))
    rng = np.random.default_rng(0)
    bits(link, side_by_side(channels, TWO, 1))
    bits(link, side_by_side(channels, TWO, 2)[:, :, rng.permutation(link.ports)])
    bits(link, channels.gaussian(rng, 1, *link.shape), -10)


@pytest.mark.parametrize(
    "options",
    [{"target_nmse_db": -45}, {"target_nmse_db": -80}, {"method": "taps"}, {"effort": "best"}, {"finder": "delaynet"}],
    ids=str,
)
def test_targets_are_met_by_every_means(channels, options):
    bits(FOUR, two_sites(channels, 0), **options)


def test_budgets_and_tap_counts_hold_and_more_is_better(channels):
    h = two_sites(channels, 1)
    for limit, sizes, used in ("max_bits", (32, 128, 300, 900), "bits"), ("max_taps", (1, 3, 9), "taps"):
        reports = [Encoder(FOUR, **{limit: size}).encode(h, 0) for size in sizes]
        errors = [nmse_db(h[0], Decoder(FOUR).decode(report)) for report in reports]
        assert all(getattr(report, used) <= size for report, size in zip(reports, sizes, strict=True))
        assert np.all(np.diff(errors) < 0)
        np.testing.assert_allclose([report.nmse_db for report in reports], errors, atol=0.2)


def test_the_papers_method_takes_panels_as_ports(channels):
    h, flat = side_by_side(channels, TWO, 0), ONE.replace(rows=4)
    assert len({bytes(Encoder(link, method="paper").encode(h, 0)) for link in (TWO, flat)}) == 1


@pytest.mark.parametrize("steps", [1, 4])
def test_noise_is_left_out_and_the_account_is_honest(channels, steps):
    for h in side_by_side(channels, FOUR, 0, steps=steps), two_sites(channels, 1, steps):
        report = Encoder(FOUR).encode(channels.noisy(h, 0))
        error = nmse_db(h[-1], Decoder(FOUR).decode(report))
        assert error < -15
        assert abs(report.nmse_db - error) < 2.5


@pytest.mark.parametrize("link", [TWO, ONE.replace(rx=1, pols=1, panels=16)], ids=["two", "sixteen"])
def test_noise_alone_gets_next_to_no_bits(channels, link):
    noises = channels.gaussian(np.random.default_rng(0), 8, 1, *link.shape)
    assert np.median([Encoder(link).encode(noise).bits for noise in noises]) <= 16


def test_prediction_beats_a_stale_report(channels):
    h = np.concatenate([channels.traced(ONE, ue, steps=9, kmh=20) for ue in (2, 5)], axis=2)
    late, ahead = (Decoder(TWO).decode(Encoder(TWO).encode(h[:-1], 0, ahead=ahead)) for ahead in (0, 1))
    assert nmse_db(h[-1], ahead) < nmse_db(h[-1], late) - 6


@pytest.mark.parametrize("track", [False, True])
def test_one_report_covers_a_horizon(channels, track):
    course, encoder, decoder = two_sites(channels, 0, 12), Encoder(FOUR, horizon=2, track=track), Decoder(FOUR)
    for now in (6, 9):
        report = encoder.encode(course[:now], 0, ahead=1)
        taps = decoder.read(report)
        assert nmse_db(course[now : now + 3], np.array([taps.at(later).rebuild() for later in range(3)])) < -18


@pytest.mark.parametrize("jumps", [False, True])
def test_tracking_follows_each_panels_phase(channels, jumps):
    rng = np.random.default_rng(0)
    for course in side_by_side(channels, FOUR, 2, steps=8), two_sites(channels, 2, 8):
        encoder, decoder, sizes = Encoder(FOUR, track=True), Decoder(FOUR), []
        for h in course:
            h = turned(h, FOUR.panels, rng) if jumps else h
            sizes.append((report := encoder.encode(h[None], 0)).bits)
            assert nmse_db(h, decoder.decode(bytes(report))) < -19.9
        assert np.mean(sizes[2:]) < 0.3 * sizes[0]


@pytest.mark.parametrize("track", [False, True])
def test_a_precoder_report_keeps_the_sites_coherent(channels, track):
    encoder, decoder = Encoder(FOUR, layers=1, target_nmse_db=-13, track=track), Decoder(FOUR)
    for h in two_sites(channels, 0, 3):
        rows = decoder.decode(encoder.encode(h[None], 0))
        assert quality.received_power(h, precoding.svd(rows, normalisation="total", max_rank=1)) > 0.94


@pytest.mark.parametrize("link", [TWO, FOUR, ONE.replace(panels=16)], ids=lambda link: link.panels)
def test_the_smallest_precoder_report_has_a_beam(channels, link):
    report = Encoder(link, layers=1, max_bits=32).encode(side_by_side(channels, link, 0), 0)
    assert report.bits <= 32
    assert Decoder(link).decode(report).any()


def test_a_batch_rebuilds_what_an_encoder_sends_whatever_went_before(channels):
    windows = np.array([two_sites(channels, 0), side_by_side(channels, FOUR, 1), two_sites(channels, 2)])
    result = Batch(FOUR).feed_back(windows, 0)
    for window, h_hat in reversed(list(zip(windows, result.h_hat, strict=True))):
        bits(ONE, side_by_side(channels, ONE, 0))
        np.testing.assert_allclose(h_hat, Decoder(FOUR).decode(Encoder(FOUR).encode(window, 0)), atol=1e-4)


def test_a_saved_link_rebuilds_between_its_tones(channels):
    comb = Link.from_bytes(TWO.replace(subcarriers=TWO.indices[::2], spacing_hz=360e3).to_bytes())
    full = TWO.replace(subcarriers=TWO.indices[:-1], spacing_hz=360e3)
    h = np.concatenate(each_site(channels, full.replace(panels=1), 2, 2), axis=2)
    report = Encoder(comb).encode(h[..., ::2], 0)
    assert nmse_db(h[0], Decoder(comb).decode(report, full.indices)) < -19


def test_calibration_removes_a_radios_flaws_and_a_panels_delay(channels):
    late = np.exp(-2j * np.pi * np.outer(np.repeat([0, 12e-9], ONE.ports), TWO.frequencies_hz))
    radio, clean = Radio(TWO, "rough"), [side_by_side(channels, TWO, ue) for ue in range(30)]
    link = calibrate(TWO, np.array([channels.noisy(late * radio(h[0]), 20) for h in clean[6:]]), progress=False)
    assert sum(bits(link, late * radio(h)) for h in clean[:6]) < 1.25 * sum(bits(TWO, h) for h in clean[:6])


def test_format_1_has_no_panels():
    with pytest.raises(TapError, match="several panels"):
        Decoder(TWO, report_format=1).decode(b"\0")
