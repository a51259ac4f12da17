"""Time each kind of batch on one core and on two, and the Sionna block beside the batch."""

import itertools
from functools import partial

import numpy as np
import sionna.phy
import torch
from common import noisy, path_set, race, start_worker, table
from sionna.phy.channel import GenerateOFDMChannel, gen_single_sector_topology
from sionna.phy.channel.tr38901 import PanelArray, UMi
from sionna.phy.ofdm import ResourceGrid

from tap_core import Batch, Decoder, Encoder, Link, calibrate
from tap_core.adapters.sionna import CSIFeedback
from tap_core.adapters.sionna_links import ServingLinks
from tap_core.calibration.flaws import Radio
from tap_core.link.profiles import NR, WIDE

UES, SECTORS, STEPS, ROUNDS = 210, 21, 4, 7
LINKS = {
    "128 tones × 12 ports": (Link(128, 15e3, pols=2, rows=2, cols=3), UES),
    "273 × 32 × 2 rx": (NR, 96),
    "1620 × 64": (WIDE, 48),
}
CITY = path_set("rt_uma")


def milliseconds(*calls):
    """The best time of each call."""
    contenders = {place: lambda _, call=call: call() for place, call in enumerate(calls)}
    return [taken.min() for taken in race(contenders, ROUNDS).values()]


def in_turn(call, inputs):
    """Forwards and backwards through them, so that a tracked channel never jumps."""
    turns = itertools.cycle([*inputs, *inputs[-2:0:-1]])
    return lambda: call(next(turns))


def one_by_one(link, windows):
    encoder, decoder, h_hat = Encoder(link), Decoder(link), np.empty_like(windows[:, 0])
    for index, window in enumerate(windows):
        h_hat[index] = decoder.decode(encoder.encode(window))


def batch_cells(link, count):
    clean = np.stack([CITY.cfr(link, ue % len(CITY), (ue + np.arange(STEPS)) * 5e-3) for ue in range(count)])
    radio, each_ue = Radio(link, "raw"), (1, 2, 3, 4)
    windows, seen = noisy(clean, 20, each_ue), noisy(radio(clean[:, :1]), 20, each_ue)
    snapshots = [windows[:, step : step + 1].copy() for step in range(STEPS)]
    (single,) = milliseconds(partial(one_by_one, link, snapshots[0]))
    yield "Single calls", f"{single / count:.2f}"
    for name, its_link, options, arguments, inputs in (
        ("Plain", link, {}, {}, snapshots[:1]),
        ("`track=True`", link, {"track": True}, {}, snapshots),
        ("A window of 4", link, {}, {}, [windows]),
        ("`ahead=1`", link, {}, {"ahead": 1}, [windows]),
        ("`layers=1`, 256 bits", link, {"layers": 1, "max_bits": 256}, {}, snapshots[:1]),
        ("Calibrated", calibrate(link, seen[: len(CITY), 0]), {}, {}, [seen]),
    ):
        batches = (Batch(its_link, workers=workers, **options) for workers in (1, 2))
        one, two = milliseconds(*(in_turn(partial(batch.feed_back, **arguments), inputs) for batch in batches))
        yield name, f"{one / count:.2f} ({one / two:.2f}×)"


def batches():
    print("Milliseconds a link on one core, and how many times as fast two cores are.\n")
    columns = [dict(batch_cells(*size)) for size in LINKS.values()]
    header = "Batch", *(f"{count} links of {name}" for name, (_, count) in LINKS.items())
    table(header, [(name, *(column[name] for column in columns)) for name in columns[0]])


def sionna_slot():
    """The sizes of Sionna's system-level tutorial. One sector's UMi channels stand for all of the sectors'."""
    grid, array = ResourceGrid(STEPS, 128, 15e3), PanelArray(2, 3, "dual", "VH", "38.901", 3.5e9)
    cell = UMi(3.5e9, "low", PanelArray(1, 1, "single", "V", "omni", 3.5e9), array, "downlink")
    cell.set_topology(*gen_single_sector_topology(1, UES, "umi", max_ut_velocity=30.0))
    slots = [h.repeat(1, 1, 1, SECTORS, 1, 1, 1) for h in GenerateOFDMChannel(cell, grid)(1).split(1, dim=5)]
    serving = np.repeat(np.eye(SECTORS), UES // SECTORS, axis=0)
    links = ServingLinks(tuple(slots[0].shape), grid, array, serving)
    windows = [links.measure(h.numpy(), 0)[:, None] for h in slots]

    def row(options):
        blocks = (CSIFeedback(grid, array, serving, workers=workers, **options) for workers in (1, 2))
        batch = partial(Batch(links.link, workers=1, **options).feed_back, noise_var=0)
        bare, one, two = milliseconds(in_turn(batch, windows), *(in_turn(block, slots) for block in blocks))
        name = ", ".join(f"`{key}={value}`" for key, value in options.items())
        return name, f"{bare:.1f}", f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}"

    settings = {"target_nmse_db": -20}, {"max_bits": 256}, {"track": True}, {"layers": 1, "max_bits": 128}
    header = f"One slot, `h` of {list(slots[0].shape)}", "Batch, ms", "Block, ms", "On two cores", "Speed-up"
    table(header, map(row, settings))


if __name__ == "__main__":
    torch.set_num_threads(1)
    sionna.phy.config.seed = 1
    start_worker(partial(Batch(NR, workers=2, track=True).feed_back, CITY.cfr(NR, 0, np.zeros(8))[:, None]))
    batches()
    sionna_slot()
