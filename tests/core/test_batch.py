import tracemalloc
from importlib.resources import files

import h5py
import numpy as np
import pytest
import torch

from tap_core import Batch, Decoder, Encoder, Link, TapError, quality
from tap_core.paths import PathSet

LINK = Link(48, 360e3, rx=2, pols=2, cols=4)
CITY = PathSet.load(files("tap_services") / "data" / "rt_uma.npz")
SEQUENCES = np.stack([CITY.cfr(LINK, ue, np.arange(4) * 1e-3) for ue in range(12)])
WINDOWS = SEQUENCES[:, :1]


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("options", [{}, {"max_bits": 96, "layers": 1}])
def test_a_batch_equals_its_single_encodes(workers, options):
    noise = np.mean(abs(SEQUENCES) ** 2, axis=(1, 2, 3, 4)) / 300
    result = Batch(LINK, workers=workers, **options).feed_back(
        SEQUENCES.reshape(3, 4, 4, *LINK.shape), noise.reshape(3, 4), 1
    )
    for window, noise_var, index in zip(SEQUENCES, noise, np.ndindex(3, 4), strict=True):
        report = Encoder(LINK, **options).encode(window, float(noise_var), ahead=1)
        np.testing.assert_array_equal(result.h_hat[index], Decoder(LINK).decode(report))
        assert (result.bits[index], result.nmse_db[index]) == (report.bits, report.nmse_db)
        assert (result.status[index] == "ok") == report.target_met


@pytest.mark.parametrize("noise_var", [None, 0, 1e-12])
@pytest.mark.parametrize(
    "options", [{}, {"max_bits": 96, "target_nmse_db": -20}, {"target_nmse_db": -50}, {"max_taps": 2}]
)
def test_single_snapshots_coded_many_at_a_time_equal_their_single_encodes(noise_var, options):
    result = Batch(LINK, workers=2, **options).feed_back(SEQUENCES.reshape(6, 8, 1, *LINK.shape), noise_var)
    for snapshot, index in zip(SEQUENCES.reshape(-1, 1, *LINK.shape), np.ndindex(6, 8), strict=True):
        report = Encoder(LINK, **options).encode(snapshot, noise_var)
        np.testing.assert_array_equal(result.h_hat[index], Decoder(LINK).decode(report))
        assert (result.bits[index], result.nmse_db[index]) == (report.bits, pytest.approx(report.nmse_db, abs=2e-3))
        assert (result.status[index] == "ok") == report.target_met


def test_bad_and_empty_ues_harm_no_other():
    windows = WINDOWS.copy()
    windows[1], windows[2, ..., 7] = 0, np.nan
    result, clean = (Batch(LINK).feed_back(w, 0) for w in (windows, WINDOWS))
    assert result.status.tolist() == ["ok", "empty", "failed"] + ["ok"] * 9
    assert list(result.errors) == [(2,)]
    assert "NaN" in result.errors[2,]
    assert not result.h_hat[1:3].any()
    assert np.isfinite(result.nmse_db).all()
    np.testing.assert_array_equal(result.h_hat[3:], clean.h_hat[3:])


def test_a_missed_target_is_told():
    assert set(Batch(LINK, max_bits=32, target_nmse_db=-40).feed_back(WINDOWS, 0).status) == {"missed"}


def test_tracking_keeps_each_ues_state_and_recovers_from_a_failure():
    batch, bits = Batch(LINK, track=True), []
    for time in range(4):
        windows = SEQUENCES[:, time : time + 1].copy()
        windows[0] *= np.nan if time == 1 else 1
        result = batch.feed_back(windows, 0)
        good = result.status == "ok"
        assert good.sum() == 12 - (time == 1)
        assert quality.nmse_db(windows[good, 0], result.h_hat[good], axis=(1, 2, 3)).max() < -19.7
        bits.append(result.bits.sum())
    assert bits[-1] < 0.8 * bits[0]
    batch.reset()
    assert batch.feed_back(WINDOWS, 0).bits.sum() == bits[0]


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
def test_tensors_come_back_as_tensors(dtype):
    windows = torch.tensor(WINDOWS.conj(), dtype=dtype, requires_grad=True).conj()
    h_hat = Batch(LINK).feed_back(windows, torch.zeros(12)).h_hat
    assert h_hat.dtype == dtype
    assert quality.nmse_db(WINDOWS[:, 0], h_hat.numpy(), axis=(1, 2, 3)).max() < -19.7


def test_no_links_give_an_empty_result():
    assert Batch(LINK).feed_back(WINDOWS[:0]).h_hat.shape == (0, *LINK.shape)


def test_hdf5_goes_in_and_out(tmp_path):
    with h5py.File(tmp_path / "cell.h5", "w") as file:
        file["h"] = WINDOWS
        Batch(LINK).feed_back(file["h"], 0, out=file.create_dataset("h_hat", (12, *LINK.shape), np.complex64))
        np.testing.assert_array_equal(file["h_hat"], Batch(LINK).feed_back(WINDOWS, 0).h_hat)


def test_memory_does_not_grow_with_the_channels(tmp_path):
    windows = np.broadcast_to(WINDOWS[0], (1000, *WINDOWS[0].shape))
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", np.complex64, (1000, *LINK.shape))
    batch = Batch(LINK, workers=1, target_nmse_db=-3)
    batch.feed_back(WINDOWS, 0)
    tracemalloc.start()
    batch.feed_back(windows, 0, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert out[-1].any()
    assert peak < out.nbytes / 10


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"windows": WINDOWS[:, 0]}, r"\[link..., time, 2, 8, 48\]"),
        ({"windows": WINDOWS, "noise_var": [1, 2]}, "noise_var"),
        ({"windows": WINDOWS, "noise_var": -1}, "noise_var"),
        ({"windows": WINDOWS, "ahead": -1}, "ahead"),
        ({"windows": WINDOWS, "out": np.zeros((12, 2, 8, 48))}, "complex"),
    ],
)
def test_a_mistake_about_every_link_raises(arguments, cause):
    with pytest.raises(TapError, match=cause):
        Batch(LINK).feed_back(**arguments)


def test_an_empty_report_of_a_channel_is_never_ok():
    link = Link(273, 360e3, rx=2, pols=2, rows=2, cols=8)
    windows = np.stack([CITY.cfr(link, ue) for ue in range(6)])
    noise = np.random.default_rng(0).normal(size=(*windows.shape, 2)) @ [1, 1j]
    for result in Batch(link, max_bits=32).feed_back(windows), Batch(link, max_bits=500).feed_back(noise):
        assert set(result.status[~result.h_hat.any(axis=(1, 2, 3))]) == {"missed"}


@pytest.mark.parametrize("shift", [0, 1])
def test_out_may_be_the_input_itself(shift):
    dense = WINDOWS[..., np.random.default_rng(0).permutation(8), :] * np.exp(1j * np.arange(8) ** 2)[:, None]
    windows = np.concatenate([dense, dense[:1]]).astype(np.complex64, order="C")
    expected = Batch(LINK, target_nmse_db=-40).feed_back(windows[:12], 0).h_hat
    result = Batch(LINK, target_nmse_db=-40).feed_back(windows[:12], 0, out=windows[shift:][:12, 0])
    np.testing.assert_array_equal(result.h_hat, expected)
