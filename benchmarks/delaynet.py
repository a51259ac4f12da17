"""DelayNet's 20 unrefined delays beside simpler ways to pick them, and its time beside one IFFT, on one core."""

import argparse
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import scipy.fft
import torch
from threadpoolctl import threadpool_limits

from tap_core import paper
from tap_core.delays.delaynet import SHIPPED_MODEL, propose
from tap_core.delays.front_end import FINE, describe, plan
from tap_core.delays.peaks import highest_peaks
from tap_core.link.profiles import PROFILES
from tap_core.quality import nmse_db
from tap_lab import datasets
from tap_lab.delaynet.network import carve

TAPS, FLOOR_DB = 20, -50


def profile_peaks(window, link, count):
    """The peaks of the Hamming-windowed power profile, sampled as finely as the heatmap."""
    bins = link.subcarriers
    shift = np.exp(1j * np.pi * np.arange(bins) / (FINE * bins))  # heatmap samples lie half a step off the grid
    profile = np.abs(scipy.fft.ifft(window[-1] * (np.hamming(bins) * shift).astype(np.complex64), FINE * bins))
    return highest_peaks(np.sum(profile**2, axis=(0, 1)), np.arange(bins), count) * link.period_s / bins


def capon_peaks(window, link, count):
    """DelayNet's front end and its last stage, with nothing learned between them."""
    statistics, kept = describe(window, link, count)
    spectrum = carve(torch.from_numpy(1 / statistics[:FINE].T.reshape(1, -1)))[0].numpy()
    return highest_peaks(spectrum, kept, count) * link.period_s / plan(link).bins


def error_db(find, window, link):
    delays_s = find(window, link, TAPS)
    rebuilt = paper.rebuild(link, delays_s, paper.least_squares(window[-1], link, delays_s))
    return max(nmse_db(window[-1], rebuilt), FLOOR_DB)


def milliseconds(call):
    call()
    return f"{1e3 * np.median(timeit.repeat(call, number=1, repeat=200)):.2f}"


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data/test"))
    parser.add_argument("--model", type=Path, default=SHIPPED_MODEL)
    parser.add_argument("--ues", type=int, default=32, help="for each environment")
    options = parser.parse_args()
    sets = datasets.load(options.data)
    finders = {"profile": profile_peaks, "Capon": capon_peaks, "DelayNet": partial(propose, model=options.model)}

    row("Environment", *(f"`{profile}`: {name}" for profile in PROFILES for name in finders))
    row(*["---"] * (1 + len(PROFILES) * len(finders)))
    table = []
    for name, paths in sets.items():
        ues = np.linspace(0, len(paths) - 1, options.ues).astype(int)
        table.append([])
        for link in PROFILES.values():
            windows = [paths.cfr(link, ue, imperfect_timing=True) for ue in ues]
            table[-1] += [np.mean([error_db(find, window, link) for window in windows]) for find in finders.values()]
        row(f"`{name}`", *np.round(table[-1], 1))
    row("mean", *np.mean(table, axis=0).round(1))

    print()
    row("Link", "Snapshots", "Front end, ms", "`propose`, ms", "`paper.encode`, ms", "One IFFT, ms")
    row(*["---"] * 6)
    for profile, link in PROFILES.items():
        for snapshots in (1, 4):
            window = next(iter(sets.values())).cfr(link, 0, np.arange(snapshots) * 5e-3)
            calls = [
                partial(step, window, link, TAPS)
                for step in (describe, propose, partial(paper.encode, amplitude_bits=8))
            ]
            row(f"`{profile}`", snapshots, *map(milliseconds, [*calls, partial(scipy.fft.ifft, window[-1])]))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
