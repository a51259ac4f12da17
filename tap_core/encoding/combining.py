"""Effective channels: the rows Qᴴ·H that a UE gets with an orthonormal combiner Q on each subcarrier."""

from collections.abc import Iterator

import numpy as np

from tap_core.arrays import Complex, Floats
from tap_core.encoding import tiles
from tap_core.encoding.tiles import EXACT, LANES
from tap_core.link import Link
from tap_core.precoding.eigenbeams import eigenbeams
from tap_core.simd.jit import inline, kernel
from tap_core.simd.lanes import WIDTH, total

_STRONGEST_PULL = 1.5
_MOST_POWER_STEPS = 64


class Beams:
    """The best beams of one channel h [rx, port, subcarrier], and rows that lead to them."""

    def __init__(self, h: Complex, layers: int, width: int = 1) -> None:
        """`width` subcarriers make a subband."""
        self.h, self.layers, self.width = h, layers, width
        self.tiles, self.tile_gains, gains, self._gram = _eigenrows(h, width)
        """[tile, rx, port, lanes]: the channel under its best combiners; and the powers of those rows."""
        self.layer_gains: Floats = gains[:layers]
        """[layer, subcarrier]"""
        self.gains: Floats = self.layer_gains.sum(axis=0)
        """[subcarrier]: the power that perfect beams gather."""

    def starts(self) -> Iterator[Complex]:
        """Rows to code first: from the best wideband combiner, from wideband beams, and from the next combiner."""
        combiners = np.linalg.eigh(self._gram)[1].conj().T[::-1].astype(np.complex64)
        yield self._evened(self._combined(combiners))
        wideband = eigenbeams(self.h[None], None, self.layers).beams[0].conj()
        yield self._evened(np.repeat(wideband, self.h.shape[-1], axis=2))
        if len(self.h) > self.layers:
            yield self._evened(self._combined(combiners[1:]))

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
        wanted = _matched(rows, self.tiles, self.width, False)
        for _ in range(_MOST_POWER_STEPS if target else 0):
            if _row_power(wanted).sum() >= (1 - target / 3) * self.gains.sum():
                break
            wanted = _matched(wanted, self.tiles, self.width, False)
        lengths = _row_power(rows)
        lengths += 1e-3 * lengths.mean() + 1e-30
        pull = (self.gains / self.gains.mean() + 1) / lengths
        pull = np.minimum(pull * np.exp(-np.log(pull).mean()), _STRONGEST_PULL)
        stretch = np.sqrt(lengths / (_row_power(wanted) + 1e-12))
        return np.asarray(rows * (1 - pull).astype(np.float32) + wanted * (pull * stretch).astype(np.float32))

    def whole_near(self, rows: Complex) -> Complex:
        """The whole channel, with the scale of `rows` and their phase on each subcarrier. Its beams stay the same."""
        products = (rows * self.h.conj()).sum(axis=(0, 1))
        size = np.abs(products).sum() / np.vdot(self.h, self.h).real
        return np.asarray(self.h * (size * np.exp(1j * np.angle(products))).astype(np.complex64))

    def _combined(self, combiners: Complex) -> Complex:
        return (combiners[: self.layers] @ self.h.reshape(len(self.h), -1)).reshape(-1, *self.h.shape[1:])

    def _evened(self, rows: Complex) -> Complex:
        return _matched(rows, self.tiles, self.width, True)


@inline
def evening(power: float | np.float32) -> float:
    """The factor on a subcarrier's power that lies halfway between two aims.

    Received power weighs subcarriers by their gain, and SGCS weighs them alike.
    """
    return float(1 / np.sqrt(power))


def _row_power(rows: Complex) -> Floats:
    """Σ|rows|² [subcarrier]."""
    parts = rows.reshape(-1, rows.shape[-1]).view(np.float32)
    squares = np.einsum("ak,ak->k", parts, parts).astype(float)
    return np.asarray(squares[::2] + squares[1::2])


@kernel
def _eigenrows(h: Complex, width: int) -> tuple[Floats, Floats, Floats, Complex]:
    """Σ·Vᴴ of each subcarrier as tiles, Σ² as [tile, rx, lane] and as [rx, subcarrier], and the band's H·Hᴴ."""
    rx, ports, tones = h.shape
    count, work = tiles.tile_count(tones, width), np.empty((2, LANES), np.float32)
    rows, gains = np.empty((count, rx, ports, LANES), np.float32), np.empty((count, rx, WIDTH), np.float32)
    by_tone, gram = np.empty((rx, tones)), np.zeros((rx, rx), np.complex128)
    for index in range(count):
        tile = rows[index]
        tiles.gather(h, width, index, tile)
        for i in range(rx):
            for j in range(i + 1):  # `eigh` reads no more
                gram[i, j] += total(tiles.dot(tile[i], tile[j]))
        tiles.orthogonalise(tile, rx, EXACT, gains[index], work)
        first, lanes = tiles.tones_of(index, width, tones)
        for row in range(rx):
            for lane in range(lanes):
                by_tone[row, first + lane * width] = max(gains[index, row, lane], 1e-12)
    return rows, gains, by_tone, gram


@kernel
def _matched(rows: Complex, h: Floats, width: int, evened: bool) -> Complex:
    """Qᴴ·H nearest to `rows`, `evened` or as it is. Qᴴ is U·Vᴴ, where rows·Hᴴ = U·Σ·Vᴴ."""
    (layers, ports, _), rx, matched = rows.shape, h.shape[1], np.empty_like(rows)
    tile, left = np.empty((layers, ports, LANES), np.float32), np.empty((layers, layers, LANES), np.float32)
    products, right = np.empty((layers, rx, LANES), np.float32), np.empty((layers, rx, LANES), np.float32)
    gains, factors = np.empty((layers, WIDTH), np.float32), np.empty((layers, WIDTH), np.float32)
    work = np.empty((2, LANES), np.float32)
    for index in range(len(h)):
        tiles.gather(rows, width, index, tile)
        tiles.cross(tile, h[index], products)
        tiles.copy(products, right)
        tiles.orthogonalise(right, layers, EXACT, gains, work)
        for layer in range(layers):
            for lane in range(WIDTH):
                factors[layer, lane] = 1 / np.sqrt(gains[layer, lane] + 1e-10 * gains[0, lane] + 1e-30)
        tiles.scale(right, factors, right)
        tiles.cross(products, right, left)
        tiles.scale(right, factors, right)
        tiles.clear(products)
        tiles.add_product(left, right, products)
        tiles.clear(tile)
        tiles.add_product(products, h[index], tile)
        if evened:
            tiles.powers_of(tile, gains)
            for lane in range(WIDTH):
                power = np.float32(1e-12)
                for layer in range(layers):
                    power += gains[layer, lane]
                for layer in range(layers):
                    factors[layer, lane] = np.sqrt(evening(power))
            tiles.scale(tile, factors, tile)
        tiles.scatter(tile, width, index, matched)
    return matched
