"""Time, model size and arithmetic. Every method is timed in one process, in turn on each UE."""

import contextlib
import time
import timeit
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from tap_core import Link
from tap_core.arrays import Complex
from tap_core.delays.delaynet import SHIPPED_MODEL
from tap_lab.baselines.codebooks import EnhancedType2, Type1, Type2
from tap_lab.baselines.csinet import GROUP, CsiNetLstmUpa, CsiNets, CsiNetUpa
from tap_lab.baselines.greedy import Omp, PeakPicking
from tap_lab.baselines.lasso import Lasso
from tap_lab.baselines.method import CannotRun, Method
from tap_lab.baselines.swept import Swept
from tap_lab.baselines.tap import Tap
from tap_lab.baselines.tval3 import Tval3
from tap_lab.delaynet import Pipeline
from tap_lab.evaluation.channels import Channels
from tap_lab.evaluation.measures import labels
from tap_lab.evaluation.scope import Scope
from tap_lab.evaluation.sweep import Row
from tap_lab.evaluation.trials import ETYPE2, PAPER_TAPS, SHIPPED, TARGET_DB, TYPE1, TYPE2, paper

TIMED_UES = 24
REPEATS = 3
WIDTH = 6
_SIDE = 512


class Timed(NamedTuple):
    method: Method
    model_bytes: int = 0
    flops: float | None = None
    snapshots: int = 1
    """Each is reported, so the UE's time is divided among them."""


def costs(channels: Channels, scope: Scope) -> list[Row]:
    """A method's time for a UE is its best of a few runs, which leaves out what else the machine was doing."""
    with threadpool_limits(1):
        timed = [entry for entry in _methods(channels, scope) if entry.snapshots <= channels.snapshots]
        runs = pd.DataFrame(
            run | {"ue": ue.number}
            for ue in channels.ues[:TIMED_UES]
            for entry in timed
            for window in [ue.window(channels.link, entry.snapshots)] * REPEATS
            for run in _time(entry, channels.link, window)
        )
        mflops_per_ms = _product_flops_per_s() / 1e9
    medians = (
        runs.groupby(["method", "setting", "ue"], sort=False).min().groupby(["method", "setting"], sort=False).median()
    )
    table = medians.reset_index().assign(ue_mflops_at_most=lambda table: table.ue_ms * mflops_per_ms)
    return [labels(channels, "cost") | row for row in table.to_dict("records")]


def _time(entry: Timed, link: Link, window: Complex) -> Iterator[Row]:
    """Only the method's first setting is run."""
    start = time.perf_counter()
    with contextlib.suppress(CannotRun, StopIteration):
        report = next(entry.method.reports(link, window))
        sent = time.perf_counter()
        report.rebuild()
        done = time.perf_counter()
        yield {
            "method": entry.method.name,
            "setting": report.setting,
            "bits": report.bits,
            "ue_ms": 1e3 * (sent - start) / entry.snapshots,
            "bs_ms": 1e3 * (done - sent),
            "model_mb": entry.model_bytes / 1e6,
            "ue_mflops": (entry.flops or report.flops or np.nan) / 1e6,
        }


def _methods(channels: Channels, scope: Scope) -> list[Timed]:
    link, taps, width = channels.link, (PAPER_TAPS,), (WIDTH,)
    delaynet_bytes = SHIPPED_MODEL.stat().st_size
    # Time and size do not depend on the weights, so these networks stay untrained.
    networks = CsiNets(link, scope.csinet.depth, scope.csinet.code_size)
    return [
        Timed(Tap(SHIPPED, ({"target_nmse_db": TARGET_DB, "finder": "pursuit"},))),
        Timed(Tap(SHIPPED, ({"target_nmse_db": TARGET_DB, "finder": "delaynet"},)), delaynet_bytes),
        Timed(paper(taps, width), delaynet_bytes, _paper_flops(channels)),
        Timed(Omp(taps, width)),
        Timed(Omp(taps, width, off_grid=False)),
        Timed(PeakPicking(taps, width)),
        Timed(Lasso((256,), width)),
        Timed(Tval3(((1024, 64),), width)),
        Timed(CsiNetUpa(networks, width), _bytes(networks.csinet)),
        Timed(CsiNetLstmUpa(networks, width), _bytes(networks), snapshots=GROUP),
        Timed(Swept(TYPE1, Type1)),
        Timed(Swept(TYPE2, Type2, ({"beams": 4},))),
        Timed(Swept(ETYPE2, EnhancedType2, ({"combination": 6},))),
    ]


def _bytes(network: nn.Module) -> int:
    return sum(parameter.nbytes for parameter in network.parameters())


def _paper_flops(channels: Channels) -> float:
    """DelayNet's layers as PyTorch counts them, and the paper's formula for the least squares."""
    link, taps = channels.link, min(PAPER_TAPS, channels.link.subcarriers)
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        Pipeline(link, taps)(torch.from_numpy(channels.ues[0].window(link, 1))[None])
    tones, antennas = link.subcarriers, link.rx * link.ports
    solving = 8 * (taps**2 * tones + taps * tones * antennas + 2 / 3 * taps**3 + taps**2 * antennas)
    return float(solving + sum(counter.get_flop_counts()["Pipeline.network"].values()))


def _product_flops_per_s() -> float:
    square = np.ones((_SIDE, _SIDE), np.complex64)
    return 8 * _SIDE**3 / min(timeit.repeat(lambda: square @ square, number=1, repeat=10))
