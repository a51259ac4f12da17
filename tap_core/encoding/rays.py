"""Calling the ray coder from Python."""

import math

from tap_core.arrays import Complex
from tap_core.encoding.job import NO_MEMORY, Coded, Job, Memory, Snapshot
from tap_core.encoding.workspace import Workshop, workshop
from tap_core.format.payload import taps_of, write_empty
from tap_core.format.scene import KEY, MAX_RAYS, PLAIN, UPDATE, freeze, thaw
from tap_core.format.syntax import COUNTER_PERIOD
from tap_core.format.taps import rebuild
from tap_core.rays.encode import BEST, FAST, FIT, NOISE, Outcome, Request, encode_rays
from tap_core.simd.power import frozen_rows


def code_rays(job: Job, snapshot: Snapshot) -> tuple[Coded, bool]:
    """The report, whose symbols stay in the workshop's chosen scene, and whether a remainder might help."""
    options, shop = job.options, workshop(job.link, len(snapshot.h))
    stage = NOISE if options.method == "taps" else BEST if options.effort == "best" else FAST
    outcome = _run(shop, job, snapshot, stage, options.max_bits or 0, options.max_taps or MAX_RAYS)
    length, taps, error, noise, doubt, absorbed, step, wanting = outcome
    if not length and job.memory.scene:
        return code_rays(job._replace(memory=NO_MEMORY), snapshot)
    if not length:
        return code_nothing(job, len(snapshot.h), 1 - noise, noise), True
    memory = NO_MEMORY
    if options.track and taps:
        fresh = job.memory.fresh if job.memory.scene else (length, taps)
        memory = Memory(freeze(shop.memory), step, error, fresh)
    return Coded(shop.coder.data[:length].tobytes(), taps, error, noise, absorbed, doubt, memory), wanting


def code_nothing(job: Job, streams: int, error: float, noise: float) -> Coded:
    shop, options = workshop(job.link, streams), job.options
    opening = (
        KEY if options.track else PLAIN,
        options.layers or 0,
        streams * job.link.pols,
        job.counter % COUNTER_PERIOD,
    )
    length = write_empty(shop.coder, shop.dialect, shop.habits.record, shop.chosen.record, opening)
    return Coded(shop.coder.data[:length].tobytes(), 0, error, noise)


def noise_of(job: Job, snapshot: Snapshot) -> float:
    """The share of the snapshot's power that is noise: as given, or estimated."""
    if snapshot.noise is not None:
        return snapshot.noise
    shop = workshop(job.link, len(snapshot.h))
    return _run(shop, job._replace(memory=NO_MEMORY), snapshot, NOISE, job.options.max_bits or 0, MAX_RAYS).noise


def fit_only(job: Job, snapshot: Snapshot) -> Outcome:
    """Leave a fit in the workshop, whatever the report's limits."""
    shop = workshop(job.link, len(snapshot.h))
    return _run(shop, job._replace(memory=NO_MEMORY), snapshot, FIT, 0, MAX_RAYS)


def remembered(job: Job) -> Complex:
    """The rows that the BS has from the last tracked report, less its remainder."""
    shop = workshop(job.link, job.options.layers or job.link.rx)
    thaw(job.memory.scene, shop.memory)
    return rebuild(job.link.positions.astype(float), *taps_of(shop.dialect, shop.memory.array))


def _run(shop: Workshop, job: Job, snapshot: Snapshot, stage: int, max_bits: int, max_taps: int) -> Outcome:
    options, memory, h = job.options, job.memory, snapshot.h
    if memory.scene:
        thaw(memory.scene, shop.memory)
    kind = UPDATE if memory.scene else KEY if options.track else PLAIN
    norm = math.sqrt(snapshot.power * len(h) * job.link.pols)
    noise, counter = -1.0 if snapshot.noise is None else snapshot.noise, job.counter % COUNTER_PERIOD
    levels, opening = (norm, job.target, noise, snapshot.noise_at_paths), (kind, options.layers or 0, counter)
    request = Request(stage, *levels, max_bits, max_taps, *opening, memory.step, memory.error)
    tools = shop.view, shop.intake, shop.dialect, shop.bench.array, shop.coder
    return Outcome._make(encode_rays(*tools, frozen_rows(h), job.proposals, request))
