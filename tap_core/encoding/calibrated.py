"""Coding on a calibrated link: the radio is undone, and the ideal array's channel is coded.

The radio weighs ports and directions unevenly, so the error that the UE sees is not quite the one that was coded for.
It is measured afterwards, and a report that misses its target is coded again.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from tap_core.arrays import Complex
from tap_core.delays.grid import place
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
"""How far errors take the radio's gain in the channel's own directions, rather than its mean gain. It is the slope of
a regression over the emulator's UEs behind `raw` radios."""
_LEAST_OF_FORECAST = 0.25
"""A measured error is the difference of two noisy powers, so it is not believed below this share of its forecast."""
_AIM_SHARE, _WASTEFUL = 0.98, 0.9
"""A further attempt aims at the first share of the error allowed. A report under the second is needlessly fine."""
_LOOSEST_AIM, _STEEPEST_AIM = 0.9, 0.3
"""No aim is above the first NMSE, or moves between attempts by more than the second factor, either way."""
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
    """A snapshot as the UE sees it, and as the ideal array would give it."""

    link: Link
    seen: Snapshot
    ideal: Snapshot

    @classmethod
    def of(cls, job: Job, seen: Snapshot) -> Self:
        h = undone(job, seen.h)
        both = cls(job.link, seen, Snapshot(h, mean_power(h)))
        noise, at_paths = seen.noise and min(both.as_ideal(seen.noise), 1.0), both.as_ideal(seen.noise_at_paths)
        return cls(job.link, seen, Snapshot(h, both.ideal.power, noise, at_paths))

    @property
    def weight(self) -> float:
        """A forecast of the NMSE as seen, over that on the ideal array."""
        radio = correction_of(self.link)
        mean_gain = radio.power_gain * self.ideal.power / self.seen.power
        return float(radio.error_gain * (mean_gain + 1e-9) ** (1 - _ALONG_THE_CHANNEL))

    def as_ideal(self, noise: float) -> float:
        """White noise's share of the ideal array's power, from its share of what the UE sees."""
        return noise * correction_of(self.link).noise_gain * self.seen.power / (self.ideal.power + 1e-300)

    def aim(self, target: float) -> float:
        return min(target / self.weight, _LOOSEST_AIM)

    def ideal_job(self, job: Job) -> Job:
        hint = min(self.as_ideal(job.noise_hint), 1.0)
        return on_ideal_array(job)._replace(target=self.aim(job.target), noise_hint=hint)

    @property
    def checked_tones(self) -> slice:
        """Where the error is measured."""
        stride = 1 if self.seen.noise == 0 else max(self.link.subcarriers // _CHECKED_TONES, 1)
        return slice(stride // 2, None, stride)

    def measured(self, job: Job, coded: Coded) -> Coded:
        """`coded`, which `job` made of the ideal array's snapshot, with its errors and noise as the UE sees them."""
        if not coded.taps:
            noise = min(coded.noise / self.as_ideal(1.0), 1.0) if self.seen.noise is None else self.seen.noise
            return coded._replace(error=1 - noise, noise=noise)
        taps = read(job.link, coded.payload, job.memory.tracked)[0]
        return self.as_seen(coded, taps.stacked(job.times, self.link.indices[self.checked_tones].astype(float)))

    def as_seen(self, coded: Coded, rows: Complex) -> Coded:
        """The same, from the `rows` that it rebuilds to on the `checked_tones`."""
        tones, to_seen = self.checked_tones, 1 / self.as_ideal(1.0)
        radio, noise = correction_of(self.link, tones.step), coded.noise * to_seen
        # White noise at the UE leaves the same in both residuals, so they differ only by their errors.
        excess = mean_power(self.seen.h[..., tones] - radio.apply(rows))
        excess -= mean_power(self.ideal.h[..., tones] - rows) / radio.noise_gain
        measured, forecast = coded.error * to_seen + excess / self.seen.power, coded.error * self.weight
        doubt = noise**2 / (noise**2 + (_SWAMPING_NOISE * forecast) ** 2 + 1e-300)
        error = max(measured + doubt * (forecast - measured), _LEAST_OF_FORECAST * forecast)
        absorbed, noise_std = coded.absorbed * to_seen, coded.noise_std * to_seen
        return coded._replace(error=error, noise=min(noise, 1.0), absorbed=absorbed, noise_std=noise_std)


def code_calibrated(job: Job, seen: Snapshot, code: Callable[[Job, Snapshot], Coded]) -> Coded:
    """What `code` makes of the ideal array's channel, with errors and noise as the UE sees them."""
    both = Undone.of(job, seen)
    inner, attempts = both.ideal_job(job), []
    if job.options.layers:
        return code(inner, both.ideal)  # `layers` judges the beams themselves.
    for _ in range(_MOST_ATTEMPTS):
        coded = code(inner, both.ideal)
        attempts.append(last := both.measured(inner, coded))
        room = job.target * (1 - last.noise) - last.noise_std
        # At the best effort, a report that is needlessly fine gets one more try too.
        wasteful = job.effort is not FAST and len(attempts) == 1 and last.error < _WASTEFUL * room
        if (last.meets(job.target) and not wasteful) or not coded.taps or not coded.meets(inner.target):
            break
        reached = (coded.error + coded.noise_std) / (1 - coded.noise)
        change = np.clip(_AIM_SHARE * room / (last.error or 1), _STEEPEST_AIM, 1 / _STEEPEST_AIM)
        inner = inner._replace(target=float(min(reached * change, _LOOSEST_AIM)))
    return min(attempts, key=lambda each: (0, len(each.payload)) if each.meets(job.target) else (1, each.error))


def on_ideal_array(job: Job) -> Job:
    return job._replace(link=job.link.uncalibrated, floor_to_noise=floor_to_noise(job.link))


@lru_cache(maxsize=32)
def floor_to_noise(link: Link) -> float:
    """Undoing a filter's droop raises the noise at the edges of the band, and 3% too little can double the bits."""
    radio, weights = correction_of(link), place(link).taper ** 2
    return radio.noise_gain / float(np.average(radio.noise_gains, weights=weights)) if weights.any() else 1.0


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
    found = estimate(on_ideal_array(job), ideal, noise and noise * gain, noise_at_paths * gain)
    return found and found._replace(h=correction.apply(found.h), shared=found.shared / gain)


def undone(job: Job, seen: Complex) -> Complex:
    """The ideal array's channel. Faint ports are filled from rays that are few at first, so that none fits the hole."""
    if job.times > 1:
        return np.concatenate([undone(job._replace(times=1), each) for each in np.split(seen, job.times)])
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
