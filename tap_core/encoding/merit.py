"""How good the beams of some rows are.

The merit is the mean of two shares: the power that the beams gather on each subcarrier, and their SGCS on subbands.
"""

import math
from typing import NamedTuple

import numpy as np

from tap_core.arrays import Complex, Floats
from tap_core.encoding import tiles
from tap_core.encoding.combining import Beams
from tap_core.encoding.tiles import EXACT, LANES, ROUGH
from tap_core.link import Link
from tap_core.precoding.eigenbeams import eigenbeams
from tap_core.simd.jit import kernel
from tap_core.simd.lanes import WIDTH, real_product, store, total

SGCS_SHARE = 0.5
_SUBBAND_HZ, _WIDEST_SUBBAND = 720e3, 4
"""5G's narrowest subband is four resource blocks. On finer grids, SGCS is taken on each subcarrier."""
_SPARE_ROWS = 2
"""A subband's best beams are sought among this many more of each subcarrier's than there are layers."""
_FINEST_LOSS = 1e-5
"""Below it, single precision would blur the loss."""

Eigenrows = tuple[Floats, Floats, Floats]
"""As tiles: some rows' eigenbeams [tile, layer, port], their gains, and their products with what they should match."""


class Verdict(NamedTuple):
    loss: float
    """The share of the power that the beams lose, at the worst time."""
    merit: float
    level: float
    """The factor that gives the reported layers the channel's power."""
    layers: int
    """How many the rows have on most subcarriers."""
    rows: Complex
    by_tone: Eigenrows
    """The products are with each row of `Beams.tiles`."""
    by_subband: Eigenrows
    """Each product is with that layer of `Judge.ideal`."""


class Judge:
    def __init__(self, link: Link, h: Complex, layers: int, times: int) -> None:
        """For h [rx, port, time · subcarrier] of unit power."""
        width = round(_SUBBAND_HZ * link.period_s)
        divides = times == 1 or link.subcarriers % max(width, 1) == 0
        self.beams = beams = Beams(h, layers, width if 1 < width <= _WIDEST_SUBBAND and divides else 1)
        self.ideal = _ideal_beams(beams.tiles, layers, beams.width)
        """[tile, layer, port, lanes]: each subband's best beams."""
        self._most = beams.gains.reshape(times, -1).sum(axis=1)

    def verdict(self, rows: Complex) -> Verdict:
        figures, by_tone, by_subband = _judged(rows, self.beams.tiles, self.ideal, self._most)
        verdict = Verdict(*figures, rows, by_tone, by_subband)
        return verdict if verdict.loss > _FINEST_LOSS else verdict._replace(loss=self._exact_loss(rows))

    def _exact_loss(self, rows: Complex) -> float:
        h, layers, times = self.beams.h, self.beams.layers, len(self._most)
        beams = eigenbeams(rows[None], 1, layers).beams[0].transpose(2, 1, 0).astype(complex)
        gathered = (np.abs(h.transpose(2, 0, 1) @ beams) ** 2).reshape(times, -1).sum(axis=1)
        most = eigenbeams(h[None], 1, layers).gains[0].T.reshape(times, -1).sum(axis=1)
        return max(1 - float((gathered / most).min()), 0.0)

    def received(self, verdict: Verdict) -> Complex:
        """[subcarrier, layer, rx]: the conjugate of what each beam brings the UE, under some orthonormal combiner."""
        layers, (rx, _, tones) = self.beams.layers, self.beams.h.shape
        parts = verdict.by_tone[2].reshape(-1, self.beams.width, layers, rx, 2, WIDTH).transpose(0, 5, 1, 2, 3, 4)
        return np.asarray(parts.reshape(-1, layers, rx, 2)[:tones] @ np.array([1, 1j]))


@kernel
def _ideal_beams(h: Floats, layers: int, width: int) -> Floats:
    count, rx, ports, _ = h.shape
    kept, work = min(rx, layers + _SPARE_ROWS), np.empty((2, LANES), np.float32)
    band, gains = np.empty((width * kept, ports, LANES), np.float32), np.empty((width * kept, WIDTH), np.float32)
    beams, factors = np.empty((count // width, layers, ports, LANES), np.float32), np.empty((layers, WIDTH), np.float32)
    for block in range(len(beams)):
        for tone in range(width):
            tiles.copy(h[block * width + tone], band[tone * kept : (tone + 1) * kept])
        # Where much lies beyond the layers, gathering it in one more row lets them settle sooner.
        tiles.orthogonalise(band, layers + (kept > 2), ROUGH, gains, work)
        tiles.normalise(band, gains, factors, beams[block])
    return beams


@kernel
def _judged(
    rows: Complex, h: Floats, ideal: Floats, most: Floats
) -> tuple[tuple[float, float, float, int], Eigenrows, Eigenrows]:
    """A `Verdict`'s parts. `most` [time] is the power that perfect beams gather."""
    (blocks, layers, ports, _), (count, rx), tones = ideal.shape, h.shape[:2], rows.shape[2]
    width, subbands = count // blocks, -(-tones * blocks // count)
    beams, gains = np.empty((count, layers, ports, LANES), np.float32), np.empty((count, len(rows), WIDTH), np.float32)
    band_beams = np.empty((blocks, layers, ports, LANES), np.float32)
    band_gains = np.empty((blocks, width * layers, WIDTH), np.float32)
    received = np.empty((count, layers, rx, LANES), np.float32)
    cosines = np.empty((blocks, layers, 1, LANES), np.float32)
    # Each subcarrier's layers stay in `band`, where the next one's rows take the place of any others.
    band = np.empty(((width - 1) * layers + len(rows), ports, LANES), np.float32)
    powers, work = np.empty((layers, WIDTH), np.float32), np.empty((2, LANES), np.float32)
    gathered, present, own, sgcs = np.zeros(len(most)), np.zeros(layers), 0.0, 0.0
    for block in range(blocks):
        for index in range(block * width, (block + 1) * width):
            tile = band[index % width * layers :][: len(rows)]
            tiles.gather(rows, width, index, tile)
            tiles.orthogonalise(tile, len(rows), EXACT, gains[index], work)
            tiles.normalise(tile, gains[index], powers, beams[index])
            tiles.cross(beams[index], h[index], received[index])
            tiles.powers_of(received[index], powers)
            first, lanes = tiles.tones_of(index, width, tones)
            for lane in range(lanes):
                time = (first + lane * width) * len(most) // tones if len(most) > 1 else 0
                for layer in range(layers):
                    gathered[time] += powers[layer, lane]
                    present[layer] += gains[index, layer, lane] > 0
                    own += gains[index, layer, lane]
        tiles.orthogonalise(band[: width * layers], layers, ROUGH, band_gains[block], work)
        tiles.normalise(band, band_gains[block], powers, band_beams[block])
        for layer in range(layers):
            cosine = tiles.dot(band_beams[block, layer], ideal[block, layer])
            store(cosines, (block, layer), cosine)
            sgcs += total(real_product(cosine, cosine)) / (layers * subbands)
    worst, rank, all_gathered, all_most = 1.0, 0, 0.0, 0.0
    for time in range(len(most)):
        worst = min(worst, gathered[time] / most[time])
        all_gathered, all_most = all_gathered + gathered[time], all_most + most[time]
    for layer in range(layers):
        rank += 2 * present[layer] > tones
    merit = (1 - SGCS_SHARE) * all_gathered / all_most + SGCS_SHARE * sgcs
    figures = 1 - worst, merit, math.sqrt(all_most / own) if own else 1.0, rank
    return figures, (beams, gains, received), (band_beams, band_gains, cosines)
