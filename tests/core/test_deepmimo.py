import deepmimo
import numpy as np
import pytest

from tap_core import Decoder, Encoder, TapError, quality
from tap_core.adapters.deepmimo import feed_back, link_of
from tap_core.link import Calibration

USERS = 10
COVERED = np.arange(USERS) % 5 == 0


def dataset(tones, paths=4, times=None, **parameters):
    """Four in five users have no path, and the others' delays are absolute times of flight."""
    rng = np.random.default_rng(1)
    limits = {"power": (-150, -130), "phase": (-180, 180), "delay": (2e-6, 3e-6), "doppler": (-20, 20)}
    limits |= dict.fromkeys(("aod_az", "aoa_az"), (-60, 60)) | dict.fromkeys(("aod_el", "aoa_el"), (60, 120))
    made = deepmimo.Dataset({"rx_pos": np.ones((USERS, 3)), "tx_pos": np.zeros((1, 3)), "scene": deepmimo.Scene()})
    for name, (low, high) in limits.items():
        made[name] = np.where(COVERED[:, None], rng.uniform(low, high, (USERS, paths)), np.nan)
    ofdm = {"subcarriers": 256, "bandwidth": 20e6, "selected_subcarriers": tones}
    antennas = {"bs_antenna": {"shape": [4, 2]}, "ue_antenna": {"shape": [2, 1]}}
    made.compute_channels(deepmimo.ChannelParameters(ofdm=ofdm, doppler=True, **antennas, **parameters), times=times)
    return made


@pytest.mark.parametrize("tones", [np.arange(256), np.arange(3, 256, 4), np.r_[200:256, 0:40, 7]], ids=len)
def test_any_selection_of_subcarriers_comes_back_in_place(tones):
    made = dataset(tones)
    result = feed_back(made, target_nmse_db=-25)
    assert (result.h_hat.shape, result.h_hat.dtype) == (made.channel.shape, made.channel.dtype)
    assert quality.nmse_db(made.channel, result.h_hat, axis=(1, 2, 3)).max() < -24.5
    assert result.status.tolist() == np.where(COVERED, "ok", "empty").tolist()
    assert result.bits[~COVERED].max() <= 32


@pytest.mark.parametrize("track", [False, True])
def test_each_time_gets_a_report(track):
    made = dataset(np.arange(64), times=np.arange(3) * 5e-3)
    result = feed_back(made, track=track)
    assert result.bits.shape == result.status.shape == (USERS, 3)
    assert quality.nmse_db(made.channel, result.h_hat, axis=(1, 2, 3)).max() < -19.7


def test_each_field_has_a_time_axis_and_a_failure_names_its_time():
    made = dataset(np.arange(32))
    made.channel = np.stack([made.channel] * 2, axis=-1)
    made.channel[1, ..., 1] = np.nan
    result = feed_back(made, layers="auto", max_bits=64)
    assert (list(result.errors), result.status[1, 1]) == ([(1, 1)], "failed")
    assert result.layers.shape == result.sinr_db.shape[:2] == (USERS, 2)
    assert feed_back(made).sinr_db is None


def test_the_link_has_deepmimos_delays_and_panel():
    made = dataset(np.arange(0, 256, 2), paths=1)
    link, h = link_of(made), np.asarray(made.channel[0])
    delay_s = Decoder(link).read(Encoder(link, target_nmse_db=-30, max_taps=1).encode(h[None], 0)).delays_s[0]
    assert delay_s % link.period_s == pytest.approx(made.delay[0, 0], abs=2e-9)
    panel = h[0, :, 0].reshape(link.rows, link.cols)
    elevation, azimuth = np.radians([made.aod_el[0, 0], made.aod_az[0, 0]])
    np.testing.assert_allclose(panel[1:] / panel[:-1], np.exp(1j * np.pi * np.cos(elevation)), atol=1e-4)
    np.testing.assert_allclose(
        panel[:, 1:] / panel[:, :-1], np.exp(1j * np.pi * np.sin(elevation) * np.sin(azimuth)), atol=1e-4
    )


def test_unusable_data_sets_name_the_remedy():
    made = dataset(np.arange(32))
    with pytest.raises(TapError, match="selected_subcarriers"):
        feed_back(dataset(np.arange(1)))
    with pytest.raises(TapError, match="freq_domain"):
        feed_back(dataset(np.arange(32), freq_domain=False))
    with pytest.raises(TapError, match=r"dataset\[0\]"):
        feed_back(deepmimo.MacroDataset([made, made]))
    made.set_channel_params(dataset(np.arange(16)).ch_params)
    with pytest.raises(TapError, match="compute_channels"):
        feed_back(made)


def test_a_calibrated_link_takes_the_place_of_the_data_sets_own():
    made = dataset(np.arange(64))
    plain, phases = feed_back(made), np.exp(9j * np.random.default_rng(0).random((8, 1)))
    made.channel[:] *= phases
    link = link_of(made).replace(calibration=Calibration([0], np.zeros(8), phases))
    result = feed_back(made, link=link)
    assert quality.nmse_db(made.channel, result.h_hat, axis=(1, 2, 3)).max() < -19.9
    assert result.bits.sum() < 1.15 * plain.bits.sum() + 8 * USERS < feed_back(made).bits.sum()
    with pytest.raises(TapError, match="link must be"):
        feed_back(dataset(np.arange(32)), link=link)
