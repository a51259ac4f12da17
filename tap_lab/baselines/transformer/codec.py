"""The trained network as a `Codec`."""

from typing import NamedTuple

import numpy as np
import torch

from tap_core import Link, TapError, precoding
from tap_core.arrays import Complex
from tap_lab.baselines.codebooks.carrier import Carrier
from tap_lab.baselines.codebooks.prediction import predict
from tap_lab.baselines.transformer.centring import Centres
from tap_lab.baselines.transformer.network import Code, Network


def eigenvectors(link: Link, h: Complex, layers: int) -> Complex:
    """[(ue and) layer, subband, pol, row, col] of `h` [(ue,) rx, port, subcarrier], on the standard's subbands."""
    even, tones = Carrier.of(link).evenly(h)
    beams = precoding.svd(even, normalisation="layer", subband=tones, max_rank=layers).weights
    return beams.swapaxes(-1, -2).reshape(-1, beams.shape[-1], link.pols, link.rows, link.cols)


class LearnedReport(NamedTuple):
    centres: Centres
    code: Code
    bits: int


class Transformer:
    """`bits` is for each layer. Given several snapshots, the UE first predicts as for the Doppler codebook."""

    def __init__(self, link: Link, network: Network, layers: int = 1, bits: int = 120) -> None:
        if bits not in network.payloads:
            raise TapError(f"this network was trained for {network.payloads} bits a layer, not {bits!r}")
        self._link, self._network, self.layers = link, network, layers
        self._payloads = torch.full((layers,), network.payloads.index(bits))

    def encode(self, window: Complex, noise_var: float | None, ahead: float) -> LearnedReport:
        vectors = eigenvectors(self._link, predict(self._link, window, np.array([ahead]))[0], self.layers)
        centres = Centres.of(vectors)
        code = self._network.encode(torch.from_numpy(centres.centre(vectors)), self._payloads)
        widths = self._network.experts.widths[self._payloads, code.experts]
        return LearnedReport(centres, code, int(widths.sum()) + self.layers * self._network.side_bits)

    def decode(self, report: LearnedReport) -> Complex:
        vectors = report.centres.restore(self._network.decode(report.code, self._payloads).numpy())
        carrier, rows = Carrier.of(self._link), vectors.reshape(*vectors.shape[:2], -1).conj().swapaxes(1, 2)
        return rows[..., carrier.block_of_tone // carrier.subband_sizes[0]]
