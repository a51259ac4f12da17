"""Later snapshots from a window: at each delay, the weighted sum of the snapshots that best estimates them."""

from typing import NamedTuple

import numpy as np
import scipy.fft

from tap_core.arrays import Complex, Floats, Ints
from tap_core.history.covariance import covariances
from tap_core.history.doppler import LOADING, likeliest_spectra, wiener_weights
from tap_core.history.estimate import Estimate
from tap_core.link import Link
from tap_core.noise.over_delay import bin_count, place_index
from tap_core.simd.jit import kernel

_USUAL_GROUP, _ENOUGH_EVIDENCE = 4, 500
"""This many neighbouring delays share a Doppler spectrum, or fewer with that many times an antenna's noise."""
_WIDEST_GROUP, _FAINT = 32, 3e-4
"""So do up to this many that together hold under that share of the power."""
_FINE_TARGET, _FINE_FAINT = 0.008, 3e-5
"""Below this NMSE the second is the share, and spectra have twice as many Doppler shifts."""
_QUIET_SIGMAS, _ONLY_NOISE = 3, 1.6
_ITERATIONS, _FURTHER_ITERATIONS = 6, 5
"""For the spectra of the older snapshots, and then to take in the newest."""
_PLAUSIBLE = 3
"""A spectrum is fitted to the snapshots that it explains, so a test on another may miss this many times more."""
_GAIN_STEP = 0.1
_NEGLIGIBLE, _SUSPECT = 3e-4, 0.05
"""An error that exceeds its claim by the second may come of a change of channel, however plausible it is."""
_NOISE_DISCOUNT = 0.3
"""Rays leave most of the noise behind, so the weights need fear only part of it."""


class _Groups(NamedTuple):
    """Neighbouring delays that hold a signal. Powers are shares of the newest snapshot's."""

    of_bin: Ints
    """[bin]: its group, or −1."""
    covariances: Complex
    """[time, time, group]"""
    noises: Floats
    floors: Floats
    """The noises, raised to keep a strong group's model well conditioned."""
    unheard: float
    """What the other bins of the newest snapshot hold beyond noise."""
    samples: int
    is_fine: bool

    def scaled(self, gains: Floats) -> Complex:
        return np.asarray(self.covariances[-len(gains) :, -len(gains) :] * np.outer(gains, gains)[..., None])


class _Plan(NamedTuple):
    """A way to predict, and how it did on the newest snapshot from those before it."""

    error: float
    claimed: float
    gains: Floats
    """[time]: what each of the newest snapshots is multiplied by first."""
    spectra: Floats | None = None
    """None where two snapshots leave none to test on."""

    def expected(self, claimed: float, ahead: float) -> float:
        """The error of a prediction whose model claims this much. The test shows how far such claims hold."""
        unforeseen = max(self.error - _PLAUSIBLE * self.claimed, 0) * max(ahead, 1)
        distrust = _PLAUSIBLE if self.spectra is None else min(max(self.error / (self.claimed or 1), 1), _PLAUSIBLE)
        foreseen = claimed * distrust
        return max(foreseen, self.error / _PLAUSIBLE * min(ahead, 1)) + unforeseen


def predict(
    link: Link, history: Complex, power: float, noises: Floats, aheads: list[float], target: float
) -> list[Estimate]:
    """The channel at these many intervals after the newest of `history` [time, antenna, subcarrier], of this `power`.

    `noises` is the noise's profile over delay, as in `noise.floor`: one value if it is white. `target` is the NMSE
    that the estimates will be coded to, or 0.
    """
    noise, loudest, scale = float(noises.mean()), float(noises.max()), power**-0.5

    def held(change: float) -> list[Estimate]:
        h = history[-1].reshape(link.shape) * np.float32(scale)
        return [
            Estimate(h, min(change * ahead**2, 0.5) if change < np.inf else 0.5, noise, loudest) for ahead in aheads
        ]

    if len(history) == 1:
        return held(np.inf)
    size, tones = bin_count(link), place_index(link)
    delays = (np.empty if isinstance(tones, slice) else np.zeros)((*history.shape[:2], size), np.complex64)
    delays[..., tones], delays[..., link.span :] = history, 0
    delays = scipy.fft.ifft(delays, norm="ortho", overwrite_x=True)
    # In these units, sums over bins are shares of the newest snapshot's power.
    by_bin, noise_a_bin = covariances(delays, scale * link.subcarriers**-0.5, len(delays)), loudest / size
    last = by_bin[-2:, -2:].real.sum(axis=2, dtype=float)
    change = max(last[0, 0] + last[1, 1] - 2 * last[0, 1] - 2 * noise, 0)
    if len(noises) > 1:
        # As if every delay had the most noise: weights are then right at the paths, and quiet delays get none anyway.
        by_bin += noise_a_bin * np.eye(len(delays))[..., None] - _noise_in(by_bin, noises / size)
    is_fine = 0 < target < _FINE_TARGET
    grouped = _group(by_bin, delays.shape[1], noise_a_bin, _FINE_FAINT if is_fine else _FAINT)
    groups = _Groups(*grouped, delays[0].size, is_fine)
    plan = _choose_plan(groups)
    if plan.error > change + 0.1 * noise:
        return held(change)

    count, iterations = len(plan.gains), _FURTHER_ITERATIONS + _ITERATIONS * (plan.spectra is None)
    spectra = likeliest_spectra(groups.scaled(plan.gains), groups.floors, iterations, plan.spectra, groups.is_fine)
    estimates = []
    for ahead in aheads:
        found, misses = wiener_weights(spectra, _NOISE_DISCOUNT * groups.floors, count, ahead)
        weights = np.zeros((count, len(misses) + 1), np.complex64)
        weights[:, :-1] = found * plan.gains[:, None]
        gains = (weights.real**2 + weights.imag**2).sum(axis=0, dtype=float)[groups.of_bin] + 1e-12
        summed = _weighted_sum(delays[-count:], weights.take(groups.of_bin, axis=1), scale)
        h = np.ascontiguousarray(scipy.fft.fft(summed, norm="ortho", overwrite_x=True)[:, tones]).reshape(link.shape)
        missed, carried = plan.expected(float(misses.sum()), ahead), noises * gains
        estimates.append(Estimate(h, missed, float(carried.sum()) / size, float(carried @ gains / gains.sum())))
    return estimates


def _noise_in(by_bin: Complex, noises: Floats) -> Complex:
    """[time, time, bin], as the bins that hold only noise show it: on a few tones it varies much between snapshots."""
    quiet = by_bin.diagonal().real.mean(axis=1) < _ONLY_NOISE * noises
    is_telling = noises[quiet].sum() > noises.sum() / 4
    pattern = by_bin[..., quiet].sum(axis=2) / noises[quiet].sum() if is_telling else np.eye(len(by_bin))
    return np.asarray(pattern[..., None] * noises)


def _choose_plan(groups: _Groups) -> _Plan:
    """All the history as it is, if that tests well. Else the best of shorter ones, with gain steps undone or not."""
    count, best = len(groups.covariances), _Plan(np.inf, 0.0, np.ones(1))
    if count < 3:
        return _Plan(0.0, 0.0, np.ones(count))
    powers = np.maximum(groups.covariances.diagonal().real.sum(axis=0) - groups.noises.sum(), 1e-6)
    steps = np.abs(np.log(powers[1:] / powers[:-1]))
    for length in sorted({count, max(3 * count // 4, 3), max(count // 2, 3), 3}, reverse=True):
        stepped = steps[1 - length :].max() > _GAIN_STEP
        for gains in [np.ones(length), np.sqrt(powers[-1] / powers[-length:])][: 1 + stepped]:
            plan = _backtest(groups, gains)
            best = plan if plan.error < 0.7 * best.error else best
        if best.error <= min(_PLAUSIBLE * best.claimed + _NEGLIGIBLE, best.claimed + _SUSPECT):
            break
    return best


def _backtest(groups: _Groups, gains: Floats) -> _Plan:
    whole = groups.scaled(gains)
    spectra = likeliest_spectra(whole[:-1, :-1], groups.floors, _ITERATIONS, is_fine=groups.is_fine)
    weights, claimed = wiener_weights(spectra, _NOISE_DISCOUNT * groups.floors, len(gains) - 1, 1)
    left, carried = _tested(whole, weights, groups.noises)
    # The noise that was taken off is itself uncertain.
    doubt = carried * (0.02 + groups.samples**-0.5)
    return _Plan(left - carried + groups.unheard, float(claimed.sum()) + doubt, gains, spectra)


@kernel
def _tested(whole: Complex, weights: Complex, noises: Floats) -> tuple[float, float]:
    """The power that these weights of the older snapshots leave of the newest, and how much of that is noise."""
    left, carried = 0.0, 0.0
    for group in range(len(noises)):
        left, carried = left + whole[-1, -1, group].real, carried + noises[group]
        for time in range(len(weights)):
            weight, match = weights[time, group], -2 * whole[time, -1, group]
            for other in range(len(weights)):
                match += whole[time, other, group] * weights[other, group].conjugate()
            left += (weight * match).real
            carried += noises[group] * (weight.real**2 + weight.imag**2)
    return left, carried


@kernel
def _group(by_bin: Complex, antennas: int, noise: float, faint: float) -> tuple[Ints, Complex, Floats, Floats, float]:
    """The first five fields of `_Groups`, for bins that each have this much noise."""
    count, bins = len(by_bin), by_bin.shape[2]
    of_bin, noises, floors = np.empty(bins, np.int64), np.empty(bins), np.empty(bins)
    first, groups, whole, unheard = 0, 0, 0.0, 0.0
    for place in range(bins):
        whole += by_bin[-1, -1, place].real
    least = max(noise, 1e-6 * whole / bins)
    while first < bins:
        width, excess = 0, 0.0
        while first + width < bins and width < _WIDEST_GROUP:
            if excess > faint * whole and (width >= _USUAL_GROUP or excess * antennas > _ENOUGH_EVIDENCE * least):
                break
            for time in range(count):
                excess += (by_bin[time, time, first + width].real - least) / count
            width += 1
        is_heard = excess > max(_QUIET_SIGMAS * least * np.sqrt(width / (antennas * count)), 1e-7 * whole)
        for place in range(first, first + width):
            of_bin[place] = groups if is_heard else -1
            unheard += 0 if is_heard else by_bin[-1, -1, place].real - noise
        noises[groups], floors[groups] = width * noise, max(width * least, LOADING * excess)
        first, groups = first + width, groups + is_heard
    pooled = np.zeros((count, count, groups), np.complex128)
    for time in range(count):
        for other in range(count):
            for place in range(bins):
                if of_bin[place] >= 0:
                    pooled[time, other, of_bin[place]] += by_bin[time, other, place]
    return of_bin, pooled, noises[:groups], floors[:groups], unheard


@kernel
def _weighted_sum(delays: Complex, weights: Complex, scale: float) -> Complex:
    count, antennas, bins = delays.shape
    summed = np.zeros((antennas, bins), np.complex64)
    weights *= np.float32(scale)
    for antenna in range(antennas):
        for time in range(count):
            for place in range(bins):
                summed[antenna, place] += weights[time, place] * delays[time, antenna, place]
    return summed
