"""A first calibration, before any ray can be fitted: each port's delay, level and phase, and the antenna it feeds."""

from typing import NamedTuple

import numpy as np
import scipy.fft

from tap_core.arrays import Complex, Floats, Ints
from tap_core.calibration.wiring import find_wiring, ramps_between_panels
from tap_core.link import Link
from tap_core.simd.phasors import array_phasors

_OVERSAMPLING = 2
_PROFILED_UES = 32
_ALIGNMENTS, _DELAY_STEPS = 3, 16
"""Delays are found in this many passes, to this many steps a bin."""
_ONE_SITE = 0.9
"""Panels whose delay profiles all correlate this well with their mean stand together."""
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
    """From `channels` [ue, rx, port, subcarrier], each of unit power. Panels may stand apart, so each goes alone."""
    panel = link.replace(panels=1)
    delays = _port_delays(link, channels[:_PROFILED_UES])
    gains, antennas = [], []
    for ports in np.arange(link.ports).reshape(link.panels, -1):
        taps = _strongest_taps(panel, channels[:, :, ports[0] : ports[-1] + 1], delays[ports])
        levels = _port_levels(taps)
        wiring = find_wiring(panel, taps / np.where(levels > 0, levels, np.inf))
        gains.append(levels * wiring.phases)
        antennas.append(ports[wiring.antennas])
    start = Start(delays * link.period_s, np.concatenate(gains), np.concatenate(antennas))
    if link.panels > 1:
        taps = _strongest_taps(link, channels, delays) * start.gains.conj()
        start = start._replace(gains=start.gains * ramps_between_panels(link, taps, start.antennas))
    return start._replace(delays_s=start.delays_s * (start.gains != 0))


def delay_spectrum(link: Link, h: Complex) -> Complex:
    """[..., delay] over one period, tapered and oversampled."""
    grid = np.zeros((*h.shape[:-1], scipy.fft.next_fast_len(_OVERSAMPLING * link.span)), np.complex64)
    grid[..., link.places] = h * np.sin(np.pi * (link.places + 1) / (link.span + 1)).astype(np.float32)
    return np.asarray(scipy.fft.ifft(grid, overwrite_x=True))


def _port_delays(link: Link, channels: Complex) -> Floats:
    """[port], in periods: the shifts that align the power delay profiles within each panel, and then across them."""
    lags = scipy.fft.rfft(np.array([np.sum(np.abs(delay_spectrum(link, h)) ** 2, axis=0) for h in channels]))
    lags[..., 0] = 0
    panels = [_aligned(each) for each in np.split(lags, link.panels, axis=1)]
    across = _aligned(np.stack([panel.mean for panel in panels], axis=1))
    # Panels at different sites see different paths, and have no delay to be found between them.
    offsets = across.delays * (across.likeness.min() > _ONE_SITE)
    return np.concatenate([panel.delays + offset for panel, offset in zip(panels, offsets, strict=True)])


class _Alignment(NamedTuple):
    delays: Floats
    """[chain], in periods."""
    mean: Complex
    """[ue, lag]: of the aligned chains."""
    likeness: Floats
    """[chain]: its correlation with that mean."""


def _aligned(lags: Complex) -> _Alignment:
    """`lags` [ue, chain, lag] are the Fourier transforms of power delay profiles."""
    lags = lags / (np.linalg.norm(lags, axis=(1, 2), keepdims=True) + 1e-30)
    size, strengths = _DELAY_STEPS * lags.shape[-1], np.linalg.norm(lags, axis=(0, 2))
    # The mean profile is blurred until the chains are aligned, so one strong chain is the first reference.
    mean = lags[:, np.argsort(strengths)[3 * len(strengths) // 4]]
    for _ in range(_ALIGNMENTS):
        matches = scipy.fft.irfft(np.einsum("ucl,ul->cl", lags, mean.conj()), size) * size / 2
        likeness = matches.max(axis=1) / (strengths * np.linalg.norm(mean) + 1e-30)
        delays = (matches.argmax(axis=1) / size + 0.5) % 1 - 0.5
        delays -= np.median(delays)
        mean = np.einsum("ucl,cl->ul", lags, array_phasors(np.outer(delays, np.arange(lags.shape[-1]))))
    return _Alignment(delays, mean, likeness)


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
    power /= np.median(power[power >= _DEAD_POWER * power.mean()])
    return np.asarray(np.sqrt(power) * (power > _DEAD_POWER))
