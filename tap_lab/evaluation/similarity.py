"""SGCS as TR 38.843 takes it: for each layer, on the standard's subbands."""

import numpy as np

from tap_core import Link, precoding, quality
from tap_core.arrays import Complex, Floats
from tap_core.precoding import Precoder
from tap_lab.baselines.codebooks.carrier import Carrier
from tap_lab.evaluation.sweep import Row


def beams_of(rows: Complex, ordered: bool, rank: int, subband: int) -> Precoder:
    """Unit beams from what a BS has rebuilt: the rows themselves if they are `ordered`, or their singular vectors."""
    if ordered:
        return precoding.mrt(rows, normalisation="layer", subband=subband)
    return precoding.svd(rows, normalisation="layer", subband=subband, max_rank=rank)


class Similarity:
    """Scores reports against one true snapshot, on the smaller of the carrier's two subband sizes."""

    def __init__(self, link: Link, truth: Complex, rank: int) -> None:
        self._carrier, self._rank = Carrier.of(link), rank
        self._truth, self._subband = self._carrier.evenly(truth)
        self._present = beams_of(self._truth, False, rank, self._subband).weights.any(axis=1)

    def layers(self, rows: Complex, ordered: bool) -> Floats:
        """[layer]. A layer that the channel lacks is NaN: it has no right beam, and a codebook cannot leave it out."""
        scores = quality.sgcs(self._truth, beams_of(self._carrier.evenly(rows)[0], ordered, self._rank, self._subband))
        with np.errstate(invalid="ignore"):
            return np.asarray(scores.sum(axis=1, where=self._present) / self._present.sum(axis=1))

    def columns(self, rows: Complex, ordered: bool) -> Row:
        return columns(self.layers(rows, ordered))


def columns(layers: Floats) -> Row:
    return {"sgcs": float(np.nanmean(layers))} | {f"sgcs_{n}": float(value) for n, value in enumerate(layers, 1)}
