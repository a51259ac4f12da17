"""Sines and cosines, sixteen at a time."""

import math

import numpy as np

from tap_core.arrays import Complex, Floats
from tap_core.simd.jit import inline
from tap_core.simd.lanes import Lanes, Reals, join, nearest_whole, spread

# Taylor series of sin(πx) and cos(πx), highest power first: good to 1e-7 for |x| ≤ ½.
_SINE, _COSINE = (
    tuple((-1) ** (power // 2) * math.pi**power / math.factorial(power) for power in range(highest, -1, -2))
    for highest in (11, 12)
)


@inline
def phasors(turns: Reals) -> Lanes:
    """exp(j2π·turns)."""
    x = turns - nearest_whole(turns)
    square, sine, cosine = x * x, spread(0.0), spread(0.0)
    for coefficient in _SINE:
        sine = sine * square + coefficient
    for coefficient in _COSINE:
        cosine = cosine * square + coefficient
    half = join(cosine, sine * x)
    return half * half


def array_phasors(turns: Floats) -> Complex:
    """The same outside kernels. Without its whole turns a phase fits float32, whose sine and cosine are vectorised."""
    radians = (2 * np.pi * (turns - np.rint(turns))).astype(np.float32)
    phasors = np.empty(radians.shape, np.complex64)
    phasors.real, phasors.imag = np.cos(radians), np.sin(radians)
    return phasors
