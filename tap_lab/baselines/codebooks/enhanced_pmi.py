"""The report of enhanced Type II: a few coefficients on a grid of 2L beams, M delays and Q Doppler shifts.

Rel-16 (§5.2.2.2.5) has one interval and no shift. Rel-18 (§5.2.2.2.10) has N4 intervals and Q = 2.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tap_core.arrays import Complex, Floats, Ints
from tap_lab.baselines.codebooks.codebook import Pmi, field_bits
from tap_lab.baselines.codebooks.combination import Beams

REFERENCE_AMPLITUDES = 2.0 ** ((np.arange(16) - 15) / 4)  # Table 5.2.2.2.5-2; index 0 is reserved.
AMPLITUDES = 2.0 ** ((np.arange(8) - 7) / 2)  # Table 5.2.2.2.5-3.
PHASES = 16
_PHASORS = np.exp(2j * np.pi * np.arange(PHASES) / PHASES)
MAX_UNWINDOWED = 19


class Combination(NamedTuple):
    beams: int
    """L"""
    delay_share: float
    """p at ranks 1 and 2."""
    high_rank_delay_share: float
    """p at ranks 3 and 4; 0 where they are not allowed."""
    density: float
    """β"""


@dataclass(frozen=True)
class Sizes:
    intervals: int
    """N4"""
    subbands: int
    """N3"""
    beams: int
    """L"""
    delays: int
    """M"""
    shifts: int
    """Q"""
    coefficients: int
    """K0, the most that a layer may hold. All layers together hold at most twice as many."""

    @classmethod
    def of(cls, combination: Combination, rank: int, subbands: int, per_cqi_subband: int, intervals: int = 1) -> Self:
        beams, *shares, density = combination
        few, many = (math.ceil(share * subbands / per_cqi_subband) for share in shares)
        shifts = min(intervals, 2)
        coefficients = math.ceil(density * 2 * beams * few * shifts)
        return cls(intervals, subbands, beams, few if rank <= 2 else many, shifts, coefficients)

    @property
    def windowed(self) -> bool:
        """With many subbands, the delays of all layers must lie in one window of 2M that holds delay 0."""
        return self.subbands > MAX_UNWINDOWED


@dataclass(frozen=True)
class EnhancedLayer:
    sizes: Sizes
    window_start: int
    """M_initial"""
    n3: Ints
    """The delays [M], increasing from 0."""
    n4: Ints
    """The Doppler shifts [Q], increasing from 0."""
    strongest: int
    """The beam whose coefficient at delay 0 and shift 0 is 1."""
    k1: int
    """The reference amplitude of the other polarisation."""
    bitmap: Ints
    k2: Ints
    c: Ints
    """Presence, amplitudes and phases, each [Q, M, 2L]."""

    @cached_property
    def weights(self) -> Complex:
        """[interval × subband, 2L]"""
        return layer_weights(self.sizes, self.n3, self.n4, self.strongest, self.k1, self.bitmap, self.k2, self.c)


def on_other_pol(sizes: Sizes, strongest: int | Ints) -> NDArray[np.bool]:
    """[..., 1, 1, 2L]: the beams on the other polarisation than the strongest coefficient's."""
    return np.asarray(
        np.arange(2 * sizes.beams) // sizes.beams != np.asarray(strongest)[..., None, None, None] // sizes.beams
    )


def reference_amplitudes(other_pol: NDArray[np.bool], k1: int | Ints) -> Floats:
    return np.where(other_pol, REFERENCE_AMPLITUDES[k1, None, None, None], 1)


def layer_weights(
    sizes: Sizes, n3: Ints, n4: Ints, strongest: int | Ints, k1: int | Ints, bitmap: Ints, k2: Ints, c: Ints
) -> Complex:
    """[..., interval × subband, 2L], from the fields of one `EnhancedLayer`, or of several along a first axis."""
    coefficients = bitmap * reference_amplitudes(on_other_pol(sizes, strongest), k1) * AMPLITUDES[k2] * _PHASORS[c]
    y, z = (
        np.exp(2j * np.pi / count * np.arange(count)[:, None] * chosen[..., None, :])
        for count, chosen in ((sizes.subbands, n3), (sizes.intervals, n4))
    )
    by_shift = (y[..., None, :, :] @ coefficients).reshape(*n4.shape, -1)
    return np.asarray(z @ by_shift).reshape(*n4.shape[:-1], -1, 2 * sizes.beams)


@dataclass(frozen=True)
class EnhancedPmi(Pmi):
    beams: Beams
    layers: list[EnhancedLayer]

    @property
    def fields(self) -> dict[str, int]:
        """TS 38.212 tables 6.3.2.1.2-1A and -1C, and the count of coefficients in part 1 (tables -8 and -8B)."""
        sizes, rank = self.layers[0].sizes, len(self.layers)
        present = sum(int(layer.bitmap.sum()) for layer in self.layers)
        choices = 2 * sizes.delays if sizes.windowed else sizes.subbands
        return self.beams.fields | {
            "KNZ": field_bits(min(rank, 2) * sizes.coefficients),
            "i15": field_bits(choices) if sizes.windowed else 0,
            "i16": rank * field_bits(math.comb(choices - 1, sizes.delays - 1)),
            "i17": rank * 2 * sizes.beams * sizes.delays * sizes.shifts,
            "i18": field_bits(present) if rank == 1 else rank * field_bits(2 * sizes.beams * sizes.shifts),
            "i110": rank * field_bits(max(sizes.intervals - 1, 1)),
            "i23": 4 * rank,
            "i24": 3 * (present - rank),
            "i25": 4 * (present - rank),
        }

    def precoders(self) -> Complex:
        return self.beams.precoders([layer.weights for layer in self.layers])
