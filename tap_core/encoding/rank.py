"""The rank with the highest rate for the UE's SNR and its report's limits, and the SINRs that it will then have."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tap_core.arrays import Complex, Floats
from tap_core.encoding.attempts import ALLOWANCE, Attempt, best_attempt
from tap_core.encoding.combining import Beams
from tap_core.encoding.job import NO_MEMORY, Job
from tap_core.encoding.merit import Judge
from tap_core.encoding.snapshot import code_snapshot
from tap_core.format.reader import foreseen
from tap_core.format.sinr import sinr_code

_LAYER_DISCOUNT = 0.98
"""Each further layer must raise the rate by 2%."""
_REVIEW_PERIOD = 4
"""A tracked report keeps its rank, but for each so many reports."""
_MOST_ENTRIES = 1 << 21
"""A larger channel has time for just one rank: that of the best rate with perfect beams, or the one that it tracks."""
_LEAST_NOISE = 1e-6
_LARGEST_DROP_DB = 10.5
"""From one layer to the next, that a report can say."""


class _Tried(NamedTuple):
    rate: float
    """Negative if the report lacks a layer."""
    sinrs: Floats
    attempt: Attempt


def best_rank(job: Job, h: Complex, noise: float, unknown: float) -> Attempt:
    """For h [rx, port, subcarrier] of unit power, which holds the share `unknown` of error. The data meets `noise`."""
    most, noise = job.options.layers or 1, max(noise, _LEAST_NOISE) / max(1 - unknown, _LEAST_NOISE)
    gains = Beams(h, most).layer_gains
    bounds = {rank: _rate(gains[:rank] / (rank * noise)) for rank in range(1, most + 1)}
    held = foreseen(job.link, job.memory.scene).layers if job.memory.scene else 0

    def tried_at(rank: int) -> _Tried:
        memory, judge = job.memory if rank == held else NO_MEMORY, Judge(job.link, h, rank, job.times)
        ranked = job._replace(options=replace(job.options, layers=rank), memory=memory, sinr=0)
        attempt = best_attempt(ranked, judge, ALLOWANCE / most)
        sinrs, whole = _sinrs(judge.received(attempt.verdict), noise), attempt.verdict.layers == rank or rank == 1
        return _Tried(_rate(sinrs) if whole else -1.0, sinrs, attempt)

    first = held or max(bounds, key=bounds.__getitem__)
    tried = tried_at(first)
    if tried.rate < 0 or (h.size <= _MOST_ENTRIES and (not held or job.sent % _REVIEW_PERIOD == 0)):
        tried = _climb(tried_at, bounds, first, tried)
    _, sinrs, best = tried
    sinr_db = 10 * np.log10(np.exp2(np.log2(1 + sinrs).mean(axis=1)) - 1 + 1e-9)
    for layer in range(len(sinr_db) - 2, -1, -1):
        sinr_db[layer] = min(sinr_db[layer], sinr_db[layer + 1] + _LARGEST_DROP_DB)
    # The SINRs take the same bits whatever they are, so coding the same rows again gives the same beams.
    coded = code_snapshot(best.job._replace(sinr=sinr_code(sinr_db.tolist())), best.snapshot)
    return best._replace(coded=coded._replace(memory=best.coded.memory._replace(scene=coded.memory.scene)))


def _climb(tried_at: Callable[[int], _Tried], bounds: dict[int, float], first: int, best: _Tried) -> _Tried:
    """Go down in rank while that raises the rate or, if it does not, up. No report beats its rank's bound."""
    for direction in (-1, 1):
        rank, before = first + direction, best.rate
        while rank in bounds and bounds[rank] > best.rate:
            tried = tried_at(rank)
            if tried.rate < best.rate or (tried.rate < 0 < direction):
                break
            best, rank = tried, rank + direction
        if best.rate > before:
            break
    return best


def _sinrs(received: Complex, noise: float) -> Floats:
    """[layer, subcarrier] after a linear MMSE receiver, when the layers share a power of 1 equally."""
    layers = received.shape[1]
    information = np.eye(layers) + received @ received.conj().swapaxes(1, 2) / (layers * noise)
    return np.asarray(np.maximum(1 / np.linalg.inv(information).diagonal(axis1=1, axis2=2).real.T - 1, 0))


def _rate(sinrs: Floats) -> float:
    return float(np.log2(1 + sinrs).mean(axis=1).sum() * _LAYER_DISCOUNT ** len(sinrs))
