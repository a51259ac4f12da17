"""The UE's side of the Doppler codebook, which the standard leaves open: a Wiener predictor for each delay.

A delay's snapshots are taken as a process with some Doppler spectrum p(ν) in white noise, the same at all antennas:
R = Σ p(ν)·a(ν)·a(ν)ᴴ + σ²·I, with a(ν)ₜ = exp(j2πνt). The spectrum is fitted by maximum likelihood.
"""

from functools import lru_cache

import numpy as np

from tap_core import Link
from tap_core.arrays import Complex, Floats
from tap_lab.baselines.codebooks.codebook import TINY

DOPPLERS_PER_SNAPSHOT = 16
ROUNDS = 30
LEAST_NOISE = 1e-7
"""Of the mean power. It keeps R invertible on exact channels."""


def predict(link: Link, window: Complex, aheads: Floats) -> Complex:
    """The channel [time, rx, port, subcarrier], without its noise, at each of `aheads` intervals after the newest."""
    if len(window) == 1:
        return np.repeat(window, len(aheads), axis=0)
    return _predict(link, np.asarray(window, np.complex64).tobytes(), tuple(aheads)).copy()


@lru_cache(maxsize=2)  # A sweep gives one window to each of a codebook's settings in turn.
def _predict(link: Link, window_bytes: bytes, aheads: tuple[float, ...]) -> Complex:
    window = np.frombuffer(window_bytes, np.complex64).reshape(-1, *link.shape)
    snapshots = len(window)
    # Twice as many delays as the band resolves, so that the transform does not join the band's two edges.
    padded = np.zeros((*window.shape[:-1], 2 * link.span), complex)
    padded[..., link.places] = window
    taps = np.fft.ifft(padded).reshape(snapshots, -1, padded.shape[-1]).transpose(2, 0, 1)
    sample = taps @ taps.conj().swapaxes(1, 2)
    sample /= np.trace(sample, axis1=1, axis2=2).real.mean() / snapshots + TINY

    dopplers = np.fft.fftfreq(DOPPLERS_PER_SNAPSHOT * snapshots)
    past, wanted = (np.exp(2j * np.pi * np.outer(times, dopplers)) for times in (np.arange(1 - snapshots, 1), aheads))
    spectrum, inverse = _fit(sample, past)
    predicted = (wanted * spectrum[:, None]) @ past.conj().T @ inverse @ taps
    return np.fft.fft(predicted.transpose(1, 2, 0))[..., link.places].reshape(len(aheads), *link.shape)


def _fit(sample: Complex, atoms: Complex) -> tuple[Floats, Complex]:
    """p [delay, doppler] and R⁻¹, for the covariances S [delay, time, time]. All delays share the noise.

    Each power is multiplied by aᴴR⁻¹SR⁻¹a / aᴴR⁻¹a, which is 1 where the likelihood is at its peak.
    """
    outer = (atoms[:, None] * atoms.conj()).reshape(-1, atoms.shape[1])

    def along_atoms(matrices: Complex) -> Floats:
        return np.asarray((matrices.reshape(len(matrices), -1) @ outer.conj()).real)

    spectrum, noise = along_atoms(sample) / atoms.size / len(atoms), 0.1
    for turn in range(ROUNDS + 1):
        inverse = np.linalg.inv((spectrum @ outer.T).reshape(sample.shape) + noise * np.eye(len(atoms)))
        if turn < ROUNDS:
            seen = inverse @ sample @ inverse
            spectrum *= np.maximum(along_atoms(seen), 0) / along_atoms(inverse)
            noise = max(noise * np.einsum("dtt", seen).real.sum() / np.einsum("dtt", inverse).real.sum(), LEAST_NOISE)
    return spectrum, inverse
