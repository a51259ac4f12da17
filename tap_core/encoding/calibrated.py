"""Coding on a calibrated link: the radio is undone, and the ideal array's channel is coded.

The radio weighs ports and directions unevenly, so the error that the UE sees is not quite the one that was coded for.
It is measured afterwards, and a report that misses its target is coded again.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Self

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
_LOOSEST_AIM, _STEEPEST_AIM = 0.9, 0.3
_CHECKED_TONES = 64
"""Under noise, the error is measured on this many evenly spaced tones, or up to twice as many."""
_SWAMPING_NOISE = 10.0
"""Noise this many times the error leaves its measurement as unsure as its forecast."""
_HARMLESS_HOLE = 0.03
"""What faint ports hide is not filled if it is under this share of the target."""
_FIRST_FILL, _FILL_STEP, _BUDGETED_FILL = 0.2, 3.0, 0.01
"""Faint ports are filled from rays fitted to this NMSE, then this many times finer. The last stands for no target."""
_FILL_ERROR = 0.1
"""Fills end when their error is about this share of the target."""


class Undone(NamedTuple):
    """One snapshot as the UE sees it, and as the ideal array would give it."""

    link: Link
    seen: Snapshot
    ideal: Snapshot

    @classmethod
    def of(cls, job: Job, seen: Snapshot) -> Self:
        h = undone(job, seen.h)
        power = mean_power(h)
        scale = correction_of(job.link).noise_gain * seen.power / (power or 1)
        noise = seen.noise and min(scale * seen.noise, 1.0)
        return cls(job.link, seen, Snapshot(h, power, noise, scale * seen.noise_at_paths))

    @property
    def weight(self) -> float:
        """A forecast of the NMSE as seen, over that on the ideal array."""
        radio = correction_of(self.link)
        mean_gain = radio.power_gain * self.ideal.power / self.seen.power
        return float(radio.error_gain * mean_gain ** (1 - _ALONG_THE_CHANNEL))

    def ideal_job(self, job: Job) -> Job:
        return job._replace(link=self.link.uncalibrated, target=min(job.target / (self.weight or 1), _LOOSEST_AIM))

    def as_seen(self, job: Job, coded: Coded) -> Coded:
        """`coded`, which `job` made of the ideal array's snapshot, with its errors and noise as the UE sees them."""
        link, seen, ideal = self
        to_seen = ideal.power / (seen.power * correction_of(link).noise_gain)
        noise = min(coded.noise * to_seen, 1.0) if seen.noise is None else seen.noise
        if not coded.taps:
            return coded._replace(error=1 - noise, noise=noise)
        stride = 1 if seen.noise == 0 else max(link.subcarriers // _CHECKED_TONES, 1)
        radio, tones = correction_of(link, stride), slice(stride // 2, None, stride)
        taps, indices = read(job.link, coded.payload, job.memory.tracked)[0], link.indices[tones].astype(float)
        rows = taps.streams(indices)
        # White noise at the UE leaves the same in both residuals, so they differ only by their errors.
        excess = mean_power(seen.h[..., tones] - radio.apply(rows))
        excess -= mean_power(ideal.h[..., tones] - rows) / radio.noise_gain
        measured, forecast = coded.error * to_seen + excess / seen.power, coded.error * self.weight
        doubt = noise**2 / (noise**2 + (_SWAMPING_NOISE * forecast) ** 2) if noise else 0
        error = max(measured + doubt * (forecast - measured), forecast / 4)
        return coded._replace(
            error=error, noise=noise, absorbed=coded.absorbed * to_seen, noise_std=coded.noise_std * to_seen
        )


def code_calibrated(job: Job, seen: Snapshot, code: Callable[[Job, Snapshot], Coded]) -> Coded:
    """What `code` makes of the ideal array's channel, with errors and noise as the UE sees them."""
    both = Undone.of(job, seen)
    inner, attempts = both.ideal_job(job), []
    if job.options.layers:
        return code(inner, both.ideal)  # `layers` judges the beams themselves.
    for _ in range(_MOST_ATTEMPTS):
        coded = code(inner, both.ideal)
        attempts.append(last := both.as_seen(inner, coded))
        if last.meets(job.target) or not coded.taps or not coded.meets(inner.target):
            break
        room = job.target * (1 - last.noise) - last.noise_std
        reached = (coded.error + coded.noise_std) / (1 - coded.noise)
        inner = inner._replace(target=reached * _AIM_SHARE * max(room / last.error, _STEEPEST_AIM))
    return min(attempts, key=lambda each: each.error)


def estimate_calibrated(
    job: Job,
    history: Complex,
    noise: float | None,
    noise_at_paths: float,
    estimate: Callable[[Job, Complex, float | None, float], Estimate | None],
) -> Estimate | None:
    """What `estimate` makes of the ideal array's history, as the UE would see it."""
    correction = correction_of(job.link)
    ideal = np.array([undone(job, h.reshape(job.link.shape)) for h in history]).reshape(history.shape)
    gain = correction.noise_gain
    found = estimate(job._replace(link=job.link.uncalibrated), ideal, noise and noise * gain, noise_at_paths * gain)
    return found and found._replace(h=correction.apply(found.h), shared=found.shared / gain)


def undone(job: Job, seen: Complex) -> Complex:
    """The ideal array's channel. Faint ports are filled from rays that are few at first, so that none fits the hole."""
    correction = correction_of(job.link)
    h = correction.undo(seen)
    if correction.unseen_power > _HARMLESS_HOLE * (finest := job.target or _BUDGETED_FILL):
        options = replace(job.options, layers=None, track=False, max_taps=None, method="rays")
        link = job.link.replace(rx=len(seen), calibration=None)
        fill = Job(link, options, FAST, max(_FIRST_FILL, correction.unseen_power) * _FILL_STEP)
        finest *= max(_FILL_ERROR / correction.unseen_power, 1)
        while fill.target > finest and (power := mean_power(h)):
            fill = fill._replace(target=min(max(fill.target / _FILL_STEP, finest), _LOOSEST_AIM))
            h = correction.undo(seen, rebuilt(fill, code_rays(fill, Snapshot(h, power))[0]))
    return h
