"""Turn a layer's eigenvectors so that its strongest beam points to broadside, on the first polarisation, in phase.

That takes a few bits, and spares the network from learning every channel once for each direction.
"""

from typing import NamedTuple, Self

import numpy as np
import scipy.fft

from tap_core.arrays import Complex, Ints

OVERSAMPLING = 2


def centre_bits(rows: int, cols: int) -> int:
    return (2 * OVERSAMPLING**2 * rows * cols - 1).bit_length()


class Centres(NamedTuple):
    """For vectors [layer, subband, pol, row, col]. The fields are each layer's side information."""

    pol: Ints
    up: Ints
    across: Ints

    @classmethod
    def of(cls, vectors: Complex) -> Self:
        beams = scipy.fft.fft2(vectors, OVERSAMPLING * np.array(vectors.shape[-2:]))
        power = np.sum(beams.real**2 + beams.imag**2, axis=1)
        up, across = np.unravel_index(power.sum(axis=1).reshape(len(power), -1).argmax(axis=1), power.shape[-2:])
        return cls(power[np.arange(len(power)), :, up, across].argmax(axis=1), up, across)

    def centre(self, vectors: Complex) -> Complex:
        turned = self._swapped(vectors * self._beams(vectors).conj())
        return np.asarray(turned * np.exp(-1j * np.angle(turned[:, :, :1].sum(axis=(3, 4), keepdims=True))))

    def restore(self, centred: Complex) -> Complex:
        """Up to each subband's phase, which does not matter."""
        return self._swapped(centred) * self._beams(centred)

    def _swapped(self, vectors: Complex) -> Complex:
        return np.where(self.pol.reshape(-1, 1, 1, 1, 1), vectors[:, :, ::-1], vectors)

    def _beams(self, vectors: Complex) -> Complex:
        rows, cols = vectors.shape[-2:]
        cycles = (
            np.outer(self.up, np.arange(rows) / rows)[..., None]
            + np.outer(self.across, np.arange(cols) / cols)[:, None]
        )
        return np.exp(2j * np.pi * cycles / OVERSAMPLING).astype(np.complex64)[:, None, None]
