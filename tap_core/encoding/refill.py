"""Coding a channel of which only a part was measured, so that the rest costs nothing and constrains nothing.

The rest is filled from the last report, and the whole is coded again. A ray that only explains a bad fill would be
kept for ever, as it is in the next fill too. So the first reports get few bits, and hold only rays that are sure.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tap_core.arrays import Complex
from tap_core.encoding.effort import FAST
from tap_core.encoding.job import Coded, Job, Snapshot, rebuilt
from tap_core.encoding.measured import FirstDelays, Measured
from tap_core.encoding.window import LONGEST_HISTORY, code_window
from tap_core.simd.power import mean_power

WindowCoder = Callable[[Job, Complex, Snapshot, float], tuple[Coded, float]]
"""From a job, a whole window, its newest snapshot and `ahead`, to the report and its level."""

_FIRST_BITS = 64
"""The budget of the first report. Each next one has twice as many, until it no longer needs them."""
_HARMLESS = 0.1
"""If what is missing is under this share of the target, even zeros in its place attract no ray."""
_SPENT = 0.7
"""A report that takes under this share of its budget was ended by something else."""
_PATIENCE, _MOST_ROUNDS = 2, 12
"""Rounds end after this many in which the best report has not gained `_PROGRESS` of its size or error."""
_PROGRESS = 0.03
_AIM_SHARE = 0.99
_SETTLED = 0.003
"""A fill that moves by under this share of the error would give the same report again."""
_FILL_SHARE = 0.3
"""The share of the target that a fill may miss, if the report is not of the filled snapshot itself."""
_DEFAULT_FILL = 1e-3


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
) -> tuple[Coded, float]:
    """As `code`, for a window that is zero outside `parts`. `newest.noise` is that of the measured part."""
    if not newest.power:
        return code(job, window, newest, ahead)
    if ahead or job.options.layers or job.options.method == "paper":
        return _code_filled(job, window, newest, ahead, parts, code)
    alone = _best_attempt(job, newest, parts[-1]).coded
    if len(window) == 1 or not alone.noise or alone.meets(job.target):
        return alone, 1.0
    smoothed = _code_filled(job, window, newest, ahead, parts, code)[0]
    return min(alone, smoothed, key=lambda coded: coded.error / max(1 - coded.noise, 1e-9)), 1.0


def _code_filled(
    job: Job, window: Complex, newest: Snapshot, ahead: float, parts: list[Measured], code: WindowCoder
) -> tuple[Coded, float]:
    """Make each snapshot whole by itself, and code the window as any other.

    A fit to a share f of the entries holds 1/f times the noise. Raising what it leaves by 1/f makes the snapshot
    look as noisy as that fit is, so history and prediction weigh it rightly.
    """
    link, share = job.link, parts[-1].share(job.link)
    options = replace(job.options, max_bits=None, max_taps=None, layers=None, track=False, method="rays", effort="fast")
    plain = Job(link, options, FAST, _FILL_SHARE * job.target or _DEFAULT_FILL)
    noise_var = None if newest.noise is None else newest.noise * newest.power / share
    count = LONGEST_HISTORY if ahead or noise_var != 0 or job.options.method == "paper" else 1
    filled, boost, noise = window[-count:].copy(), 1.0, 0.0
    for h, measured in zip(filled, parts[-count:], strict=True):
        if power := mean_power(h):
            given = None if noise_var is None else min(noise_var * measured.share(link) / power, 1.0)
            coded, _, fit, part = _best_attempt(plain, Snapshot(h, power, given), measured)
            noise, noisy = coded.noise, coded.noise > coded.error and not isinstance(measured, FirstDelays)
            boost = 1 / measured.share(link) if noisy else 1.0
            h[...] = fit + np.float32(boost) * (h - part)
    power = mean_power(filled[-1])
    given = None if newest.noise is None else min(boost**2 * newest.noise * newest.power / power, 1.0)
    coded, level = code(job, filled, Snapshot(filled[-1], power, given), ahead)
    clean = (1 - noise) / max(1 - coded.noise, 1e-9)
    return coded._replace(error=coded.error * clean, noise=noise, noise_std=coded.noise_std * clean), level


def _best_attempt(job: Job, snapshot: Snapshot, measured: Measured) -> _Attempt:
    fill = _coarse_fill(job, snapshot, measured)
    attempts: list[_Attempt] = []
    aim, idle = job.target, 0
    while len(attempts) < _MOST_ROUNDS:
        attempt, reached = _attempt(job._replace(target=aim), snapshot, measured, fill)
        attempts = [earlier.under(attempt.coded.noise) for earlier in attempts]
        best = min((earlier.rank(job.target)[:2] for earlier in attempts), default=(True, math.inf))
        missed, size, error = attempt.rank(job.target)
        idle = 0 if (missed, size) < (best[0], (1 - _PROGRESS) * best[1]) else idle + 1
        attempts.append(attempt)
        last_fill, fill = fill, _next_fill(job, snapshot, measured, attempt)
        settled = mean_power(fill - last_fill) < _SETTLED * error * snapshot.power
        if (settled or idle >= _PATIENCE) and not (missed and best[0] and reached):
            break
        if reached and error:
            # The coder also counts the error where nothing was measured.
            room = job.target * (1 - attempt.coded.noise) - attempt.coded.noise_std
            aim = min(aim * min(max(_AIM_SHARE * room / error, 0.5), 1.5), job.target / measured.share(job.link), 0.9)
    return min(attempts, key=lambda each: each.rank(job.target))


def _coarse_fill(job: Job, snapshot: Snapshot, measured: Measured) -> Complex | float:
    """A fill from reports of growing size."""
    fill = measured.guess_rest(job.link, snapshot.h)
    bits = _FIRST_BITS
    while bits < (job.options.max_bits or math.inf) and 1 - measured.share(job.link) > _HARMLESS * job.target:
        options = replace(job.options, max_bits=bits, track=False, effort="fast")
        attempt, reached = _attempt(Job(job.link, options, FAST, job.target), snapshot, measured, fill)
        fill = _next_fill(job, snapshot, measured, attempt)
        if reached or (8 * len(attempt.coded.payload) < _SPENT * bits and bits > _FIRST_BITS):
            break
        bits *= 2
    return fill


def _next_fill(job: Job, snapshot: Snapshot, measured: Measured, attempt: _Attempt) -> Complex:
    """The report's own values, and a guess at what it leaves."""
    return attempt.rebuilt - attempt.part + measured.guess_rest(job.link, snapshot.h - attempt.part)


def _attempt(job: Job, snapshot: Snapshot, measured: Measured, fill: Complex | float) -> tuple[_Attempt, bool]:
    """The report of the filled snapshot, and whether the coder met its own target on that."""
    h = np.ascontiguousarray(snapshot.h + fill, np.complex64)
    power = mean_power(h)
    scale = power / snapshot.power
    noise = None if snapshot.noise is None else snapshot.noise / scale
    own = job._replace(
        target=job.target * max(1 - (snapshot.noise or 0), 0.01) / max(scale - (snapshot.noise or 0), 0.01)
    )
    whole = code_window(own, h[None], Snapshot(h, power, noise), 0)
    fit = rebuilt(job, whole)
    part = measured.part(fit)
    residual = mean_power(snapshot.h - part) / snapshot.power
    coded = whole._replace(
        noise=min(whole.noise * scale, 1.0),
        noise_std=whole.noise_std * scale / math.sqrt(measured.share(job.link)),
        absorbed=whole.absorbed * scale / measured.share(job.link),
    ).measured(residual)
    if coded.noise:  # The coder may know of error that the residual does not show.
        unmeasured = mean_power(h - fit) / snapshot.power - residual
        coded = coded._replace(error=max(coded.error, whole.error * scale - unmeasured))
    return _Attempt(coded, residual, fit, part), bool(job.target and whole.meets(own.target))
