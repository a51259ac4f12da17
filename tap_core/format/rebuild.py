"""Ĥ = A·X̂: taps as a frequency response."""

import numpy as np

from tap_core.arrays import Complex, Floats
from tap_core.simd.jit import inline, kernel
from tap_core.simd.lanes import STRIP, WIDTH, imag_part, load_reals, load_strip, real_part, spread_strip, store
from tap_core.simd.phasors import phasors

_TILE = 2 * WIDTH


def rebuild(frequencies: Floats, delays: Floats, amplitudes: Complex) -> Complex:
    """Σ_tap amplitudes[tap, stream, port]·exp(−j2π·frequencies·delays[tap]), in any matching units."""
    h = rebuild_tiles(frequencies, delays, amplitudes)
    return h if len(frequencies) >= _TILE else h[..., : len(frequencies)].copy()


@kernel
def rebuild_tiles(frequencies: Floats, delays: Floats, amplitudes: Complex) -> Complex:
    """A·X̂, one tile of tones at a time, so that A never leaves the cache. Short grids come back padded to a tile."""
    taps, streams, ports = amplitudes.shape
    antennas, tones = streams * ports, max(len(frequencies), _TILE)
    h = np.empty((antennas, tones), np.complex64)
    parts = amplitudes.reshape(taps, antennas)
    # A and jA with real and imaginary parts in turn, as h stores them: a complex product is then two real ones.
    tile = np.empty((taps, 2, 2 * _TILE), np.float32)
    twice, turns = np.zeros(2 * _TILE), np.empty(2 * _TILE, np.float32)
    for start in range(0, tones, _TILE):
        first = min(start, tones - _TILE)
        for tone in range(min(_TILE, len(frequencies))):
            twice[2 * tone] = twice[2 * tone + 1] = frequencies[first + tone]
        for tap in range(taps):
            for part in range(2 * _TILE):
                turn = twice[part] * delays[tap] + 0.25 * (part & 1)
                turns[part] = turn - np.rint(turn)
            for part in range(0, 2 * _TILE, WIDTH):
                both = phasors(load_reals(turns, part))
                store(tile, (tap, 0, part), real_part(both))
                store(tile, (tap, 1, part), imag_part(both))
        for antenna in range(0, antennas, 4):
            _multiply_tile(tile, parts, antenna, h, first)
    return h.reshape(streams, ports, tones)


@inline
def _multiply_tile(tile: Floats, amplitudes: Complex, antenna: int, h: Complex, first: int) -> None:
    """Four antennas by one tile of tones."""
    last = np.uint64(len(h) - 1)
    a = np.uint64(antenna)
    b, c, d = min(a + np.uint64(1), last), min(a + np.uint64(2), last), min(a + np.uint64(3), last)
    for start in range(0, 2 * _TILE, STRIP):
        of_a = of_b = of_c = of_d = spread_strip(0.0)
        for tap in range(len(tile)):
            x, plain, turned = amplitudes[tap], load_strip(tile, (tap, 0, start)), load_strip(tile, (tap, 1, start))
            of_a, of_b = of_a + plain * x[a].real + turned * x[a].imag, of_b + plain * x[b].real + turned * x[b].imag
            of_c, of_d = of_c + plain * x[c].real + turned * x[c].imag, of_d + plain * x[d].real + turned * x[d].imag
        for row, sums in ((a, of_a), (b, of_b), (c, of_c), (d, of_d)):
            store(h, (row, first + start // 2), sums)
