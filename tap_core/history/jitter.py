"""A radio gives each snapshot its own timing and phase. Where it does, older ones are brought into line."""

import math

import numpy as np
import scipy.fft

from tap_core.arrays import Complex
from tap_core.link import Link

_OVERSAMPLING, _POOLED_TONES = 4, 2
_LEAST_COHERENCE = 0.5
_TIMING_SHARE, _PHASE_SHARE = 1.0, 4.0
"""Jitter is believed if it explains this much of the change between snapshots, relative to what it leaves."""


def corrections(link: Link, by_tone: Complex, antennas: int, noise: float) -> Complex | None:
    """Factors [time, 1, subcarrier] that align a window with its newest snapshot; None if it has no jitter.

    `by_tone` are its `covariances` over these `antennas`, up to one lag. `noise` is in their unit, the newest's power.
    """
    if len(by_tone) < 2:
        return None
    powers = np.maximum(by_tone.diagonal().real.sum(axis=0) / link.subcarriers - noise, 1e-3)
    signal = float(np.sqrt(powers[1:] * powers[:-1]).sum())
    # Each snapshot times the conjugate of the one before, scaled so that all sum to 1 on a still channel.
    products = by_tone.diagonal(-1).T / np.float32(signal * link.subcarriers)
    by_chance = 3 * noise * len(products) / signal / math.sqrt(antennas * link.subcarriers) + 1e-6

    def left(coherence: float) -> float:
        return max(1 - coherence, 0) + by_chance

    matches, ramps = products.sum(axis=1), None
    # No ramp can give more than this. Summing neighbours first keeps noise from inflating it.
    utmost = float(np.abs(np.add.reduceat(products, np.arange(0, link.subcarriers, _POOLED_TONES), axis=1)).sum())
    coherence = float(np.abs(matches).sum())
    if utmost - coherence > _TIMING_SHARE * left(utmost):
        best = _best_ramps(link, products)
        shifted = (products * best).sum(axis=1)
        unshifted, coherence = coherence, float(np.abs(shifted).sum())
        if coherence - unshifted > _TIMING_SHARE * left(coherence):
            matches, ramps = shifted, best
    # A steady turn is Doppler, and is left for the prediction to carry on.
    phase = np.abs(matches).sum() - abs(matches.sum()) > _PHASE_SHARE * left(coherence)
    if coherence < _LEAST_COHERENCE or (ramps is None and not phase):
        return None
    steps = np.ones((len(by_tone), link.subcarriers), complex)
    steps[:-1] = (1 if ramps is None else ramps.conj()) * (np.exp(1j * np.angle(matches))[:, None] if phase else 1)
    return np.asarray(np.cumprod(steps[::-1], axis=0)[::-1, None], np.complex64)


def _best_ramps(link: Link, products: Complex) -> Complex:
    """[time, subcarrier]: the shift in delay under which each row's sum is largest."""
    size = scipy.fft.next_fast_len(_OVERSAMPLING * link.span)
    spread = np.zeros((len(products), size), np.complex64)
    spread[:, link.positions] = products
    sizes = np.abs(scipy.fft.ifft(spread, overwrite_x=True))
    peaks = sizes.argmax(axis=1)
    early, peak, late = (sizes[np.arange(len(sizes)), (peaks + offset) % size] for offset in (-1, 0, 1))
    shifts = (peaks + 0.5 * (late - early) / np.maximum(2 * peak - early - late, 1e-20)) / size
    return np.asarray(np.exp(2j * np.pi * np.outer(shifts, link.positions)))
