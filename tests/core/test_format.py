"""The committed reports, and what the parser does with any bytes at all."""

import contextlib
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from tap_core import Decoder, Encoder, Link, Report, TapError, quality
from tap_core.format import reader
from tap_core.format.coder import CODER_STATE, Coder
from tap_core.format.dialect import dialect_of
from tap_core.format.gains import HABITS
from tap_core.format.payload import write
from tap_core.format.scene import SCENE, thaw
from tap_core.simd.records import Box, blank

GOLDEN = Path(__file__).with_name("golden")
CASES = json.loads((GOLDEN / "reports.json").read_text())


def prepared(case):
    """A decoder that has had all but the last payload, and that payload."""
    decoder = Decoder(Link(**case["link"]))
    *earlier, last = map(bytes.fromhex, case["payloads"])
    for payload in earlier:
        decoder.decode(payload)
    return decoder, last


@pytest.mark.parametrize("name", CASES["decode"])
def test_committed_reports_decode(name):
    decoder, last = prepared(CASES["decode"][name])
    assert quality.nmse_db(np.load(GOLDEN / "channels.npz")[name], decoder.decode(last)) < -60


@pytest.mark.parametrize("name", CASES["refuse"])
def test_committed_faults_are_refused(name):
    decoder, last = prepared(CASES["refuse"][name])
    with pytest.raises(TapError):
        decoder.decode(last)


@pytest.mark.parametrize("name", ["panel", "one layer", "rays and a remainder", "zeros"])
def test_symbols_write_the_same_bytes_again(name):
    decoder, payload = prepared(CASES["decode"][name])
    frozen, remainder = reader.symbols(decoder.link, payload)
    scene, coder = Box(SCENE), Coder(blank(CODER_STATE), np.zeros(len(payload), np.uint8))
    thaw(frozen, scene)
    assert write(coder, dialect_of(decoder.link), blank(HABITS), scene.record, remainder) == len(payload)
    assert coder.data.tobytes() == payload


@pytest.mark.parametrize("name", CASES["decode"])
def test_any_bytes_give_a_channel_or_an_error(name):
    rng, refused = np.random.default_rng(0), 0
    for trial in range(60):
        decoder, last = prepared(CASES["decode"][name])
        spoiled = bytearray(last if trial % 3 else rng.bytes(rng.integers(1, 6)))
        spoiled[rng.integers(len(spoiled))] ^= 1 << rng.integers(8)
        try:
            h = decoder.decode(spoiled + rng.bytes(trial % 2))
        except TapError:
            refused += 1
        else:
            assert h.shape[1:] == decoder.link.shape[1:]
            assert np.isfinite(h).all()
    assert refused > 20


@pytest.mark.parametrize("name", ["cut", "cut remainder"])
def test_refused_reports_leave_no_memory_behind(name):
    decoder, payload = prepared(CASES["refuse"][name])

    def refuse(times):
        for _ in range(times):
            with contextlib.suppress(TapError):
                decoder.decode(payload)
        return tracemalloc.get_traced_memory()[0]

    refuse(1)
    tracemalloc.start()
    growth = -refuse(10) + refuse(500)
    tracemalloc.stop()
    assert growth < 20_000


def test_the_envelope_survives_packing_and_notices_any_flipped_bit(channels):
    link = Link(24, 1e6, cols=4)
    report = Encoder(link, track=True).encode(channels.traced(link, 0))
    packed = report.pack()
    assert Report.unpack(packed) == report
    for bit in range(8 * len(packed)):
        spoiled = bytearray(packed)
        spoiled[bit // 8] ^= 1 << bit % 8
        with pytest.raises(TapError, match="checksum"):
            Report.unpack(bytes(spoiled))
    with pytest.raises(TapError, match="version 2"):
        Decoder(link).decode(report._replace(version=2))
