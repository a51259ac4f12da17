"""The search for a precoder report of one rank.

A beam is as good under any phase and length on each subcarrier, and the UE may combine its antennas as it likes.
So two steps alternate: choose rows with better beams that lie near the last attempt, and code those rows.
A horizon's times lie side by side here, as further subcarriers.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from tap_core.arrays import Complex
from tap_core.encoding.combining import Beams
from tap_core.encoding.effort import FAST
from tap_core.encoding.job import NO_MEMORY, Coded, Job, Snapshot, rebuilt
from tap_core.encoding.merit import Judge, Verdict
from tap_core.encoding.options import LEAST_BITS
from tap_core.encoding.snapshot import code_snapshot
from tap_core.format.reader import foreseen
from tap_core.simd.power import mean_power

# Sizes and margins were chosen on TR 38.901 drops at 10 MHz.
_EXTRA_ROUNDS = 10
"""These may follow, until a target is met."""
_WORK, _LEAST_ROUNDS = 4000, 3
"""Large reports get fewer starts and rounds, which bounds the time without a clock."""
_WHOLE_BITS = 120
"""Below this budget for each UE antenna, the whole channel is not worth a try."""
_WHOLE_TRACKED_BITS, _LEAST_WHOLE_TRACKED_BITS = 180, 240
"""Its rays change least, so tracking starts from it at this budget times rx / (1 + layers), and at least the second."""
_CHEAP_UPDATE = 0.5
"""An update that meets the target in this share of a fresh report's bytes is not weighed against a new one."""
_CLEAR_LEAD, _REVIEW_PERIOD = 0.02, 8
"""Nor is one whose merit leads the last fresh report's by this much, but for each so many reports."""
_TRACE = 0.01
"""Of a missing layer that is put back, as a share of the rows' amplitude."""


class Attempt(NamedTuple):
    coded: Coded
    verdict: Verdict
    job: Job
    snapshot: Snapshot
    """These two gave `coded`."""

    def rank(self, target: float, handicap: float = 0.0) -> tuple[float, float]:
        met = target and self.verdict.loss <= target
        return len(self.coded.payload) if met else math.inf, handicap - self.verdict.merit


def best_attempt(job: Job, h: Complex) -> Attempt:
    """For h [rx, port, subcarrier] of unit power."""
    search = _Search(job, Judge(job.link, Beams(h, job.options.layers or 1), job.times))
    best = search.tracked() if job.memory.scene else search.fresh(starts_tracking=job.options.track)
    return best if best.coded.taps else search.least()


def side_by_side(stack: Complex, times: int) -> Complex:
    """[time · row, port, subcarrier] as [row, port, time · subcarrier]."""
    return stack if times == 1 else np.concatenate(np.split(stack, times), axis=2)


class _Search:
    def __init__(self, job: Job, judge: Judge) -> None:
        self._effort, self._judge, self._beams = job.effort, judge, judge.beams
        rays = job.effort.layer_rays if job.options.max_bits else job.effort.layer_rays._replace(rdoq_steps=0)
        self._job = job._replace(effort=FAST._replace(rays=rays))

    def tracked(self) -> Attempt:
        """An update, unless a fresh report does better."""
        job, memory, rounds = self._job, self._job.memory, self._effort.layer_update_rounds
        held = side_by_side(foreseen(job.link, memory.scene).stacked(job.times), job.times)
        wanted = (
            self._beams.whole_near(held) if memory.whole else self._next_rows(self._judge.verdict(held), job.target)
        )
        update = self._best(self._rounds(job, wanted, rounds, memory.whole))
        if update.verdict.loss <= job.target:
            settled = len(update.coded.payload) < _CHEAP_UPDATE * memory.fresh[0]
        else:
            leads = update.verdict.merit > memory.fresh_merit + _CLEAR_LEAD
            settled = leads and not job.target and job.sent % _REVIEW_PERIOD > 0
        if settled:
            return _remembering(update, memory.fresh, memory.fresh_merit)
        fresh = self.fresh(starts_tracking=False)
        attempts, rows = [update, fresh], side_by_side(fresh.snapshot.h, job.times)
        if len(rows) == len(held) and update.rank(job.target, _CLEAR_LEAD) > fresh.rank(job.target):
            # Where the gains change quickly the rays still keep their places, so its rows may be cheaper as an update.
            rows = rows * np.float32(math.sqrt(mean_power(held) / fresh.snapshot.power))
            attempts += self._rounds(job, rows, rounds, fresh.coded.memory.whole)
            if not (job.target or memory.whole):
                attempts += self._rounds(job, self._next_rows(update.verdict, 0.0), rounds)
        return _remembering(self._best(attempts), fresh.coded.memory.fresh, fresh.verdict.merit)

    def fresh(self, starts_tracking: bool) -> Attempt:
        """Coarse beams are cheapest as rows of their own, and fine ones as the whole channel."""
        job, beams, budget = self._job._replace(memory=NO_MEMORY), self._beams, self._job.options.max_bits
        least_bits: float = _WHOLE_BITS * len(beams.h)
        if starts_tracking:
            least_bits = max(_WHOLE_TRACKED_BITS * len(beams.h) / (1 + beams.layers), _LEAST_WHOLE_TRACKED_BITS)
        attempts = []
        if len(beams.h) > 1 and (not budget or budget >= least_bits):
            attempts = [whole := self._best(self._rounds(job, beams.h, 2 if job.target else 1, whole=True))]
            if starts_tracking and not job.target:
                return whole
            if whole.verdict.loss <= job.target:
                bits = 8 * len(whole.coded.payload)
                job = job._replace(options=replace(job.options, max_bits=max(bits, LEAST_BITS)))
        size = (job.options.max_bits or 1000) + 300
        rounds = max(
            min(self._effort.layer_rounds if budget else self._effort.layer_rounds // 2, _WORK // size), _LEAST_ROUNDS
        )
        drafts = min(self._effort.layer_drafts, rounds - 1) if job.effort.rays.rdoq_steps else 0
        for start in islice(beams.starts(), self._effort.layer_starts if size < _WORK / 4 else 1):
            for _ in range(drafts):
                attempts.append(draft := self._attempt(job._replace(effort=FAST), start))
                start = self._next_rows(draft.verdict, job.target)
            attempts += self._rounds(job, start, rounds - drafts)
        best = self._best(attempts)
        return _remembering(best, best.coded.memory.fresh, best.verdict.merit)

    def least(self) -> Attempt:
        """One beam, which any budget holds."""
        return self._attempt(self._job._replace(memory=NO_MEMORY, target=0.1), self._beams.plane_wave(self._job.link))

    def _best(self, attempts: Iterable[Attempt]) -> Attempt:
        return min(attempts, key=lambda attempt: attempt.rank(self._job.target))

    def _rounds(self, job: Job, wanted: Complex, rounds: int, whole: bool = False) -> Iterator[Attempt]:
        target, met = job.target, not job.target
        for turn in range(1, rounds + _EXTRA_ROUNDS):
            yield (attempt := self._attempt(job, wanted, whole))
            loss = attempt.verdict.loss
            met, limited = met or loss <= target, attempt.coded.error > 1.1 * job.target
            if not attempt.coded.taps or ((met or limited) and turn >= rounds):
                return
            if target and not limited:
                # The rows' NMSE is only a guide to the beams' loss.
                change = min(max(0.95 * target / max(loss, 1e-12), 0.3), 2)
                job = job._replace(target=min(job.target * change, 0.9))
            wanted = self._beams.whole_near(attempt.verdict.rows) if whole else self._next_rows(attempt.verdict, target)

    def _attempt(self, job: Job, rows: Complex, whole: bool = False) -> Attempt:
        stack = rows if job.times == 1 else np.concatenate(np.split(rows, job.times, axis=2))
        coded = code_snapshot(job, snapshot := Snapshot(stack, mean_power(stack), 0.0))
        coded = coded._replace(memory=coded.memory._replace(whole=whole)) if whole else coded
        return Attempt(coded, self._judge.verdict(side_by_side(rebuilt(job, coded), job.times)), job, snapshot)

    def _next_rows(self, verdict: Verdict, target: float) -> Complex:
        """A target bounds the power alone. Without one, SGCS counts too."""
        if verdict.layers < self._beams.layers:
            # No step leads away from a layer of zeros, so a trace of the channel's own shows the way.
            trace = next(self._beams.starts()) * np.float32(_TRACE * math.sqrt(mean_power(verdict.rows)))
            return self._beams.nearest_rows(verdict.rows + trace, target)
        return self._beams.nearest_rows(verdict.rows, target) if target else self._judge.better_rows(verdict)


def _remembering(attempt: Attempt, fresh: tuple[int, int], merit: float) -> Attempt:
    memory = attempt.coded.memory._replace(fresh=fresh, fresh_merit=merit)
    return attempt._replace(coded=attempt.coded._replace(memory=memory))
