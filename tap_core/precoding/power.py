"""How many layers to send, and how to share the power among them."""

from typing import Literal, get_args

import numpy as np

from tap_core.arrays import Complex, Floats
from tap_core.errors import TapError
from tap_core.simd.jit import kernel

Normalisation = Literal["total", "layer", "port"]
"""On each subband: power 1 in all; power 1 for each layer; or power 1/ports at the busiest port."""


def best_rank_shares(gains: Floats, noise_var: float) -> Floats:
    """1 for the layers to serve and 0 for the rest, from `gains` [ue, layer, subband].

    Each UE gets one rank r for the whole band, like 5G's rank indicator: the one with the highest
    Σ_subband Σ_{layer ≤ r} log(1 + gain / (r · UEs · noise_var)).
    """
    ranks = np.arange(1, gains.shape[1] + 1)
    snr = gains / (max(np.count_nonzero(gains.any(axis=(1, 2))), 1) * noise_var)
    rates = [np.log1p(snr[:, :rank] / rank).sum(axis=(1, 2)) for rank in ranks]
    return np.asarray((ranks <= ranks[np.argmax(rates, axis=0), None])[:, :, None] & (gains > 0), float)


def water_filling_shares(gains: Floats, noise_var: float) -> Floats:
    """max(0, μ − noise_var / gain) for `gains` [ue, layer, subband], where μ makes each subband's sum 1."""
    flat = gains.reshape(-1, gains.shape[-1])
    # Floors count from the lowest, so that a low SNR cancels nothing. One that is 1 higher stays dry.
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        floors = np.fmin(noise_var / flat - noise_var / flat.max(axis=0), 1)
    level = ((1 + np.sort(floors, axis=0).cumsum(axis=0)) / np.arange(1, len(flat) + 1)[:, None]).min(axis=0)
    return np.where(flat > 0, np.maximum(level - floors, 0), 0.0).reshape(gains.shape)


def normalise(beams: Complex, shares: Floats, normalisation: Normalisation) -> None:
    """Scale unit `beams` [ue, layer, port, subband] to powers in proportion to `shares` [ue, layer, subband]."""
    if normalisation not in get_args(Normalisation):
        raise TapError(f"normalisation must be one of {', '.join(get_args(Normalisation))}, not {normalisation!r}")
    if normalisation == "total":
        shares = shares * _reciprocal(shares.sum(axis=(0, 1)))
    elif normalisation == "port":
        port_power = np.einsum("ulb,ulpb->pb", shares.astype(np.float32), beams.real**2 + beams.imag**2)
        shares = shares * _reciprocal(len(port_power) * port_power.max(axis=0))
    _scale(beams, np.sqrt(shares, dtype=np.float32, order="C"))


def _reciprocal(values: Floats) -> Floats:
    return np.asarray(1 / np.where(values > 0, values, np.inf))


@kernel
def _scale(beams: Complex, amplitudes: Floats) -> None:
    ues, layers, ports, subbands = beams.shape
    for ue in range(ues):
        for layer in range(layers):
            for p in range(ports):
                for b in range(subbands):
                    beams[ue, layer, p, b] *= amplitudes[ue, layer, b]
