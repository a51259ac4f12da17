"""`tap-csi calibrate`, and files that are encoded with its link."""

from pathlib import Path

import numpy as np
import pytest

from tap_cli.main import main
from tap_core import Link, quality
from tap_core.calibration.flaws import Radio
from tap_core.files import load_channels, summarise

LINK = Link(64, 360e3, rx=2, pols=2, rows=2, cols=4)
AXES = "--axes ue,time,rx,port,subcarrier"
FLAGS = f"{AXES} --spacing-hz 360e3 --pols 2 --rows 2"

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")


@pytest.fixture(scope="module")
def ideal(city):
    return np.stack([city.cfr(LINK, ue, np.arange(2) * 1e-3) for ue in range(len(city))])


@pytest.fixture(scope="module")
def seen(ideal):
    h = Radio(LINK, "raw")(ideal)
    h[..., [0, 1, 32]] = np.nan
    return h


@pytest.fixture(scope="module")
def saved(seen, tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibrated")
    np.save(folder / "in.npy", np.concatenate([np.zeros((200, *seen.shape[1:]), seen.dtype), seen[4:]]))
    assert main(["calibrate", str(folder / "in.npy"), *FLAGS.split(), "-o", str(folder / "cell.link")]) == 0
    return (folder / "cell.link").read_bytes()


@pytest.fixture
def link(saved, in_an_empty_folder):
    Path("cell.link").write_bytes(saved)
    return Link.load("cell.link")


@pytest.mark.parametrize("track", ["", "--track"])
def test_other_ues_take_fewer_bits_and_the_tap_file_opens_by_itself(tap, seen, link, track):
    h = seen[:4].copy()
    h[1, ..., 50:], h[2, 0, 0, 3, ::2], h[3, 1] = 0, np.nan, 0
    np.save("in.npy", h)
    tap(f"encode in.npy {FLAGS} {track} -o plain.tap")
    assert f"saved {link.calibration.saving:.0%}" in tap(f"encode in.npy {AXES} --link cell.link {track} -o out.tap")
    assert summarise("out.tap").bits.sum() < summarise("plain.tap").bits.sum() / 2
    assert load_channels("in.npy", {"axes": AXES.split()[1], "link": link})[0] == link
    Path("cell.link").unlink()
    tap("decode out.tap -o out.npy")
    restored = np.load("out.npy")
    np.testing.assert_array_equal(np.isnan(restored), np.isnan(h))
    assert quality.nmse_db(np.nan_to_num(h), np.nan_to_num(restored), axis=(2, 3, 4)).max() < -19.95


def test_a_link_serves_other_tones_and_ue_antennas(round_trip, seen, link):
    h = seen[:4, :, :1, :, 34:]
    round_trip(h, f"{FLAGS} --subcarriers 2..31")
    plain = summarise("out.tap").bits.sum()
    assert quality.nmse_db(h, round_trip(h, f"{AXES} --link cell.link --subcarriers 2..31")[0]) < -20
    assert summarise("out.tap").bits.sum() < plain / 2


def test_it_tells_the_saving_or_why_nothing_changed(tap, ideal, seen, link):
    np.save("few.npy", seen[:3])
    assert "too few UEs" in tap(f"calibrate few.npy {FLAGS} -o cell.link")
    assert Link.load("cell.link") == link
    np.save("ideal.npy", ideal[:14])
    assert "near ideal" in tap(f"calibrate ideal.npy {FLAGS} -o ideal.link")
    assert Link.load("ideal.link") == LINK
    assert "not calibrated" in tap("inspect ideal.link")
    dead_port = seen[:, 0].copy()
    dead_port[:, :, 5] = np.nan
    np.save("walk.npy", dead_port)
    printed = tap(f"calibrate walk.npy {FLAGS.replace('ue,', '')} --ues 20 -o cell.link")
    assert f"{Link.load('cell.link').calibration.saving:.0%} fewer bits" in printed
    assert Link.load("cell.link") != link


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (f"encode in.npy {AXES} --link cell.link --rows 1 -o out.tap", "another array's"),
        (f"encode narrow.npy {AXES} --link cell.link -o out.tap", "the file has ports 8"),
        (f"encode in.npy {AXES} --link shifted.link -o out.tap", "--subcarriers"),
        (f"encode in.npy {AXES} --link in.npy -o out.tap", "not a saved link"),
        (f"calibrate in.npy {FLAGS} -o narrow.npy", "is left alone"),
        (f"calibrate in.npy {FLAGS} --ues 2 -o cell.link", "--ues"),
        (f"calibrate combed.npy {FLAGS} -o cell.link", "have NaN"),
    ],
)
def test_mistakes_name_their_cause(tap, seen, link, command, cause):
    np.save("in.npy", seen)
    np.save("narrow.npy", seen[..., :8, :])
    np.save("combed.npy", np.where((np.arange(16)[:, None] + np.arange(64)) % 2, np.nan, seen))
    link.replace(subcarriers=link.indices + 32).save("shifted.link")
    assert cause in tap(command, fails=True)
