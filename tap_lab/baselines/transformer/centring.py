"""Turn a layer's eigenvectors so that its strongest beam points to broadside, on the first polarisation.

That takes a few bits, and spares the network from learning every channel once for each direction.
"""

from typing import NamedTuple, Self

import numpy as np
import scipy.fft

from tap_core.arrays import Complex, Ints

OVERSAMPLING = 4
POWER_ITERATIONS = 4


def _beam_grid(shape: tuple[int, ...]) -> tuple[int, int]:
    rows, cols = (OVERSAMPLING * elements if elements > 1 else 1 for elements in shape[-2:])
    return rows, cols


def centre_bits(shape: tuple[int, ...]) -> int:
    rows, cols = _beam_grid(shape)
    return (2 * rows * cols - 1).bit_length()


class Centres(NamedTuple):
    """For vectors [layer, subband, pol, row, col]. The fields are each layer's side information."""

    pol: Ints
    up: Ints
    across: Ints

    @classmethod
    def of(cls, vectors: Complex) -> Self:
        beams = scipy.fft.fft2(vectors, _beam_grid(vectors.shape))
        power = np.sum(beams.real**2 + beams.imag**2, axis=1)
        up, across = np.unravel_index(power.sum(axis=1).reshape(len(power), -1).argmax(axis=1), power.shape[-2:])
        return cls(power[np.arange(len(power)), :, up, across].argmax(axis=1), up, across)

    def centre(self, vectors: Complex) -> Complex:
        return _in_phase(self._swapped(vectors * self._beams(vectors).conj()))

    def restore(self, centred: Complex) -> Complex:
        """Up to each subband's phase, which does not matter."""
        return self._swapped(centred) * self._beams(centred)

    def _swapped(self, vectors: Complex) -> Complex:
        return np.where(self.pol.reshape(-1, 1, 1, 1, 1), vectors[:, :, ::-1], vectors)

    def _beams(self, vectors: Complex) -> Complex:
        rows, cols = (
            np.arange(n) / beams for n, beams in zip(vectors.shape[-2:], _beam_grid(vectors.shape), strict=True)
        )
        cycles = np.outer(self.up, rows)[..., None] + np.outer(self.across, cols)[:, None]
        return np.exp(2j * np.pi * cycles).astype(np.complex64)[:, None, None]


def _in_phase(vectors: Complex) -> Complex:
    """Each subband in phase with the wideband eigenvector, which keeps delays few, and broadside real."""
    flat = vectors.reshape(*vectors.shape[:2], -1)
    broadside = vectors[:, :, 0].sum(axis=(2, 3))
    turns = broadside.conj()
    for _ in range(POWER_ITERATIONS):
        turns = np.matvec(flat.conj(), np.matvec(flat.mT, turns))
    turns = np.exp(1j * np.angle(turns))
    turns *= np.exp(-1j * np.angle(np.sum(turns * broadside, axis=1, keepdims=True)))
    return np.asarray(vectors * turns[..., None, None, None])
