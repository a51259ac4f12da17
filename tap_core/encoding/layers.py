"""Precoder reports: rays that describe the strongest beams, and nothing else."""

import math
from dataclasses import replace

import numpy as np

from tap_core.arrays import Complex
from tap_core.encoding.attempts import best_attempt, side_by_side
from tap_core.encoding.denoising import coloured_noise
from tap_core.encoding.effort import FAST
from tap_core.encoding.horizon import code_horizon
from tap_core.encoding.job import NO_MEMORY, Coded, Job, Snapshot, rebuilt
from tap_core.encoding.options import LEAST_BITS
from tap_core.encoding.rank import best_rank
from tap_core.encoding.rays import code_nothing, noise_of
from tap_core.encoding.window import code_window
from tap_core.simd.power import mean_power

_USUAL_LOSS = 0.02
"""Stands for the target where there is only a budget."""
_HARMLESS_NOISE = 0.1
"""Noise under this share of the target is not worth removing first."""


def code_layers(job: Job, window: Complex, newest: Snapshot, ahead: float) -> Coded:
    """The report, with the power that its beams lose as its error."""
    if not newest.power:
        return code_nothing(job, job.options.layers or 1, 0.0, 0.0)
    job = job._replace(times=job.options.horizon + 1)
    h, noise, unknown = _clean_channel(job, window, newest, ahead)
    if not (power := mean_power(h)):  # Nothing stands out from the noise, but the BS must send on some beam.
        h, power, unknown = np.concatenate([newest.h] * job.times), newest.power, 1.0
        job = job._replace(options=replace(job.options, max_bits=LEAST_BITS))
    h = side_by_side(h * np.float32(power**-0.5), job.times)
    job = job._replace(target=max(job.target - unknown, 0.1 * job.target))
    if job.options.chooses_rank:
        data_noise = noise * newest.power if job.data_noise_var is None else job.data_noise_var
        coded, verdict, *_ = best_rank(job, h, data_noise / power, unknown)
    else:
        coded, verdict, *_ = best_attempt(job, h)
    return coded._replace(
        error=min(verdict.loss + unknown, 1.0) * (1 - noise),
        noise=noise,
        noise_std=float(noise >= 1),
        layers=verdict.layers,
        level=math.sqrt(power) * verdict.level,
    )


def _clean_channel(job: Job, window: Complex, newest: Snapshot, ahead: float) -> tuple[Complex, float, float]:
    """The channel without its noise and at the times wanted, the share of noise, and the NMSE that remains."""
    noise, loss = noise_of(job, newest), job.target or _USUAL_LOSS
    now = not (ahead or job.options.horizon)
    if now and noise <= _HARMLESS_NOISE * loss and not coloured_noise(job._replace(target=loss), window, newest):
        return newest.h, noise, noise
    options = replace(job.options, layers=None, track=False, max_bits=None, max_taps=None)
    plain = job._replace(options=options, effort=FAST, memory=NO_MEMORY, target=0.3 * loss)
    coded = (code_horizon if options.horizon else code_window)(plain._replace(times=1), window, newest, ahead)
    return rebuilt(plain, coded), coded.noise, (coded.error + coded.unsure) / max(1 - coded.noise, 1e-9)
