import contextlib
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tap_core import Link, TapError, paper
from tap_core.format.paper import delay_bits
from tap_core.quality import nmse_db

NR = Link(273, 360e3, rx=2, pols=2, rows=2, cols=8)
TINY = Link(12, 1e6, cols=1)
# Two taps of 3 bits: delays 0x4000 and −0x2000; amplitudes 3 − 1j and −3 + 2j; four bits of padding.
DOCUMENTED = bytes.fromhex("ff 02 03 3fc00000 4000 e000 7ea0")


def channel(link, delays_s):
    gains = np.random.default_rng(0).standard_normal((link.rx, link.ports, len(delays_s), 2)) @ [1, 1j]
    return (gains @ np.exp(-2j * np.pi * np.outer(delays_s, link.frequencies_hz))).astype(np.complex64)


def round_trip(h, link, taps=20, amplitude_bits=8):
    payload = paper.encode(h[None], link, taps, amplitude_bits)
    assert 8 * len(payload) == paper.payload_bits(link, taps, amplitude_bits)
    return paper.rebuild(link, *paper.parse(payload, link))


def test_the_documented_payload():
    delays_s, amplitudes = paper.parse(DOCUMENTED, TINY)
    np.testing.assert_allclose(delays_s, [250e-9, -125e-9])
    np.testing.assert_allclose(amplitudes.ravel(), [1.5 - 0.5j, -1.5 + 1j])
    expected = amplitudes.ravel() @ np.exp(-2j * np.pi * np.outer(delays_s, np.arange(-6, 6) * 1e6))
    np.testing.assert_allclose(paper.rebuild(TINY, delays_s, amplitudes)[0, 0], expected, atol=1e-4)


def test_least_squares_matches_lapack():
    h, delays_s = channel(NR, [0, 31e-9, 400e-9]), np.array([1e-9, 28e-9, 35e-9, 399e-9])
    atoms = np.exp(-2j * np.pi * np.outer(NR.frequencies_hz, delays_s))
    expected = np.linalg.lstsq(atoms, h.reshape(-1, 273).T)[0].reshape(4, 2, 32)
    np.testing.assert_allclose(paper.least_squares(h, NR, delays_s), expected, atol=1e-4)


def test_each_bit_buys_six_decibels_until_the_delays_limit():
    h = channel(NR, [-20e-9, 43e-9, 700e-9])
    coarse, fine = (nmse_db(h, round_trip(h, NR, 3, bits)) for bits in (4, 6))
    assert 10 < coarse - fine < 14


@pytest.mark.parametrize("scale", [1e-25, 1e-12, 1e25])
def test_scale_changes_nothing(scale):
    h = channel(NR, [0, 12e-9, 90e-9])
    scaled = h * np.float32(scale)
    assert nmse_db(scaled, round_trip(scaled, NR)) == pytest.approx(nmse_db(h, round_trip(h, NR)), abs=1)


@pytest.mark.parametrize(
    ("link", "taps", "width"),
    [(TINY, 255, 16), (Link(4096, 30e3, cols=4), 8, 17), (Link(np.arange(64) * 4 + 2**40, 30e3, cols=16), 8, 16)],
)
def test_extreme_links(link, taps, width):
    centred = Link(link.indices - link.indices[0], link.spacing_hz, cols=link.cols)
    h = channel(centred, np.array([0.13, 0.9]) * link.period_s)
    assert delay_bits(link) == width
    assert nmse_db(h, round_trip(h, link, taps, 12)) < -25


def test_zeros_stay_zeros():
    assert not round_trip(np.zeros(NR.shape, np.complex64), NR).any()


@pytest.mark.parametrize("value", [np.nan, np.inf, 3e38])
def test_a_channel_that_cannot_be_sent_is_refused(value):
    with pytest.raises(TapError, match="finite"):
        paper.encode(np.full((1, *NR.shape), value, np.complex64), NR, 4, 8)


@pytest.mark.parametrize(
    "payload",
    [
        b"",
        DOCUMENTED[:-1],
        DOCUMENTED + b"\0",
        b"\xfe" + DOCUMENTED[1:],
        DOCUMENTED[:-1] + b"\xa1",
        DOCUMENTED[:-2] + b"\x9e\xa0",
        b"\xff\x00\x03" + DOCUMENTED[3:7],
        *(DOCUMENTED[:3] + struct.pack(">f", scale) + DOCUMENTED[7:] for scale in (np.nan, np.inf, -1, 1e36)),
    ],
)
def test_damaged_payloads_are_refused(payload):
    with pytest.raises(TapError):
        paper.parse(payload, TINY)


@settings(derandomize=True, deadline=None)
@given(st.binary(min_size=10, max_size=10))
def test_any_body_gives_a_finite_channel_or_a_refusal(body):
    with contextlib.suppress(TapError):
        assert np.isfinite(paper.rebuild(TINY, *paper.parse(b"\xff\x02\x04" + body, TINY))).all()
