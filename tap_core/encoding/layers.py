"""Precoder reports: rays that describe the strongest beams, and nothing else.

A beam is as good under any phase and length on each subcarrier, and the UE may combine its antennas as it likes.
So two steps alternate: choose rows with the right beams that lie near the last attempt, and code those rows.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from tap_core.arrays import Complex
from tap_core.encoding.combining import Beams
from tap_core.encoding.denoising import coloured_noise
from tap_core.encoding.effort import FAST
from tap_core.encoding.job import NO_MEMORY, Coded, Job, Snapshot, rebuilt
from tap_core.encoding.options import LEAST_BITS
from tap_core.encoding.rays import noise_of
from tap_core.encoding.snapshot import code_snapshot
from tap_core.encoding.window import code_window
from tap_core.format.reader import remembered
from tap_core.simd.power import mean_power

_EXTRA_ROUNDS = 10
"""These may follow, until a target is met."""
_WORK, _LEAST_ROUNDS = 4000, 3
"""Large reports get fewer starts and rounds, which bounds the time without a clock."""
_WHOLE_BITS = 120
"""Below this budget for each UE antenna, the whole channel is not worth a try."""
_CHEAP_UPDATE = 0.5
"""An update that meets the target in this share of a fresh report's bytes is not weighed against a new one."""
_USUAL_LOSS = 0.02
"""Stands for the target where there is only a budget."""
_HARMLESS_NOISE = 0.1
"""Noise under this share of the target is not worth removing first."""


class _Attempt(NamedTuple):
    coded: Coded
    loss: float
    """The share of the power that the beams lose."""
    merit: float
    power: float
    """Of the reported layers, on a mean subcarrier."""
    layers: int

    def rank(self, target: float) -> tuple[float, float]:
        return len(self.coded.payload) if self.loss <= target else math.inf, -self.merit


def code_layers(job: Job, window: Complex, newest: Snapshot, ahead: float) -> Coded:
    """The report, with the power that its beams lose as its error."""
    h, noise, unknown = _clean_channel(job, window, newest, ahead)
    layers, power = job.options.layers or 1, mean_power(h)
    if power == 0 and newest.power:  # Nothing stands out from the noise, but the BS must send on some beam.
        h, power, unknown = newest.h, newest.power, 1.0
        job = job._replace(options=replace(job.options, max_bits=LEAST_BITS))
    if power == 0:
        return code_snapshot(job, Snapshot(h[:layers], 0.0))._replace(noise=noise)
    beams = Beams(h * np.float32(power**-0.5), layers)
    target = max(job.target - unknown, 0.1 * job.target)
    best = min(_attempts(job._replace(target=target), beams), key=lambda attempt: attempt.rank(target))
    if not best.coded.taps:
        best = next(_rounds(job._replace(memory=NO_MEMORY, target=0.1), beams, beams.plane_wave(job.link), 1))
    level = math.sqrt(power * float(beams.gains.mean()) / best.power) if best.power else 1.0
    error = min(best.loss + unknown, 1.0) * (1 - noise)
    return best.coded._replace(error=error, noise=noise, noise_std=float(noise >= 1), layers=best.layers, level=level)


def _attempts(job: Job, beams: Beams) -> Iterator[_Attempt]:
    """Coarse beams are cheapest as rows of their own, and fine ones as the whole channel."""
    effort, rx, budget = job.effort, len(beams.h), job.options.max_bits or 0
    job = job._replace(effort=FAST)
    if job.memory.scene:
        rows = remembered(job.link, job.memory.scene).streams()
        updates = list(_rounds(job, beams, beams.nearest_rows(rows, job.target), effort.layer_update_rounds))
        yield from updates
        if min(update.rank(job.target) for update in updates)[0] < _CHEAP_UPDATE * job.memory.fresh[0]:
            return
        job = job._replace(memory=NO_MEMORY)
    if rx > beams.layers and (not budget or budget >= _WHOLE_BITS * rx):
        wholes = list(_rounds(job, beams, beams.h, 2))
        yield from wholes
        whole = min(wholes, key=lambda attempt: attempt.rank(job.target))
        if whole.loss <= job.target:
            job = job._replace(options=replace(job.options, max_bits=max(8 * len(whole.coded.payload), LEAST_BITS)))
    size = (job.options.max_bits or 1000) + 300
    for start in islice(beams.starts(), effort.layer_starts if size < _WORK / 4 else 1):
        yield from _rounds(job, beams, start, max(min(effort.layer_rounds, _WORK // size), _LEAST_ROUNDS))


def _rounds(job: Job, beams: Beams, wanted: Complex, rounds: int) -> Iterator[_Attempt]:
    target, met = job.target, not job.target
    for turn in range(1, rounds + _EXTRA_ROUNDS):
        coded = code_snapshot(job, Snapshot(wanted, mean_power(wanted), 0.0))
        rows = rebuilt(job, coded)
        attempt = _Attempt(coded, *beams.judge(rows))
        yield attempt
        met, limited = met or attempt.loss <= target, coded.error > 1.1 * job.target
        if not coded.taps or ((met or limited) and turn >= rounds):
            return
        if target and not limited:
            # The rows' NMSE is only a guide to the beams' loss.
            change = min(max(0.95 * target / max(attempt.loss, 1e-12), 0.3), 2)
            job = job._replace(target=min(job.target * change, 0.9))
        wanted = beams.nearest_rows(rows, target)


def _clean_channel(job: Job, window: Complex, newest: Snapshot, ahead: float) -> tuple[Complex, float, float]:
    """The channel without its noise and at the time wanted, the share of noise, and the NMSE that remains."""
    if not newest.power:
        return newest.h, 0.0, 0.0
    noise, loss = noise_of(job, newest), job.target or _USUAL_LOSS
    if noise <= _HARMLESS_NOISE * loss and not ahead and not coloured_noise(job._replace(target=loss), window, newest):
        return newest.h, noise, noise
    options = replace(job.options, layers=None, track=False, max_bits=None, max_taps=None)
    plain = job._replace(options=options, effort=FAST, memory=NO_MEMORY, target=0.3 * loss)
    coded = code_window(plain, window, newest, ahead)
    return rebuilt(plain, coded), coded.noise, (coded.error + coded.unsure) / max(1 - coded.noise, 1e-9)
