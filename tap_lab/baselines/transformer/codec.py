"""The trained network as a `Codec`."""

from typing import NamedTuple

import numpy as np
import torch

from tap_core import Link, precoding
from tap_core.arrays import Complex
from tap_core.link import whole_number
from tap_lab.baselines.codebooks.carrier import Carrier
from tap_lab.baselines.codebooks.prediction import predict
from tap_lab.baselines.transformer.centring import Centres, centre_bits
from tap_lab.baselines.transformer.network import CODE_BITS, Network


def eigenvectors(link: Link, h: Complex, layers: int) -> Complex:
    """[(ue and) layer, subband, pol, row, col] of `h` [(ue,) rx, port, subcarrier], on the standard's subbands."""
    even, tones = Carrier.of(link).evenly(h)
    beams = precoding.svd(even, normalisation="layer", subband=tones, max_rank=layers).weights
    return beams.swapaxes(-1, -2).reshape(-1, beams.shape[-1], link.pols, link.rows, link.cols)


def code_size(shape: tuple[int, ...], bits: int) -> int:
    """The entries of a layer's code that fit in `bits`, beside its centre."""
    return (bits - centre_bits(*shape[-2:])) // CODE_BITS


class Code(NamedTuple):
    centres: Centres
    entries: torch.Tensor
    """[layer, entry]"""
    bits: int


class Transformer:
    """`bits` is for each layer. Given several snapshots, the UE first predicts as for the Doppler codebook."""

    def __init__(self, link: Link, network: Network, layers: int = 1, bits: int = 120) -> None:
        self._link, self._network, self.layers = link, network, layers
        self._size = whole_number("the code's size", code_size(network.shape, bits), 1, network.code_size)

    @torch.no_grad()
    def encode(self, window: Complex, noise_var: float | None, ahead: float) -> Code:
        vectors = eigenvectors(self._link, predict(self._link, window, np.array([ahead]))[0], self.layers)
        centres = Centres.of(vectors)
        entries = self._network.encode(torch.from_numpy(centres.centre(vectors)))[:, : self._size].round()
        return Code(centres, entries, CODE_BITS * entries.numel() + self.layers * centre_bits(*vectors.shape[-2:]))

    @torch.no_grad()
    def decode(self, report: Code) -> Complex:
        vectors = report.centres.restore(self._network.decode(report.entries, self._size).numpy())
        carrier, rows = Carrier.of(self._link), vectors.reshape(*vectors.shape[:2], -1).conj().swapaxes(1, 2)
        return rows[..., carrier.block_of_tone // carrier.subband_sizes[0]]
