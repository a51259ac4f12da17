"""Coding on a calibrated link: the radio is undone, and the ideal array's channel is coded.

The radio weighs ports and directions unevenly, so the error that the UE sees is not quite the one that was coded for.
It is measured afterwards, and a report that misses its target is coded again.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tap_core.arrays import Complex
from tap_core.encoding.effort import FAST
from tap_core.encoding.job import Coded, Job, Snapshot, rebuilt
from tap_core.encoding.rays import code_rays
from tap_core.format.radio import correction_of
from tap_core.format.reader import read
from tap_core.history.estimate import Estimate
from tap_core.link import Link
from tap_core.simd.power import mean_power

_MOST_ATTEMPTS = 5
_ALONG_THE_CHANNEL = 0.35
"""How far errors take the radio's gain in the channel's own directions, rather than its mean gain."""
_AIM_SHARE = 0.98
_LOOSEST_AIM = 0.9
_CHECKED_TONES = 64
"""Under noise, the error is measured on this many evenly spaced tones, or up to twice as many."""
_SWAMPING_NOISE = 10.0
"""Noise this many times the error leaves its measurement as unsure as its forecast."""
_FIRST_FILL, _FILL_STEP, _BUDGETED_FILL = 0.2, 3.0, 0.01
"""Faint ports are filled from rays fitted to this NMSE, then this many times finer, down to the target or this."""


def code_calibrated(job: Job, seen: Snapshot, code: Callable[[Job, Snapshot], Coded]) -> Coded:
    """What `code` makes of the ideal array's channel, with errors and noise as the UE sees them."""
    h, noise_gain = undone(job, seen.h), correction_of(job.link).noise_gain
    power = mean_power(h)
    scale = noise_gain * seen.power / (power or 1)
    ideal = Snapshot(h, power, seen.noise and min(scale * seen.noise, 1.0), scale * seen.noise_at_paths)
    plain = job._replace(link=job.link.uncalibrated, target=float(first_aim(job.link, job.target, seen.power, power)))
    if job.options.layers:
        return code(plain._replace(target=job.target), ideal)  # `layers` judges the beams themselves.
    attempts = []
    for _ in range(_MOST_ATTEMPTS):
        coded = code(plain, ideal)
        if not coded.taps:
            noise = coded.noise / scale if seen.noise is None else seen.noise
            return coded._replace(error=1 - noise, noise=noise)
        stride = checked_stride(job.link, seen.noise == 0)
        tones = job.link.indices[stride // 2 :: stride].astype(float)
        rows = read(plain.link, coded.payload, job.memory.scene)[0].streams(tones)
        attempts.append(as_seen(job.link, coded, seen, ideal, rows, stride))
        if attempts[-1].meets(job.target) or not coded.meets(plain.target):
            break
        room = job.target * (1 - attempts[-1].noise) - attempts[-1].noise_std
        plain = plain._replace(
            target=min(plain.target, coded.error / (1 - coded.noise)) * _AIM_SHARE * max(room / attempts[-1].error, 0.3)
        )
    return min(attempts, key=lambda each: each.error)


def first_aim(link: Link, target: float, seen_power: Any, ideal_power: Any) -> Any:
    """The NMSE on the ideal array that is likely to give `target` as seen. Powers may be arrays."""
    return np.minimum(_AIM_SHARE * target / _forecast_weight(link, seen_power, ideal_power), _LOOSEST_AIM)


def checked_stride(link: Link, noiseless: bool) -> int:
    return 1 if noiseless else max(link.subcarriers // _CHECKED_TONES, 1)


def as_seen(link: Link, coded: Coded, seen: Snapshot, ideal: Snapshot, rows: Complex, stride: int) -> Coded:
    """`coded`, which is of `ideal` and rebuilds to `rows` on every `stride`th tone, as a report of `seen`."""
    sample, tones = correction_of(link, stride), slice(stride // 2, None, stride)
    # What was white noise at the UE leaves the same in both residuals, so their difference is in the error alone.
    to_seen = ideal.power / (seen.power * correction_of(link).noise_gain)
    noise = min(coded.noise * to_seen, 1.0)
    excess = mean_power(seen.h[..., tones] - sample.apply(rows))
    excess -= mean_power(ideal.h[..., tones] - rows) / sample.noise_gain
    measured = coded.error * to_seen + excess / seen.power
    forecast = coded.error * _forecast_weight(link, seen.power, ideal.power)
    doubt = noise**2 / (noise**2 + (_SWAMPING_NOISE * forecast) ** 2 + 1e-300)
    error = max(measured + doubt * (forecast - measured), forecast / 4)
    return coded._replace(
        error=error, noise=noise, absorbed=coded.absorbed * to_seen, noise_std=coded.noise_std * to_seen
    )


def estimate_calibrated(
    job: Job, history: Complex, noise: float | None, estimate: Callable[[Job, Complex, float | None], Estimate | None]
) -> Estimate | None:
    """What `estimate` makes of the ideal array's history, as the UE would see it."""
    correction = correction_of(job.link)
    ideal = np.array([undone(job, h.reshape(job.link.shape)) for h in history]).reshape(history.shape)
    found = estimate(job._replace(link=job.link.uncalibrated), ideal, noise and noise * correction.noise_gain)
    return found and found._replace(h=correction.apply(found.h), shared=found.shared / correction.noise_gain)


def _forecast_weight(link: Link, seen_power: Any, ideal_power: Any) -> Any:
    """The NMSE as seen, over that on the ideal array."""
    return (correction_of(link).power_gain * ideal_power / seen_power) ** (1 - _ALONG_THE_CHANNEL)


def undone(job: Job, seen: Complex) -> Complex:
    """The ideal array's channel. Faint ports are filled from rays that are few at first, so that none fits the hole."""
    correction = correction_of(job.link)
    h = correction.undo(seen)
    if correction.unseen_power:
        options = replace(job.options, layers=None, track=False, max_taps=None, method="rays")
        link, finest = job.link.replace(rx=len(seen), calibration=None), job.target or _BUDGETED_FILL
        fill = Job(link, options, FAST, max(_FIRST_FILL, correction.unseen_power) * _FILL_STEP)
        while fill.target > finest and (power := mean_power(h)):
            fill = fill._replace(target=min(max(fill.target / _FILL_STEP, finest), _LOOSEST_AIM))
            h = correction.undo(seen, rebuilt(fill, code_rays(fill, Snapshot(h, power))[0]))
    return h
