"""Coding one snapshot: as an update if tracking, and afresh where that does badly."""

from tap_core.encoding.calibrated import code_calibrated
from tap_core.encoding.completion import code_whole, crowded
from tap_core.encoding.job import NO_MEMORY, Coded, Job, Snapshot, Watch, aim_of
from tap_core.encoding.jumps import INVESTMENT, follow, update_jumped_rays, update_taps
from tap_core.encoding.rays import code_noise, code_nothing
from tap_core.format.scene import UPDATE
from tap_core.format.syntax import OPENINGS

_COSTLY_UPDATE = 0.8
"""An update of this share of a fresh report's bytes is weighed against one."""
_DRIFT = 1.5
"""So is one whose error, under a budget, has grown by this factor."""
_USUAL_UPDATE = 0.35
"""An update of rays seldom takes a larger share of a fresh report's bytes, unless it pays for the radio's jumps."""
_JUMP_BYTES = 4
"""What an update of taps takes with no remainder."""
_CLEAR_WIN = 0.8
"""An update that follows jumps is sent at this share of the bytes of one that does not."""
_LONGEST_WAIT = 31
"""Where looking for jumps does not pay, it is put off for ever more reports, up to this many."""


def code_snapshot(job: Job, snapshot: Snapshot) -> Coded:
    if snapshot.power == 0:
        return code_nothing(job, len(snapshot.h), 0.0, 0.0)
    if job.link.calibration:
        return code_calibrated(job, snapshot, code_snapshot)
    if job.options.layers or not (job.memory.scene or (job.memory.held and job.times == 1)):
        return code_whole(job, snapshot)
    update_of_rays = _update_of_rays if job.times == 1 else code_whole
    update = update_of_rays(job, snapshot) if job.memory.scene else _update_of_taps(job, snapshot)
    if update and (OPENINGS[update.payload[0]].kind != UPDATE or not _doubtful(job, update)):
        return update
    fresh = code_whole(job._replace(memory=NO_MEMORY._replace(fresh=job.memory.fresh)), snapshot)
    if update is None:
        return fresh
    leaner = len(fresh.payload) <= len(update.payload) or _stale(update, fresh.taps)
    if max(fresh.error, job.target) < update.error / 1.1 or (leaner and fresh.error <= max(job.target, update.error)):
        return _watching(fresh, update.memory.watch._replace(ray_bytes=0.0, loss=0.0))
    return update._replace(memory=update.memory._replace(fresh=(len(fresh.payload), fresh.taps)))


def _update_of_rays(job: Job, snapshot: Snapshot) -> Coded:
    """Or, where a look at the radio's jumps shows that to be smaller, one that follows them."""
    rays, (length, taps), watch = code_whole(job, snapshot), job.memory.fresh, job.memory.watch
    usual = watch.ray_bytes or len(rays.payload)
    watch = Watch(watch.wait, watch.pause, usual + (len(rays.payload) - usual) / 4)
    dense = job.memory.held is not None or crowded(job.link, length, taps)
    worse = len(rays.payload) > _USUAL_UPDATE * length or rays.error > _DRIFT * max(job.memory.error, job.target)
    if not (worse or (dense and len(rays.payload) > _JUMP_BYTES)):
        return _watching(rays, watch)
    if watch.wait:
        return _watching(rays, watch._replace(wait=watch.wait - 1))
    best, aim = rays, aim_of(job, rays)
    if followed := follow(job, snapshot, rays.noise):
        jumped = update_jumped_rays(job, snapshot, followed)
        # A jump that only stands in for the UE's motion would keep the rays from learning their spins.
        if jumped and jumped.rank(aim) <= (rays.rank(aim)[0], _CLEAR_WIN * len(rays.payload)):
            best = jumped
        held = update_taps(job, snapshot, followed, rays, refine=dense and (worse or followed.still))
        # On a still channel, one remainder pays for itself in the updates that follow.
        worth = max(_CLEAR_WIN * len(best.payload), INVESTMENT * length * (dense and followed.still))
        if held and held.rank(aim) <= (best.rank(aim)[0], worth):
            return _watching(held, watch)
    pause = min(2 * watch.pause + 1, _LONGEST_WAIT) if best is rays else 0
    return _watching(best, watch._replace(wait=pause, pause=pause))


def _update_of_taps(job: Job, snapshot: Snapshot) -> Coded | None:
    """None once the taps have lost, against the rays that they replaced, what a fresh report costs."""
    noisy, watch, length = code_noise(job, snapshot), job.memory.watch, job.memory.fresh[0]
    followed = follow(job, snapshot, noisy.noise) if watch.loss <= length else None
    update = update_taps(job, snapshot, followed, noisy, refine=True) if followed else None
    if update and watch.ray_bytes:
        watch = watch._replace(loss=max(watch.loss + len(update.payload) - watch.ray_bytes - 1, 0))
    return update and _watching(update, watch)


def _watching(coded: Coded, watch: Watch) -> Coded:
    return coded if watch == coded.memory.watch else coded._replace(memory=coded.memory._replace(watch=watch))


def _doubtful(job: Job, update: Coded) -> bool:
    length, taps = job.memory.fresh
    if update.error > job.target and (job.options.max_bits or not update.memory.scene):
        return update.error > _DRIFT * job.memory.error or job.sent % 16 == 0 or not job.options.max_bits
    return len(update.payload) > _COSTLY_UPDATE * length or _stale(update, taps)


def _stale(update: Coded, fresh_taps: int) -> bool:
    """Rays pay in every update for taps that are of no use. Held taps only take time."""
    return update.taps > (2 if update.memory.scene else 8) * fresh_taps + 8
