"""Throw mutated and random payloads at the parser, with bounds checks on in every kernel.

python tests/core/fuzz_parser.py SECONDS
"""

import os
import resource
import runpy
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

LARGE_LINKS = [
    {"subcarriers": 273, "spacing_hz": 360e3, "rx": 2, "pols": 2, "rows": 2, "cols": 8},
    {"subcarriers": 4096, "spacing_hz": 30e3, "rx": 8, "pols": 2, "rows": 1, "cols": 128},
]


def mutated(rng, payload):
    data = bytearray(payload)
    place = int(rng.integers(len(data)))
    match rng.integers(5):
        case 0:
            data[place] ^= 1 << int(rng.integers(8))
        case 1:
            data[place:] = rng.bytes(int(rng.integers(1, 4)))
        case 2:
            data[place:] = rng.bytes(int(rng.integers(1, 3000)))
        case 3:
            data[place:] = bytes([rng.choice([0, 255])]) * int(rng.integers(1, 3000))
        case _:
            data[place:place] = rng.bytes(1)
    return bytes(data)


def main(seconds):
    from tap_core import Decoder, Link, TapError, warm_up

    warm_up(encoder=False)
    golden = runpy.run_path(str(Path(__file__).with_name("golden") / "make.py"))["committed"]("decode")
    cases = [(case.format, case.link, case.payloads) for case in golden.values()]
    cases += [(cases[-1][0], Link(**link), cases[0][2]) for link in LARGE_LINKS]
    rng, tried, accepted, slowest, end = np.random.default_rng(0), 0, 0, 0.0, time.monotonic() + seconds
    while time.monotonic() < end:
        report_format, link, payloads = cases[rng.integers(len(cases))]
        decoder, count = Decoder(link, report_format=report_format), int(rng.integers(min(len(payloads), 4)))
        for payload in payloads[:count]:
            decoder.read(payload)
        payload, start = mutated(rng, payloads[count]), time.thread_time()
        try:
            h = decoder.decode(payload)
        except TapError:
            pass
        else:
            assert np.isfinite(h).all(), payload.hex()
            accepted += 1
            if len(payloads) == 1:
                # What parses is a seed for deeper mutations.
                cases.append((report_format, link, [payload]))
                del cases[len(golden) + len(LARGE_LINKS) : -50]
        tried, slowest = tried + 1, max(slowest, time.thread_time() - start)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(f"{tried} payloads, {accepted} gave a channel; slowest {slowest:.2f} s; peak {megabytes} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=cache)
        main(float(sys.argv[1]))
