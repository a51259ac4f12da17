"""A later snapshot from a window: at each delay, the weighted sum of the snapshots that best estimates it."""

from typing import NamedTuple

import numpy as np
import scipy.fft

from tap_core.arrays import Complex, Floats
from tap_core.history.doppler import doppler_grid, periodogram, refine_spectrum, wiener_weights
from tap_core.history.estimate import Estimate
from tap_core.link import Link
from tap_core.simd.jit import kernel
from tap_core.simd.power import mean_power

_WIDEST_GROUP = 8
_ENOUGH_EVIDENCE = 2000
"""Neighbouring delays share a Doppler spectrum until their signal, over all antennas, is this many times the noise."""
_QUIET_SIGMAS, _ONLY_NOISE = 3, 1.6
_ITERATIONS = 24
_PLAUSIBLE = 3
"""A spectrum is fitted to the snapshots that it explains, so a test on another may miss this many times more."""
_GAIN_STEP = 0.1
_NEGLIGIBLE = 3e-4
_LOADING = 1e-5
_NOISE_DISCOUNT = 0.3
"""Rays leave most of the noise behind, so the weights need fear only part of it."""


class _Plan(NamedTuple):
    """A way to predict, and how it did on the newest snapshot from those before it."""

    error: float
    claimed: float
    gains: Floats
    """[time]: what each of the newest snapshots is multiplied by first."""


def predict(link: Link, history: Complex, noises: Floats, ahead: float) -> Estimate:
    """The channel `ahead` intervals after the newest of `history` [time, antenna, subcarrier], which it overwrites.

    `noises` is the noise's profile over delay, as in `noise.floor`: one value if it is white.
    """
    noise, loudest = float(noises.mean()), float(noises.max())
    held = Estimate(history[-1].reshape(link.shape).copy(), 0.5, noise, loudest)
    if len(history) == 1:
        return held
    change = max(mean_power(history[-1] - history[-2]) - 2 * noise, 0)
    size, places = scipy.fft.next_fast_len(link.span), link.places
    if link.span > link.subcarriers:
        history, tones = np.zeros((*history.shape[:2], size), np.complex64), history
        history[..., places] = tones
    delays = scipy.fft.ifft(history, size, norm="ortho", overwrite_x=True)
    # In these units, sums over bins are shares of the newest snapshot's power.
    covariances, antennas, noise_a_bin = _covariances(delays) / link.subcarriers, delays.shape[1], loudest / size
    if len(noises) > 1:
        # As if every delay had the most noise: weights are then right at the paths, and quiet delays get none anyway.
        covariances += noise_a_bin * np.eye(len(delays)) - _noise_in(covariances, noises / size)
    plan = _choose_plan(covariances, antennas, noise_a_bin)
    if plan.error > change + 0.1 * noise:
        return held._replace(missed=min(change * ahead**2, 0.5))

    count = len(plan.gains)
    weights, missed = _weights(_scaled(covariances, plan.gains), antennas, noise_a_bin, *doppler_grid(count, ahead))
    weights *= plan.gains[:, None]
    h = scipy.fft.fft(_weighted_sum(delays[-count:], weights.astype(np.complex64)), norm="ortho", overwrite_x=True)
    gains = (np.abs(weights) ** 2).sum(axis=0) + 1e-12
    return Estimate(
        np.ascontiguousarray(h[:, places]).reshape(link.shape),
        max(missed, plan.error / _PLAUSIBLE * min(ahead, 1))
        + max(plan.error - _PLAUSIBLE * plan.claimed, 0) * max(ahead, 1),
        float((noises * gains).mean()),
        float(np.average(noises * gains, weights=gains)),
    )


def _noise_in(covariances: Complex, noises: Floats) -> Complex:
    """[bin, time, time], as the bins that hold only noise show it: on a few tones it varies much between snapshots."""
    quiet = covariances.diagonal(axis1=1, axis2=2).real.mean(axis=1) < _ONLY_NOISE * noises
    is_telling = noises[quiet].sum() > noises.sum() / 4
    pattern = covariances[quiet].sum(axis=0) / noises[quiet].sum() if is_telling else np.eye(covariances.shape[1])
    return np.asarray(noises[:, None, None] * pattern)


def _choose_plan(covariances: Complex, antennas: int, noise: float) -> _Plan:
    """All the history as it is, if that tests well. Else the best of shorter ones, with gain steps undone or not."""
    count, best = covariances.shape[1], _Plan(np.inf, 0.0, np.ones(1))
    if count < 3:
        return _Plan(0.0, 0.0, np.ones(count))
    powers = np.maximum(covariances.diagonal(axis1=1, axis2=2).real.sum(axis=0) - noise * len(covariances), 1e-6)
    for length in sorted({count, max(3 * count // 4, 3), max(count // 2, 3), 3}, reverse=True):
        stepped = np.abs(np.diff(np.log(powers[-length:]))).max() > _GAIN_STEP
        for gains in [np.ones(length), np.sqrt(powers[-1] / powers[-length:])][: 1 + stepped]:
            plan = _backtest(_scaled(covariances, gains), antennas, noise, gains)
            best = plan if plan.error < 0.7 * best.error else best
        if best.error <= _PLAUSIBLE * best.claimed + _NEGLIGIBLE:
            break
    return best


def _scaled(covariances: Complex, gains: Floats) -> Complex:
    return np.ascontiguousarray(covariances[:, -len(gains) :, -len(gains) :] * np.outer(gains, gains))


def _backtest(covariances: Complex, antennas: int, noise: float, gains: Floats) -> _Plan:
    older = np.ascontiguousarray(covariances[:, :-1, :-1])
    weights, claimed = _weights(older, antennas, noise, *doppler_grid(len(gains) - 1, 1))
    misses = np.concatenate([weights, -np.ones((1, len(covariances)))])
    carried = noise * float((np.abs(misses) ** 2).sum())
    error = float(np.einsum("ab,bac,cb->", misses, covariances, misses.conj()).real) - carried
    # The noise that was taken off is itself uncertain.
    return _Plan(error, claimed + carried * (0.02 + (antennas * len(covariances)) ** -0.5), gains)


@kernel
def _covariances(delays: Complex) -> Complex:
    """[bin, time, time], averaged over the antennas of `delays` [time, antenna, bin]."""
    count, antennas, bins = delays.shape
    covariances, sums = np.empty((bins, count, count), np.complex128), np.empty(bins, np.complex128)
    for time in range(count):
        for other in range(time + 1):
            sums[:] = 0
            for antenna in range(antennas):
                a, b = delays[time, antenna], delays[other, antenna]
                for place in range(bins):
                    sums[place] += np.complex128(a[place]) * np.complex128(b[place]).conjugate()
            for place in range(bins):
                covariances[place, time, other] = sums[place] * (1 / antennas)
                covariances[place, other, time] = covariances[place, time, other].conjugate()
    return covariances


@kernel
def _weighted_sum(delays: Complex, weights: Complex) -> Complex:
    count, antennas, bins = delays.shape
    summed = np.zeros((antennas, bins), np.complex64)
    for antenna in range(antennas):
        for time in range(count):
            for place in range(bins):
                summed[antenna, place] += weights[time, place] * delays[time, antenna, place]
    return summed


@kernel
def _weights(covariances: Complex, antennas: int, noise: float, waves: Floats, later: Complex) -> tuple[Complex, float]:
    """Weights [time, bin], and the power that they miss, summed over bins."""
    bins, count, _ = covariances.shape
    weights, pooled = np.zeros((count, bins), np.complex128), np.empty((count, count), np.complex128)
    first, missed, whole = 0, 0.0, 0.0
    for place in range(bins):
        whole += covariances[place, count - 1, count - 1].real
    noise = max(noise, 1e-6 * whole / bins)
    while first < bins:
        pooled[:] = 0
        width, excess = 0, 0.0
        while first + width < bins and width < _WIDEST_GROUP and excess * antennas < _ENOUGH_EVIDENCE * noise:
            for time in range(count):
                excess += (covariances[first + width, time, time].real - noise) / count
                for other in range(count):
                    pooled[time, other] += covariances[first + width, time, other]
            width += 1
        if excess > max(_QUIET_SIGMAS * noise * np.sqrt(width / (antennas * count)), 1e-7 * whole):
            floor = max(width * noise, _LOADING * excess)
            powers = periodogram(pooled, waves)
            refine_spectrum(powers, pooled, floor, waves, _ITERATIONS)
            found, miss = wiener_weights(powers, _NOISE_DISCOUNT * floor, waves, later)
            missed += miss
            for time in range(count):
                weights[time, first : first + width] = found[time]
        first += width
    return weights, missed
