"""What every codebook shares: a panel of N1 × N2 cross-polarised elements, and the way to and from a link."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache

import numpy as np

from tap_core import Link, TapError
from tap_core.arrays import Complex
from tap_core.link import whole_number
from tap_lab.baselines.codebooks.carrier import MAX_BLOCKS, Carrier

PANELS = {(2, 1), (2, 2), (4, 1), (3, 2), (6, 1), (4, 2), (8, 1), (4, 3), (6, 2), (12, 1), (4, 4), (8, 2), (16, 1)}
"""Table 5.2.2.2.1-2."""
REL19_PANELS = {(8, 3), (6, 4), (16, 2), (8, 4), (16, 4), (8, 8)}
"""Table 5.2.2.2.1a-1: 48, 64 and 128 ports."""
TINY = 1e-30


def field_bits(choices: int) -> int:
    """⌈log₂ choices⌉."""
    return (choices - 1).bit_length()


@dataclass(frozen=True)
class Panel:
    """Ports run polarisation, then N1, then N2 (fastest)."""

    n1: int
    n2: int

    @property
    def oversampling(self) -> tuple[int, int]:
        return 4, 4 if self.n2 > 1 else 1

    @property
    def grid(self) -> Complex:
        """The beams v[l, m], of unit norm: [N1·O1, N2·O2, site]."""
        return _grid(self)


@cache
def _grid(panel: Panel) -> Complex:
    first, second = (
        np.exp(2j * np.pi * np.outer(np.arange(n * o), np.arange(n)) / (n * o)) / math.sqrt(n)
        for n, o in zip((panel.n1, panel.n2), panel.oversampling, strict=True)
    )
    return np.asarray(np.einsum("la,mb->lmab", first, second)).reshape(len(first), len(second), -1)


class Pmi(ABC):
    @property
    @abstractmethod
    def fields(self) -> dict[str, int]:
        """The width of each field in bits, by its name in TS 38.212."""

    @abstractmethod
    def precoders(self) -> Complex:
        """W [subband, port, layer], of total power 1. For several intervals, their subbands follow each other."""

    @property
    def bits(self) -> int:
        return sum(self.fields.values())


class Codebook(ABC):
    """`layers` is the rank, which the UE is told. A subclass sets `size`, the blocks that share a precoder."""

    panels = PANELS
    most_layers = 2
    size: int

    def __init__(self, link: Link, layers: int) -> None:
        name, shape = type(self).__name__, (max(link.rows, link.cols), min(link.rows, link.cols))
        if link.pols != 2 or shape not in self.panels or link.panels > 1:
            sizes = ", ".join(f"{n2}×{n1}" for n1, n2 in sorted(self.panels, key=math.prod))
            raise TapError(
                f"{name} needs one dual-polarised panel of {sizes}, and the link has {link.ports} ports as "
                f"panels={link.panels}, pols={link.pols}, rows={link.rows}, cols={link.cols}"
            )
        self.layers = whole_number(f"layers, for {name} and rx={link.rx},", layers, 1, min(self.most_layers, link.rx))
        self.panel, self.carrier = Panel(*shape), Carrier.of(link)
        if self.carrier.blocks > MAX_BLOCKS:
            raise TapError(f"the link spans {self.carrier}, and an NR carrier has at most {MAX_BLOCKS}")
        ports = np.arange(link.ports).reshape(2, link.rows, link.cols)
        self._link_port = (ports.swapaxes(1, 2) if link.cols > link.rows else ports).ravel()

    @abstractmethod
    def search(self, covariances: Complex) -> Pmi:
        """The report for `covariances` [subband, port, port]."""

    def covariances(self, snapshot: Complex) -> Complex:
        """HᴴH summed over each subband, in the standard's order of ports, with a mean trace of 1."""
        folded = self.carrier.by_subband(snapshot[:, self._link_port].astype(complex), self.size)
        rows = folded.transpose(2, 0, 3, 1).reshape(folded.shape[2], -1, len(self._link_port))
        return np.asarray(rows.conj().swapaxes(1, 2) @ rows * (len(rows) / (float(np.vdot(rows, rows).real) or 1)))

    def encode(self, window: Complex, noise_var: float | None = None, ahead: float = 0) -> Pmi:
        return self.search(self.covariances(window[-1]))

    def decode(self, report: Pmi) -> Complex:
        return self._rows(report.precoders())

    def _rows(self, precoders: Complex) -> Complex:
        return precoders.conj().T[:, np.argsort(self._link_port)][..., self.carrier.block_of_tone // self.size]
