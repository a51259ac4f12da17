"""Each UE's strongest transmit directions on each subband. Every precoder starts from these."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from tap_core.arrays import Complex, Floats
from tap_core.link import MAX_RX, whole_number
from tap_core.precoding import kernels
from tap_core.precoding.inputs import check_finite


class Eigenbeams(NamedTuple):
    beams: Complex
    """[ue, layer, port, subband]: orthonormal for each UE, strongest first, and zero beyond the channel's rank."""
    gains: Floats
    """[ue, layer, subband]: the power that each beam delivers, on average over its subband."""
    subband: int

    def rank(self) -> int:
        """How many layers there are on most subbands."""
        return int(np.count_nonzero(2 * np.count_nonzero(self.gains, axis=(0, 2)) > self.gains[:, 0].size))


def eigenbeams(h: Complex, subband: int | None, max_rank: int | None) -> Eigenbeams:
    """The leading eigenvectors of each subband's mean of Hᴴ·H, for `h` [ue, rx, port, subcarrier]."""
    ues, rx, ports, tones = h.shape
    width = tones if subband is None else min(whole_number("subband", subband, 1, 2**31), tones)
    layers = min(rx, ports, rx if max_rank is None else whole_number("max_rank", max_rank, 1, MAX_RX))
    subbands = -(-tones // width)
    beams, gains = np.empty((ues, layers, ports, subbands), np.complex64), np.empty((ues, layers, subbands))
    for ue in range(ues):
        rows, scale = _single_precision(h[ue])
        combiners, gains_by_tone = _spectrum(rows, layers)
        if width == 1:
            kernels.unit_beams(rows, combiners, gains_by_tone, beams[ue])
            gains[ue] = gains_by_tone * scale**2
            continue
        # A beam that turns across a subband raises the rank of the mean, but not the layers that any tone carries.
        totals = np.minimum(_subband_beams(rows, width, beams[ue]), _folded(gains_by_tone, width).sum(axis=-1))
        beams[ue] *= totals[:, None] > 0
        gains[ue] = totals * scale**2 / np.minimum(width, tones - width * np.arange(subbands))
    return Eigenbeams(beams, gains, width)


def _single_precision(h: Complex) -> tuple[Complex, float]:
    """Contiguous complex64 rows, and the factor taken out so that they fit."""
    if h.dtype == np.complex64:
        return np.require(h, requirements=["C", "A", "W"]), 1.0
    h = np.ascontiguousarray(h, np.complex128)
    power = float(np.vdot(h, h).real)
    check_finite("h", power)
    scale = power**0.5 or 1.0
    return (h.view(np.float64) * (1 / scale)).astype(np.float32).view(np.complex64), scale


def _spectrum(rows: Complex, layers: int) -> tuple[Complex, Floats]:
    """Uᴴ [row, row, subband] and the leading σ² [layer, subband] of a few rows."""
    gram = kernels.gram_matrices(rows)
    check_finite("h", gram.sum())
    combiners = kernels.diagonalise(gram)
    return combiners, _significant(gram.diagonal().real.T[:layers])


def _significant(gains: Floats) -> Floats:
    return np.ascontiguousarray(np.where(gains > kernels.RANK_TOLERANCE * gains[0], gains, 0.0))


def _folded(values: NDArray[Any], width: int) -> NDArray[Any]:
    """[..., subcarrier] as [..., subband, subcarrier within it], with zeros to fill the last subband."""
    *outer, tones = values.shape
    padded = np.zeros((*outer, tones + -tones % width), values.dtype)
    padded[..., :tones] = values
    return padded.reshape(*outer, -1, width)


def _subband_beams(rows: Complex, width: int, beams: Complex) -> Floats:
    """Treat a subband's tones as further rows. Fill `beams`, and return the power that each gathers from them all."""
    layers, ports, subbands = beams.shape
    folded = _folded(rows, width)
    if len(rows) * width <= MAX_RX:
        stacked = np.ascontiguousarray(folded.transpose(0, 3, 1, 2)).reshape(-1, ports, subbands)
        combiners, totals = _spectrum(stacked, layers)
        kernels.unit_beams(stacked, combiners, totals, beams)
        return totals
    totals = np.empty((layers, subbands))
    for index in range(subbands):
        columns = np.ascontiguousarray(folded[:, :, index].swapaxes(0, 1), np.complex128).reshape(ports, -1)
        totals[:, index], beams[:, :, index] = _leading_directions(columns, layers)
    return _significant(totals)


def _leading_directions(columns: Complex, layers: int) -> tuple[Floats, Complex]:
    """σ² [layer] and beams [layer, port] of Hᵀ [port, row], through the smaller of its two Gram matrices."""
    tall = len(columns) > columns.shape[1]
    gram = columns.T @ columns.conj() if tall else columns.conj() @ columns.T
    values, vectors, *_ = lapack.zheevr(gram, range="I", il=len(gram) - layers + 1, iu=len(gram))
    values = values[:layers]
    if tall:
        vectors = columns.conj() @ vectors / np.sqrt(np.where(values > 0, values, np.inf))
    return values[::-1], vectors.T[::-1]
