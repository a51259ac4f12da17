"""The committed reports, and what the parser does with any bytes at all."""

import contextlib
import runpy
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from tap_core import Decoder, Encoder, Link, Report, TapError, quality
from tap_core.format.chain import Chain
from tap_core.format.scene import UPDATE
from tap_core.format.sequence import symbols_in_turn
from tap_core.format.syntax import OPENINGS
from tap_core.format.writer import write

committed = runpy.run_path(str(Path(__file__).with_name("golden") / "make.py"))["committed"]
CASES = {verdict: committed(verdict) for verdict in ("decode", "refuse")}


def prepared(case):
    """A decoder that has had all but the last payload, and that payload."""
    decoder = Decoder(case.link, report_format=case.format)
    *earlier, last = case.payloads
    for payload in earlier:
        decoder.decode(payload)
    return decoder, last


@pytest.mark.parametrize("name", CASES["decode"])
def test_committed_reports_decode(name):
    decoder, last = prepared(CASES["decode"][name])
    assert quality.nmse_db(CASES["decode"][name].h, decoder.decode(last)) < -60


@pytest.mark.parametrize("name", CASES["refuse"])
def test_committed_faults_are_refused(name):
    decoder, last = prepared(CASES["refuse"][name])
    with pytest.raises(TapError):
        decoder.decode(last)


@pytest.mark.parametrize("options", [{}, {"layers": 1}, {"target_nmse_db": -60}, {"track": True}], ids=str)
def test_symbols_write_the_same_bytes_again(channels, options):
    link = Link(48, 1.44e6, rx=2, pols=2, rows=2, cols=3)
    encoder = Encoder(link, **options)
    payloads = [bytes(encoder.encode(h[None])) for h in [*channels.traced(link, 2, 3), np.zeros(link.shape)]]
    chain = Chain()
    for payload, symbols in zip(payloads, symbols_in_turn(link, payloads), strict=True):
        again = write(link, symbols).payload
        is_update = OPENINGS[payload[0]].kind == UPDATE
        assert (chain.scrambled(again) if is_update else again) == payload
        chain = chain.after(again) if is_update else chain.after_key(again, chain.counter)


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


@pytest.mark.parametrize("name", ["1: cut", "1: cut remainder", "2: cut remainder"])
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
    with pytest.raises(TapError, match="format 200"):
        Decoder(link).decode(report._replace(version=200))


def test_a_level_that_would_overflow_is_refused():
    link = Link(24, 1e6, cols=4)
    with pytest.raises(TapError, match="too loud"):
        Decoder(link).decode(Encoder(link).encode(np.full((1, *link.shape), 1e20))._replace(level=1e30))
