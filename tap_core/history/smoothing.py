"""The newest snapshot with less noise: rays are fitted to the whole window, and each gain is smoothed over time."""

import math

import numpy as np

from tap_core.arrays import Complex, Floats
from tap_core.delays.view import MAX_BLOCKS
from tap_core.encoding.job import Job, Snapshot
from tap_core.encoding.rays import fit_only
from tap_core.encoding.workspace import workshop
from tap_core.format.taps import rebuild
from tap_core.history.doppler import doppler_grid, periodogram, refine_spectrum, wiener_weights
from tap_core.history.estimate import Estimate
from tap_core.rays.fit import FIT_SLOTS, add_pattern, energy_of
from tap_core.rays.goal import NOISE_LIMITED
from tap_core.rays.panel import steer
from tap_core.simd.jit import Record, kernel
from tap_core.simd.lanes import WIDTH
from tap_core.simd.power import mean_power

_ITERATIONS = 8
_NOISE_MARGIN = 1.5
"""One ray gives so few samples that its spectrum would follow the noise, were that not overstated."""
_UNUSUAL_SHARE = 0.05
_LEAST_LIKENESS = 0.4


def smooth(job: Job, history: Complex, noise: float | None) -> Estimate | None:
    """From `history` [time, antenna, subcarrier] with this noise, if known. None if no older snapshot can be used."""
    link, geometry = job.link, workshop(job.link, job.link.rx).view.geometry
    slots = int(geometry["slots"])
    count = min(len(history), FIT_SLOTS // slots, MAX_BLOCKS // int(geometry["blocks"]))
    if count < 2:
        return None
    stack = history[-count:].reshape(-1, link.ports, link.subcarriers)
    power = mean_power(stack)
    whole = Snapshot(stack, power, None if noise is None else min(noise / power, 1.0))
    outcome, fit = fit_only(job._replace(target=0.6 * job.target), whole), workshop(link, link.rx).fit.record
    grain, rays = outcome.noise / stack.size, int(fit["ray_count"])
    if (related := _related_snapshots(fit, slots, count, grain)) < count:
        return smooth(job, history[-related:], noise)

    # The fit's energies are shares of the whole stack's, which is `size` times the newest snapshot's.
    size = count * power
    in_gains, shared = _smooth_gains(fit, slots, grain, *doppler_grid(count, 0))
    in_places = 1.5 * grain * rays / count
    beyond_noise = outcome.error + grain * rays * count * slots - outcome.noise - 2 * outcome.noise / stack.size**0.5
    missed = NOISE_LIMITED * (in_gains + in_places) + max(beyond_noise, 0) / count
    delays, amplitudes = _taps_of_fit(geometry, fit)
    amplitudes = amplitudes.reshape(-1, link.rx, link.ports) * np.float32(math.sqrt(size * slots))
    h = rebuild(link.positions.astype(float), delays, amplitudes)
    return Estimate(h, size * missed, shared=size * (shared + in_places))


@kernel
def _related_snapshots(fit: Record, slots: int, count: int, grain: float) -> int:
    """How many of the newest snapshots have their strength in the same rays. Older ones are another channel."""
    strengths = np.zeros((count, fit.ray_count))
    for index in range(fit.ray_count):
        for time in range(count):
            energy = energy_of(fit.rays[index].gain[time * slots :], slots)
            strengths[time, index] = np.sqrt(max(energy - slots * grain, 0))
    for time in range(count - 2, -1, -1):
        shared = older = newest = 0.0
        for index in range(fit.ray_count):
            shared += strengths[time, index] * strengths[-1, index]
            older, newest = older + strengths[time, index] ** 2, newest + strengths[-1, index] ** 2
        if shared**2 < _LEAST_LIKENESS**2 * older * newest:
            return count - 1 - time
    return count


@kernel
def _smooth_gains(fit: Record, slots: int, grain: float, waves: Floats, later: Complex) -> tuple[float, float]:
    """Replace each ray's gains [time, slot] by the best estimate of its newest, in the first `slots` places.

    Gives the expected error of those estimates, and the noise that they share with the newest snapshot.
    """
    count = waves.shape[1]
    covariances, pooled = (
        np.zeros((fit.ray_count, count, count), np.complex128),
        np.zeros((count, count), np.complex128),
    )
    energies, pooled_noise = np.zeros(fit.ray_count), 0.0
    for index in range(fit.ray_count):
        gain, covariance = fit.rays[index].gain, covariances[index]
        for slot in range(slots):
            for time in range(count):
                for other in range(count):
                    covariance[time, other] += (
                        gain[time * slots + slot] * gain[other * slots + slot].conjugate() * (1 / slots)
                    )
        for time in range(count):
            energies[index] += covariance[time, time].real / count
        weight = 1 / (energies[index] + 4 * grain)
        pooled_noise += weight * max(grain, 1e-5 * energies[index])
        for time in range(count):
            for other in range(count):
                pooled[time, other] += weight * covariance[time, other]
    # One ray gives few samples, so its spectrum starts from that of them all.
    usual = periodogram(pooled, waves)
    refine_spectrum(usual, pooled, pooled_noise, waves, _ITERATIONS)
    whole, powers, error, shared = usual.sum() + 1e-300, np.empty_like(usual), 0.0, 0.0
    for index in range(fit.ray_count):
        gain, noise = fit.rays[index].gain, max(_NOISE_MARGIN * grain, 1e-5 * energies[index])
        for doppler in range(len(usual)):
            powers[doppler] = energies[index] * (usual[doppler] / whole + _UNUSUAL_SHARE / len(usual))
        refine_spectrum(powers, covariances[index], noise, waves, _ITERATIONS)
        weights, missed = wiener_weights(powers, noise, waves, later)
        for slot in range(slots):
            estimate = 0j
            for time in range(count):
                estimate += weights[time] * gain[time * slots + slot]
                error += grain * (weights[time].real ** 2 + weights[time].imag ** 2)
            gain[slot] = estimate
        error, shared = error + slots * missed, shared + slots * grain * weights[count - 1].real
    return error, shared


@kernel
def _taps_of_fit(geometry: Record, fit: Record) -> tuple[Floats, Complex]:
    """Delays [tap] and amplitudes [tap, slot, site] of the fit's rays, for the slots of this geometry."""
    mixes = np.zeros((fit.tap_count, geometry.blocks, 2 * WIDTH), np.float32)
    for ray in fit.rays[: fit.ray_count]:
        steer(geometry, ray.u, ray.v, fit.pattern)
        add_pattern(geometry, mixes[ray.tap], fit.pattern, ray.gain, 1.0)
    amplitudes = np.empty((fit.tap_count, geometry.slots, geometry.sites), np.complex64)
    for tap, slot, site in np.ndindex(amplitudes.shape):
        lanes = mixes[tap, slot * geometry.site_blocks + site // WIDTH]
        amplitudes[tap, slot, site] = complex(lanes[site % WIDTH], lanes[site % WIDTH + WIDTH])
    return fit.delays[: fit.tap_count].copy(), amplitudes
