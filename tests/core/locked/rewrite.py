"""Bits and NMSE of a few hundred seeded cases. Run this file to rewrite results.csv, and commit it with the change."""

import csv
import itertools
from importlib.resources import files
from pathlib import Path

import numpy as np

from tap_core import Decoder, Encoder, Link, precoding, quality
from tap_core.link.profiles import NR
from tap_core.paths import PathSet

TABLE = Path(__file__).with_name("results.csv")
SETS = [PathSet.load(files("tap_services") / "data" / f"rt_{name}.npz") for name in ("uma", "umi", "inf")]
UES = range(6)
STEP_S = 5e-3
LINKS = {
    "nr": NR,
    "square": Link(408, 240e3, rows=8, cols=8),
    "narrow": Link(52, 180e3, rx=4, pols=2, rows=2, cols=4),
    "gapped": Link(np.r_[-122:-1, 2:123], 312.5e3, rx=2, cols=4),
}
# Each scenario's encoder options, and what it does to the channel.
SCENARIOS = {
    "default": ({}, {}),
    "deep": ({"target_nmse_db": -40}, {}),
    "budget": ({"max_bits": 160}, {}),
    "few taps": ({"max_taps": 4}, {}),
    "best": ({"effort": "best"}, {}),
    "delaynet": ({"finder": "delaynet"}, {}),
    "no rays": ({"method": "taps"}, {}),
    "shuffled ports": ({}, {"shuffled": True}),
    "noise": ({}, {"snr_db": 10}),
    "smoothed noise": ({}, {"snr_db": 10, "smoothed": True}),
    "window": ({}, {"snr_db": 0, "window": 6}),
    "prediction": ({}, {"snr_db": 20, "window": 6, "ahead": 1, "kmh": 20}),
    "tracked": ({"track": True}, {"snr_db": 25, "reports": 8}),
    "tracked budget": ({"track": True, "max_bits": 96}, {"reports": 8}),
    "one layer": ({"layers": 1, "max_bits": 128}, {}),
    "tracked layer": ({"layers": 1, "target_nmse_db": -13, "track": True}, {"reports": 6}),
}


def measure(link, ue, options, snr_db=None, smoothed=False, shuffled=False, window=1, ahead=0, kmh=3, reports=1):
    """The mean bits of the reports, and their mean error in dB: the NMSE, or the power that their beams lose."""
    rng, times_s = np.random.default_rng(ue), np.arange(window + reports - 1 + ahead) * STEP_S
    h = SETS[ue % len(SETS)].cfr(link, ue // len(SETS), times_s, kmh, imperfect_timing=True)
    h = h[:, :, rng.permutation(link.ports)] if shuffled else h
    noise = rng.normal(size=(*h.shape, 2)) @ [1, 1j]
    noise = noise + np.roll(noise, 1, -1) if smoothed else noise
    seen = h if snr_db is None else h + noise * (np.linalg.norm(h) / np.linalg.norm(noise) / 10 ** (snr_db / 20))
    encoder, decoder, bits, errors = Encoder(link, **options), Decoder(link), [], []
    for start in range(reports):
        report = encoder.encode(seen[start : start + window], None, ahead)
        truth, rebuilt = h[start + window - 1 + ahead], decoder.decode(bytes(report))
        bits.append(report.bits)
        if "layers" in options:
            errors.append(1 - quality.received_power(truth, precoding.Precoder(rebuilt.conj())))
        else:
            errors.append(quality.nmse(truth, rebuilt))
    return round(np.mean(bits)), round(float(10 * np.log10(max(np.mean(errors), 1e-6))), 2)


def rows_of(scenario):
    options, conditions = SCENARIOS[scenario]
    for link, ue in itertools.product(LINKS, UES):
        yield scenario, link, ue, *measure(LINKS[link], ue, options, **conditions)


def main():
    rows = [row for scenario in SCENARIOS for row in rows_of(scenario)]
    with TABLE.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([("scenario", "link", "ue", "bits", "error_db"), *rows])


if __name__ == "__main__":
    main()
