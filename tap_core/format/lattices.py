"""Levels and lattices: the stronger a ray, the finer its delay, its angles and its turns."""

import math

import numpy as np

from tap_core.simd.jit import inline, inner

TURN_EXTENT = 1400
EXTENT_AN_ELEMENT = 440
MAX_POINTS = 1 << 24
MAX_HORIZON = 15

_EIGHTH_OCTAVES = np.array([267, 292, 318, 347, 378, 412, 450, 490])
_QUARTER_OCTAVES = (305, 363, 431)
_MAX_LEVEL = 176


def extent_of(elements: int) -> int:
    """Chosen so that a step of any parameter moves a ray about as far as a step of its gain does."""
    return math.isqrt(EXTENT_AN_ELEMENT**2 * (elements**2 - 1))


DOPPLER_EXTENTS = np.array([extent_of(horizon + 1) for horizon in range(MAX_HORIZON + 1)])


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
