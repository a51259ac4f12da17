"""One report for several slots: rays with Dopplers, fitted to a prediction for each whole interval of the horizon."""

import numpy as np

from tap_core.arrays import Complex, Floats
from tap_core.encoding.job import NO_MEMORY, Coded, Job, Snapshot, rebuilt
from tap_core.encoding.rays import code_nothing
from tap_core.encoding.window import code_estimate, fade_of, predictions
from tap_core.history.estimate import Estimate
from tap_core.simd.power import mean_powers

_MOST_ATTEMPTS = 3
_EDGE_SHARE = 0.92
"""Errors are largest at the horizon's ends, so the first attempt aims their mean at this share of the target."""
_LEAST_ROOM = 0.25
"""Where prediction leaves under this share of the target to the worst time, that time is not pursued."""
_DENSE = 1.5
"""Rays whose own error is this many times the target do not describe the channel."""


def code_horizon(job: Job, window: Complex, newest: Snapshot, ahead: float) -> Coded:
    """The error is that of the worst time."""
    if not newest.power:
        return code_nothing(job, job.link.rx, 0.0, 0.0)
    times = job.options.horizon + 1
    estimates, noise, unsure = predictions(job, window, newest, [ahead + later for later in range(times)])
    missed, noises, at_paths = np.array([(each.missed, each.noise, each.noise_at_paths) for each in estimates]).T
    stack, fades = np.concatenate([each.h for each in estimates]), np.array([fade_of(e, noise) for e in estimates])
    deepest, unforeseen = float(fades.min()), float((missed / fades).max())
    moving, allowed = job._replace(times=times), job.target * (1 - noise)

    def judged(coded: Coded) -> Coded:
        left = stack - rebuilt(moving, coded) * np.float32(newest.power**-0.5)
        errors: Floats = missed + np.maximum(mean_powers(left.reshape(times, -1, left.shape[-1])) - noises, 0)
        worst = ((errors + max(coded.error - errors.mean(), 0)) / fades).max()
        return coded._replace(error=float(worst), noise_std=coded.noise_std / deepest, unsure=unsure / deepest)

    # All times are made of the same snapshots, so they share their noise, and a fit to them averages none away.
    whole = Estimate(stack, float(missed.mean()), float(noises.mean()), float(at_paths.mean()) * times)
    aim, attempts = _EDGE_SHARE * job.target * float(fades.mean()), []
    for _ in range(_MOST_ATTEMPTS):
        coded = code_estimate(moving._replace(target=aim), whole, newest.power, noise)
        attempts.append(worst := judged(coded))
        room, own = allowed - unforeseen - worst.noise_std, worst.error - unforeseen
        if not coded.meets(aim) or own <= room or room < _LEAST_ROOM * allowed:
            break
        aim = (whole.missed + 0.97 * (coded.error - whole.missed) * room / own) / (1 - noise)
    if not job.options.max_bits and coded.error - whole.missed > _DENSE * max(allowed, whole.missed):
        # A remainder cannot move, but a slow channel may do without.
        still = whole._replace(h=stack.reshape(times, *job.link.shape).mean(axis=0), noise_at_paths=float(at_paths[0]))
        attempts.append(judged(code_estimate(job._replace(memory=NO_MEMORY, target=aim), still, newest.power, noise)))
    return min(attempts, key=lambda each: each.rank(allowed))
