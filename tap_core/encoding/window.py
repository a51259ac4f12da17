"""Coding a window: its newest snapshot alone where that is enough, and with its history where that helps."""

import math
from functools import partial

import numpy as np

from tap_core.arrays import Complex
from tap_core.delays.tables import tables
from tap_core.delays.view import MAX_BLOCKS
from tap_core.encoding.calibrated import estimate_calibrated
from tap_core.encoding.denoising import Denoised, coloured_noise, denoised, measured_noise
from tap_core.encoding.inputs import LEAST_RMS
from tap_core.encoding.job import Coded, Job, NoiseInDoubt, Snapshot, rebuilt
from tap_core.encoding.rays import code_nothing, find_rays
from tap_core.encoding.snapshot import code_snapshot
from tap_core.format.radio import correction_of
from tap_core.history.covariance import covariances
from tap_core.history.estimate import Estimate
from tap_core.history.prediction import predict
from tap_core.history.recent import recent
from tap_core.history.smoothing import main_courses, related_snapshots, smooth
from tap_core.rays.fit import FIT_BRANCHES
from tap_core.rays.goal import SELECTION
from tap_core.rays.noise import HINT_RANGE
from tap_core.simd.power import mean_power

_NEGLIGIBLE_NOISE = 0.03
"""History is skipped if the noise that got into the report is under this share of its error."""
_LEAST_TARGET = 0.1
"""Coding is never finer than this share of the error that an estimate has anyway."""
_RISK_SIGMAS, _PROMISING, _TIE = 2, 0.7, 0.02
_MOST_LEFT = 1.5
"""Up to this many times the noise that a prediction should hold, what its rays leave is taken for that noise."""
_FADES = 0.01, 2.0
"""The least and the most that a prediction's power is believed to change by."""
_FIT_SHARE = 0.6
"""The share of the target that the fit to a window may take up."""


def code_window(job: Job, window: Complex, newest: Snapshot, ahead: float) -> Coded:
    """The error and the noise come back as shares of the newest snapshot's power."""
    if newest.power and ahead:
        coded = _code_prediction(job, window, newest, ahead)
    else:
        coded, noise = _code_newest(job, window, newest)
        if len(window) > 1 and coded.noise and (not coded.taps or coded.absorbed > _NEGLIGIBLE_NOISE * coded.error):
            coded = _better_with_history(job, window, newest, coded, noise)
    if coded.error > 1 - coded.noise and coded.taps:
        return code_nothing(job, job.link.rx, 1 - coded.noise, coded.noise)
    return coded


def _code_newest(job: Job, window: Complex, newest: Snapshot) -> tuple[Coded, Denoised | None]:
    """Noise is taken for white, which is quick, unless the rays give cause for doubt."""
    if newest.noise is not None or not newest.power:
        return code_snapshot(job, newest), None
    by_rays = job.options.method == "rays"
    try:
        if (noise := None if by_rays else coloured_noise(job, window, newest)) is None:
            return _held_to_the_hint(job, code_snapshot(job._replace(checks_noise=by_rays), newest)), None
    except NoiseInDoubt as doubt:
        noise = denoised(job, window, newest, doubt.white)
    if noise is None:
        return _held_to_the_hint(job, code_snapshot(job, newest))._replace(examined=True), None
    coded = code_estimate(job, noise.estimate, newest.power, noise.share)
    return coded._replace(absorbed=noise.absorbed, unsure=noise.unsure, examined=True), noise


def _held_to_the_hint(job: Job, coded: Coded) -> Coded:
    """A floor far above the noise that the caller gave gets no bits, but it may be channel."""
    return (
        coded._replace(unsure=coded.noise - job.noise_hint) if 0 < HINT_RANGE * job.noise_hint < coded.noise else coded
    )


def _code_prediction(job: Job, window: Complex, newest: Snapshot, ahead: float) -> Coded:
    (estimate,), noise, unsure = predictions(job, window, newest, [ahead])
    fade = fade_of(estimate, noise)
    coded = code_estimate(job._replace(target=fade * job.target), estimate, newest.power, noise)
    error = coded.error / fade if coded.taps else coded.error
    return coded._replace(error=error, noise_std=coded.noise_std / fade, unsure=unsure / fade)


def fade_of(predicted: Estimate, newest_noise: float) -> float:
    """The channel's power then, over its power now. A report is judged against the former."""
    then = mean_power(predicted.h) - predicted.noise + predicted.missed
    return min(max(then / max(1 - newest_noise, 1e-9), _FADES[0]), _FADES[1])


def predictions(
    job: Job, window: Complex, newest: Snapshot, aheads: list[float]
) -> tuple[list[Estimate], float, float]:
    """The channel at each of these times, the newest snapshot's share of noise, and the error that is in doubt."""
    share, noise = measured_noise(job, window, newest)
    history = recent(job.link, window, newest.power, share)
    noises = noise.profile if noise else np.full(1, share)
    estimates = predict(job.link, history, newest.power, noises, aheads, job.target)
    if noise is None:
        return estimates, share, 0.0
    return [_remeasured(job, estimate) for estimate in estimates], share, noise.unsure


def _remeasured(job: Job, estimate: Estimate) -> Estimate:
    """Coloured noise is known too roughly to take it from a residual, so what rays leave stands in for it."""
    if not (power := mean_power(estimate.h)) or job.link.calibration:
        return estimate
    level = min(estimate.noise_at_paths / power, 1.0)
    rays = find_rays(job._replace(target=0.0), Snapshot(estimate.h, power, level, level))[0]
    left = rays.residual * power
    return estimate._replace(noise=max(estimate.noise, left)) if left < _MOST_LEFT * estimate.noise else estimate


def _better_with_history(job: Job, window: Complex, newest: Snapshot, alone: Coded, noise: Denoised | None) -> Coded:
    as_good = job._replace(target=min(job.target, alone.error / max(1 - alone.noise, 1e-9)))
    history = recent(job.link, window, newest.power, alone.noise)
    known = (noise.share, noise.at_paths) if noise else (newest.noise, 0.0)
    estimate = _smoothed(as_good, history, *known, newest.power, alone.noise)
    if estimate is None:
        return alone
    smoothed = code_estimate(as_good, estimate, newest.power, alone.noise)
    # Stein's estimate of each report's error, less a term that they share. It holds whatever the history was.
    h_alone, h_smoothed = rebuilt(job, alone), rebuilt(job, smoothed)
    risk_alone = mean_power(newest.h - h_alone) / newest.power + 2 * SELECTION * alone.absorbed
    risk = mean_power(newest.h - h_smoothed) / newest.power + 2 * estimate.shared
    # Noise decides a close call, so that goes to the history if it promises much.
    variance = 2 * (noise.at_paths if noise else alone.noise) / newest.h.size * mean_power(h_alone - h_smoothed)
    slack = _RISK_SIGMAS * math.sqrt(variance / newest.power) * (smoothed.error < _PROMISING * alone.error)
    better = risk < risk_alone + slack + _TIE * alone.error
    wasteful = alone.meets(job.target) and len(smoothed.payload) >= len(alone.payload)
    smoothed = smoothed._replace(unsure=alone.unsure, examined=alone.examined)
    return smoothed if better and not wasteful else alone


def _smoothed(
    job: Job, history: Complex, noise: float | None, noise_at_paths: float, power: float, rough_noise: float
) -> Estimate | None:
    """From rays fitted to as much of `history` as is one channel. None if no older snapshot can be used.

    The noises and the estimate are relative to `power`.
    """
    link = job.link
    if link.calibration:
        on_ideal = partial(_smoothed, power=power, rough_noise=rough_noise * correction_of(link).noise_gain)
        return estimate_calibrated(job, history, noise, noise_at_paths, on_ideal)
    geometry = tables(link, link.rx)[0]
    most = min(FIT_BRANCHES // geometry.branches, MAX_BLOCKS // geometry.blocks)
    by_time = covariances(history, power**-0.5, len(history)).sum(axis=2) / np.float64(link.subcarriers)
    while (count := len(history)) > 1:
        courses = main_courses(by_time[-count:, -count:], rough_noise, history[0].size, job.target)[:most]
        courses = (courses * power**-0.5).astype(np.complex64)
        stack = (courses @ history.reshape(count, -1)).reshape(-1, link.ports, link.subcarriers)
        kept, whole = mean_power(stack), float(by_time.diagonal()[-count:].real.sum()) / count
        main = Snapshot(stack, kept, None if noise is None else min(noise / kept, 1.0), noise_at_paths / kept)
        fit = find_rays(job._replace(target=_FIT_SHARE * job.target), main)[0].refitted(link, history, power, whole)
        gain_noise = (noise_at_paths / whole or fit.noise) / history.size
        if (related := related_snapshots(fit, gain_noise)) == count:
            return smooth(link, fit, gain_noise)
        history = history[-related:]
    return None


def code_estimate(job: Job, estimate: Estimate, newest_power: float, newest_noise: float) -> Coded:
    h, missed = estimate.h * np.float32(math.sqrt(newest_power)), estimate.missed
    power = mean_power(h)
    if power < max(1e-6 * newest_power, LEAST_RMS**2 / 100):
        return code_nothing(job, len(h), 1 - newest_noise, newest_noise)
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
