"""Time a batch beside its single calls, and the Sionna block beside the batch."""

import itertools
import time
from functools import partial
from importlib.resources import files

import numpy as np
import sionna.phy
import torch
from sionna.phy.channel import GenerateOFDMChannel, gen_single_sector_topology
from sionna.phy.channel.tr38901 import PanelArray, UMi
from sionna.phy.ofdm import ResourceGrid

from tap_core import Batch, Decoder, Encoder, Link
from tap_core.adapters.sionna import CSIFeedback
from tap_core.adapters.sionna_links import ServingLinks
from tap_core.link.profiles import NR, WIDE
from tap_core.paths import PathSet

UES, SECTORS = 210, 21
LINKS = {
    "128 tones × 12 ports": Link(128, 15e3, pols=2, rows=2, cols=3),
    "273 tones × 32 ports × 2 rx": NR,
    "1620 tones × 64 ports": WIDE,
}


def milliseconds(*calls, rounds=15):
    """The best time of each call. They take turns, so that a busy spell hits them all."""
    times = np.empty((rounds, len(calls)))
    for turn, index in np.ndindex(times.shape):
        start = time.perf_counter()
        calls[index]()
        times[turn, index] = time.perf_counter() - start
    return 1e3 * times.min(axis=0)


def one_by_one(link, windows):
    encoder, decoder, h_hat = Encoder(link), Decoder(link), np.empty_like(windows[:, 0])
    for index, window in enumerate(windows):
        h_hat[index] = decoder.decode(encoder.encode(window, 0))


def batches():
    city = PathSet.load(files("tap_services") / "data" / "rt_uma.npz")
    print(f"| {UES} links of | Single calls, ms | Batch on one core | Ratio | On two cores | Speed-up |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, link in LINKS.items():
        windows = np.stack([city.cfr(link, ue % len(city), times_s=ue * 0.01) for ue in range(UES)])
        threaded = (partial(Batch(link, workers=workers).feed_back, windows, 0) for workers in (1, 2))
        single, one, two = milliseconds(partial(one_by_one, link, windows), *threaded)
        print(f"| {name} | {single:.1f} | {one:.1f} | {one / single:.2f} | {two:.1f} | {one / two:.2f} |")


def sionna_slot():
    """The sizes of Sionna's system-level tutorial. One sector's UMi channels stand for all of the sectors'."""
    grid, array = ResourceGrid(1, 128, 15e3), PanelArray(2, 3, "dual", "VH", "38.901", 3.5e9)
    cell = UMi(3.5e9, "low", PanelArray(1, 1, "single", "V", "omni", 3.5e9), array, "downlink")
    cell.set_topology(*gen_single_sector_topology(1, UES, "umi"))
    h = GenerateOFDMChannel(cell, grid)(1).repeat(1, 1, 1, SECTORS, 1, 1, 1)
    serving = np.repeat(np.eye(SECTORS), UES // SECTORS, axis=0)
    links = ServingLinks(tuple(h.shape), grid, array, serving)
    windows = links.measure(h.numpy(), 0)[:, None]
    print(f"\n| One slot, `h` of {list(h.shape)} | Batch, ms | Block, ms | Ratio |\n|---|--:|--:|--:|")
    for options, workers in itertools.product(({"target_nmse_db": -20}, {"max_bits": 256}), (1, 2)):
        block = CSIFeedback(grid, array, serving, workers=workers, **options)
        batch = Batch(links.link, workers=workers, **options)
        name = ", ".join(f"`{key}={value}`" for key, value in (options | {"workers": workers}).items())
        bare, whole = milliseconds(partial(batch.feed_back, windows, 0), partial(block, h))
        print(f"| {name} | {bare:.1f} | {whole:.1f} | {whole / bare:.2f} |")


if __name__ == "__main__":
    torch.set_num_threads(1)
    sionna.phy.config.seed = 1
    batches()
    sionna_slot()
