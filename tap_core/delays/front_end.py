"""What DelayNet sees of a window: a few numbers for each delay bin that holds power, whatever the array or the grid.

1. Fold: the antennas are added, with fixed scrambled phases, into a few beams. Every path keeps about its share of the
   power, and the work no longer grows with the array. Older snapshots are averaged into beams of their own.
2. A Hamming-windowed IFFT takes each beam to the delay domain.
3. Align: the strongest bins are kept, in circular order with the strongest in the middle, so time of flight drops out.
4. Each bin is described by the covariance R of its neighbours, averaged over the beams. Power alone would hide paths
   that share a main lobe; R⁻¹ shows them.

`tap_lab.delaynet.front_end` is the batched PyTorch form of the same steps.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy.fft

from tap_core.arrays import Complex, Floats, Ints
from tap_core.link import Link
from tap_core.simd.jit import allocating, kernel

BEAMS, PAST_BEAMS = 12, 6
MAX_PAST = 7
NEIGHBOURS = 8
OWN = NEIGHBOURS // 2 - 1  # a bin's place among its neighbours
FINE = 8  # heatmap samples in a bin
LAGS = 4
LOADING = 1e-6  # on R's diagonal, as a share of its trace
FLOOR = 1e-9  # the same, as a share of the strongest bin's power
# With s a path's response over the neighbours and ṡ its slope, a bin's statistics are: sᵀR⁻¹s, sᵀR⁻¹ṡ and ṡᵀR⁻¹ṡ at
# each fine position; its products with itself and the next bins; the past's power, and its product with the present.
STATISTICS = 3 * FINE + LAGS + 2


class Plan(NamedTuple):
    """What the front end works out once for a link."""

    bins: int
    positions: Ints  # [subcarrier], in the IFFT's input
    taper: Floats  # [subcarrier]
    scrambling: Complex  # [antenna]; antenna a joins beam a % BEAMS
    centring: Complex  # [neighbour]: moves the phase reference to mid-band, where a path's response is real
    responses: Floats  # [neighbour, (s, ṡ) × fine]


@lru_cache(maxsize=64)
def plan(link: Link) -> Plan:
    positions = link.places
    bins = scipy.fft.next_fast_len(link.span)
    taper = np.hamming(link.span)[positions]
    taper /= taper.sum()
    centre = taper @ positions
    radians_per_bin = 2 * np.pi * (positions - centre) / bins
    neighbours = np.arange(NEIGHBOURS) - OWN
    phases = np.multiply.outer(neighbours[:, None] - (np.arange(FINE) + 0.5) / FINE, radians_per_bin)
    responses = np.hstack([np.cos(phases) @ taper, np.sin(phases) @ (taper * radians_per_bin) / FINE])
    # A cubic phase follows no plane wave, so the fold favours no direction.
    scrambling = np.exp(1j * np.sqrt(2) * np.arange(link.rx * link.ports) ** 3)
    return Plan(
        bins,
        positions,
        taper.astype(np.float32),
        scrambling.astype(np.complex64),
        np.exp(-2j * np.pi * centre * neighbours / bins).astype(np.complex64),
        responses,
    )


def bins_kept(bins: int, count: int) -> int:
    """Enough bins for `count` delays."""
    return min(bins, 48 + 2 * count)


def describe(window: Complex, link: Link, count: int) -> tuple[Floats, Ints]:
    """The statistics [statistic, bin] of the bins kept, and which bins those are."""
    grid = plan(link)
    recent = np.ascontiguousarray(window[-1 - MAX_PAST :], np.complex64)
    beams = _fold(recent.reshape(len(recent), -1, link.subcarriers), grid.scrambling)
    profiles = scipy.fft.ifft(_taper(beams, grid.taper, grid.positions, grid.bins), norm="forward", overwrite_x=True)
    kept, peak = _align(profiles, bins_kept(grid.bins, count))
    return _statistics(profiles, kept, peak, grid.centring, grid.responses), kept


@kernel
def _fold(window: Complex, scrambling: Complex) -> Complex:
    """The newest snapshot's beams, then the past's: the mean of the older ones, each scaled to fit the newest."""
    snapshots, _, subcarriers = window.shape
    beams = np.zeros((BEAMS + PAST_BEAMS * (snapshots > 1), subcarriers), np.complex64)
    _fold_snapshot(window[-1], scrambling, beams[:BEAMS])
    newest, past = beams[:PAST_BEAMS].reshape(-1), beams[BEAMS:].reshape(-1)
    older = np.empty_like(past)
    for time in range(snapshots - 1):
        older[:] = 0
        _fold_snapshot(window[time], scrambling, older.reshape(PAST_BEAMS, subcarriers))
        overlap, energy = 0j, 0.0
        for n in range(len(older)):
            value = np.complex128(older[n])
            overlap += newest[n] * value.conjugate()
            energy += value.real**2 + value.imag**2
        if abs(overlap) < 1e30 * energy:  # false for an empty or a broken snapshot
            weight = np.complex64(overlap / (energy * (snapshots - 1)))
            for n in range(len(older)):
                past[n] += weight * older[n]
    return beams


@allocating
def _fold_snapshot(snapshot: Complex, scrambling: Complex, beams: Complex) -> None:
    for beam in range(len(beams)):
        for antenna in range(beam, len(snapshot), BEAMS):
            phase, source, target = scrambling[antenna], snapshot[antenna], beams[beam]
            for n in range(len(source)):
                target[n] += phase * source[n]


@kernel
def _taper(beams: Complex, taper: Floats, positions: Ints, bins: int) -> Complex:
    """The IFFT's input, scaled so that float32 can square its output."""
    energy = 0.0
    for part in beams[:BEAMS].reshape(-1).view(np.float32):
        energy += np.float64(part) ** 2
    scale = np.sqrt(beams.shape[1] / energy) if energy > 0 else 0.0
    weights = (taper * min(scale, 1e38)).astype(np.float32)
    spectra = np.zeros((len(beams), bins), np.complex64)
    for beam in range(len(beams)):
        for n in range(len(positions)):
            spectra[beam, positions[n]] = complex(beams[beam, n].real * weights[n], beams[beam, n].imag * weights[n])
    return spectra


@kernel
def _align(profiles: Complex, count: int) -> tuple[Ints, float]:
    """The `count` bins with the most power at their two ends, and the most that any has."""
    bins = profiles.shape[1]
    power = np.zeros(bins + 1, np.float32)
    for profile in profiles[:BEAMS]:
        for d in range(bins):
            power[d] += profile[d].real ** 2 + profile[d].imag ** 2
    power[bins] = power[0]
    pairs = power[:-1] + power[1:]
    strongest = int(np.argmax(pairs))
    threshold = np.partition(pairs, bins - count)[bins - count]
    ties = count - np.sum(pairs > threshold)
    kept = np.zeros(count, np.int64)
    filled = 0
    for step in range(bins):
        d = (strongest - bins // 2 + step) % bins
        if pairs[d] > threshold or (pairs[d] == threshold and ties > 0):
            ties -= pairs[d] == threshold
            kept[filled] = d
            filled += 1
    return kept, max(float(pairs[strongest]), 1e-30)


@kernel
def _statistics(profiles: Complex, kept: Ints, peak: float, centring: Complex, responses: Floats) -> Floats:
    statistics = np.zeros((STATISTICS, len(kept)), np.float32)
    local = np.empty((NEIGHBOURS, 2 * BEAMS))
    covariance = np.empty((NEIGHBOURS, NEIGHBOURS))
    whitened = np.empty_like(responses)
    for column, d in enumerate(kept):
        for i in range(NEIGHBOURS):
            neighbour = (d + i - OWN) % profiles.shape[1]
            for beam in range(BEAMS):
                value = profiles[beam, neighbour] * centring[i]
                local[i, 2 * beam], local[i, 2 * beam + 1] = value.real, value.imag
            for j in range(i + 1):
                product = 0.0
                for part in range(2 * BEAMS):
                    product += local[i, part] * local[j, part]
                covariance[i, j] = product / peak
        for lag in range(LAGS):
            statistics[3 * FINE + lag, column] = covariance[OWN + lag, OWN]
        for beam in range(len(profiles) - BEAMS):
            past = profiles[BEAMS + beam, d]
            statistics[-2, column] += (past * past.conjugate()).real / peak
            statistics[-1, column] += (past * profiles[beam, d].conjugate()).real / peak
        _whiten(covariance, responses, whitened)
        for fine in range(FINE):
            level = cross = slope = 0.0
            for i in range(NEIGHBOURS):
                level += whitened[i, fine] ** 2
                cross += whitened[i, fine] * whitened[i, FINE + fine]
                slope += whitened[i, FINE + fine] ** 2
            statistics[fine, column], statistics[FINE + fine, column] = level, cross
            statistics[2 * FINE + fine, column] = slope
    return statistics


@allocating
def _whiten(covariance: Floats, responses: Floats, whitened: Floats) -> None:
    """whitened = C⁻¹·responses, where C·Cᵀ is the loaded covariance. C, its diagonal inverted, overwrites it."""
    loading = LOADING * np.trace(covariance) + FLOOR
    factor = covariance
    for i in range(NEIGHBOURS):
        for j in range(i + 1):
            rest = covariance[i, j]
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            factor[i, j] = rest * factor[j, j] if j < i else 1 / np.sqrt(rest + loading)
        for column in range(2 * FINE):
            whitened[i, column] = responses[i, column]
        for j in range(i):
            for column in range(2 * FINE):
                whitened[i, column] -= factor[i, j] * whitened[j, column]
        for column in range(2 * FINE):
            whitened[i, column] *= factor[i, i]
