"""Inputs that have tripped other CSI tools, each with its right result. Those about files are in tests/cli."""

from importlib.resources import files

import numpy as np
import pytest

from tap_core import Batch, Decoder, Encoder, Link, Report, TapError, TrackingError, precoding, quality
from tap_core.paths import PathSet

PANEL = {"rx": 2, "pols": 2, "rows": 2, "cols": 4}
LINK = Link(128, 360e3, **PANEL)
CITY = PathSet.load(files("tap_services") / "data" / "rt_uma.npz")
UES = range(6)
SLACK_DB = 0.3


def traced(ue, link=LINK, steps=1):
    return CITY.cfr(link, ue, np.arange(steps) * 5e-3, imperfect_timing=True)


def plane_waves(link, delays_s):
    """One snapshot of equally strong paths from different directions, computed in double precision."""
    steering = np.exp(1j * np.outer(np.arange(link.ports), 0.7 + 1.3 * np.arange(len(delays_s))))
    return (steering @ np.exp(-2j * np.pi * np.outer(delays_s, link.frequencies_hz))).astype(np.complex64)[None, None]


def send(window, link=LINK, noise_var=None, truth=None, **options):
    """The report, and the NMSE in dB of what its bytes decode to."""
    report = Encoder(link, **options).encode(window, noise_var)
    return report, quality.nmse_db(window[-1] if truth is None else truth, Decoder(link).decode(bytes(report)))


@pytest.mark.parametrize("ue", UES)
@pytest.mark.parametrize("noise_var", [None, 0])
def test_scale_changes_neither_size_nor_error(ue, noise_var):
    h = traced(ue) / abs(traced(ue)).max()
    (report, error), *scaled = (send(h * np.float32(scale), noise_var=noise_var) for scale in (1, 1e-6, 1e-12))
    assert error < -20 + SLACK_DB
    for other, other_error in scaled:
        assert other.bits == pytest.approx(report.bits, abs=8)
        assert other_error == pytest.approx(error, abs=0.1)


@pytest.mark.parametrize("options", [{}, {"track": True}, {"layers": 1}, {"max_bits": 200}, {"method": "taps"}])
@pytest.mark.parametrize("steps", [1, 4])
def test_a_zero_ue_sends_a_tiny_report_of_zeros(options, steps):
    report = Encoder(LINK, **options).encode(np.zeros((steps, *LINK.shape), np.complex64))
    assert report.bits <= 32
    assert not Decoder(LINK).decode(report).any()
    assert np.isfinite([report.nmse_db, report.snr_db, report.level]).all()


@pytest.mark.parametrize("method", [precoding.mrt, precoding.svd, precoding.zf])
def test_a_zero_ue_in_a_cell_gives_no_nan_and_changes_no_other(method):
    windows = np.stack([traced(0), 0 * traced(0), traced(1)])
    h, h_hat, noise_var = windows[:, 0], Batch(LINK).feed_back(windows).h_hat, np.mean(abs(windows) ** 2) / 100
    np.testing.assert_array_equal(h_hat[::2], Batch(LINK).feed_back(windows[::2]).h_hat)
    precoder, without = (method(known, normalisation="total") for known in (h_hat, h_hat[::2]))
    np.testing.assert_allclose(
        quality.user_rates(h, precoder, noise_var), np.insert(quality.user_rates(h[::2], without, noise_var), 1, 0)
    )
    assert np.isfinite(quality.sgcs(h, precoder)).all()
    assert np.isfinite([quality.received_power(h, precoder), *quality.nmse_db(h, h_hat, axis=(1, 2, 3))]).all()


def assert_within_power(precoder):
    np.testing.assert_allclose(
        (abs(precoder.weights) ** 2).reshape(-1, precoder.weights.shape[-1]).sum(0), 1, rtol=1e-5
    )


@pytest.mark.parametrize("subband", [1, 8, None])
def test_of_two_equal_ues_zero_forcing_serves_one(subband):
    twins = Batch(LINK).feed_back(np.stack([traced(0)] * 2)).h_hat
    forced = precoding.zf(twins, normalisation="total", max_rank=1, subband=subband)
    shared = precoding.rzf(twins, np.mean(abs(twins) ** 2), normalisation="total", max_rank=1, subband=subband)
    assert (forced.rank.tolist(), shared.rank.tolist()) == ([1, 0], [1, 1])
    assert_within_power(forced)
    assert_within_power(shared)


def test_of_more_ues_than_ports_zero_forcing_serves_as_many_as_ports(channels):
    h = channels.gaussian(np.random.default_rng(0), 12, 1, 8, 24)
    forced, shared = precoding.zf(h, normalisation="total"), precoding.rzf(h, 0.1, normalisation="total")
    assert (forced.rank.tolist(), shared.rank.tolist()) == ([1] * 8 + [0] * 4, [1] * 12)
    assert (quality.user_rates(h, forced, 1e-6)[:8] > 10).all()
    assert_within_power(forced)
    assert_within_power(shared)


@pytest.mark.parametrize("method", [precoding.svd, precoding.zf])
@pytest.mark.parametrize("subband", [1, 2, 8, None])
def test_rank_4_asked_of_a_rank_2_channel_serves_2(channels, method, subband):
    rng = np.random.default_rng(0)
    h = np.einsum("rl,lpn->rpn", channels.gaussian(rng, 4, 2), channels.gaussian(rng, 2, 16, 24)).astype(np.complex64)
    precoder = method(h, normalisation="total", max_rank=4, subband=subband)
    assert (precoder.ranks == 2).all()
    assert_within_power(precoder)


def test_4_layers_reported_of_a_rank_2_channel_serve_2(channels):
    link = Link(48, 360e3, rx=4, cols=16)
    rows = np.concatenate([plane_waves(link, [1e-7])[0], plane_waves(link, [4e-7])[0, :, ::-1]])
    h = np.einsum("rl,lpn->rpn", channels.gaussian(np.random.default_rng(0), 4, 2), rows)
    precoder = precoding.svd(Decoder(link).decode(Encoder(link, layers=4).encode(h[None], 0)), normalisation="total")
    assert precoder.rank == 2
    assert_within_power(precoder)


def test_a_path_beyond_the_period_is_exact_on_the_grid():
    link = Link(32, 50e6 / 32, cols=8)
    report, error = send(plane_waves(link, [800e-9]), link, target_nmse_db=-50)
    assert link.period_s < 800e-9
    assert error < -50 + SLACK_DB
    assert report.taps == 1


@pytest.mark.parametrize(
    ("uneven", "even"),
    [(np.r_[-64:-2, 3:65], np.r_[-62:62]), (np.r_[-28:-1:2, -1:28:2, 28], np.r_[-30:30:2])],
    ids=["gap at DC", "30 uneven tones"],
)
def test_an_uneven_grid_is_as_good_as_an_even_one(uneven, even):
    bits = []
    for link in Link(uneven, 312.5e3, **PANEL), Link(even, 312.5e3, **PANEL):
        reports, errors = zip(*(send(traced(ue, link), link, target_nmse_db=-30) for ue in UES), strict=True)
        assert max(errors) < -30 + SLACK_DB
        bits.append(sum(report.bits for report in reports))
    assert bits[0] < 1.15 * bits[1]


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_nan_is_an_error_that_names_the_tones(bad):
    link = Link(np.arange(128), 360e3, **PANEL)
    window, encoder = traced(0, link), Encoder(link)
    spoiled = window.copy()
    spoiled[..., 37], spoiled[0, 1, 5, 101] = bad, bad
    with pytest.raises(TapError, match=r"\b37\b.*\b101\b"):
        encoder.encode(spoiled)
    assert encoder.encode(window) == Encoder(link).encode(window)


MISHAPS = {
    "forgotten fftshift": lambda h: np.fft.ifftshift(h, -1),
    "huge DC bin": lambda h: h + 100 * abs(h).max() * (LINK.indices == 0).astype(np.float32),
    "large DC bin": lambda h: h + 3 * abs(h).mean() * (LINK.indices == 0).astype(np.float32),
    "negated quarter": lambda h: h * np.where(LINK.indices < -32, -1, 1).astype(np.float32),
}


@pytest.mark.parametrize("mishap", MISHAPS.values(), ids=MISHAPS)
@pytest.mark.parametrize("noise_var", [None, 0])
@pytest.mark.parametrize("options", [{}, {"max_taps": 4}, {"max_bits": 200}], ids=str)
def test_a_bad_fit_never_gets_a_good_figure(mishap, noise_var, options):
    for ue in UES:
        report, error = send(mishap(traced(ue)), noise_var=noise_var, target_nmse_db=-20, **options)
        assert error < -20 + SLACK_DB or not report.target_met
        assert report.nmse_db > error - 1


@pytest.mark.parametrize("older", ["random timing and phase", "another channel"])
@pytest.mark.parametrize("snr_db", [0, 10, 30])
def test_an_unhelpful_window_is_no_worse_than_its_newest_snapshot(channels, older, snr_db):
    rng, losses = np.random.default_rng(0), []
    for ue in UES:
        h = traced(ue, steps=8)
        if older == "another channel":
            other = traced(ue + 7, steps=7)
            h[:-1] = other * np.linalg.norm(h[:-1]) / np.linalg.norm(other)
        else:
            cycles = np.outer(rng.uniform(-150e-9, 150e-9, 8), LINK.frequencies_hz) + rng.random((8, 1))
            h = h * np.exp(2j * np.pi * cycles)[:, None, None]
        window = channels.noisy(h, snr_db, rng)
        whole, newest = (send(part, truth=h[-1], target_nmse_db=-40)[1] for part in (window, window[-1:]))
        losses.append(whole - max(newest, -40))
    assert max(losses) < SLACK_DB


def test_tracking_a_radio_whose_chains_jump_in_phase_costs_little_more_than_not_tracking(channels):
    link, rng = Link(30, 625e3, rx=3, cols=2), np.random.default_rng(0)
    cycles = np.outer(rng.uniform(-100e-9, 100e-9, 64), link.frequencies_hz) + rng.random((64, 1))
    jumps = rng.choice([1, -1], (64, 3, 1, 1))
    h = channels.noisy(traced(0, link) * jumps * np.exp(2j * np.pi * cycles)[:, None, None], 40, rng)
    plain, tracked = (
        sum(encoder.encode(snapshot[None], 0).bits for snapshot in h)
        for encoder in (Encoder(link), Encoder(link, track=True))
    )
    assert tracked < 1.15 * plain


@pytest.mark.parametrize("noise_var", [None, 0])
def test_one_tap_for_two_equal_paths_owns_up_to_3_db(noise_var):
    link = Link(512, 60e3, cols=8)
    h = plane_waves(link, np.array([10, 205]) * link.period_s / 512)
    report, error = send(h, link, noise_var, max_taps=1, target_nmse_db=-20)
    assert (report.taps, report.target_met) == (1, False)
    assert report.nmse_db == pytest.approx(-3, abs=0.3)
    assert error == pytest.approx(-3, abs=0.3)


def test_absolute_frequencies_lose_nothing():
    centred, absolute = (Link(np.arange(-128, 128) + first, 120e3, cols=8) for first in (0, round(28e9 / 120e3)))
    delays_s = [31.7e-9, 412.3e-9, 2900.1e-9]
    near, far = (send(plane_waves(link, delays_s), link, target_nmse_db=-50) for link in (centred, absolute))
    assert max(near[1], far[1]) < -50 + SLACK_DB
    assert far[0].bits < 1.15 * near[0].bits


@pytest.mark.parametrize(
    "other",
    [
        Link(128, 180e3, **PANEL),
        Link(np.r_[-64:0, 1:65], 360e3, **PANEL),
        Link(128, 360e3, rx=2, pols=2, rows=4, cols=2),
    ],
    ids=["spacing", "tones", "panel"],
)
def test_a_report_under_another_link_is_an_error(other):
    decoder = Decoder(other)
    with pytest.raises(TapError, match="link"):
        decoder.decode(Report.unpack(Encoder(LINK).encode(traced(0)).pack()))
    h = traced(0, other)
    assert quality.nmse_db(h[0], decoder.decode(Encoder(other).encode(h))) < -20 + SLACK_DB


def test_a_cut_or_altered_message_is_an_error():
    packed = Encoder(LINK).encode(traced(0)).pack()
    for at in range(len(packed)):
        for damaged in packed[:at], packed[:at] + bytes([packed[at] ^ 16]) + packed[at + 1 :]:
            with pytest.raises(TapError, match="cut or altered"):
                Report.unpack(damaged)


@pytest.mark.parametrize(
    "arrivals", [[0, 1, 3], [0, 1, 1], [0, 2], [1]], ids=["lost", "repeated", "reordered", "no start"]
)
@pytest.mark.parametrize("form", [bytes, lambda report: report], ids=["bytes", "envelope"])
def test_a_broken_tracked_sequence_is_an_error_and_then_recovers(arrivals, form):
    h = traced(0, steps=6)
    encoder, decoder = Encoder(LINK, track=True), Decoder(LINK)
    reports = [form(encoder.encode(snapshot[None])) for snapshot in h[:4]]
    for time in arrivals[:-1]:
        assert quality.nmse_db(h[time], decoder.decode(reports[time])) < -20 + SLACK_DB
    with pytest.raises(TrackingError, match="reset"):
        decoder.decode(reports[arrivals[-1]])
    encoder.reset()
    for snapshot in h[4:]:
        assert quality.nmse_db(snapshot, decoder.decode(form(encoder.encode(snapshot[None])))) < -20 + SLACK_DB
