"""The search for a precoder report of one rank.

A beam is as good under any phase and length on each subcarrier, and the UE may combine its antennas as it likes.
So two steps alternate: choose rows with better beams that lie near the last attempt, and code those rows.
A horizon's times lie side by side here, as further subcarriers.
"""

import math
from dataclasses import replace
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from tap_core.arrays import Complex
from tap_core.encoding.ascent import better_rows
from tap_core.encoding.effort import FAST
from tap_core.encoding.job import NO_MEMORY, Coded, Job, Snapshot, rebuilt
from tap_core.encoding.merit import Judge, Verdict
from tap_core.encoding.options import LEAST_BITS
from tap_core.encoding.snapshot import code_snapshot
from tap_core.format.reader import foreseen
from tap_core.simd.power import mean_power

# Sizes, strides and margins were chosen on TR 38.901 drops at 10 MHz.
_EXTRA_ROUNDS = 10
"""These may follow, until a target is met."""
_WORK, _LEAST_ROUNDS = 4000, 3
"""Large reports get fewer starts and rounds, which bounds the time without a clock."""
_FEWER_FOR_A_TARGET = 3
"""Without a budget, the effort's rounds are divided by this."""
_ENTRIES_A_BIT = 16
"""Each bit of a budget adds about as much to a round's time as this many entries of the channel."""
ALLOWANCE = 4e7
"""The work of one search, in entries of a channel: about 0.6 s. An unmet target may overdraw it by half."""
_ENTRIES_AN_ATTEMPT, _ENTRIES_A_BYTE = 3e4, 5
"""What an attempt takes beyond its channel's entries: a fixed part, and one for each antenna and byte of its report."""
_STRIDE, _UPDATE_STRIDE = 1.2, 1.4
"""In Newton steps."""
_OTHER_STRIDES = (0.8, 1.8, 0.6, 1.4)
"""After a round that did worse, the next starts from the best again, with these multiples of the stride in turn."""
_WHOLE_BITS = 120
"""Below this budget for each UE antenna, the whole channel is not worth a try."""
_WHOLE_TRACKED_BITS, _LEAST_WHOLE_TRACKED_BITS = 180, 240
"""Its rays change least, so tracking starts from it at this budget times rx / (1 + layers), and at least the second."""
_CHEAP_UPDATE = 0.5
"""An update that meets the target in this share of a fresh report's bytes is not weighed against a new one."""
_CLEAR_LEAD, _REVIEW_PERIOD = 0.02, 8
"""Nor is one whose merit leads the last fresh report's by this much, but for each so many reports."""
_FADED = 0.05
"""Where the BS's rays fell this far short of the update, the channel has changed, and that last report says little."""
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


def best_attempt(job: Job, judge: Judge, allowance: float = ALLOWANCE) -> Attempt:
    search = _Search(job, judge, allowance)
    best = search.tracked() if job.memory.scene else search.fresh(starts_tracking=job.options.track)
    return best if best.coded.taps else search.least()


def side_by_side(stack: Complex, times: int) -> Complex:
    """[time · row, port, subcarrier] as [row, port, time · subcarrier]."""
    return stack if times == 1 else np.concatenate(np.split(stack, times), axis=2)


class _Search:
    def __init__(self, job: Job, judge: Judge, allowance: float) -> None:
        self._effort, self._judge, self._beams = job.effort, judge, judge.beams
        rays = job.effort.layer_rays if job.options.max_bits else job.effort.layer_rays._replace(rdoq_steps=0)
        self._job = job._replace(effort=FAST._replace(rays=rays))
        work = self._beams.h.size + _ENTRIES_A_BIT * (job.options.max_bits or 0)
        self._rounds_a_lack = job.effort.layer_work / work
        self._left, self._spent_out = allowance - 2 * self._beams.h.size, False  # The judge took two attempts' time.

    def tracked(self) -> Attempt:
        """An update, unless a fresh report does better."""
        job, memory, rounds = self._job, self._job.memory, self._effort.layer_update_rounds
        most = rounds if job.target or memory.whole else 2 * rounds
        held = side_by_side(foreseen(job.link, memory.scene).stacked(job.times), job.times)
        unchanged = self._judge.verdict(held)
        wanted = self._beams.whole_near(held) if memory.whole else self._next_rows(job, unchanged)
        update = self._rounds(job, wanted, rounds, most, memory.whole)
        if update.verdict.loss <= job.target:
            settled = len(update.coded.payload) < _CHEAP_UPDATE * memory.fresh[0]
        else:
            leads = update.verdict.merit > memory.fresh_merit + _CLEAR_LEAD
            steady = unchanged.merit > update.verdict.merit - _FADED
            settled = leads and steady and not job.target and job.sent % _REVIEW_PERIOD > 0
        if settled or (self._spent_out and job.sent % _REVIEW_PERIOD):
            return _remembering(update, memory.fresh, memory.fresh_merit)
        fresh = self.fresh(starts_tracking=False)
        best, rows = self._better(update, fresh), side_by_side(fresh.snapshot.h, job.times)
        contested = update.rank(job.target, _CLEAR_LEAD) > fresh.rank(job.target)
        if contested and len(rows) == len(held) and not self._spent_out:
            # Where the gains change quickly the rays still keep their places, so its rows may be cheaper as an update.
            rows = rows * np.float32(math.sqrt(mean_power(held) / fresh.snapshot.power))
            best = self._better(best, self._rounds(job, rows, rounds, most, fresh.coded.memory.whole))
            if not (job.target or memory.whole or self._spent_out):
                best = self._better(best, self._rounds(job, self._next_rows(job, update.verdict), rounds, most))
        return _remembering(best, fresh.coded.memory.fresh, fresh.verdict.merit)

    def fresh(self, starts_tracking: bool) -> Attempt:
        """Coarse beams are cheapest as rows of their own, and fine ones as the whole channel."""
        job, beams, budget, best = self._job._replace(memory=NO_MEMORY), self._beams, self._job.options.max_bits, None
        least_bits: float = _WHOLE_BITS * len(beams.h)
        if starts_tracking:
            least_bits = max(_WHOLE_TRACKED_BITS * len(beams.h) / (1 + beams.layers), _LEAST_WHOLE_TRACKED_BITS)
        if len(beams.h) > 1 and (not budget or budget >= least_bits):
            rounds = 2 if job.target else 1
            best = self._rounds(job, beams.h, rounds, rounds, whole=True)
            if starts_tracking and not job.target:
                return best
            if best.verdict.loss <= job.target:
                bits = max(8 * len(best.coded.payload), LEAST_BITS)
                job = job._replace(options=replace(job.options, max_bits=min(bits, budget or bits)))
        size = (job.options.max_bits or 1000) + 300
        most = self._effort.layer_rounds // (1 if budget else _FEWER_FOR_A_TARGET)
        most = max(min(most, _WORK // size), _LEAST_ROUNDS)
        for start in islice(beams.starts(), self._effort.layer_starts if size < _WORK / 4 else 1):
            if best and self._spent_out:
                break
            best = self._better(best, self._rounds(job, start, 1 if budget and not job.target else most, most))
        assert best
        return _remembering(best, best.coded.memory.fresh, best.verdict.merit)

    def least(self) -> Attempt:
        """One beam, which any budget holds."""
        return self._attempt(self._job._replace(memory=NO_MEMORY, target=0.1), self._beams.plane_wave(self._job.link))

    def _better(self, earlier: Attempt | None, later: Attempt) -> Attempt:
        return earlier if earlier and earlier.rank(self._job.target) <= later.rank(self._job.target) else later

    def _rounds(self, job: Job, wanted: Complex, least: int, most: int, whole: bool = False) -> Attempt:
        """The best of `least` rounds, of up to `most` where the beams lack much, and of more until a target is met."""
        target, met, strides = job.target, not job.target, cycle(_OTHER_STRIDES)
        best = last = self._attempt(job, wanted, whole)
        for made in range(1, most + _EXTRA_ROUNDS - 1):
            loss = last.verdict.loss
            met, limited = met or loss <= target, last.coded.error > 1.1 * job.target
            # A round wins a few percent of what is lacking, so it is worth its time only where that is much.
            enough = made >= most or made >= max(least, self._rounds_a_lack * (1 - best.verdict.merit))
            if not last.coded.taps or ((met or limited) and (enough or self._spent_out)) or self._left < -ALLOWANCE / 2:
                break
            if target and not limited:
                # The rows' NMSE is only a guide to the beams' loss.
                change = min(max(0.95 * target / max(loss, 1e-12), 0.3), 2)
                job = job._replace(target=min(job.target * change, 0.9))
            if whole:
                wanted = self._beams.whole_near(last.verdict.rows)
            elif target or last is best:
                wanted = self._next_rows(job, last.verdict)
            else:
                wanted = self._next_rows(job, best.verdict, next(strides))
            best = self._better(best, last := self._attempt(job, wanted, whole))
        return best

    def _attempt(self, job: Job, rows: Complex, whole: bool = False) -> Attempt:
        stack = rows if job.times == 1 else np.concatenate(np.split(rows, job.times, axis=2))
        coded = code_snapshot(job, snapshot := Snapshot(stack, mean_power(stack), 0.0))
        coded = coded._replace(memory=coded.memory._replace(whole=whole)) if whole else coded
        work = self._beams.h.size + _ENTRIES_AN_ATTEMPT + _ENTRIES_A_BYTE * len(coded.payload) * stack[..., 0].size
        self._left -= work
        self._spent_out = self._left < work
        return Attempt(coded, self._judge.verdict(side_by_side(rebuilt(job, coded), job.times)), job, snapshot)

    def _next_rows(self, job: Job, verdict: Verdict, multiple: float = 1.0) -> Complex:
        """A target bounds the power alone. Without one, SGCS counts too."""
        target = self._job.target
        if verdict.layers < self._beams.layers:
            # No step leads away from a layer of zeros, so a trace of the channel's own shows the way.
            trace = next(self._beams.starts()) * np.float32(_TRACE * math.sqrt(mean_power(verdict.rows)))
            return self._beams.nearest_rows(verdict.rows + trace, target)
        if target:
            return self._beams.nearest_rows(verdict.rows, target)
        return better_rows(self._judge, verdict, multiple * (_UPDATE_STRIDE if job.memory.scene else _STRIDE))


def _remembering(attempt: Attempt, fresh: tuple[int, int], merit: float) -> Attempt:
    memory = attempt.coded.memory._replace(fresh=fresh, fresh_merit=merit)
    return attempt._replace(coded=attempt.coded._replace(memory=memory))
