"""Precoder reports, against a plain SVD on each subcarrier."""

import numpy as np
import pytest

from tap_core import Batch, Decoder, Encoder, Link, Report, precoding

LINK = Link(106, 720e3, rx=4, pols=2, rows=2, cols=4)
UES = range(9)


def strengths(h):
    return np.linalg.svd(h.astype(complex).transpose(2, 0, 1), compute_uv=False)


def lost_share(h, rows):
    beams = np.linalg.qr(rows.astype(complex).conj().transpose(2, 1, 0))[0]
    return 1 - np.sum(abs(h.transpose(2, 0, 1) @ beams) ** 2) / np.sum(strengths(h)[:, : len(rows)] ** 2)


@pytest.mark.parametrize("layers", [1, 2, 3, 4])
def test_the_target_bounds_the_power_that_the_beams_lose(channels, layers):
    for ue in (2, 5, 8):
        h = channels.traced(LINK, ue)
        report = Encoder(LINK, layers=layers, target_nmse_db=-15).encode(h)
        rows = Decoder(LINK).decode(bytes(report))
        assert rows.shape == (layers, *LINK.shape[1:])
        assert report.target_met
        assert 10 * np.log10(lost_share(h[0], rows)) == pytest.approx(report.nmse_db, abs=0.2)


def test_rows_are_orthogonal_and_carry_the_layers_gains(channels):
    h = channels.traced(LINK, 2)
    rows = Decoder(LINK).decode(Encoder(LINK, layers=2, target_nmse_db=-25).encode(h)).astype(complex)
    lengths = np.linalg.norm(rows, axis=1)
    assert np.max(abs((rows[0] * rows[1].conj()).sum(axis=0)) / lengths.prod(axis=0)) < 1e-4
    assert (lengths**2).mean(axis=1) == pytest.approx((strengths(h[0])[:, :2] ** 2).mean(axis=0), rel=0.1)


@pytest.mark.parametrize(
    "link", [LINK, Link(52, 180e3, rx=4, cols=4), Link(52, 180e3, rx=4, pols=2, cols=2)], ids=["panel", "row", "tiny"]
)
def test_layers_that_the_channel_lacks_are_counted_out_and_can_still_be_normalised(link):
    h = np.zeros(link.shape)
    h[:, : link.ports // link.pols] = 1e-7
    report = Report.unpack(Encoder(link, layers=4).encode(h[None]).pack())
    rows = Decoder(link).decode(report)
    beams = rows.conj() / np.linalg.norm(rows, axis=1, keepdims=True)
    assert abs(np.einsum("apk,bpk->kab", beams, beams.conj()) - np.eye(4)).max() < 1e-4
    assert report.layers == Decoder(link).read(bytes(report)).rank() == 1
    assert precoding.svd(rows, normalisation="total", subband=4).rank == 1


def test_a_batch_counts_each_links_layers(channels):
    h = channels.traced(LINK, 2)
    windows = np.stack([h, h[:, [0, 0, 0, 0]], 0 * h])
    assert Batch(LINK, layers=2, target_nmse_db=-25).feed_back(windows, 0).layers.tolist() == [2, 1, 0]


def test_noise_alone_gives_a_beam_and_misses_its_target():
    noise = np.random.default_rng(0).normal(size=(1, *LINK.shape, 2)) @ [1, 1j]
    report = Encoder(LINK, layers=2).encode(noise)
    assert np.linalg.norm(Decoder(LINK).decode(report), axis=1).all()
    assert not report.target_met


@pytest.mark.parametrize("budget", [32, 80, 160])
def test_beams_are_better_than_from_a_channel_report_of_the_same_size(channels, budget):
    as_beams, as_channel = [], []
    for ue in UES:
        h = channels.traced(LINK, ue)
        report = Encoder(LINK, layers=1, max_bits=budget).encode(channels.noisy(h, 10))
        assert report.bits <= budget
        as_beams.append(lost_share(h[0], Decoder(LINK).decode(report)))
        rebuilt = Decoder(LINK).decode(Encoder(LINK, max_bits=budget).encode(channels.noisy(h, 10)))
        as_channel.append(lost_share(h[0], np.linalg.svd(rebuilt.transpose(2, 0, 1))[2][:, :1].transpose(1, 2, 0)))
    assert np.mean(as_beams) < min(0.9 * np.mean(as_channel), 0.25)


def test_scale_phase_and_bulk_delay_take_no_bits(channels):
    h = channels.traced(LINK, 2)
    moved = h * (3e-4j * np.exp(-2j * np.pi * 400e-9 * LINK.frequencies_hz))
    plain, shifted = (Encoder(LINK, layers=1, target_nmse_db=-10).encode(each) for each in (h, moved))
    assert abs(plain.bits - shifted.bits) <= 0.15 * plain.bits


def test_tracked_beams_take_fewer_bits(channels):
    tracked = fresh = 0
    for ue in (2, 5, 8):
        encoder, decoder = Encoder(LINK, layers=1, target_nmse_db=-12, track=True), Decoder(LINK)
        for h in channels.traced(LINK, ue, 30):
            report = encoder.encode(h[None])
            assert lost_share(h, decoder.decode(report)) < 10**-1.19
            tracked += report.bits
            fresh += Encoder(LINK, layers=1, target_nmse_db=-12).encode(h[None]).bits
    assert tracked < 0.6 * fresh


def test_tracking_adds_the_layer_that_its_first_report_had_no_room_for(channels):
    link, delivered = Link(52, 180e3, rx=4, pols=2, rows=2, cols=8), []
    for ue in UES:
        encoder = Encoder(link, layers=2, max_bits=32, track=True)
        delivered.append([encoder.encode(h[None], 0).layers for h in channels.traced(link, ue, 5)])
    assert np.mean(delivered, axis=0)[-1] > np.mean(delivered, axis=0)[0] + 0.2


@pytest.mark.parametrize(("layers", "budget"), [(1, 64), (1, 400), (2, 128), (4, 240)])
def test_tracked_beams_are_as_good_as_those_of_the_tracked_channel(channels, layers, budget):
    lost = np.zeros(2)
    for ue in (2, 5, 8):
        for way, asked in enumerate((layers, None)):
            encoder, decoder = Encoder(LINK, layers=asked, max_bits=budget, track=True), Decoder(LINK)
            for h in channels.traced(LINK, ue, 8):
                taps = decoder.read(encoder.encode(h[None], 0))
            lost[way] += lost_share(h, taps._replace(layers=layers).rebuild())
    assert lost[0] < 1.1 * lost[1] + 0.01


@pytest.mark.parametrize("layers", [1, 2])
def test_tracking_fast_beams_costs_no_more_than_not_tracking(channels, layers):
    tracker, plain = Encoder(LINK, layers=layers, track=True), Encoder(LINK, layers=layers)
    sizes = [[encoder.encode(h[None]).bits for encoder in (tracker, plain)] for h in channels.traced(LINK, 2, 20, 30)]
    assert np.divide(*np.sum(sizes, axis=0)) < 1.05


def test_tracking_fast_beams_under_a_budget_beats_not_tracking(channels):
    link, lost = Link(52, 180e3, rx=4, pols=2, rows=2, cols=8), np.zeros(2)
    for ue in (1, 2, 5, 8):
        for way, track in enumerate((True, False)):
            encoder, decoder = Encoder(link, layers=1, max_bits=64, track=track), Decoder(link)
            snapshots = channels.traced(link, ue, 10, 30)
            lost[way] += sum(lost_share(h, decoder.decode(encoder.encode(h[None], 0))) for h in snapshots)
    assert lost[0] < lost[1]


@pytest.mark.parametrize("snr_db", [16, 25])
@pytest.mark.parametrize(("layers", "budget"), [(1, 96), (2, 208), (2, 400)])
def test_mild_noise_neither_spoils_a_budgets_beams_nor_flatters_them(channels, snr_db, layers, budget):
    encoder, lost = Encoder(LINK, layers=layers, max_bits=budget), np.zeros(2)
    for ue in UES:
        h = channels.traced(LINK, ue)
        noisy, clean = encoder.encode(channels.noisy(h, snr_db)), encoder.encode(h, 0)
        lost += (shares := [lost_share(h[0], Decoder(LINK).decode(report)) for report in (noisy, clean)])
        assert 0.6 * shares[0] < 10 ** (noisy.nmse_db / 10) < 1.2 * shares[0] + 10 ** (-snr_db / 10)
    assert lost[0] < 1.15 * lost[1]
