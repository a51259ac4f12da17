"""What the syntax needs to know of a link, and the trained priors that it starts each report from."""

import json
import math
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from tap_core.arrays import Ints
from tap_core.format.contexts import COLUMNS, MAX_ANGLE_BINS, ROW_COUNTS, ROWS
from tap_core.link import Link
from tap_core.simd.jit import Record, inline, inner
from tap_core.simd.records import blank, layout

PURPOSES = ("channel", "precoder")
"""Reports with and without `layers` have priors of their own."""
U_KINDS, V_KINDS = 3, 6
KERNEL_KNOTS = (0, 1, 2, 4, 8, 16, 32)
BINS_A_BEAM = 8

DIALECT = layout(
    weights=("i4", (len(PURPOSES), ROWS, COLUMNS)),
    kernels=("i4", (len(PURPOSES), U_KINDS + V_KINDS, 2 * MAX_ANGLE_BINS)),  # by bins apart, twice around
    rate="i8",
    span="i8",
    rx="i8",
    pols="i8",
    rows="i8",
    cols="i8",
    # Lattice points that a ray of unit amplitude gets, times 256.
    delay_extent="i8",
    u_extent="i8",
    v_extent="i8",
)
TURN_EXTENT = 1400
_EXTENT_AN_ELEMENT = 440
_RATE = 100

_EIGHTH_OCTAVES = np.array([267, 292, 318, 347, 378, 412, 450, 490])
_QUARTER_OCTAVES = (305, 363, 431)
_MAX_LEVEL = 176
MAX_POINTS = 1 << 24


class Priors(NamedTuple):
    weights: Ints
    """[purpose, row, column]: logits in units of 2^−8."""
    kernels: Ints
    """[purpose, kind, knot]: what an earlier ray adds to the density of an angle near its own."""


@cache
def shipped_priors() -> Priors:
    stored = json.loads(files(__package__).joinpath("priors.json").read_text(encoding="utf-8"))
    weights = [[row for name in ROW_COUNTS for row in stored[purpose][name]] for purpose in PURPOSES]
    return Priors(np.array(weights), np.array([stored[purpose]["KERNELS"] for purpose in PURPOSES]))


@lru_cache(maxsize=64)
def dialect_of(link: Link) -> Record:
    return make_dialect(link, shipped_priors())


def make_dialect(link: Link, priors: Priors) -> Record:
    kernels = [
        _kernel(priors.kernels[:, :U_KINDS], link.cols),
        _kernel(priors.kernels[:, U_KINDS:], link.rows),
    ]
    return blank(
        DIALECT,
        weights=priors.weights << 8,
        kernels=np.concatenate(kernels, axis=1),
        rate=_RATE,
        span=link.span,
        rx=link.rx,
        pols=link.pols,
        rows=link.rows,
        cols=link.cols,
        delay_extent=_extent(link.span),
        u_extent=_extent(link.cols),
        v_extent=_extent(link.rows),
    )


def _extent(elements: int) -> int:
    """Chosen so that a step of any parameter moves a ray about as far as a step of its gain does."""
    return math.isqrt(_EXTENT_AN_ELEMENT**2 * (elements**2 - 1))


def _kernel(at_knots: Ints, elements: int) -> Ints:
    bins, knots = min(BINS_A_BEAM * elements, MAX_ANGLE_BINS), np.array(KERNEL_KNOTS)
    around = np.arange(2 * MAX_ANGLE_BINS) % bins
    apart = np.minimum(np.minimum(around, bins - around), knots[-1])
    below = np.minimum(np.searchsorted(knots, apart, "right"), len(knots) - 1) - 1
    mixed = at_knots[..., below] * (knots[below + 1] - apart) + at_knots[..., below + 1] * (apart - knots[below])
    return np.asarray(mixed // np.diff(knots)[below])


@inner
def level_of(weight: int) -> int:
    """About 4·log2 of a sum of squared magnitudes, so the amplitude in eighths of an octave; 0 for 0."""
    octaves = 0
    while weight >> (octaves + 1):
        octaves += 1
    mantissa = (weight << 8) >> octaves if octaves < 8 else weight >> (octaves - 8)
    low, middle, high = _QUARTER_OCTAVES
    return 4 * octaves + (mantissa >= low) + (mantissa >= middle) + (mantissa >= high)


@inline
def lattice_points(extent: int, level: int) -> int:
    """How many values a parameter can take, once around, in a ray or tap of this level."""
    level = min(max(level, 0), _MAX_LEVEL)
    return int(min(max((extent * _EIGHTH_OCTAVES[level & 7] << (level >> 3)) >> 16, 1), MAX_POINTS))


@inline
def phase_points(magnitude: int) -> int:
    """How many phases a gain of this magnitude can have. The count is even."""
    return 2 * ((25 * magnitude + 4) >> 3)
