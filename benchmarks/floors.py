"""Every feature through every interface, on inputs that nothing was tuned to, each beside its floor.

    python benchmarks/floors.py [SECTION…]

The last sections run the other benchmarks that have floors of their own. Use a quiet machine.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from importlib.resources import files
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import httpx
import numpy as np
import scipy.fft
from codec import noisy, table

from tap_core import Batch, Decoder, Encoder, Link, warm_up
from tap_core.history.prediction import predict
from tap_core.link.profiles import NR
from tap_core.paths import PathSet
from tap_core.simd.power import mean_power
from tap_services import Client, Window
from tap_services.processes import running_link

HALL = PathSet.load(files("tap_services") / "data" / "rt_inf.npz")
UNEVEN = np.sort(np.random.default_rng(0).choice(300, 120, replace=False))
LINKS = {
    "24 × 2": Link(24, 360e3, cols=2),
    "51 × 16 × 2": Link(51, 360e3, rx=2, pols=2, rows=2, cols=4),
    "1021 × 35 (primes)": Link(1021, 60e3, rows=5, cols=7),
    "120 uneven × 32": Link(UNEVEN, 312.5e3, rows=4, cols=8),
    "3276 × 256 × 4": Link(3276, 30e3, rx=4, pols=2, rows=8, cols=16),
}


def traced(link, steps=1, ue=5):
    return HALL.cfr(link, ue, np.arange(steps) * 5e-3, imperfect_timing=True)


def white_noise():
    return noisy(np.ones((1, *NR.shape), np.complex64), -200) * np.float32(1e-10)


def dense_channel():
    return scipy.fft.fft(white_noise() * np.exp(-np.arange(NR.subcarriers) / 30)).astype(np.complex64)


def seconds(call, budget_s=0.4):
    call()
    times, end = [], time.perf_counter() + budget_s
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def cell(call, floor):
    taken = seconds(call)
    return f"{1e3 * taken:.3g} ({taken / seconds(floor, 0.1):.1f})"


def tracking(link, h):
    """Forwards and backwards through the snapshots, so that the channel never jumps."""
    encoder, order = Encoder(link, track=True), [*range(len(h)), *range(len(h) - 2, 0, -1)]
    steps = iter(order * 100_000)
    return lambda: encoder.encode(h[next(steps)][None])


def decoding(link, report):
    taps = Decoder(link).read(report)
    basis = np.exp(-2j * np.pi * np.outer(taps.delays_s, link.frequencies_hz)).astype(np.complex64)
    return cell(
        partial(Decoder(link).decode, report), partial(np.matmul, taps.amplitudes.reshape(len(basis), -1).T, basis)
    )


def features():
    """Milliseconds (times the floor) at 20 dB SNR. Floors: an IFFT of the window; for decoding, the bare A·X̂."""
    rows = []
    for name, link in LINKS.items():
        clean = traced(link, 8)
        h, faint = noisy(clean, 20), noisy(clean, 0)
        one, all_eight, encode = partial(scipy.fft.ifft, h[-1:]), partial(scipy.fft.ifft, h), Encoder(link).encode
        rows.append(
            (
                name,
                cell(partial(encode, h[-1:]), one),
                cell(tracking(link, h), one),
                cell(partial(Encoder(link, max_bits=256).encode, h[-1:]), one),
                cell(partial(Encoder(link, max_bits=256, layers=1).encode, h[-1:]), one),
                cell(partial(encode, h), all_eight),
                cell(partial(encode, faint), all_eight),
                cell(partial(encode, h, ahead=1), all_eight),
                decoding(link, encode(h[-1:])),
            )
        )
    header = ("Encode", "Tracked", "256 bits", "One layer", "Window of 8", "The same at 0 dB", "Prediction", "Decode")
    table(("Tones × ports × rx", *header), rows)


def inputs():
    """Hard and awkward inputs on 273 × 32 × 2, against the same floors."""
    h, rng = traced(NR), np.random.default_rng(0)
    noise = white_noise()
    cases = {
        "complex128": (h.astype(complex), None),
        "column-major": (np.asfortranarray(h), None),
        "−10 dB SNR": (noisy(h, -10), None),
        "pure noise": (noise, None),
        "pure noise, `noise_var=0`": (noise, 0),
        "dense": (dense_channel(), None),
        "ports shuffled": (h[:, :, rng.permutation(32)], None),
    }
    rows = []
    for name, (window, noise_var) in cases.items():
        report = Encoder(NR).encode(window, noise_var)
        encoding = cell(partial(Encoder(NR).encode, window, noise_var), partial(scipy.fft.ifft, window))
        rows.append((name, report.bits, encoding, decoding(NR, report) if report.taps else "–"))
    table(("Input", "Bits", "Encode", "Decode"), rows)


def reasons():
    """Where the time goes in the rows that are far above their floors, in milliseconds."""
    least, small = Link(12, 1e6, cols=1), LINKS["51 × 16 × 2"]
    one_path = np.ones((1, *least.shape), np.complex64)
    rows = np.ascontiguousarray(traced(small)[:, 0:1])
    dense = Encoder(NR).encode(white_noise(), 0)
    primes = LINKS["1021 × 35 (primes)"]
    h = noisy(traced(primes, 8), 20)
    history = h.reshape(len(h), -1, primes.subcarriers)
    calls = {
        "The least encode: one path, 12 tones, one antenna, no noise": partial(Encoder(least).encode, one_path, 0),
        "The least decode: the same": partial(Decoder(least).decode, Encoder(least).encode(one_path, 0)),
        "One of the four or more encodes behind a layer on 51 × 16 × 2": partial(
            Encoder(Link(51, 360e3, pols=2, rows=2, cols=4), max_bits=256).encode, rows, 0
        ),
        "Only the predictor and its test, on 1021 × 35": lambda: predict(
            primes, history, mean_power(h[-1]), np.full(1, 0.01), [1]
        ),
        'A dense channel\'s remainder alone (`method="taps"`)': partial(
            Encoder(NR, method="taps").encode, dense_channel()
        ),
        f"Only parsing the {dense.bits:,} bits of pure noise": partial(Decoder(NR).read, dense),
    }
    table(("Step", "Time"), [(name, f"{1e3 * seconds(call):.3g}") for name, call in calls.items()])


def growth():
    """Ten times the usual size: milliseconds, and the peak of new memory in MB, to encode and decode."""
    rows = []
    for name, link, count in (
        ("273 × 24 × 2", Link(273, 360e3, rx=2, pols=2, rows=2, cols=6), 1),
        ("10 × the tones", Link(2730, 36e3, rx=2, pols=2, rows=2, cols=6), 1),
        ("10 × the ports", Link(273, 360e3, rx=2, pols=2, rows=10, cols=12), 1),
        ("100 links", Link(273, 360e3, rx=2, pols=2, rows=2, cols=6), 100),
        ("1,000 links", Link(273, 360e3, rx=2, pols=2, rows=2, cols=6), 1000),
    ):
        call = partial(Batch(link, workers=1).feed_back, np.repeat(traced(link)[None], count, axis=0))
        taken = seconds(call)
        tracemalloc.start()
        call()
        rows.append((name, f"{1e3 * taken:.3g}", f"{tracemalloc.get_traced_memory()[1] / 1e6:.2g}"))
        tracemalloc.stop()
    table(("Job", "Time", "Memory"), rows)


def interfaces():
    """One snapshot to a report. Floor: the library's encode, plus the same bytes sent to a call that refuses them."""
    rows = []
    with running_link() as (ue, bs), httpx.Client(base_url=ue.url, trust_env=False) as http:
        for name in ("24 × 2", "51 × 16 × 2", "1021 × 35 (primes)", "3276 × 256 × 4"):
            link = LINKS[name]
            h = noisy(traced(link), 20)
            library = seconds(partial(Encoder(link).encode, h))
            query = {
                field: getattr(link, field) for field in ("subcarriers", "spacing_hz", "rx", "pols", "rows", "cols")
            }
            with Client(link, ue=ue.address, bs=bs.address) as client, client.stream(depth=1) as stream:
                wrong = h.reshape(1, 1, 1, -1)
                pairs = [
                    [partial(call, [Window(each, "a", withhold=True)]) for each in (h, wrong)]
                    for call in (client.encode, stream.encode)
                ]
                pairs.append(
                    [partial(http.post, "/v1/encode", params=query, content=h.tobytes() + end) for end in (b"", b"0")]
                )
                times = [[seconds(call) for call in pair] for pair in pairs]
            rows.append((name, *(f"{1e3 * real:.3g} ({real / (library + empty):.1f})" for real, empty in times)))
    table(("Tones × ports × rx", "gRPC unary", "gRPC stream", "HTTP"), rows)


def start_up():
    """Seconds for a new process, with a warm cache. Floor: importing NumPy, SciPy's FFT and Numba."""

    def process(*arguments):
        return seconds(partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True), 0)

    floor = process("-c", "import numpy, scipy.fft, numba")
    first = "import numpy as np; from tap_core import *; Encoder(Link(64, 1e6, cols=4)).encode(np.ones((1, 1, 4, 64)))"
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/h.npy", traced(NR, 8))
        command = "-m", "tap_cli"
        describe = "--axes", "time,rx,port,subcarrier", "--spacing-hz", "360e3"
        times = {
            "first report": process("-c", first),
            "`tap-csi --help`": process(*command, "--help"),
            "`tap-csi encode`": process(*command, "encode", f"{folder}/h.npy", *describe, "-o", f"{folder}/h.tap"),
            "`tap-csi decode`": process(*command, "decode", f"{folder}/h.tap", "-o", f"{folder}/out.npy"),
        }
    table(("Process", "Time"), [(name, f"{taken:.2f} ({taken / floor:.1f})") for name, taken in times.items()])


def main():
    own = {section.__name__: section for section in (features, inputs, reasons, growth, interfaces, start_up)}
    others = ["precoding", "batches", "files", "services_speed"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", default=[*own, *others], help=", ".join([*own, *others]))
    sections = parser.parse_args().sections
    warm_up()
    for name in sections:
        if name in own:
            print(own[name].__doc__, end="\n\n")
            own[name]()
        else:
            subprocess.run([sys.executable, str(Path(__file__).with_name(f"{name}.py"))], check=True)


if __name__ == "__main__":
    main()
