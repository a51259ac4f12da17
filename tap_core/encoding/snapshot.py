"""Coding one snapshot: as an update if tracking, and afresh where that does badly."""

from tap_core.encoding.calibrated import code_calibrated
from tap_core.encoding.completion import code_whole
from tap_core.encoding.job import NO_MEMORY, Coded, Job, Snapshot
from tap_core.encoding.rays import code_nothing
from tap_core.format.scene import UPDATE
from tap_core.format.syntax import OPENINGS

_COSTLY_UPDATE = 0.8
"""An update of this share of a fresh report's bytes is weighed against one."""
_DRIFT = 1.5
"""So is one whose error, under a budget, has grown by this factor."""


def code_snapshot(job: Job, snapshot: Snapshot) -> Coded:
    if snapshot.power == 0:
        return code_nothing(job, len(snapshot.h), 0.0, 0.0)
    if job.link.calibration:
        return code_calibrated(job, snapshot, code_snapshot)
    coded = code_whole(job, snapshot)
    if OPENINGS[coded.payload[0]].kind != UPDATE or job.options.layers or not _doubtful(job, coded):
        return coded
    fresh = code_snapshot(job._replace(memory=NO_MEMORY), snapshot)
    leaner = len(fresh.payload) <= len(coded.payload) or _stale(coded.taps, fresh.taps)
    if max(fresh.error, job.target) < coded.error / 1.1 or (leaner and fresh.error <= max(job.target, coded.error)):
        return fresh
    return coded._replace(memory=coded.memory._replace(fresh=(len(fresh.payload), fresh.taps)))


def _doubtful(job: Job, update: Coded) -> bool:
    length, taps = job.memory.fresh
    if job.options.max_bits and update.error > job.target:
        return update.error > _DRIFT * job.memory.error or job.counter % 16 == 0
    return len(update.payload) > _COSTLY_UPDATE * length or _stale(update.taps, taps)


def _stale(taps: int, fresh_taps: int) -> bool:
    return taps > 2 * fresh_taps + 8
