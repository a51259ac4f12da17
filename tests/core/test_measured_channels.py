"""Channels as real radios give them: dense, of low rank, with seams and skews, and with chains that jump."""

import numpy as np
import pytest

from tap_core import Batch, Decoder, Encoder, Link, TrackingError, quality
from tap_core.link.profiles import NR
from tap_core.noise.kinds import simulated_noise
from tap_lab.captures import LINKS, capture

WIFI = Link([*range(-122, -1), *range(2, 123)], 312.5e3, rx=3, cols=4)


def indoor(channels, link, seed=0, paths=40, spread_s=40e-9):
    """Many paths, with no structure across antennas."""
    rng = np.random.default_rng(seed)
    delays_s = rng.exponential(spread_s, paths)
    gains = channels.gaussian(rng, link.rx, link.ports, paths) * np.exp(-delays_s / spread_s / 2)
    return gains @ np.exp(-2j * np.pi * np.outer(delays_s, link.frequencies_hz))


def sent(link, snapshots, noise_var=0, truths=None, **options):
    """The reports, each of which must meet its target at the BS."""
    encoder, decoder = Encoder(link, **options), Decoder(link)
    reports = [encoder.encode(h[None], noise_var) for h in snapshots]
    for h, report in zip(snapshots if truths is None else truths, reports, strict=True):
        slack_db = 1e-3 if truths is None else 1
        assert quality.nmse_db(h, decoder.decode(bytes(report))) < options.get("target_nmse_db", -20) + slack_db
    return reports


def bits(link, h, **options):
    return sent(link, [h], **options)[0].bits


def jumps(kind, rng, count, link):
    """[packet, rx, port, subcarrier], with the link's own timing and phase."""
    turns = {
        "none": 0,
        "quarters": rng.integers(4, size=(count, link.rx, 1, 1)) / 4,
        "free": rng.random((count, link.rx, 1, 1)),
        "ports": rng.random((count, 1, link.ports, 1)),
        "gains": -0.11j * (rng.random((count, link.rx, 1, 1)) < 0.3),
    }[kind]
    timing = rng.normal(0, 10e-9, (count, 1, 1, 1)) * link.frequencies_hz
    return np.exp(2j * np.pi * (turns + timing + rng.random((count, 1, 1, 1))))


@pytest.mark.parametrize("turn", [0.25, 0.5, 0.37])
@pytest.mark.parametrize("link", [NR, WIFI], ids=["nr", "wifi"])
def test_a_turned_sub_band_costs_a_few_bits_and_leaves_the_snr(channels, link, turn):
    h, seam = channels.traced(link, 2)[0], np.exp(2j * np.pi * turn * (np.arange(link.subcarriers) >= 60))
    plain, turned = (sent(link, [channels.noisy(x, 25)], None, [x])[0] for x in (h, h * seam))
    assert turned.bits <= 1.05 * plain.bits + 40
    assert turned.snr_db == pytest.approx(25, abs=1)


def test_several_seams_are_found_and_hold_between_the_subcarriers(channels):
    def turned(link):
        return channels.traced(link, 5)[0] * np.where((link.indices > -64) & (link.indices < 0), -1, 1)

    even = Link(np.arange(-122, 123, 2), 312.5e3, rx=3, cols=4)
    report = sent(even, [turned(even)])[0]
    assert report.bits <= bits(even, channels.traced(even, 5)[0]) + 56
    away = (abs(WIFI.indices + 63) > 2) & (abs(WIFI.indices) > 3)
    assert quality.nmse_db(turned(WIFI)[..., away], Decoder(even).decode(report, WIFI.indices[away])) < -19.5


def test_tracking_keeps_seams_and_follows_them_as_they_move_and_go(channels):
    turns = np.array([0.5, 0.5, 0.5, 0.13, 0.13, 0, 0])[:, None, None, None]
    sizes = [
        r.bits
        for r in sent(WIFI, indoor(channels, WIFI) * np.exp(2j * np.pi * turns * (WIFI.indices > 30)), track=True)
    ]
    assert max(sizes[1:]) < sizes[0] / 10


def test_a_batch_gives_what_an_encoder_would_for_seams_and_dense_channels(channels):
    h = np.array(
        [channels.traced(WIFI, 2)[0] * np.where(WIFI.indices > 9, 1j, 1), indoor(channels, WIFI)], np.complex64
    )
    found = Batch(WIFI).feed_back(h[:, None], noise_var=0)
    assert found.bits.tolist() == [bits(WIFI, each) for each in h]


@pytest.mark.parametrize("axis", [0, 1], ids=["rx", "port"])
def test_a_delay_on_each_chain_costs_a_few_bits_a_chain(channels, axis):
    h = indoor(channels, WIFI)
    shifts_s = np.expand_dims(np.array([0, -400e-9, -200e-9, -600e-9])[: h.shape[axis]], (1 - axis, 2))
    assert bits(WIFI, h * np.exp(-2j * np.pi * shifts_s * WIFI.frequencies_hz)) < 1.1 * bits(WIFI, h) + 60


def test_low_rank_is_cheap_however_many_taps_it_takes(channels):
    link, rng = Link(200, 312.5e3, cols=32), np.random.default_rng(0)
    full = indoor(channels, link, spread_s=100e-9)
    assert bits(link, (channels.gaussian(rng, 32, 2) @ full[0, :2])[None]) < 0.4 * bits(link, full)


def test_white_gaussian_entries_come_near_the_rate_distortion_bound(channels):
    link = Link(128, 312.5e3, cols=64)
    h = channels.gaussian(np.random.default_rng(0), *link.shape)
    # An ideal scalar quantiser would take 0.51 bits an entry more.
    assert np.log2(100) < bits(link, h) / h.size < np.log2(100) + 0.45


@pytest.mark.parametrize(
    ("kind", "bits_a_chain"), [("none", 0), ("quarters", 5), ("free", 8), ("ports", 10), ("gains", 8)]
)
@pytest.mark.parametrize("dense", [True, False], ids=["dense", "rays"])
def test_a_still_channel_whose_chains_jump_takes_a_few_bits_a_chain(channels, dense, kind, bits_a_chain):
    h = indoor(channels, WIFI) if dense else channels.traced(WIFI, 2)[0]
    packets = channels.noisy(h * jumps(kind, np.random.default_rng(1), 16, WIFI), 35)
    sizes = [report.bits for report in sent(WIFI, packets, track=True)]
    assert np.mean(sizes[4:]) < 48 + bits_a_chain * WIFI.rx < sizes[0] / 3


def test_moving_rays_are_still_tracked_when_the_chains_jump(channels):
    h = channels.traced(NR, 2, 12)
    steady, jumping = (
        np.mean([report.bits for report in sent(NR, h * jumps(kind, np.random.default_rng(0), 12, NR), track=True)[2:]])
        for kind in ("none", "free")
    )
    assert jumping < 1.1 * steady + 48


def test_a_lost_update_of_taps_is_noticed(channels):
    packets = indoor(channels, WIFI) * jumps("free", np.random.default_rng(0), 4, WIFI)
    key, first, _, third = map(bytes, sent(WIFI, packets, track=True))
    decoder = Decoder(WIFI)
    for report in (key, first):
        decoder.decode(report)
    with pytest.raises(TrackingError, match="lost"):
        decoder.decode(third)


def test_held_taps_give_way_to_another_channel_and_to_another_level(channels):
    first, second = (indoor(channels, WIFI, seed) for seed in range(2))
    sizes = [report.bits for report in sent(WIFI, [first, first, second, 1e-12 * second, 1e-12 * second], track=True)]
    assert max(sizes[1], sizes[4]) <= 32
    assert max(sizes[2:4]) < 1.1 * bits(WIFI, second)


@pytest.mark.parametrize("seed", range(len(LINKS)))
@pytest.mark.parametrize("limits", [{}, {"max_bits": 40}, {"max_bits": 300}, {"max_taps": 5}], ids=str)
def test_simulated_captures_keep_their_limits_and_tell_their_error(channels, seed, limits):
    link = LINKS[seed]
    encoder, decoder = Encoder(link, track=True, **limits), Decoder(link)
    for h in capture(link, channels.sets, np.random.default_rng(seed), 6):
        taps = decoder.read(report := encoder.encode(h[None], 0))
        assert report.bits <= limits.get("max_bits", np.inf)
        assert report.taps == len(taps.delays_s) <= limits.get("max_taps", np.inf)
        assert quality.nmse_db(h, taps.rebuild()) == pytest.approx(report.nmse_db, abs=0.2)
        assert limits or report.nmse_db <= -20


@pytest.mark.parametrize("target_db", [-5, -45, -90])
def test_deep_and_shallow_targets_hold_while_a_dense_channel_is_tracked(channels, target_db):
    link = Link([*range(-28, -3), *range(4, 29)], 312.5e3, rx=2, cols=3)
    packets = indoor(channels, link) * jumps("free", np.random.default_rng(0), 4, link)
    sent(link, packets.astype(np.complex64), track=True, target_nmse_db=target_db)


def test_tracking_a_dense_channel_under_noise_spends_no_bits_on_it(channels):
    truths = indoor(channels, WIFI) * jumps("quarters", np.random.default_rng(0), 12, WIFI)
    sizes = [report.bits for report in sent(WIFI, channels.noisy(truths, 15), None, truths, track=True)]
    assert np.mean(sizes[2:]) < sizes[0] / 5


@pytest.mark.parametrize("kind", ["white", "band_edges"])
def test_held_taps_take_no_noise_for_channel(channels, kind):
    rng = np.random.default_rng(0)
    h = channels.traced(NR, 2)[0]
    truths = h / np.sqrt(np.mean(abs(h) ** 2)) * jumps("ports", rng, 6, NR)
    packets = [truth + 0.2 * simulated_noise(kind, NR.shape, rng) for truth in truths]
    sizes = [report.bits for report in sent(NR, packets, None, truths, track=True)]
    assert np.mean(sizes[2:]) < sizes[0] / 2


@pytest.mark.parametrize(
    ("index", "seed"), [(1, 10), (1, 33), (1, 49), (3, 9), (3, 25), (5, 31), (5, 35), (10, 3), (10, 21)]
)
def test_ragged_scattering_and_what_leaks_through_gaps_are_not_taken_for_noise(channels, index, seed):
    link, (uma, umi, hall) = LINKS[index], channels.sets
    h = capture(link, [hall, umi, uma], np.random.default_rng(link.subcarriers + 1000 * seed), 16)[0]
    assert quality.nmse_db(h, Decoder(link).decode(Encoder(link).encode(h[None]))) < -18
