"""A first calibration, before any ray can be fitted: each port's delay, level and phase, and the antenna it feeds."""

from typing import NamedTuple

import numpy as np
import scipy.fft

from tap_core.arrays import Complex, Floats, Ints
from tap_core.calibration.wiring import find_wiring
from tap_core.link import Link
from tap_core.simd.phasors import array_phasors

_OVERSAMPLING = 2
_PROFILED_UES = 32
_ALIGNMENTS = 3
_TAPS_A_UE, _MOST_TAPS = 3, 200
_TAP_WIDTH = 3
"""Bins on either side of a tap that its main lobe fills."""
_WEAKEST_TAP = 0.05
"""Of the UE's strongest, in power."""
_DEAD_POWER = 0.03
"""Of the median port's."""


class Start(NamedTuple):
    delays_s: Floats
    """[port]"""
    gains: Complex
    """[port], at the link's centre."""
    antennas: Ints
    """[port]: the antenna that it feeds."""


def first_guess(link: Link, channels: Complex) -> Start:
    """From `channels` [ue, rx, port, subcarrier], each of unit power."""
    delays = _port_delays(link, channels[:_PROFILED_UES])
    taps = _strongest_taps(link, channels, delays)
    levels = _port_levels(taps)
    _, phases, antennas = find_wiring(link, taps / np.where(levels > 0, levels, np.inf))
    return Start(delays * link.period_s * (levels > 0), levels * phases, antennas)


def delay_spectrum(link: Link, h: Complex) -> Complex:
    """[..., delay] over one period, tapered and oversampled."""
    grid = np.zeros((*h.shape[:-1], scipy.fft.next_fast_len(_OVERSAMPLING * link.span)), np.complex64)
    grid[..., link.places] = h * np.sin(np.pi * (link.places + 1) / (link.span + 1)).astype(np.float32)
    return np.asarray(scipy.fft.ifft(grid, overwrite_x=True))


def _port_delays(link: Link, channels: Complex) -> Floats:
    """[port], in periods: the shifts that best align each port's power delay profiles with the other ports'."""
    profiles = np.array([np.sum(np.abs(delay_spectrum(link, h)) ** 2, axis=0) for h in channels])
    lags = scipy.fft.rfft(profiles)
    lags[..., 0] = 0
    lags /= np.linalg.norm(lags, axis=(1, 2), keepdims=True)
    size = 8 * profiles.shape[-1]
    # The mean profile is blurred until the ports are aligned, so one strong port is the first reference.
    reference = lags[:, np.argsort(np.linalg.norm(lags, axis=(0, 2)))[3 * link.ports // 4]]
    for _ in range(_ALIGNMENTS):
        matches = scipy.fft.irfft(np.einsum("upl,ul->pl", lags, reference.conj()), size)
        delays = (matches.argmax(axis=1) / size + 0.5) % 1 - 0.5
        delays -= np.median(delays)
        reference = np.einsum("upl,pl->ul", lags, array_phasors(np.outer(delays, np.arange(lags.shape[-1]))))
    return np.asarray(delays)


def _strongest_taps(link: Link, channels: Complex, delays: Floats) -> Complex:
    """[tap, port]: the patterns over the ports at the UEs' strongest delays, each of unit power."""
    aligning, reach = array_phasors(np.outer(delays, link.positions)), _TAP_WIDTH * _OVERSAMPLING
    ranks: list[list[Complex]] = [[] for _ in range(_TAPS_A_UE)]
    for h in channels:
        spectrum = delay_spectrum(link, h * aligning)
        profile = np.sum(np.abs(spectrum) ** 2, axis=(0, 1))
        floor = _WEAKEST_TAP * profile.max() + 2 * np.median(profile)
        for taps in ranks:
            peak = int(profile.argmax())
            taps.append(np.linalg.svd(spectrum[..., peak], full_matrices=False)[2][0] * link.ports**0.5)
            profile[np.arange(peak - reach, peak + reach + 1) % len(profile)] = 0
            if profile.max() <= floor:
                break
    return np.array([tap for taps in ranks for tap in taps][:_MOST_TAPS])


def _port_levels(taps: Complex) -> Floats:
    """[port]: rms gains, with a median of 1; 0 for a dead port."""
    power = np.mean(np.abs(taps) ** 2, axis=0)
    power /= np.median(power[power > _DEAD_POWER * power.mean()])
    return np.asarray(np.sqrt(power) * (power > _DEAD_POWER))
