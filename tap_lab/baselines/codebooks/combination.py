"""What the Type II codebooks share: each layer is a combination of L orthogonal beams on each polarisation."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol, Self, TypeVar, get_args

import numpy as np
import scipy.linalg

from tap_core import TapError
from tap_core.arrays import Complex, Floats, Ints
from tap_lab.baselines.codebooks.codebook import TINY, Panel, field_bits

Aim = Literal["power", "sgcs"]
"""What the UE searches for: the most power in all layers together, or each layer nearest to its own eigenvector."""


def checked_aim(aim: Aim) -> Aim:
    if aim not in get_args(Aim):
        raise TapError(f'aim must be "power" or "sgcs", not {aim!r}')
    return aim


@dataclass(frozen=True)
class Beams:
    panel: Panel
    rotation: tuple[int, int]
    """(q1, q2)"""
    numbers: Ints
    """N1·n2 + n1 for each beam, increasing."""

    @classmethod
    def strongest(cls, panel: Panel, modes: Complex, count: int) -> Self:
        """The `count` orthogonal beams that hold most of `modes` [..., port]."""
        power = np.sum(np.abs(panel.grid.conj() @ modes.reshape(-1, panel.n1 * panel.n2).T) ** 2, axis=-1)
        o1, o2 = panel.oversampling
        by_rotation = power.reshape(panel.n1, o1, panel.n2, o2).transpose(1, 3, 2, 0).reshape(o1 * o2, -1)
        best = int(np.sort(by_rotation)[:, -count:].sum(axis=1).argmax())
        return cls(panel, divmod(best, o2), np.sort(np.argsort(by_rotation[best])[-count:]))

    @property
    def fields(self) -> dict[str, int]:
        subsets = math.comb(self.panel.n1 * self.panel.n2, len(self.numbers))
        return {"i11": field_bits(math.prod(self.panel.oversampling)), "i12": field_bits(subsets)}

    @property
    def basis(self) -> Complex:
        """W1 [port, 2L], with orthonormal columns."""
        (o1, o2), (q1, q2) = self.panel.oversampling, self.rotation
        n2, n1 = np.divmod(self.numbers, self.panel.n1)
        beams = self.panel.grid[o1 * n1 + q1, o2 * n2 + q2].T
        return np.asarray(scipy.linalg.block_diag(beams, beams))

    def precoders(self, weights: list[Complex]) -> Complex:
        """W [subband, port, layer] from each layer's weights [subband, 2L]."""
        return self.basis @ np.stack([unit(layer) for layer in weights], axis=-1) / math.sqrt(len(weights))


class Weighted(Protocol):
    @property
    def weights(self) -> Complex:
        """[subband, 2L]"""
        ...


Layer = TypeVar("Layer", bound=Weighted)


def fit_layers(
    panel: Panel,
    covariances: Complex,
    beam_count: int,
    rank: int,
    aim: Aim,
    fit: Callable[[Complex, list[Layer]], Layer],
) -> tuple[Beams, list[Layer]]:
    """For power, each layer is fitted to what the layers before it leave, so it also makes up for their errors."""
    values, vectors = np.linalg.eigh(covariances)
    strengths = np.sqrt(np.abs(values)) if aim == "power" else values > 0
    modes = (vectors * strengths[:, None]).transpose(2, 0, 1)[::-1][:rank]
    beams = Beams.strongest(panel, modes, beam_count)
    basis = beams.basis
    left = basis.conj().T @ covariances @ basis
    layers: list[Layer] = []
    for mode in modes @ basis.conj():
        layers.append(fit(left if aim == "power" else _outer(mode), layers))
        rest = np.eye(2 * beam_count) - _outer(unit(layers[-1].weights))
        left = rest @ left @ rest
    return beams, layers


def _outer(vectors: Complex) -> Complex:
    return vectors[:, :, None] * vectors[:, None].conj()


def unit(weights: Complex) -> Complex:
    return np.asarray(weights / (np.sqrt(np.vecdot(weights, weights).real)[..., None] + TINY))


def received_power(covariances: Complex, weights: Complex) -> Floats:
    """wᴴRw for each subband, with w [..., subband, 2L] brought to unit norm."""
    beams = unit(weights)
    return np.asarray(np.vecdot(beams, np.matvec(covariances, beams)).real)


def nearest(levels: Floats, values: Floats) -> Ints:
    return np.asarray(np.abs(values[..., None] - levels).argmin(axis=-1))


def phase_index(values: Complex, points: int | Ints) -> Ints:
    return np.asarray(np.rint(np.angle(values) * points / (2 * np.pi)).astype(int) % points)
