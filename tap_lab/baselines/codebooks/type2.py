"""Rel-15 Type II (§5.2.2.2.3), with 8-PSK and subband amplitudes: a phase for each beam in each subband."""

import itertools
from dataclasses import dataclass

import numpy as np

from tap_core import Link
from tap_core.arrays import Complex, Ints
from tap_core.link import whole_number
from tap_lab.baselines.codebooks.codebook import TINY, Codebook, Pmi, field_bits
from tap_lab.baselines.codebooks.combination import (
    Aim,
    Beams,
    checked_aim,
    fit_layers,
    nearest,
    phase_index,
    received_power,
)

WIDEBAND_AMPLITUDES = np.append(0, np.sqrt(2.0 ** np.arange(-6, 1)))  # Table 5.2.2.2.3-2.
SUBBAND_AMPLITUDES = np.sqrt([0.5, 1])  # Table 5.2.2.2.3-3.
FINE_COEFFICIENTS = {2: 4, 3: 4, 4: 6}  # K⁽²⁾ for each L: table 5.2.2.2.3-4.
FINE_PHASES, COARSE_PHASES = 8, 4
SWEEPS = 2


def phase_alphabets(k1: Ints, strongest: int) -> Ints:
    """How many phases each coefficient can take: 1 for the reference and for those of zero amplitude."""
    others = [i for i in np.argsort(-k1, kind="stable") if i != strongest and k1[i] > 0]
    points = np.ones_like(k1)
    points[others] = COARSE_PHASES
    points[others[: FINE_COEFFICIENTS[len(k1) // 2] - 1]] = FINE_PHASES
    return points


@dataclass(frozen=True)
class Type2Layer:
    strongest: int
    k1: Ints
    """Wideband amplitudes [2L]."""
    k2: Ints
    """Subband amplitudes [..., subband, 2L]."""
    c: Ints
    """Phases [..., subband, 2L]."""

    @property
    def weights(self) -> Complex:
        phases = np.exp(2j * np.pi * self.c / phase_alphabets(self.k1, self.strongest))
        return np.asarray(WIDEBAND_AMPLITUDES[self.k1] * SUBBAND_AMPLITUDES[self.k2] * phases)


@dataclass(frozen=True)
class Type2Pmi(Pmi):
    beams: Beams
    layers: list[Type2Layer]

    @property
    def fields(self) -> dict[str, int]:
        """TS 38.212 tables 6.3.2.1.2-1 and 6.3.1.1.2-5."""
        rank, (subbands, coefficients) = len(self.layers), self.layers[0].c.shape
        points = np.array([phase_alphabets(layer.k1, layer.strongest) for layer in self.layers])
        return self.beams.fields | {
            "M": rank * field_bits(coefficients - 1),
            "i13": rank * field_bits(coefficients),
            "i14": rank * 3 * (coefficients - 1),
            "i21": subbands * int(np.log2(points).sum()),
            "i22": subbands * int(np.sum(points == FINE_PHASES)),
        }

    def precoders(self) -> Complex:
        return self.beams.precoders([layer.weights for layer in self.layers])


def _fit_layer(covariances: Complex, _earlier: list[Type2Layer]) -> Type2Layer:
    """Round the eigenvectors under a few scalings of the wideband amplitudes, then improve the best."""
    values, vectors = np.linalg.eigh(covariances)
    modes = vectors[..., -1]
    spread = np.sqrt(np.abs(values[:, -1]) @ np.abs(modes) ** 2)
    strongest = int(spread.argmax())
    modes = modes * modes[:, [strongest]].conj()
    candidates = []
    for lift in (0.85, 1.0, 1.2, 1.4):
        k1 = nearest(WIDEBAND_AMPLITUDES, lift * spread / (spread[strongest] + TINY))
        k1[strongest] = len(WIDEBAND_AMPLITUDES) - 1
        points = phase_alphabets(k1, strongest)
        relative = np.abs(modes) / (np.abs(modes[:, [strongest]]) * WIDEBAND_AMPLITUDES[k1] + TINY)
        k2 = np.where(points == FINE_PHASES, nearest(SUBBAND_AMPLITUDES, relative), 1)
        candidates.append(Type2Layer(strongest, k1, k2, phase_index(modes, points)))
    return _descend(covariances, max(candidates, key=lambda layer: received_power(covariances, layer.weights).sum()))


def _descend(covariances: Complex, layer: Type2Layer) -> Type2Layer:
    """Coordinate descent: each coefficient in turn takes its best phase and amplitude, in every subband."""
    points, subbands = phase_alphabets(layer.k1, layer.strongest), np.arange(len(covariances))
    for i in np.tile(np.flatnonzero(points > 1), SWEEPS):
        options = np.array(list(itertools.product((1, 0) if points[i] == FINE_PHASES else (1,), range(points[i]))))
        k2, c = (np.tile(indices, (len(options), 1, 1)) for indices in (layer.k2, layer.c))
        k2[..., i], c[..., i] = options.T[..., None]
        best = received_power(covariances, Type2Layer(layer.strongest, layer.k1, k2, c).weights).argmax(axis=0)
        layer = Type2Layer(layer.strongest, layer.k1, k2[best, subbands], c[best, subbands])
    return layer


class Type2(Codebook):
    """beams: L. subband: the blocks in each; by default the smaller of the standard's two sizes."""

    def __init__(
        self, link: Link, layers: int = 1, beams: int = 4, subband: int | None = None, aim: Aim = "power"
    ) -> None:
        super().__init__(link, layers)
        self._beams = whole_number(f"beams, on {link.ports} ports,", beams, 2, min(4, link.ports // 2))
        self.size, self._aim = self.carrier.subband(subband), checked_aim(aim)

    def search(self, covariances: Complex) -> Type2Pmi:
        return Type2Pmi(*fit_layers(self.panel, covariances, self._beams, self.layers, self._aim, _fit_layer))
