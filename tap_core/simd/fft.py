"""An inverse FFT of sixteen antennas at once, one in each lane.

It is several times faster than a library's transform along rows, and leaves the antennas of one delay side by side,
which is how every later step reads them.
"""

import numpy as np

from tap_core.arrays import Complex, Floats, Ints
from tap_core.simd.jit import inner
from tap_core.simd.lanes import load, store, times_j

_CACHED_ROWS = 256


def bit_reversal(size: int) -> Ints:
    """Where `inverse_fft` expects each input."""
    return np.arange(size).reshape([2] * (size.bit_length() - 1)).transpose().ravel()


def twiddles(size: int) -> Complex:
    return np.exp(2j * np.pi * np.arange(size) / size).astype(np.complex64)


@inner
def inverse_fft(rows: Floats, turns: Complex) -> None:
    """rows[m] = Σ_k x[k]·exp(j2πkm/M) in place, from x in bit-reversed order. M = len(turns) is a power of two."""
    size = len(turns)
    first = 1 if size & 0x55555555 else 2
    piece = min(size, _CACHED_ROWS // first)
    # The short butterflies of one piece run while it is in the first-level cache.
    for start in range(0, size, piece):
        if first == 2:
            for row in range(start, start + piece, 2):
                even, odd = load(rows, row), load(rows, row + 1)
                store(rows, row, even + odd)
                store(rows, row + 1, even - odd)
        _butterflies(rows, turns, start, piece, first)
    _butterflies(rows, turns, size - size, size, piece)


@inner
def _butterflies(rows: Floats, turns: Complex, start: int, count: int, length: int) -> None:
    """Merge transforms of `length` rows four at a time, until they are `count` long."""
    while length < count:
        stride = len(turns) // (4 * length)
        for group in range(start, start + count, 4 * length):
            for offset in range(length):
                row, turn = group + offset, np.uint64(offset * stride)
                a = load(rows, row)
                b = load(rows, row + length) * turns[turn + turn]
                c = load(rows, row + 2 * length) * turns[turn]
                d = load(rows, row + 3 * length) * turns[turn + turn + turn]
                quarter = times_j(c - d)
                store(rows, row, (a + b) + (c + d))
                store(rows, row + length, (a - b) + quarter)
                store(rows, row + 2 * length, (a + b) - (c + d))
                store(rows, row + 3 * length, (a - b) - quarter)
        length *= 4
