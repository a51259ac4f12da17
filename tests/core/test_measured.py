"""Entries that were not measured cost nothing and constrain nothing."""

from importlib.resources import files

import numpy as np
import pytest

from tap_core import Batch, Decoder, Encoder, FirstDelays, Link, TapError, calibrate, quality
from tap_core.calibration.flaws import Radio
from tap_core.paths import PathSet

CITY = PathSet.load(files("tap_services") / "data" / "rt_umi.npz")
LINK = Link(96, 360e3, rx=2, pols=2, rows=2, cols=4)
PORT, TONE = np.arange(16)[:, None], np.arange(96)
MASKS = {
    "a comb on each port": (PORT + TONE) % 2 == 0,
    "one port's comb": (PORT != 3) | (TONE % 4 == 0),
    "dead ports": PORT % 5 != 2,
    "a block of tones": abs(TONE - 40) > 10,
    "half the band on one antenna": (np.arange(2)[:, None, None] == 0) | (TONE < 48),
    "at random": np.random.default_rng(0).random(LINK.shape) < 0.6,
}
COMB = MASKS["a comb on each port"]


def channel(ue, steps=1, link=LINK, step_s=5e-3):
    h = CITY.cfr(link, ue, np.arange(steps) * step_s)
    return h / np.sqrt(np.mean(abs(h) ** 2))


def error_db(h, report, mask, decoder=None):
    return quality.nmse_db(h * mask, (decoder or Decoder(LINK)).decode(report) * mask)


@pytest.mark.parametrize("noise_var", [0, None])
@pytest.mark.parametrize("name", MASKS)
def test_a_masked_channel_takes_about_the_bits_of_a_whole_one(name, noise_var):
    mask, costs = MASKS[name], []
    for h in map(channel, range(4)):
        report = Encoder(LINK).encode(np.where(mask, h, np.nan), noise_var, measured=mask)
        assert report.target_met
        assert error_db(h[0], report, mask) < (-20 if noise_var == 0 else -19)
        assert report.nmse_db == pytest.approx(error_db(h[0], report, mask), abs=0.01 if noise_var == 0 else 1.5)
        costs.append(report.bits / Encoder(LINK).encode(h, 0).bits)
    assert np.mean(costs) < 1.15


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_neither_the_other_entries_nor_the_scale_matter(scale):
    h = channel(0) * np.float32(scale)
    reports = [Encoder(LINK).encode(np.where(COMB, h, junk), 0, measured=COMB) for junk in (0, np.inf, 1e30)]
    assert reports[0] == reports[1] == reports[2]
    assert error_db(h[0], reports[0], COMB) < -20


def test_a_full_mask_changes_nothing_and_an_empty_one_sends_nothing():
    h = channel(0)
    assert Encoder(LINK).encode(h, measured=True) == Encoder(LINK).encode(h)
    assert not Decoder(LINK).decode(Encoder(LINK).encode(h, measured=False)).any()


def test_cut_delays_beat_zeros_in_their_place():
    link, first = Link(257, 78125, cols=32), FirstDelays(32)
    gains_db = []
    for ue in range(6):
        cut = first.part(channel(ue, link=link))
        ours, padded = (Encoder(link, max_bits=512).encode(cut, 0, measured=each) for each in (first, None))
        ours_db, padded_db = (quality.nmse_db(cut[0], first.part(Decoder(link).decode(r))) for r in (ours, padded))
        assert ours.bits <= 512
        assert ours.nmse_db == pytest.approx(ours_db, abs=0.05)
        gains_db.append(padded_db - ours_db)
    assert np.mean(gains_db) > 5


@pytest.mark.parametrize("told", [0.03, None])
def test_noise_is_that_of_the_measured_entries(channels, told):
    seen = channels.noisy(h := channel(1), -10 * np.log10(0.03), seed=1)
    report = Encoder(LINK, target_nmse_db=-17).encode(seen, told, measured=COMB)
    assert report.snr_db == pytest.approx(15.2, abs=0.7)
    assert error_db(h[0], report, COMB) < -16
    assert report.bits < 1.5 * Encoder(LINK, target_nmse_db=-17).encode(seen, told).bits


def test_tracking_still_saves_while_the_comb_hops():
    encoder, decoder, bits = Encoder(LINK, track=True), Decoder(LINK), []
    for step, h in enumerate(channel(1, 6, step_s=1e-3)):
        mask = np.roll(COMB, step, axis=-1)
        report = encoder.encode(h[None], 0, measured=mask)
        assert error_db(h, report, mask, decoder) < -20
        bits.append(report.bits)
    assert np.mean(bits[1:]) < 0.8 * bits[0]


def test_history_and_prediction_work_on_masked_windows(channels):
    h = channel(1, 7)
    window = np.where(COMB, channels.noisy(h[:6], 3, seed=1), np.nan)
    alone, smoothed = (
        Encoder(LINK, target_nmse_db=-30).encode(each, 0.5, measured=COMB) for each in (window[-1:], window)
    )
    assert error_db(h[5], smoothed, COMB) < error_db(h[5], alone, COMB) - 1
    assert smoothed.nmse_db > error_db(h[5], smoothed, COMB) - 2.5
    predicted = Encoder(LINK).encode(np.where(COMB, h[:6], np.nan), 0, ahead=1, measured=COMB)
    assert error_db(h[6], predicted, COMB) < quality.nmse_db(h[6], h[5]) - 3


@pytest.mark.parametrize("options", [{"layers": 1}, {"method": "paper"}, {"method": "taps"}, {"max_taps": 2}])
def test_every_kind_of_report_is_as_good_as_from_the_whole_channel(options):
    h, mask = channel(1), MASKS["at random"]
    masked = Encoder(LINK, **options).encode(np.where(mask, h, np.nan), 0, measured=mask)
    whole = Encoder(LINK, **options).encode(h, 0)
    ours, theirs = (Decoder(LINK).decode(report) for report in (masked, whole))
    if "layers" in options:
        assert np.mean(abs(np.sum(ours * theirs.conj(), 1)) / np.prod(np.linalg.norm([ours, theirs], axis=2), 0)) > 0.97
    else:
        assert quality.nmse_db(h[0] * mask, ours * mask) < max(quality.nmse_db(h[0], theirs), -20) + 1
    assert masked.bits < 1.5 * whole.bits


def test_a_calibrated_link_takes_masks_as_the_ue_sees_them():
    radio = Radio(LINK, "raw")
    seen = [radio(channel(ue)) for ue in range(len(CITY))]
    link, costs = calibrate(LINK, np.concatenate(seen), progress=False), []
    for h in seen[:4]:
        report = Encoder(link).encode(np.where(COMB, h, np.nan), 0, measured=COMB)
        assert error_db(h[0], report, COMB, Decoder(link)) < -20
        costs.append(report.bits / Encoder(link).encode(h, 0).bits)
    assert np.mean(costs) < 1.4


def test_a_batch_takes_a_mask_for_each_link():
    windows = np.stack([channel(ue) for ue in range(4)])
    masks = np.stack([np.broadcast_to(mask, (1, *LINK.shape)) for mask in (COMB, True, False, COMB)])
    given = np.where(masks, windows, np.nan)
    given[3, 0, 0, 0, 0] = np.nan
    result = Batch(LINK).feed_back(given, 0, measured=masks)
    assert result.status.tolist() == ["ok", "ok", "empty", "failed"]
    for ue in 0, 1:
        report = Encoder(LINK).encode(windows[ue], 0, measured=masks[ue])
        np.testing.assert_array_equal(result.h_hat[ue], Decoder(LINK).decode(report))


@pytest.mark.parametrize(
    ("measured", "cause"),
    [
        (None, "measured=np.isfinite"),
        (np.ones(96), "booleans"),
        (np.ones(16, bool), "does not broadcast"),
        (TONE > 3, "NaN or infinity at 1 subcarriers"),
        (FirstDelays(0), "first delays"),
    ],
)
def test_a_wrong_mask_names_its_cause(measured, cause):
    with pytest.raises(TapError, match=cause):
        Encoder(LINK).encode(np.where(TONE == 50, np.nan, channel(0)), measured=measured)
