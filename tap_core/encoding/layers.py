"""Precoder reports: rays that describe the strongest beams, and nothing else."""

import math
from dataclasses import replace

import numpy as np

from tap_core.arrays import Complex
from tap_core.encoding.attempts import best_attempt, side_by_side
from tap_core.encoding.denoising import measured_noise
from tap_core.encoding.effort import FAST
from tap_core.encoding.horizon import code_horizon
from tap_core.encoding.job import NO_MEMORY, Coded, Job, Snapshot, rebuilt
from tap_core.encoding.merit import Judge
from tap_core.encoding.options import LEAST_BITS
from tap_core.encoding.rank import best_rank
from tap_core.encoding.rays import code_nothing, fit_within_budget, noise_of
from tap_core.encoding.window import code_window
from tap_core.rays.noise import HINT_RANGE
from tap_core.simd.power import mean_power

_USUAL_LOSS, _FINE_LOSS = 0.02, 0.002
"""These stand for the target where there is only a budget: the second, if that is too large to leave mild noise in."""
_HARMLESS_NOISE = 0.1
"""Noise under this share of the target is not worth removing first."""
_MILD_NOISE, _ENTRIES_A_BIT = 0.03, 8
"""Nor is white noise up to this share, where a budget has only a bit for each so many entries of one UE antenna."""
_LEAST_LOSS = 0.15
"""Where such noise is taken out of a measured loss, at least this share of it stays, for what is unsure."""


def code_layers(job: Job, window: Complex, newest: Snapshot, ahead: float) -> Coded:
    """The report, with the power that its beams lose as its error."""
    if not newest.power:
        return code_nothing(job, job.options.layers or 1, 0.0, 0.0)
    job = job._replace(times=job.options.horizon + 1)
    h, noise, unknown = _clean_channel(job, window, newest, ahead)
    if not (power := mean_power(h)):  # Nothing stands out from the noise, but the BS must send on some beam.
        h, power, unknown = np.concatenate([newest.h] * job.times), newest.power, 1.0
        job = job._replace(options=replace(job.options, max_bits=min(job.options.max_bits or LEAST_BITS, LEAST_BITS)))
    h = side_by_side(h * np.float32(power**-0.5), job.times)
    job = job._replace(target=job.target and max(job.target - unknown, 0.1 * job.target))
    if job.options.chooses_rank:
        if (data_noise := job.data_noise_var) is None:
            # Noise that is too weak to matter to the report still sets the rank.
            noise = noise if noise > _MILD_NOISE else measured_noise(_plain(job, _FINE_LOSS), window, newest)[0]
            data_noise = noise * newest.power
        coded, verdict, *_ = best_rank(job, h, data_noise / power, unknown)
    else:
        coded, verdict, *_ = best_attempt(job, Judge(job.link, h, job.options.layers or 1, job.times))
    return coded._replace(
        error=min(max(verdict.loss + unknown, -_LEAST_LOSS * unknown), 1.0) * (1 - noise),
        noise=noise,
        noise_std=float(noise >= 1),
        layers=verdict.layers,
        level=math.sqrt(power) * verdict.level,
    )


def _clean_channel(job: Job, window: Complex, newest: Snapshot, ahead: float) -> tuple[Complex, float, float]:
    """The channel without its noise and at the times wanted, the share of noise, and the NMSE that remains.

    That is negative where white noise stays in: the best beams of each subcarrier gather some, which is no real loss.
    """
    now = not (ahead or job.options.horizon)
    coarse = (job.options.max_bits or math.inf) * _ENTRIES_A_BIT <= newest.h[0].size
    loss = job.target or (_FINE_LOSS if now and not coarse else _USUAL_LOSS)
    if now and coarse and not job.target and (noise := _mild_noise(job, newest)):
        layers, (rx, ports, _) = job.options.layers or 1, newest.h.shape
        return newest.h, noise, -noise * layers / rx * (1 - layers / ports)
    noise = noise_of(job, newest) if now else 1.0
    if noise <= _HARMLESS_NOISE * loss:
        noise, coloured = measured_noise(_plain(job, loss), window, newest)
        if noise <= _HARMLESS_NOISE * loss and not coloured:
            return newest.h, noise, noise
    plain = _plain(job, 0.3 * loss)
    coded = (code_horizon if job.options.horizon else code_window)(plain, window, newest, ahead)
    clean = rebuilt(plain._replace(times=job.times), coded)
    return clean, coded.noise, (coded.error + coded.unsure) / max(1 - coded.noise, 1e-9)


def _plain(job: Job, target: float) -> Job:
    """For the whole channel, afresh, with no limit but this."""
    options = replace(job.options, layers=None, track=False, max_bits=None, max_taps=None)
    return job._replace(options=options, effort=FAST, memory=NO_MEMORY, target=target, times=1)


def _mild_noise(job: Job, newest: Snapshot) -> float:
    """The share of noise if it is small, white beyond doubt, and not far above what the caller said; otherwise 0.

    A floor that is hardly there may lie under an estimator's noise, and a rank must not be chosen on a quick look.
    """
    if newest.noise is not None or job.link.calibration or job.options.chooses_rank:
        return 0.0
    found, most = fit_within_budget(job, newest), min(_MILD_NOISE, HINT_RANGE * job.noise_hint or 1.0)
    return found.noise if _HARMLESS_NOISE * _USUAL_LOSS < found.noise <= most and not found.doubts_noise else 0.0
