"""Effective channels: the rows Qᴴ·H that a UE gets with an orthonormal combiner Q on each subcarrier."""

from collections.abc import Iterator

import numpy as np

from tap_core.arrays import Complex, Floats
from tap_core.link import Link
from tap_core.precoding.eigenbeams import eigenbeams
from tap_core.precoding.kernels import diagonalise, gram_matrices
from tap_core.simd.jit import kernel

EVENNESS = 0.5
"""Received power weighs subcarriers by their gain, and SGCS weighs them alike. This is SGCS's share of the aim."""
_STRONGEST_PULL = 1.5
_MOST_POWER_STEPS = 64


class Beams:
    """The best beams of one channel h [rx, port, subcarrier], and rows that lead to them."""

    def __init__(self, h: Complex, layers: int) -> None:
        self.h, self.layers = h, layers
        gram = gram_matrices(h)
        self._wideband = np.linalg.eigh(gram.sum(axis=2))[1].conj().T[::-1]
        diagonalise(gram)
        self.layer_gains: Floats = np.maximum(gram.diagonal().real.T[:layers], 1e-12)
        """[layer, subcarrier]"""
        self.gains: Floats = self.layer_gains.sum(axis=0)
        """[subcarrier]: the power that perfect beams gather."""
        self._worth = (1 - EVENNESS) * self.gains / self.gains.mean() + EVENNESS

    def starts(self) -> Iterator[Complex]:
        """Rows to code first: from the best wideband combiner, from wideband beams, and from the next combiner."""
        yield self._evened(combine(self._everywhere(self._wideband), self.h))
        yield self._evened(self._everywhere(eigenbeams(self.h[None], None, self.layers).beams[0, ..., 0].conj()))
        if len(self.h) > self.layers:
            yield self._evened(combine(self._everywhere(self._wideband[1:]), self.h))

    def plane_wave(self, link: Link) -> Complex:
        """Rows that the smallest report can hold: the strongest DFT beam on one polarisation, and no other layer."""
        spectrum = np.fft.fft2(self.h.reshape(len(self.h), -1, link.rows, link.cols, self.h.shape[-1]), axes=(2, 3))
        powers = (np.abs(spectrum) ** 2).sum(axis=(0, 4))
        rows = np.zeros((self.layers, *self.h.shape[1:]), np.complex64)
        rows[0] = np.fft.ifft2(powers == powers.max()).reshape(-1, 1)
        return rows

    def nearest_rows(self, rows: Complex, target: float) -> Complex:
        """What to code next: `rows`, pulled towards the channel on each subcarrier by as much as the beams gain there.

        The combiners themselves lose at most a third of `target`, if there is one.
        """
        wanted = self._matched(rows)
        for _ in range(_MOST_POWER_STEPS if target else 0):
            if row_power(wanted).sum() >= (1 - target / 3) * self.gains.sum():
                break
            wanted = self._matched(wanted)
        lengths = row_power(rows)
        lengths += 1e-3 * lengths.mean() + 1e-30
        pull = self._worth / lengths
        pull = np.minimum(pull * np.exp(-np.log(pull).mean()), _STRONGEST_PULL)
        stretch = np.sqrt(lengths / (row_power(wanted) + 1e-12))
        return np.asarray(rows * (1 - pull).astype(np.float32) + wanted * (pull * stretch).astype(np.float32))

    def whole_near(self, rows: Complex) -> Complex:
        """The whole channel, with the scale of `rows` and their phase on each subcarrier. Its beams stay the same."""
        products = cross(rows, self.h).trace()
        size = np.abs(products).sum() / row_power(self.h).sum()
        return np.asarray(self.h * (size * np.exp(1j * np.angle(products))).astype(np.complex64))

    def _everywhere(self, matrix: Complex) -> Complex:
        return np.repeat(matrix[: self.layers, :, None].astype(np.complex64), self.h.shape[-1], axis=2)

    def _evened(self, rows: Complex) -> Complex:
        wanted = self._matched(rows)
        return np.asarray(wanted * ((row_power(wanted) + 1e-12) ** (-EVENNESS / 2)).astype(np.float32))

    def _matched(self, rows: Complex) -> Complex:
        """Qᴴ·H nearest to `rows`: Qᴴ is the orthonormal factor of rows·Hᴴ."""
        products = cross(rows, self.h)
        gram = gram_matrices(products)
        turn = diagonalise(gram).astype(np.complex64)
        squares = gram.diagonal().real.T
        scales = ((np.maximum(squares, 0) + 1e-10 * squares[0] + 1e-30) ** -0.5).astype(np.float32)
        whitened = combine(turn, products) * scales[:, None]
        return combine(combine(np.ascontiguousarray(turn.conj().swapaxes(0, 1)), whitened), self.h)


@kernel
def cross(rows: Complex, h: Complex) -> Complex:
    """rows·Hᴴ [row, rx, subcarrier]."""
    products = np.zeros((len(rows), len(h), h.shape[2]), np.complex64)
    for row, antenna, port in np.ndindex(len(rows), len(h), h.shape[1]):
        for tone in range(h.shape[2]):
            products[row, antenna, tone] += rows[row, port, tone] * h[antenna, port, tone].conjugate()
    return products


@kernel
def combine(weights: Complex, h: Complex) -> Complex:
    """weights·H [row, port, subcarrier]."""
    rows = np.zeros((len(weights), h.shape[1], h.shape[2]), np.complex64)
    for row, port, antenna in np.ndindex(len(weights), h.shape[1], len(h)):
        for tone in range(h.shape[2]):
            rows[row, port, tone] += weights[row, antenna, tone] * h[antenna, port, tone]
    return rows


@kernel
def row_power(rows: Complex) -> Floats:
    """Σ|rows|² [subcarrier]."""
    power = np.zeros(rows.shape[2])
    for row, port in np.ndindex(rows.shape[:2]):
        for tone in range(rows.shape[2]):
            power[tone] += rows[row, port, tone].real ** 2 + rows[row, port, tone].imag ** 2
    return power
