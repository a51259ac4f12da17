"""The sections of floors.py that call the library."""

import itertools
import time
import tracemalloc
from functools import partial
from typing import get_args

import numpy as np
import scipy.fft
from common import median_seconds, noisy, path_set, table
from floors_inputs import HALL, LINKS, cell, dense_channel, traced, white_noise

from tap_core import Batch, Decoder, Encoder, FirstDelays, Link, calibrate
from tap_core.calibration.flaws import Radio
from tap_core.link.profiles import NR
from tap_core.noise.kinds import NoiseKind, simulated_noise
from tap_lab import captures

SIZES = {
    "51 × 16 × 2": LINKS["51 × 16 × 2"],
    "1021 × 35": LINKS["1021 × 35 (primes)"],
    "2400 × 96 × 2": Link(2400, 15e3, rx=2, pols=2, rows=4, cols=12),
}


def encoding(link, window, arguments=None, **options):
    return cell(partial(Encoder(link, **options).encode, window, **arguments or {}), partial(scipy.fft.ifft, window))


def tracking(link, h):
    """Forwards and backwards through the snapshots, so that the channel never jumps."""
    encoder, steps = Encoder(link, track=True), itertools.cycle([*range(len(h)), *range(len(h) - 2, 0, -1)])
    return cell(lambda: encoder.encode(h[next(steps)][None]), partial(scipy.fft.ifft, h[0]))


def decoding(link, report, later=0):
    taps = Decoder(link).read(report)
    if not report.taps:
        return "–"
    basis = np.exp(-2j * np.pi * np.outer(taps.delays_s, link.frequencies_hz)).astype(np.complex64)
    product = partial(np.matmul, taps.amplitudes.reshape(len(basis), -1).T, basis)
    return cell(partial(Decoder(link).decode, report, later=later), product)


def features():
    """Milliseconds (times the floor) at 20 dB SNR. Floors: an IFFT of the window; for decoding, the bare A·X̂."""

    def row(name, link):
        clean = traced(link, 8)
        h = noisy(clean, 20)
        return (
            name,
            encoding(link, h[-1:]),
            tracking(link, h),
            encoding(link, h[-1:], max_bits=256),
            encoding(link, h[-1:], max_bits=256, layers=1),
            encoding(link, h),
            encoding(link, noisy(clean, 0)),
            encoding(link, h, {"ahead": 1}),
            decoding(link, Encoder(link).encode(h[-1:])),
        )

    header = ("Encode", "Tracked", "256 bits", "One layer", "Window of 8", "The same at 0 dB", "Prediction", "Decode")
    table(("Tones × ports × rx", *header), itertools.starmap(row, LINKS.items()))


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
        rows.append((name, report.bits, encoding(NR, window, {"noise_var": noise_var}), decoding(NR, report)))
    table(("Input", "Bits", "Encode", "Decode"), rows)


def by_size(title, cells_of):
    """`cells_of(link)` gives each row's cell by its name."""
    columns = [cells_of(link) for link in SIZES.values()]
    table((title, *SIZES), [(name, *(column[name] for column in columns)) for name in columns[0]])


def noise_kinds():
    """To encode one snapshot at 15 dB SNR."""

    def cells_of(link):
        h = traced(link)
        level, rng = np.sqrt(np.mean(abs(h) ** 2)) * 10 ** (-15 / 20), np.random.default_rng(0)
        windows = {kind: h + level * simulated_noise(kind, h.shape, rng) for kind in get_args(NoiseKind)}
        return {f"`{kind}`": encoding(link, window) for kind, window in windows.items()}

    by_size("Noise", cells_of)


def radios():
    """A `raw` radio and panels, at 20 dB SNR. The floor of `calibrate` is an IFFT of its channels."""

    def cells_of(link):
        radio, city = Radio(link, "raw"), path_set("rt_umi")
        known = noisy(radio(np.concatenate([city.cfr(link, ue) for ue in range(len(city))])), 20, (1, 2, 3))
        start = time.perf_counter()
        calibrated = calibrate(link, known)
        learning_s, h = time.perf_counter() - start, noisy(radio(traced(link, 8)), 20)
        assert calibrated.calibration
        panels = link.replace(panels=2)
        side_by_side = noisy(HALL.cfr(panels, 5, panel_places=[(0, 0), (link.cols / 2 + 1.3, 0)]), 20)
        sites = noisy(np.concatenate([traced(link, ue=ue) / abs(traced(link, ue=ue)).max() for ue in (5, 9)], 2), 20)
        return {
            "Uncalibrated": encoding(link, h[:1]),
            f"`calibrate`, {len(known)} UEs": (
                f"{1e3 * learning_s:.0f} ({learning_s / median_seconds(partial(scipy.fft.ifft, known)):.0f})"
            ),
            "Calibrated": encoding(calibrated, h[:1]),
            "Calibrated, tracked": tracking(calibrated, h),
            "Calibrated, decode": decoding(calibrated, Encoder(calibrated).encode(h[:1])),
            "Two such panels": encoding(panels, side_by_side),
            "Two such panels, decode": decoding(panels, Encoder(panels).encode(side_by_side)),
            "Two such sites": encoding(panels, sites),
        }

    by_size("Radio", cells_of)


def options():
    """At 20 dB SNR. A horizon is drawn from a window of 8."""

    def cells_of(link):
        h, tones = noisy(traced(link, 8), 20), np.arange(link.subcarriers)
        combs, first = (np.arange(link.ports)[:, None] + tones) % 2 == 0, FirstDelays(link.subcarriers // 4)
        return {
            "`measured=`, junk tones": encoding(link, h[:1], {"measured": tones % 17 > 0}),
            "`measured=`, combs": encoding(link, h[:1], {"measured": combs}),
            "`measured=`, first delays": encoding(link, first.part(h[:1]), {"measured": first}),
            "`horizon=2`": encoding(link, h, horizon=2),
            "`horizon=2`, decode": decoding(link, Encoder(link, horizon=2).encode(h), 1.5),
            '`layers="auto"`': encoding(link, h[:1], layers="auto"),
            '`layers="auto"`, decode': decoding(link, Encoder(link, layers="auto").encode(h[:1])),
            '`effort="best"`': encoding(link, h[:1], effort="best"),
        }

    by_size("Option", cells_of)


def captured():
    """Channels as Wi-Fi radios and test beds measure them, simulated by `tap_lab.captures`."""

    def row(link):
        h = captures.capture(link, [HALL], np.random.default_rng(link.subcarriers), 16)
        report, size = Encoder(link).encode(h[:1]), f"{link.subcarriers} × {link.ports} × {link.rx}"
        return size, report.bits, encoding(link, h[:1]), tracking(link, h), decoding(link, report)

    table(("Tones × ports × rx", "Bits", "First", "Tracked", "Decode"), map(row, captures.LINKS[::3]))


def least():
    """Milliseconds that no call can go below: one path, 12 tones, one antenna, no noise."""
    link = Link(12, 1e6, cols=1)
    encode = partial(Encoder(link).encode, np.ones((1, *link.shape), np.complex64), 0)
    calls = encode, partial(Decoder(link).decode, encode())
    table(("Encode", "Decode"), [[f"{1e3 * median_seconds(call):.3g}" for call in calls]])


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
        taken = median_seconds(call)
        tracemalloc.start()
        call()
        rows.append((name, f"{1e3 * taken:.3g}", f"{tracemalloc.get_traced_memory()[1] / 1e6:.2g}"))
        tracemalloc.stop()
    table(("Job", "Time", "Memory"), rows)
