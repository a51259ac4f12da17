"""Simulated noise, as channel estimators and interferers leave it. The codec knows none of these by name."""

from collections.abc import Callable
from typing import Literal, get_args

import numpy as np
import scipy.fft
import scipy.ndimage

from tap_core.arrays import Complex, Floats
from tap_core.errors import TapError

NoiseKind = Literal[
    "white",
    "interpolated",
    "averaged",
    "truncated",
    "band_edges",
    "spurs",
    "interferer",
    "noisy_port",
    "neighbour",
    "shared",
]
Shape = tuple[int, ...]

_THERMAL_SHARE = 0.1
"""What stays white beside a spur, an interferer or a noisy port."""


def simulated_noise(kind: NoiseKind, shape: Shape, rng: np.random.Generator) -> Complex:
    """complex64 [..., rx, port, subcarrier] of unit mean power. Leading axes share where it sits, not its values."""
    if kind not in get_args(NoiseKind):
        raise TapError(f"the noise must be one of {', '.join(get_args(NoiseKind))}, not {kind!r}")
    noise = _KINDS[kind](_white(shape, rng), rng)
    return np.asarray(noise / np.sqrt(np.mean(abs(noise) ** 2)), np.complex64)


def _white(shape: Shape, rng: np.random.Generator) -> Complex:
    return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]


def _interpolated(noise: Complex, rng: np.random.Generator) -> Complex:
    """Pilots on every third tone, with straight lines between them."""
    noise[..., np.arange(noise.shape[-1]) % 3 > 0] = 0
    return np.asarray(scipy.ndimage.convolve1d(noise, [1, 2, 3, 2, 1], mode="constant"))


def _averaged(noise: Complex, rng: np.random.Generator) -> Complex:
    return np.asarray(scipy.ndimage.uniform_filter1d(noise, 5, mode="nearest"))


def _truncated(noise: Complex, rng: np.random.Generator) -> Complex:
    """An estimator that keeps the delays from −1/12 to 1/3 of the period."""
    delays = scipy.fft.fftfreq(noise.shape[-1])
    return np.asarray(scipy.fft.fft(noise * ((delays >= -1 / 12) & (delays < 1 / 3))))


def _band_edges(noise: Complex, rng: np.random.Generator) -> Complex:
    """A filter's droop of 12 dB, equalised."""
    return np.asarray(noise * 4 ** (np.linspace(-1, 1, noise.shape[-1]) ** 6))


def _on(where: Floats, noise: Complex) -> Complex:
    return np.asarray(noise * np.sqrt(_THERMAL_SHARE + (1 - _THERMAL_SHARE) * where / where.mean()))


def _spurs(noise: Complex, rng: np.random.Generator) -> Complex:
    return _on(1.0 * (rng.permutation(noise.shape[-1]) < 3), noise)


def _interferer(noise: Complex, rng: np.random.Generator) -> Complex:
    """On a fifth of the band."""
    tones = noise.shape[-1]
    return _on(np.roll(1.0 * (np.arange(tones) < tones / 5), rng.integers(4 * tones // 5)), noise)


def _noisy_port(noise: Complex, rng: np.random.Generator) -> Complex:
    return _on(1.0 * (rng.permutation(noise.shape[-2]) < 1)[:, None], noise)


def _neighbour(noise: Complex, rng: np.random.Generator) -> Complex:
    """Another cell's pilots, which differ from port to port and reach all UE antennas alike."""
    return _beside(noise, noise.shape[-2], rng)


def _shared(noise: Complex, rng: np.random.Generator) -> Complex:
    """One waveform that reaches every antenna, each with a phase of its own."""
    return _beside(noise, 1, rng)


def _beside(noise: Complex, waveforms: int, rng: np.random.Generator) -> Complex:
    *outer, rx, ports, tones = noise.shape
    waveform = _white((*outer, 1, waveforms, tones), rng) * np.exp(2j * np.pi * rng.random((rx, ports // waveforms, 1)))
    return np.asarray(np.sqrt(_THERMAL_SHARE) * noise + np.sqrt(1 - _THERMAL_SHARE) * waveform)


_KINDS: dict[str, Callable[[Complex, np.random.Generator], Complex]] = {
    "white": lambda noise, _: noise,
    "interpolated": _interpolated,
    "averaged": _averaged,
    "truncated": _truncated,
    "band_edges": _band_edges,
    "spurs": _spurs,
    "interferer": _interferer,
    "noisy_port": _noisy_port,
    "neighbour": _neighbour,
    "shared": _shared,
}
