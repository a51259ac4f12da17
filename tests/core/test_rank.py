"""`layers="auto"`, from bare bytes, against the rates that the beams really give."""

import numpy as np
import pytest

from tap_core import Batch, Decoder, Encoder, Link, precoding, quality
from tap_core.noise.kinds import simulated_noise

LINK = Link(52, 720e3, rx=4, pols=2, rows=2, cols=4)


def rate(h, rows, noise_var):
    return quality.spectral_efficiency(h, precoding.svd(rows, normalisation="total"), noise_var)


def unit(h):
    return h / np.sqrt(np.mean(abs(h) ** 2))


@pytest.mark.parametrize("snr_db", [-20, 0, 15])
@pytest.mark.parametrize("budget", [64, 240])
def test_the_rank_has_nearly_the_best_rate_and_the_sinrs_foretell_it(channels, snr_db, budget):
    noise_var, chosen, best = 10 ** (-snr_db / 10), 0, 0
    for ue in (2, 5, 8):
        h = unit(channels.traced(LINK, ue))
        report = Encoder(LINK, layers="auto", max_bits=budget).encode(h, 0, data_noise_var=noise_var)
        taps = Decoder(LINK).read(bytes(report))
        found = rate(h[0], taps.rebuild(), noise_var)
        assert report.bits <= budget
        assert len(taps.rebuild()) == len(taps.sinr_db) == report.layers
        promised = np.log2(1 + 10 ** (np.array(taps.sinr_db) / 10)).sum()
        assert -0.6 < (promised - found) / report.layers < 0.3
        fixed = (Encoder(LINK, layers=layers, max_bits=budget).encode(h, 0) for layers in range(1, 5))
        chosen += found
        best += max(rate(h[0], Decoder(LINK).decode(each), noise_var) for each in fixed)
    assert chosen > 0.9 * best


def test_the_windows_own_noise_sets_the_rank_by_default(channels):
    h, encoder = unit(channels.traced(LINK, 2)), Encoder(LINK, layers="auto", max_bits=300)
    assert encoder.encode(channels.noisy(h, -15)).layers == 1 < encoder.encode(channels.noisy(h, 25)).layers


def test_a_tracked_rank_follows_the_snr(channels):
    encoder, decoder, ranks = Encoder(LINK, layers="auto", max_bits=200, track=True), Decoder(LINK), []
    for step, h in enumerate(unit(channels.traced(LINK, 2, 16))):
        noise_var = 100 if step < 6 else 0.01
        taps = decoder.read(bytes(encoder.encode(h[None], 0, data_noise_var=noise_var)))
        promised = np.log2(1 + 10 ** (np.array(taps.sinr_db) / 10)).sum()
        assert promised < rate(h, taps.rebuild(), noise_var) + 0.3 * len(taps.sinr_db)
        ranks.append(len(taps.sinr_db))
    assert ranks[5] == 1 < ranks[-1]


def test_a_batch_gives_each_links_rank_and_sinrs(channels):
    h = unit(channels.traced(LINK, 2))
    result = Batch(LINK, layers="auto", max_bits=300).feed_back(
        np.stack([h, h, 0 * h]), 0, data_noise_var=[100, 0.01, 1]
    )
    assert result.h_hat.shape == (3, 4, *LINK.shape[1:])
    assert result.layers[2] == 0 < result.layers[0] < result.layers[1]
    assert (np.isfinite(result.sinr_db).sum(axis=1) == result.layers).all()
    assert (precoding.svd(result.h_hat, normalisation="total").rank == result.layers).all()


@pytest.mark.parametrize("kind", ["white", "averaged", "interpolated"])
@pytest.mark.parametrize("limits", [{"target_nmse_db": -10}, {"max_bits": 64}], ids=str)
def test_noise_that_is_too_weak_to_spoil_the_report_still_sets_the_sinrs(channels, kind, limits):
    link = Link(132, 360e3, rx=4, pols=2, rows=2, cols=4)
    encoder, decoder = Encoder(link, layers="auto", **limits), Decoder(link)
    for ue in range(6):
        h = unit(channels.traced(link, ue))
        window = h + 0.1 * simulated_noise(kind, h.shape, np.random.default_rng(ue))
        estimated, told = (decoder.read(encoder.encode(window, data_noise_var=each)) for each in (None, 0.01))
        assert estimated.sinr_db[0] == pytest.approx(told.sinr_db[0], abs=1.6)
