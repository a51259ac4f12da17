"""Coding a window: its newest snapshot alone where that is enough, and with its history where that helps."""

import math

import numpy as np

from tap_core.arrays import Complex
from tap_core.delays.tables import tables
from tap_core.delays.view import MAX_BLOCKS
from tap_core.encoding.calibrated import estimate_calibrated
from tap_core.encoding.inputs import LEAST_RMS
from tap_core.encoding.job import Coded, Job, Snapshot, rebuilt
from tap_core.encoding.rays import code_nothing, fit_window, noise_of
from tap_core.encoding.snapshot import code_snapshot
from tap_core.history.estimate import Estimate
from tap_core.history.jitter import aligned
from tap_core.history.prediction import predict
from tap_core.history.smoothing import related_snapshots, smooth
from tap_core.rays.fit import FIT_BRANCHES
from tap_core.rays.goal import SELECTION
from tap_core.simd.power import mean_power

LONGEST_HISTORY = 16

_NEGLIGIBLE_NOISE = 0.03
"""History is skipped if the noise that got into the report is under this share of its error."""
_LEAST_TARGET = 0.08
"""Coding is never finer than this share of the error that an estimate has anyway."""
_FIT_SHARE = 0.6
"""The share of the target that the fit to a window may take up."""
_WIDEST_FADE = 300
"""History ends at a snapshot whose power is further than this factor from the newest's, such as padding."""


def code_window(job: Job, window: Complex, newest: Snapshot, ahead: float) -> Coded:
    """The error and the noise come back as shares of the newest snapshot's power."""
    if newest.power and ahead:
        noise = noise_of(job, newest)
        estimate = predict(job.link, _history(job, window, newest, noise), noise, ahead)
        coded = _code_estimate(job, estimate, newest.power, noise)
    else:
        coded = code_snapshot(job, newest)
        if len(window) > 1 and coded.noise and (not coded.taps or coded.absorbed > _NEGLIGIBLE_NOISE * coded.error):
            coded = _better_with_history(job, window, newest, coded)
    if coded.error > 1 - coded.noise and coded.taps:
        return code_nothing(job, job.link.rx, 1 - coded.noise, coded.noise)
    return coded


def _history(job: Job, window: Complex, newest: Snapshot, noise: float) -> Complex:
    """The newest snapshots as [time, antenna, subcarrier], scaled by the last one's power and aligned with it."""
    count = 1
    while count < min(len(window), LONGEST_HISTORY):
        if not 1 / _WIDEST_FADE < mean_power(window[-count - 1]) / newest.power < _WIDEST_FADE:
            break
        count += 1
    return aligned(job.link, window[-count:], newest.power, noise)


def _better_with_history(job: Job, window: Complex, newest: Snapshot, alone: Coded) -> Coded:
    as_good = job._replace(target=min(job.target, (alone.error - alone.absorbed / 2) / max(1 - alone.noise, 1e-9)))
    estimate = _smoothed(as_good, _history(job, window, newest, alone.noise), newest.noise)
    if estimate is None:
        return alone
    smoothed = _code_estimate(as_good, estimate, newest.power, alone.noise)
    # Stein's estimate of each report's error, less a term that they share. It holds whatever the history was.
    risk_alone, risk = (mean_power(newest.h - rebuilt(job, each)) / newest.power for each in (alone, smoothed))
    better = risk + 2 * estimate.shared < risk_alone + 2 * SELECTION * alone.absorbed + 0.02 * alone.error
    wasteful = alone.meets(job.target) and len(smoothed.payload) >= len(alone.payload)
    return smoothed if better and not wasteful else alone


def _smoothed(job: Job, history: Complex, noise: float | None) -> Estimate | None:
    """From rays fitted to as much of `history` as is one channel. None if no older snapshot can be used."""
    if job.link.calibration:
        return estimate_calibrated(job, history, noise, _smoothed)
    link, geometry = job.link, tables(job.link, job.link.rx)[0]
    count = min(len(history), FIT_BRANCHES // geometry.branches, MAX_BLOCKS // geometry.blocks)
    while count > 1:
        stack = history[-count:].reshape(-1, link.ports, link.subcarriers)
        power = mean_power(stack)
        whole = Snapshot(stack, power, None if noise is None else min(noise / power, 1.0))
        fit = fit_window(job._replace(target=_FIT_SHARE * job.target), whole)
        if (related := related_snapshots(link, fit)) == count:
            return smooth(link, fit)
        count = related
    return None


def _code_estimate(job: Job, estimate: Estimate, newest_power: float, newest_noise: float) -> Coded:
    h, missed = estimate.h * np.float32(math.sqrt(newest_power)), estimate.missed
    power = mean_power(h)
    if power < max(1e-6 * newest_power, LEAST_RMS**2 / 100):
        return code_nothing(job, job.link.rx, 1 - newest_noise, newest_noise)
    share = power / newest_power
    target = max(job.target * (1 - newest_noise) - missed, _LEAST_TARGET * missed) / max(share - estimate.noise, 1e-9)
    snapshot = Snapshot(h, power, min(estimate.noise / share, 1.0), estimate.noise_at_paths / share)
    coded = code_snapshot(job._replace(target=min(target, 0.5)), snapshot)
    return coded._replace(
        error=coded.error * share + missed,
        noise=newest_noise,
        absorbed=coded.absorbed * share,
        noise_std=coded.noise_std * share,
    )
