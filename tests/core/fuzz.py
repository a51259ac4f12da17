"""Throw bad input at a BS, with bounds checks on in every kernel. It must give a finite result or a `TapError`.

python tests/core/fuzz.py SECONDS [mutated | made_up | saved_links ...]
"""

import os
import random
import resource
import runpy
import struct
import sys
import tempfile
import time
import warnings
import zlib
from pathlib import Path

import numpy as np

LARGE_LINKS = [
    {"subcarriers": 273, "spacing_hz": 360e3, "rx": 2, "pols": 2, "rows": 2, "cols": 8},
    {"subcarriers": 4096, "spacing_hz": 30e3, "rx": 8, "pols": 2, "rows": 1, "cols": 128},
    {"subcarriers": 52, "spacing_hz": 180e3, "rx": 4, "panels": 16, "pols": 2, "rows": 2, "cols": 4},
]
EXTREMES = [0.0, -1.0, 5e-324, 1e-30, 1e-9, 0.0626, 15.9, 9e9, 1e12, 9e29, -9e29, 9e32, np.inf, np.nan]
KEPT_MUTANTS = 200
PAPER_BYTE = 255


def spoiled(rng, payload):
    data, place = bytearray(payload), rng.randrange(len(payload))
    match rng.randrange(6):
        case 0:
            data[place] ^= 1 << rng.randrange(8)
        case 1:
            data[place:] = rng.randbytes(rng.randrange(1, 4))
        case 2:
            data[place:] = rng.randbytes(rng.randrange(1, 3000))
        case 3:
            data[place:] = bytes([rng.choice([0, 255])]) * rng.randrange(1, 3000)
        case 4:
            data[place:place] = rng.randbytes(1)
        case _:
            data[-1] = rng.randrange(256)
    return bytes(data)


class Fuzzer:
    """Each method is one trial, which raises `TapError` or gives what must be finite."""

    def __init__(self, seed=0):
        import tap_core  # only now, under the settings below

        self.tap, self.rng = tap_core, random.Random(seed)
        self.tests = runpy.run_path(str(Path(__file__).with_name("test_reference_decoder.py")))
        self.seeds = [(case.format, case.link, case.payloads[:6]) for case in self.tests["CASES"]["decode"].values()]
        self.mutants = []
        self.large = [tap_core.Link(**link) for link in LARGE_LINKS]

    def mutated(self):
        """A committed sequence with one payload spoiled, bare or in an envelope. What parses is spoiled further."""
        rng = self.rng
        report_format, link, payloads = rng.choice(rng.choice([self.seeds, self.mutants or self.seeds]))
        if rng.random() < 0.02:
            link, payloads = rng.choice(self.large), payloads[:1]
        decoder, count = self.tap.Decoder(link, report_format=report_format), rng.randrange(len(payloads))
        for payload in payloads[:count]:
            decoder.read(payload)
        report = payload = spoiled(rng, payloads[count])
        if rng.random() < 0.2:
            report = self.tap.Report(
                payload, link.fingerprint, 0, 0, rng.choice(EXTREMES), 0, 0, True, 0, report_format
            )
        taps = decoder.read(report)
        if payload != payloads[count] and payload[0] != PAPER_BYTE:  # Nearly any amplitudes parse there.
            self.mutants = [*self.mutants[-KEPT_MUTANTS:], (report_format, link, [*payloads[:count], payload])]
        return taps.at(rng.random() * taps.horizon).rebuild(rng.choice([None, link.indices[:12] + 0.5]))

    def made_up(self):
        """Well-formed sequences that no encoder would write, on which the reference decoder must agree."""
        link = self.rng.choice([*self.tests["LINKS"].values()])
        both = self.tests["Both"](link)
        return [both.accept(payload) for payload in self.tests["made_up"](link, self.rng)]

    def saved_links(self):
        """A saved link with a field spoiled under a right checksum. If it loads, a report must cross it."""
        rng = self.rng
        body = bytearray(self.tests["LINKS"]["calibrated"].to_bytes()[:-4])
        for _ in range(rng.randrange(1, 4)):
            place, kind = rng.randrange(9, rng.choice([260, len(body)])), rng.choice("ddeB")
            value = rng.choice(EXTREMES) if kind == "d" else rng.choice([0, 1, 15, 255])
            field = struct.pack(f"<{kind}", value) * rng.choice([1, 1, 1, 2, 96])
            body[place : place + len(field)] = field[: len(body) - place]
        body = spoiled(rng, body) if rng.random() < 0.1 else bytes(body)
        link = self.tap.Link.from_bytes(body + zlib.crc32(body).to_bytes(4, "little"))
        options = rng.choice([{}, {"max_bits": 32}, {"layers": 1, "max_bits": 96}])
        report = self.tap.Encoder(link, **options).encode(np.ones((1, *link.shape)), rng.choice([None, 0]))
        assert report.bits <= options.get("max_bits", np.inf)
        return np.append(self.tap.Decoder(link).decode(report), report.nmse_db)

    def run(self, name, seconds):
        tried, accepted, slowest, end = 0, 0, 0.0, time.thread_time() + seconds
        while (start := time.thread_time()) < end:
            try:
                assert np.isfinite(getattr(self, name)()).all(), f"trial {tried} of {name}"
                accepted += 1
            except self.tap.TapError:
                pass
            tried, slowest = tried + 1, max(slowest, time.thread_time() - start)
        print(
            f"{name}: {tried} trials, of which {accepted} gave a result; the slowest took {slowest:.2f} s", flush=True
        )


def main(seconds, names):
    fuzzer = Fuzzer()
    fuzzer.tap.warm_up(encoder="saved_links" in names)
    warnings.simplefilter("error")
    for name in names:
        fuzzer.run(name, seconds / len(names))
    print(f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=cache)
        main(float(sys.argv[1]), sys.argv[2:] or ["mutated", "made_up", "saved_links"])
