"""Coding a channel of which only a part was measured, so that the rest costs nothing and constrains nothing.

The rest is filled from the last report, and the whole is coded again. A ray that only explains a bad fill would be
kept for ever, as it is in the next fill too. So the first reports get few bits, and hold only rays that are sure.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tap_core.arrays import Complex
from tap_core.encoding.effort import FAST
from tap_core.encoding.job import Coded, Job, Snapshot, rebuilt
from tap_core.encoding.measured import Measured
from tap_core.encoding.snapshot import code_snapshot
from tap_core.encoding.window import code_window
from tap_core.history.recent import LONGEST_HISTORY
from tap_core.simd.power import mean_power

WindowCoder = Callable[[Job, Complex, Snapshot, float], Coded]
"""From a job, a whole window, its newest snapshot and `ahead`, to the report."""

# Chosen on the packaged path sets, under combs, blocks, dead ports, random gaps and cut delays.
_FIRST_BITS = 64
"""The budget of the first report. Each next one has twice as many, until it no longer needs them."""
_SPENT = 0.7
"""A report that takes under this share of its budget was ended by something else."""
_HARMLESS = 0.1
"""If what is missing is under this share of the target, even zeros in its place attract no ray."""
_MOST_ROUNDS, _PATIENCE, _PROGRESS = 12, 2, 0.03
"""Rounds end after `_PATIENCE` in which the best report has not lost the share `_PROGRESS` of its size or error."""
_SETTLED = 0.003
"""A fill that moves by under this share of the error would give the same report again."""
_AIM_SHARE, _AIM_STEPS = 0.99, (0.5, 1.5)
"""The coder's own target is steered so that the measured error is this share of the target, by steps in this range."""
_FILL_SHARE, _FILL_TARGET = 0.3, 1e-3
"""A fill that is not itself reported aims at this share of the target or, with none, at this NMSE."""
_LEAST_SIGNAL = 0.01
"""Keeps an error finite in a snapshot that is all noise."""


class _Attempt(NamedTuple):
    coded: Coded
    """With errors and noise as shares of the measured part's power."""
    residual: float
    rebuilt: Complex
    part: Complex
    """The measured part of `rebuilt`."""

    def under(self, noise: float) -> "_Attempt":
        """Judged by a later estimate of the noise. The early ones also count what the fill had wrong."""
        if noise >= self.coded.noise:
            return self
        coded = self.coded._replace(noise=noise, absorbed=self.coded.absorbed * noise / self.coded.noise)
        return self._replace(coded=coded.measured(self.residual))

    def rank(self, target: float) -> tuple[bool, float, float]:
        met = self.coded.meets(target)
        return not met, len(self.coded.payload) if met else self.coded.error, self.coded.error


def code_measured(
    job: Job, window: Complex, newest: Snapshot, ahead: float, parts: list[Measured], code: WindowCoder
) -> Coded:
    """As `code`, for a window that is zero outside `parts`. `job.noise_hint` is that of the measured part."""
    if not newest.power:
        return code(job, window, newest, ahead)
    if ahead or job.options.horizon or job.options.layers or job.options.method == "paper":
        return _code_filled(job, window, newest, ahead, parts, code)
    alone = _best_attempt(job, newest, parts[-1]).coded
    if len(window) == 1 or not alone.noise or alone.meets(job.target):
        return alone
    smoothed = _code_filled(job, window, newest, ahead, parts, code)
    return min(alone, smoothed, key=lambda coded: coded.error / max(1 - coded.noise, 1e-9))


def _code_filled(
    job: Job, window: Complex, newest: Snapshot, ahead: float, parts: list[Measured], code: WindowCoder
) -> Coded:
    """Make each snapshot whole by itself, and code the window as any other.

    A fit to a share f of the entries holds 1/f times the noise. Raising what it leaves by 1/f makes the snapshot
    look as noisy as that fit is, so history and prediction weigh it rightly.
    """
    plain = _plain_job(job, max_bits=None, max_taps=None)._replace(target=_FILL_SHARE * job.target or _FILL_TARGET)
    noise_var = job.noise_hint * newest.power / parts[-1].share
    uses_history = ahead or job.options.horizon or newest.noise is None or job.options.method == "paper"
    count = LONGEST_HISTORY if uses_history else 1
    filled, boost, noise = window[-count:].copy(), 1.0, 0.0
    for h, measured in zip(filled, parts[-count:], strict=True):
        if power := mean_power(h):
            hinted = plain._replace(noise_hint=min(noise_var * measured.share / power, 1.0))
            coded, _, fit, part = _best_attempt(hinted, Snapshot(h, power, newest.noise), measured)
            noise, boost = coded.noise, 1 / measured.share if coded.noise > coded.error else 1.0
            h[...] = fit + np.float32(boost) * (h - part)
    power = mean_power(filled[-1])
    hint = min(boost**2 * job.noise_hint * newest.power / power, 1.0)
    coded = code(job._replace(noise_hint=hint), filled, Snapshot(filled[-1], power, newest.noise), ahead)
    clean = (1 - noise) / max(1 - coded.noise, _LEAST_SIGNAL)
    return coded._replace(
        error=coded.error * clean, noise=noise, noise_std=coded.noise_std * clean, unsure=coded.unsure * clean
    )


def _best_attempt(job: Job, snapshot: Snapshot, measured: Measured) -> _Attempt:
    fill = _coarse_fill(job, snapshot, measured)
    attempts: list[_Attempt] = []
    aim, idle = job.target, 0
    while len(attempts) < _MOST_ROUNDS:
        attempt, reached = _attempt(job._replace(target=aim), snapshot, measured, fill, _code_alone)
        attempts = [earlier.under(attempt.coded.noise) for earlier in attempts]
        all_missed, least = min((earlier.rank(job.target)[:2] for earlier in attempts), default=(True, math.inf))
        missed, cost, error = attempt.rank(job.target)
        idle = 0 if (missed, cost) < (all_missed, (1 - _PROGRESS) * least) else idle + 1
        attempts.append(attempt)
        last_fill, fill = fill, _next_fill(snapshot, measured, attempt)
        settled = mean_power(fill - last_fill) < _SETTLED * error * snapshot.power
        if (settled or idle >= _PATIENCE) and not (reached and missed and all_missed):
            break
        if reached and error:  # The coder also counts its error where nothing was measured.
            room = _AIM_SHARE * (job.target * (1 - attempt.coded.noise) - attempt.coded.noise_std)
            aim = min(aim * float(np.clip(room / error, *_AIM_STEPS)), job.target / measured.share)
    return min(attempts, key=lambda each: each.rank(job.target))


def _coarse_fill(job: Job, snapshot: Snapshot, measured: Measured) -> Complex | float:
    """A fill from reports of growing size. What it has wrong looks like coloured noise, which they do not examine."""
    fill, bits = measured.guess_rest(snapshot.h), _FIRST_BITS
    while bits < (job.options.max_bits or math.inf) and 1 - measured.share > _HARMLESS * job.target:
        attempt, reached = _attempt(_plain_job(job, max_bits=bits), snapshot, measured, fill, code_snapshot)
        fill = _next_fill(snapshot, measured, attempt)
        if reached or (8 * len(attempt.coded.payload) < _SPENT * bits and bits > _FIRST_BITS):
            break
        bits *= 2
    return fill


def _next_fill(snapshot: Snapshot, measured: Measured, attempt: _Attempt) -> Complex:
    """The report's own values, and a guess at what it leaves."""
    return attempt.rebuilt - attempt.part + measured.guess_rest(snapshot.h - attempt.part)


def _attempt(
    job: Job, snapshot: Snapshot, measured: Measured, fill: Complex | float, code: Callable[[Job, Snapshot], Coded]
) -> tuple[_Attempt, bool]:
    """The report of the filled snapshot, and whether the coder met its own target on that."""
    h = np.ascontiguousarray(snapshot.h + fill, np.complex64)
    power = mean_power(h)
    scale = power / snapshot.power
    target = job.target / scale
    whole = code(job._replace(target=target, noise_hint=job.noise_hint / scale), Snapshot(h, power, snapshot.noise))
    part = measured.part(fit := rebuilt(job, whole))
    residual = mean_power(snapshot.h - part) / snapshot.power
    coded = whole._replace(
        noise=min(whole.noise * scale, 1.0),
        noise_std=whole.noise_std * scale / math.sqrt(measured.share),
        unsure=whole.unsure * scale,
        absorbed=whole.absorbed * scale / measured.share,
    ).measured(residual)
    if coded.noise:  # The coder may know of error that the residual does not show.
        elsewhere = mean_power(h - fit) / snapshot.power - residual
        coded = coded._replace(error=max(coded.error, whole.error * scale - elsewhere))
    return _Attempt(coded, residual, fit, part), bool(target and whole.meets(target))


def _code_alone(job: Job, snapshot: Snapshot) -> Coded:
    return code_window(job, snapshot.h[None], snapshot, 0)


def _plain_job(job: Job, **limits: Any) -> Job:
    """For a quick report of the channel, which stands alone and is never sent."""
    options = replace(job.options, layers=None, horizon=0, track=False, method="rays", effort="fast", **limits)
    return Job(job.link, options, FAST, job.target)
