"""A radio gives each snapshot its own timing and phase. Where it does, older ones are brought into line."""

import numpy as np
import scipy.fft

from tap_core.arrays import Complex
from tap_core.link import Link
from tap_core.simd.jit import kernel
from tap_core.simd.power import mean_powers

_OVERSAMPLING = 4
_LEAST_COHERENCE = 0.5
_TIMING_SHARE, _PHASE_SHARE = 1.0, 4.0
"""Jitter is believed if it explains this much of the change between snapshots, relative to what it leaves."""


def aligned(link: Link, window: Complex, power: float, noise: float) -> Complex:
    """A copy of the window as [time, antenna, subcarrier], divided by √power, in line with its newest snapshot."""
    scaled = window.reshape(len(window), -1, link.subcarriers) * np.float32(power**-0.5)
    if len(window) > 1 and (factors := _corrections(link, scaled, noise)) is not None:
        scaled *= factors
    return scaled


def _corrections(link: Link, window: Complex, noise: float) -> Complex | None:
    """Factors [time, 1, subcarrier] that align the window with its newest snapshot; None if it has no jitter.

    The newest snapshot has unit mean power, of which `noise` is noise.
    """
    products = _products(window)
    size = scipy.fft.next_fast_len(_OVERSAMPLING * link.span)
    spread = np.zeros((len(products), size), np.complex64)
    spread[:, link.positions] = products
    sizes = np.abs(scipy.fft.ifft(spread, overwrite_x=True))
    peaks = sizes.argmax(axis=1)
    early, peak, late = (sizes[np.arange(len(sizes)), (peaks + offset) % size] for offset in (-1, 0, 1))
    shifts = (peaks + 0.5 * (late - early) / np.maximum(2 * peak - early - late, 1e-20)) / size
    ramps = np.exp(2j * np.pi * np.outer(shifts, link.positions))

    powers = np.maximum(mean_powers(window) - noise, 1e-3)
    signal = np.sqrt(powers[1:] * powers[:-1]).mean()
    matches, unshifted = (products * ramps).mean(axis=1) / signal, products.mean(axis=1) / signal
    coherence = np.abs(matches).mean()
    left = max(1 - coherence, 0) + 3 * noise / signal / np.sqrt(window[0].size) + 1e-6
    timing = coherence - np.abs(unshifted).mean() > _TIMING_SHARE * left
    matches = matches if timing else unshifted
    # A steady turn is Doppler, and is left for the prediction to carry on.
    phase = np.abs(matches).mean() - np.abs(matches.mean()) > _PHASE_SHARE * left
    if coherence < _LEAST_COHERENCE or not (timing or phase):
        return None
    steps = np.ones((len(window), link.subcarriers), complex)
    steps[:-1] = (ramps.conj() if timing else 1) * (np.exp(1j * np.angle(matches))[:, None] if phase else 1)
    return np.asarray(np.cumprod(steps[::-1], axis=0)[::-1, None], np.complex64)


@kernel
def _products(window: Complex) -> Complex:
    """[time, subcarrier]: each snapshot times the conjugate of the one before, averaged over the antennas."""
    count, antennas, tones = window.shape
    products = np.zeros((count - 1, tones), np.complex64)
    for time in range(count - 1):
        for antenna in range(antennas):
            later, earlier, sums = window[time + 1, antenna], window[time, antenna], products[time]
            for tone in range(tones):
                sums[tone] += later[tone] * earlier[tone].conjugate() * np.float32(1 / antennas)
    return products
