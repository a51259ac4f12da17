"""A link and its calibration as bytes and as a file."""

import copy
import pickle
import zlib

import numpy as np
import pytest

from tap_core import Encoder, Link, TapError
from tap_core.link import MAX_LINK_BYTES, Calibration
from tap_core.link.calibration import MAX_GAINS, MAX_MIXING_ENTRIES

PLAIN = Link([*range(-40, -3, 3), *range(5, 40, 3)], 30e3, rx=2, pols=2, cols=3)


def made_up(link, knots=5, entries=20, seed=0):
    rng = np.random.default_rng(seed)
    matrices = np.array([np.eye(link.ports, dtype=complex)] * 2)
    off_diagonal = np.flatnonzero(matrices == 0)
    matrices.flat[rng.choice(off_diagonal, entries, replace=False)] = 0.02 * np.exp(9j * rng.random(entries))
    gains = np.exp(9j * rng.random((link.ports, knots)))
    knots_hz = np.linspace(*link.frequencies_hz[[0, -1]], knots)
    return link.replace(calibration=Calibration(knots_hz, rng.normal(0, 5e-9, link.ports), gains, *matrices, 0.5))


def resealed(body):
    return bytes(body) + zlib.crc32(body).to_bytes(4, "little")


def test_a_link_with_no_calibration_keeps_its_released_fingerprint():
    assert Link(273, 360e3, rx=2, pols=2, rows=2, cols=8).fingerprint == 0xB809B92BD6E8AB4C


@pytest.mark.parametrize("link", [PLAIN, made_up(PLAIN), Link(2**47 + 7 * np.arange(12), 1e-3, cols=1)])
def test_a_link_comes_back_whole(link, tmp_path):
    link.save(tmp_path / "cell.link")
    for back in (Link.load(tmp_path / "cell.link"), copy.deepcopy(link), pickle.loads(pickle.dumps(link))):
        assert back == link
        assert back.to_bytes() == link.to_bytes()
        assert np.array_equal(back.frequencies_hz, link.frequencies_hz)
        assert back.calibration is None or np.array_equal(back.calibration.coupling, link.calibration.coupling)


def test_the_fingerprint_covers_the_calibration():
    one, other = made_up(PLAIN), made_up(PLAIN, seed=1)
    assert len({PLAIN, one, other}) == 3
    assert one.uncalibrated == PLAIN
    assert repr(one) != repr(other)


def test_the_largest_link_is_under_the_limit():
    largest = Link(4096, 15e3, rx=8, pols=2, rows=8, cols=16)
    largest = made_up(largest, MAX_GAINS // largest.ports, MAX_MIXING_ENTRIES - 2 * largest.ports)
    assert len(largest.to_bytes()) < MAX_LINK_BYTES


def test_a_calibration_is_for_its_own_ports():
    with pytest.raises(TapError, match="8 ports"):
        made_up(PLAIN).replace(cols=4)


@pytest.mark.parametrize(
    "fault",
    [
        {"error_gain": -1.0},
        {"error_gain": "high"},
        {"error_gain": np.ones(2)},
        {"saving": None},
        {"knots_hz": "abc"},
        {"gains": [[1], [1, 1]]},
        {"coupling": "none"},
    ],
    ids=str,
)
def test_a_calibration_made_by_hand_is_checked(fault):
    with pytest.raises(TapError, match="calibration"):
        Calibration(**{"knots_hz": [0.0], "delays_s": np.zeros(2), "gains": np.ones((2, 1))} | fault)


def test_a_calibration_that_is_dead_on_all_of_the_links_tones_is_refused():
    elsewhere = Calibration(np.array([1e9, 2e9]), np.zeros(PLAIN.ports), np.tile([0, 1], (PLAIN.ports, 1)))
    with pytest.raises(TapError, match="dead"):
        Encoder(PLAIN.replace(calibration=elsewhere)).encode(np.ones((1, *PLAIN.shape)))


def test_cut_and_altered_bytes_are_refused(tmp_path):
    saved = made_up(PLAIN).to_bytes()
    for place in range(len(saved)):
        for damaged in (saved[:place], saved[:place] + bytes([saved[place] ^ 4]) + saved[place + 1 :]):
            with pytest.raises(TapError):
                Link.from_bytes(damaged)
    (tmp_path / "long.link").write_bytes(resealed(saved[:-4] + bytes(MAX_LINK_BYTES)))
    with pytest.raises(TapError, match=r"long\.link"):
        Link.load(tmp_path / "long.link")


@pytest.mark.filterwarnings("error")
def test_junk_under_a_valid_checksum_is_refused_or_is_a_usable_link():
    rng, body, refused = np.random.default_rng(0), made_up(PLAIN).to_bytes()[:-4], 0
    for _ in range(1500):
        altered = np.frombuffer(body, np.uint8).copy()
        altered[rng.integers(len(body), size=2)] = rng.choice([0, 0x7C, 0x7F, 0x80, 0xFF, rng.integers(256)], 2)
        try:
            calibration = Link.from_bytes(resealed(altered)).calibration
        except TapError:
            refused += 1
        else:
            assert all(np.isfinite(array).all() for array in (calibration.gains, calibration.delays_s))
            assert all(np.abs(np.linalg.inv(matrix)).max() < 2000 for matrix in calibration.matrices)
    assert 100 < refused < 1500
