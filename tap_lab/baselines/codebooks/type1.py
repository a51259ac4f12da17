"""Type I single-panel, codebookMode 1 (§5.2.2.2.1): one beam a layer, and a phase between the polarisations."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from tap_core import Link, TapError
from tap_core.arrays import Complex, Ints
from tap_lab.baselines.codebooks.codebook import Codebook, Panel, Pmi, field_bits

SEARCH_SNR = 10.0


def second_beam_offsets(panel: Panel) -> list[tuple[int, int]]:
    """(k1, k2) for each i13: table 5.2.2.2.1-3."""
    o1, o2 = panel.oversampling
    if panel.n2 == 1:
        return [(step * o1, 0) for step in range(2 if panel.n1 == 2 else 4)]
    return [(0, 0), (o1, 0), (0, o2), (o1, o2) if panel.n1 == panel.n2 else (2 * o1, 0)]


@cache
def codebook(panel: Panel, rank: int) -> Complex:
    """Tables 5.2.2.2.1-5 and -6: W [i11, i12, i13, i2, port, layer]."""
    offsets = second_beam_offsets(panel) if rank == 2 else [(0, 0)]
    second = np.stack([np.roll(panel.grid, (-k1, -k2), (0, 1)) for k1, k2 in offsets], axis=2)
    first = np.broadcast_to(panel.grid[:, :, None], second.shape)
    upper = np.stack([first, second], axis=-1)[..., :rank]
    signs = np.array([1, -1])[:rank]
    words = [np.concatenate([upper, 1j**i2 * signs * upper], axis=-2) for i2 in range(4 // rank)]
    return np.asarray(np.stack(words, axis=3) / math.sqrt(2 * rank))


@dataclass(frozen=True)
class Type1Pmi(Pmi):
    panel: Panel
    rank: int
    i1: tuple[int, ...]
    i2: Ints
    """[subband]"""

    @property
    def fields(self) -> dict[str, int]:
        """TS 38.212 table 6.3.1.1.2-1."""
        i11, i12, i13, i2 = map(field_bits, codebook(self.panel, self.rank).shape[:4])
        return {"i11": i11, "i12": i12, "i13": i13, "i2": i2 * len(self.i2)}

    def precoders(self) -> Complex:
        return np.asarray(codebook(self.panel, self.rank)[self.i1][self.i2])


def search(panel: Panel, covariances: Complex, rank: int) -> Type1Pmi:
    """The whole codebook is tried, for the highest Σ log det(I + SNR·WᴴRW)."""
    words = codebook(panel, rank).astype(np.complex64)
    beams = words.swapaxes(-1, -2)
    scaled = covariances.astype(np.complex64) * np.float32(SEARCH_SNR * words.shape[-2])
    steered = (beams.reshape(-1, beams.shape[-1]) @ scaled.swapaxes(1, 2)).reshape(-1, *beams.shape)
    gains = 1 + np.vecdot(beams, steered).real
    leak = np.abs(np.vecdot(beams[..., 0, :], steered[..., 1, :])) ** 2 if rank == 2 else 0
    rates = np.log(gains.prod(axis=-1) - leak)
    totals = rates.max(axis=-1).sum(axis=0)
    i1 = tuple(map(int, np.unravel_index(totals.argmax(), totals.shape)))
    return Type1Pmi(panel, rank, i1, rates[:, *i1].argmax(axis=-1))


class Type1(Codebook):
    """subband: the blocks in each; by default the smaller of the standard's two sizes."""

    def __init__(self, link: Link, layers: int = 1, subband: int | None = None, wideband: bool = False) -> None:
        super().__init__(link, layers)
        if wideband not in (False, True):
            raise TapError(f"wideband must be True or False, not {wideband!r}")
        self.size = self.carrier.blocks if wideband else self.carrier.subband(subband)

    def search(self, covariances: Complex) -> Type1Pmi:
        return search(self.panel, covariances, self.layers)
