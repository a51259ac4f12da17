"""Calling the ray coder."""

import numpy as np

from tap_core.encoding.effort import FAST
from tap_core.encoding.job import NO_MEMORY, Coded, Job, Memory, NoiseInDoubt, Snapshot
from tap_core.encoding.workspace import Workspace, workspace
from tap_core.format.payload import write_empty
from tap_core.format.scene import KEY, MAX_RAYS, PLAIN, UPDATE, freeze, thaw
from tap_core.link import Link
from tap_core.noise.floor import may_be_coloured
from tap_core.noise.over_delay import has_profile
from tap_core.rays.encode import fit_snapshot, report_fit
from tap_core.rays.found import FoundRays
from tap_core.rays.noise import MATERIAL, USUAL_ERROR
from tap_core.rays.pursuit import BINS_A_CROWDED_TAP
from tap_core.rays.request import FIT, GAVE_UP, NOISE, REPORT, Outcome, Request
from tap_core.simd.compiling import compiling_alongside
from tap_core.simd.power import frozen_rows

_CROWD_TAPS = 48
_WIDEST_LULL = 1 / 6


def code_rays(job: Job, snapshot: Snapshot) -> tuple[Coded, bool]:
    """The report, and whether a remainder might help."""
    space, request = workspace(job.link, len(snapshot.h), job.times), request_for(job, not snapshot.noise_at_paths)
    if job.options.method == "taps":
        request = request._replace(stage=NOISE, search=FAST.rays)
    if job.memory.scene:
        thaw(job.memory.scene, space.memory)
    outcome = _run(space, request, job, snapshot)
    if job.checks_noise and snapshot.noise is None and is_in_doubt(job, snapshot, outcome):
        raise NoiseInDoubt(outcome.noise)
    length, taps, error, noise, noise_std, absorbed, step, needs_remainder, _ = outcome
    if not length and job.memory.scene:
        return code_rays(job._replace(memory=NO_MEMORY), snapshot)
    if not length:
        return code_nothing(job, len(snapshot.h), 1 - noise, noise)._replace(noise_std=noise_std), True
    memory = NO_MEMORY
    if job.options.track and taps:
        fresh = job.memory.fresh if job.memory.scene else (length, taps)
        memory = Memory(freeze(space.memory), step, error, fresh)
    return Coded(space.coder.data[:length].tobytes(), taps, error, noise, absorbed, noise_std, memory), needs_remainder


def is_in_doubt(job: Job, snapshot: Snapshot, outcome: Outcome) -> bool:
    """Whether the noise needs a closer look, after the latest fit. Rays that fall short or crowd may be chasing it."""
    if outcome.doubts_noise or not (outcome.needs_remainder or outcome.taps >= crowd_of(job.link)):
        return outcome.doubts_noise
    h, material = snapshot.h * np.float32(snapshot.power**-0.5), MATERIAL * (job.target or USUAL_ERROR)
    # Rays that gave up at the strongest delay were not chasing a hump of noise.
    is_dense = (outcome.needs_remainder and outcome.taps != GAVE_UP) or outcome.taps >= _CROWD_TAPS
    return has_profile(job.link) and (
        _fills_the_period(job, snapshot) or may_be_coloured(job.link, h, outcome.noise, material, is_dense)
    )


def _fills_the_period(job: Job, snapshot: Snapshot) -> bool:
    fit = workspace(job.link, len(snapshot.h)).scratch.record.fit
    delays = np.sort(fit.delays[: fit.tap_count] % 1)
    return len(delays) > 0 and bool(np.diff(delays, append=delays[0] + 1).max() < _WIDEST_LULL)


def crowd_of(link: Link) -> int:
    """So many taps may have been fitted to noise."""
    return min(_CROWD_TAPS, link.span // BINS_A_CROWDED_TAP)


def code_nothing(job: Job, streams: int, error: float, noise: float) -> Coded:
    space, options = workspace(job.link, streams), job.options
    kind, branches = KEY if options.track else PLAIN, streams // job.times * job.link.pols
    opening = kind, options.layers or 0, branches, job.counter, options.horizon, job.sinr
    length = write_empty(space.coder, space.config, space.habits.record, space.memory.record, opening)
    return Coded(space.coder.data[:length].tobytes(), 0, error, noise)


def noise_of(job: Job, snapshot: Snapshot) -> float:
    """The share of the snapshot's power that is noise: as given, or estimated."""
    return code_noise(job._replace(checks_noise=False), snapshot).noise


def code_noise(job: Job, snapshot: Snapshot) -> Coded:
    """No report, but its account of the noise, for a channel that rays are not to describe."""
    if snapshot.noise is not None:
        return Coded(b"", 0, 1 - snapshot.noise, snapshot.noise)
    request = request_for(job)._replace(stage=NOISE, search=FAST.rays, max_taps=MAX_RAYS)
    outcome = _run(workspace(job.link, len(snapshot.h)), request, job, snapshot)
    if job.checks_noise and is_in_doubt(job, snapshot, outcome._replace(needs_remainder=True)):
        raise NoiseInDoubt(outcome.noise)
    return Coded(b"", 0, 1 - outcome.noise, outcome.noise, noise_std=outcome.noise_std)


def find_rays(job: Job, stack: Snapshot, may_give_up: bool = False) -> tuple[FoundRays, Outcome]:
    """Rays for one snapshot, or several stacked as further streams, whatever the report's limits."""
    space = workspace(job.link, len(stack.h))
    request = request_for(job)._replace(stage=FIT, search=FAST.rays, max_bits=0, max_taps=MAX_RAYS, kind=PLAIN)
    request = request._replace(may_give_up=may_give_up)
    outcome, fit = _run(space, request, job, stack), space.scratch.record.fit
    rays = np.array(fit.rays[: fit.ray_count])
    gains = rays["gain"][:, : len(stack.h) * job.link.pols].reshape(
        len(rays), len(stack.h) // job.link.rx, job.link.rx * job.link.pols
    )
    places = (
        fit.delays[: fit.tap_count].copy(),
        rays["tap"].astype(int),
        rays["u"].astype(float),
        rays["v"].astype(float),
        rays["weights"][:, : job.link.panels].copy() if job.link.panels > 1 else np.ones((len(rays), 1), np.complex64),
    )
    return FoundRays(*places, np.ascontiguousarray(gains), stack.power, outcome.error, outcome.noise), outcome


def fit_within_budget(job: Job, snapshot: Snapshot) -> Outcome:
    """A quick look at the noise, by way of as many rays as a plain report would hold."""
    request = request_for(job)._replace(stage=FIT, search=FAST.rays, kind=PLAIN)
    return _run(workspace(job.link, len(snapshot.h)), request, job, snapshot)


def request_for(job: Job, may_give_up: bool = False) -> Request:
    options, memory = job.options, job.memory
    needs_rays = options.max_bits or options.max_taps or options.layers or memory.scene or job.times > 1
    return Request(
        stage=REPORT,
        search=job.effort.rays,
        target=job.target,
        max_bits=options.max_bits or 0,
        max_taps=options.max_taps or MAX_RAYS,
        kind=UPDATE if memory.scene else KEY if options.track else PLAIN,
        layers=options.layers or 0,
        counter=job.counter,
        horizon=options.horizon,
        sinr=job.sinr,
        last_step=memory.step,
        last_error=memory.error,
        floor_to_noise=job.floor_to_noise,
        may_give_up=may_give_up and not needs_rays,
    )


def _run(space: Workspace, request: Request, job: Job, snapshot: Snapshot) -> Outcome:
    h, power, noise, noise_at_paths = snapshot
    levels = power, -1.0 if noise is None else noise, noise_at_paths, job.noise_hint
    extras = request.extras(job.link.panels)
    to_fit = space.tools, space.packed_intake, request.packed(), job.proposals, frozen_rows(h), *levels, extras
    if fit_snapshot.overloads:  # type: ignore[attr-defined]
        fit = Outcome._make(fit_snapshot(*to_fit))
    else:
        with compiling_alongside(report_fit, space.tools, 0.0, 0.0, request.polishes):
            fit = Outcome._make(fit_snapshot(*to_fit))
    if request.stage != REPORT:
        return fit
    report = report_fit(space.tools, fit.step, fit.error, request.polishes)
    return Outcome._make((*report, fit.doubts_noise))
