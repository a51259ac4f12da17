"""`tap-csi encode`, `decode` and `inspect`, on files saved as people save them."""

import os
import shutil
import subprocess
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

from tap_core import Link, quality
from tap_core.files import encode_file, header, load_channels, summarise
from tap_core.paths import PathSet

CITY = PathSet.load(files("tap_services") / "data" / "rt_uma.npz")
LINK = Link(48, 312500, rx=2, pols=2, rows=2, cols=3)
CELL = np.stack([CITY.cfr(LINK, ue, np.arange(5) * 1e-3) for ue in range(3)])  # [ue, time, rx, port, subcarrier]
H = CELL[0]
FLAGS = "--axes time,rx,port,subcarrier --spacing-hz 312500"
LAYOUT = {"axes": "time,rx,port,subcarrier", "spacing_hz": 312500}

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")


def assert_restored(original, restored, axis=None, target_db=-20):
    assert restored.shape == original.shape
    np.testing.assert_array_equal(np.isnan(restored), np.isnan(original))
    assert np.max(quality.nmse_db(np.nan_to_num(original), np.nan_to_num(restored), axis)) < target_db + 0.05


def test_every_format_gives_the_same_result(round_trip, saved_in_each_format):
    restored, _ = round_trip(saved_in_each_format)
    assert restored.dtype == np.complex64
    assert_restored(H, restored, axis=(1, 2, 3))
    np.testing.assert_array_equal(restored, round_trip(H)[0])


@pytest.mark.skipif(not shutil.which("octave") and not os.environ.get("CI"), reason="needs GNU Octave")
def test_octave_saves_and_loads(tap, round_trip):
    def octave(script):
        return subprocess.run(["octave", "-qfW", "--eval", script], check=True, capture_output=True, text=True).stdout

    make = "H = exp(-0.3i * (0:23)') .* reshape(1:6, 1, 2, 3);"
    octave(make + "save -v7 v7.mat H; save -hdf5 octave.h5 H; save text.mat H")
    expected = np.exp(-0.3j * np.arange(24))[:, None, None] * np.array([[1, 3, 5], [2, 4, 6]])
    flags = "--preset 5g-toolbox --spacing-hz 30e3"
    assert "save -v7" in tap(f"encode text.mat {flags} -o out.tap", fails=True)
    for name in "octave.h5", "v7.mat":
        assert_restored(expected, round_trip(name, flags)[0])
        tap(f"decode out.tap -o {name}.mat")
    errors = octave(
        make + "for f = {'octave.h5.mat', 'v7.mat.mat'}; disp(norm(load(f{1}).H(:) - H(:)) / norm(H(:))); end"
    )
    assert [float(error) < 0.101 for error in errors.split()] == [True, True]


def on_panel(order):
    """CELL with its ports in another order, given as a permutation of (pol, row, col)."""
    return CELL.reshape(3, 5, 2, 2, 2, 3, 48).transpose(0, 1, 2, *(3 + axis for axis in order), 6).reshape(CELL.shape)


@pytest.mark.parametrize(
    ("preset", "array", "ours"),
    [
        ("sionna", on_panel((0, 2, 1)).transpose(0, 2, 3, 1, 4)[None, :, :, None], CELL),
        ("sionna-rt", on_panel((0, 2, 1)).transpose(0, 2, 3, 1, 4)[:, :, None], CELL),
        ("deepmimo", CELL.transpose(0, 2, 3, 4, 1), CELL),
        ("deepmimo", CELL[:, 0], CELL[:, :1]),
        ("5g-toolbox", on_panel((0, 2, 1))[0].transpose(3, 0, 1, 2), CELL[:1]),
        ("quadriga", on_panel((2, 1, 0))[0].transpose(1, 2, 3, 0), CELL[:1]),
        ("5g-lena", on_panel((0, 2, 1))[0, 0], CELL[:1, :1]),
    ],
)
def test_presets_undo_each_tools_layout(round_trip, preset, array, ours):
    assert_restored(array, round_trip(array, f"--preset {preset} --spacing-hz 312500 --pols 2 --rows 2")[0])
    link, loaded = load_channels("in.npy", {"preset": preset, "spacing_hz": 312500, "pols": 2, "rows": 2})
    assert link == LINK
    np.testing.assert_array_equal(loaded, ours)


def on_two_panels(order):
    """CELL and its double as [ue, time, rx, panel, port, subcarrier], each panel's ports as `on_panel` has them."""
    return np.stack([on_panel(order), 2 * on_panel(order)], axis=3)


@pytest.mark.parametrize(
    ("layout", "array"),
    [
        (
            {"preset": "sionna", "panels": 2},
            on_two_panels((0, 2, 1)).transpose(0, 2, 3, 4, 1, 5).reshape(1, 3, 2, 1, 24, 5, 48),
        ),
        (
            {"preset": "sionna", "axes": "batch,ue,rx,panel,port,time,subcarrier"},
            on_two_panels((0, 2, 1)).transpose(0, 2, 3, 4, 1, 5)[None],
        ),
        ({"preset": "quadriga", "panels": 2}, np.moveaxis(on_two_panels((2, 1, 0))[0].reshape(5, 2, 24, 48), 0, -1)),
        (
            {"axes": "ue,time,rx,port,subcarrier", "panels": 2, "port_order": "pol,row,col,panel"},
            on_two_panels((0, 1, 2)).swapaxes(3, 4).reshape(3, 5, 2, 24, 48),
        ),
    ],
)
def test_panels_are_described(round_trip, layout, array):
    layout = layout | {"spacing_hz": 312500, "pols": 2, "rows": 2}
    restored, printed = round_trip(array, " ".join(f"--{name.replace('_', '-')} {layout[name]}" for name in layout))
    assert_restored(array, restored)
    assert "panels    2, each of pols 2, rows 2, cols 3" in printed
    link, loaded = load_channels("in.npy", layout)
    assert link == LINK.replace(panels=2)
    np.testing.assert_array_equal(loaded, np.concatenate([CELL, 2 * CELL], axis=3)[: len(loaded)])


@pytest.mark.parametrize("room", [1, 2, 7, 11])
@pytest.mark.parametrize("track", ["", "--track"])
def test_any_axis_order_in_any_size_of_slab(round_trip, monkeypatch, room, track):
    monkeypatch.setattr(header, "_SLAB_SNAPSHOTS", room)
    array = CELL.transpose(3, 1, 4, 0, 2).astype(np.complex128) * 1e-9
    restored, _ = round_trip(
        array, f"--axes port,time,subcarrier,ue,rx --spacing-hz 312500 --target-nmse-db -26 {track}"
    )
    assert restored.dtype == np.complex128
    assert_restored(array, restored, axis=(0, 2, 4), target_db=-26)


def test_tones_in_fft_order(round_trip):
    shifted, _ = round_trip(np.fft.ifftshift(H, -1), FLAGS + " --subcarriers 0..23,-24..-1")
    np.testing.assert_array_equal(np.fft.fftshift(shifted, -1), round_trip(H)[0])


def test_uneven_tones_are_listed_as_they_were_given(round_trip):
    tones = np.r_[-24:-1:2, -1:23:2, 22]
    restored, printed = round_trip(H[..., tones + 24], FLAGS + " --subcarriers -24..-2/2,-1..21/2,22")
    assert_restored(H[..., tones + 24], restored)
    assert "-24..-2/2,-1..21/2,22," in printed


def test_tones_that_are_nan_or_zero_throughout_are_left_out_named_and_restored(round_trip):
    h = H.copy()
    h[..., :3], h[..., 24], h[..., 30] = np.nan, 0, np.nan
    restored, printed = round_trip(h)
    assert "5 tones that are NaN or zero throughout: -24..-22,0,6" in printed
    assert not restored[..., 24].any()
    assert_restored(h, restored)
    link, live = load_channels("in.npy", LAYOUT)
    np.testing.assert_array_equal(link.indices, np.r_[-21:0, 1:6, 7:24])
    without, _ = round_trip(live[0], FLAGS + " --subcarriers -21..-1,1..5,7..23")
    np.testing.assert_array_equal(restored[..., link.indices + 24], without)


@pytest.mark.parametrize("track", ["", "--track"])
def test_gaps_that_come_and_go_are_restored(round_trip, track):
    h = H.copy()
    h[0, 1, 3, 9], h[1], h[2], h[3, ..., 5:], h[4, ..., :20] = np.nan, np.nan, 0, 0, 0
    restored, _ = round_trip(h, f"{FLAGS} {track}")
    assert_restored(h, restored, axis=(1, 2, 3))
    assert not restored[h == 0].any()


def test_nan_entries_cost_nothing_and_count_in_no_figure(round_trip):
    round_trip(H)
    whole_bits = summarise("out.tap").bits.mean()
    combed = np.where((np.arange(12)[:, None] + np.arange(48)) % 2, np.nan, H)
    restored, _ = round_trip(combed)
    assert_restored(combed, restored, axis=(1, 2, 3))
    summary = summarise("out.tap")
    assert summary.bits.mean() < 1.2 * whole_bits
    errors_db = quality.nmse_db(np.nan_to_num(combed), np.nan_to_num(restored), axis=(1, 2, 3))
    np.testing.assert_allclose(summary.nmse_db, errors_db, atol=0.01)


def test_tracking_goes_on_while_nan_entries_move(round_trip):
    h = np.where(np.random.default_rng(0).random(H.shape) < 0.1, np.nan, H)
    assert_restored(h, round_trip(h, FLAGS + " --track")[0], axis=(1, 2, 3))
    bits = summarise("out.tap").bits
    assert bits[1:].mean() < 0.7 * bits[0]


def test_the_target_is_against_the_files_own_noise_unless_denoising(round_trip):
    noisy = H + np.sqrt(np.mean(abs(H) ** 2) / 20) * (np.random.default_rng(0).normal(size=(*H.shape, 2)) @ [1, 1j])
    assert_restored(noisy, round_trip(noisy)[0])
    size = Path("out.tap").stat().st_size
    assert quality.nmse_db(H, round_trip(noisy, FLAGS + " --denoise")[0]) < -13
    assert Path("out.tap").stat().st_size < size / 2


def test_a_budget_holds_and_a_missed_target_is_told(round_trip):
    restored, printed = round_trip(H, FLAGS + " --max-bits 48 --target-nmse-db -40")
    summary = summarise("out.tap")
    assert "5 reports do not meet the target" in printed
    assert summary.bits.max() <= 48
    np.testing.assert_allclose(summary.nmse_db, quality.nmse_db(H, restored, axis=(1, 2, 3)), atol=1)


def test_the_file_does_not_depend_on_the_threads_and_progress_is_told():
    np.save("in.npy", H)
    told = []
    for workers in 1, 3:
        encode_file("in.npy", f"{workers}.tap", LAYOUT, workers=workers, progress=lambda *counts: told.append(counts))
    assert Path("1.tap").read_bytes() == Path("3.tap").read_bytes()
    assert told[0] == (1, 5)
    assert told[-1] == (5, 5)


def test_users_that_are_all_zero_are_in_no_mean(round_trip):
    def figures(printed):
        return [line for line in printed.splitlines() if line.startswith(("reports", "NMSE", "left out"))]

    h = H.copy()
    h[..., 24] = 0
    _, printed = round_trip(np.concatenate([0 * h, h, 0 * h, np.nan * h]))
    assert "15 snapshots hold nothing" in printed
    assert figures(printed) == figures(round_trip(h)[1])
    assert figures(round_trip(0 * h)[1]) == []


def test_junk_tones_are_pointed_at_and_can_be_skipped(tap, round_trip):
    junk, clean = H.copy(), H.copy()
    junk[..., [0, 1, 24]] = 8 * abs(H).mean() * np.random.default_rng(0).normal(size=(5, 2, 12, 3))
    clean[..., [0, 1, 24]] = 0
    remedy = "--skip-subcarriers -24,-23,0"
    assert remedy in round_trip(junk)[1]
    assert remedy in tap("inspect out.tap")
    assert remedy in tap(f"inspect in.npy {FLAGS}")
    assert remedy in round_trip(junk, FLAGS + " --skip-subcarriers 0")[1]
    junk[2, ..., 24] = np.inf
    restored, printed = round_trip(junk, f"{FLAGS} {remedy}")
    assert "skipped   3 tones" in printed
    assert "junk" not in printed
    assert load_channels("in.npy", LAYOUT | {"skip_subcarriers": [0, -23, -24]})[0].subcarriers == 45
    np.testing.assert_array_equal(restored, round_trip(clean)[0])


def test_fading_on_one_antenna_is_not_called_junk(tap):
    for ue in range(len(CITY)):
        np.save("in.npy", CITY.cfr(Link(64, 312500, cols=1), ue, np.zeros(1)))
        assert "junk" not in tap(f"inspect in.npy {FLAGS}")


def test_an_uplink_file_is_told_to_swap_its_axes(tap, round_trip):
    uplink = CELL.transpose(3, 0, 2, 1, 4)[None, None]  # [batch, bs, bs antenna, ue, ue antenna, time, subcarrier]
    flags, swapped = "--preset sionna --spacing-hz 312500", "--axes batch,ue,port,batch,rx,time,subcarrier"
    np.save("in.npy", uplink)
    assert f"swap rx and port, with {swapped}" in tap(f"encode in.npy {flags} -o out.tap", fails=True)
    assert_restored(uplink, round_trip(uplink, f"{flags} {swapped} --pols 2 --rows 2")[0])
    assert swapped in round_trip(uplink[:, :, :8], flags)[1]
    assert swapped in tap(f"encode in.npy {flags} --pols 2 --rows 2 -o out.tap", fails=True)


def test_a_long_sweep_is_told_to_split_into_bands(tap, round_trip):
    sweep = np.exp(-0.01j * np.arange(40000))
    np.save("in.npy", sweep)
    assert "into bands along a batch axis" in tap(
        "encode in.npy --axes subcarrier --spacing-hz 1e3 -o o.tap", fails=True
    )
    bands = sweep.reshape(10, -1)
    assert_restored(bands, round_trip(bands, "--axes batch,subcarrier --spacing-hz 1e3")[0])


def test_inspect_summarises_and_plots(tap):
    h = H.copy()
    h[0], h[..., 24] = 0, np.nan
    np.savez("$x^$.npz", h=h, snr=np.ones(2))
    assert tap("inspect $x^$.npz") == "'h' (complex64 [5, 2, 12, 48])\n'snr' (float64 [2])\n"
    printed = tap(f"inspect $x^$.npz {FLAGS} --plot channel.svg")
    assert "5, of which 1 hold nothing" in printed
    assert f"rms {np.sqrt(np.nanmean(abs(h) ** 2)):.3g}; 120 are NaN" in printed
    assert "$x^$.npz, snapshot 1" in Path("channel.svg").read_text()
    assert tap(f"encode $x^$.npz {FLAGS} -o out.tap") in tap("inspect out.tap --plot reports.png")
    assert Path("reports.png").read_bytes().startswith(b"\x89PNG")


def test_several_variables_are_listed_and_one_can_be_chosen(tap, round_trip):
    np.savez("in.npz", up=H, down=H[:2])
    assert "'up' (complex64 [5, 2, 12, 48]), 'down'" in tap(f"encode in.npz {FLAGS} -o out.tap", fails=True)
    assert "'down'" in tap(f"encode in.npz {FLAGS} --variable left -o out.tap", fails=True)
    assert_restored(H[:2], round_trip("in.npz", FLAGS + " --variable down")[0])
