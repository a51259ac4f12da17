"""The delay spectrum c(τ) = mean_k h[k]·exp(j2πkτ) of every antenna, at any delay.

One FFT makes a table from which c(τ) and its slope are interpolated to about 1e-6 (a non-uniform FFT).
After that, nothing needs the snapshot again.
"""

import math

import numpy as np

from tap_core.arrays import Complex, Floats, Ints
from tap_core.delays.view import DEGREE, REACH, Intake, Placement, View
from tap_core.simd.fft import inverse_fft
from tap_core.simd.jit import inline, inner
from tap_core.simd.lanes import WIDTH, Lanes, load, load_reals, spread, store, transpose

_TONES_A_TILE = WIDTH // 2


@inner
def transform_block(
    h: Complex, antennas: Ints, placement: Placement, weights: Floats, scale: float, tile: Floats, rows: Floats
) -> None:
    """rows[m] = Σ_k scale·weights[k]·h[antennas, k]·exp(j2πkm/M), for h [antenna, subcarrier]."""
    tones = h.shape[1]
    for row in placement.empty_rows:
        store(rows, row, spread(0j))
    for start in range(0, tones, _TONES_A_TILE):
        first = min(start, tones - _TONES_A_TILE)
        for lane in range(WIDTH):
            values = load_reals(h, (antennas[lane], first)) if antennas[lane] >= 0 else spread(0.0)
            store(tile, lane, values * scale)
        transpose(tile)
        for offset in range(_TONES_A_TILE):
            tone = np.uint64(first + offset)
            store(rows, placement.row[tone], load(tile, 2 * offset) * weights[tone])
    inverse_fft(rows, placement.turns)


@inner
def fill_spectrum(view: View, intake: Intake, h: Complex, scale: float, tile: Floats) -> None:
    for block in range(view.geometry.blocks):
        rows = view.spectrum[block]
        transform_block(h, intake.antennas[block], intake.placement, intake.placement.emphasis, scale, tile, rows)
        # Repeating the first rows spares every reader the wrap-around.
        for row in range(REACH):
            store(rows, view.geometry.fft_size + row, load(rows, row))


@inline
def locate(view: View, delay: float, weights: Floats) -> int:
    """Fill `weights` for `value_at` and `slope_at`, and give the first row that they apply to."""
    place = delay * view.geometry.fft_size
    whole = math.floor(place)
    fraction = 2 * (place - whole) - 1
    series = load(view.geometry.interpolation, 0)
    for power in range(1, DEGREE + 1):
        series = series * fraction + load(view.geometry.interpolation, power)
    store(weights, 0, series)
    return int((whole - (REACH // 2 - 1)) & (view.geometry.fft_size - 1))


@inline
def value_at(view: View, block: int, first: int, weights: Floats) -> Lanes:
    value = spread(0j)
    for row in range(REACH):
        value += load(view.spectrum, (block, first + row)) * weights[row]
    return value


@inline
def slope_at(view: View, block: int, first: int, weights: Floats) -> Lanes:
    return value_at(view, block, first, weights[WIDTH:])


@inline
def overlap(view: View, apart: float) -> tuple[complex, complex]:
    """D(δ) = mean_k exp(j2πkδ) and its slope: what a unit tap adds to the spectrum δ later."""
    nodes = len(view.overlaps)
    place = apart * nodes
    nearest = np.rint(place)
    t = np.float32(place - nearest)
    series = view.overlaps[np.uint64(np.int64(nearest) & (nodes - 1))]
    upper = series[2] + _scaled(series[3], t)
    middle = series[1] + _scaled(upper, t)
    slope = middle + _scaled(upper + _scaled(series[3], t), t)
    return series[0] + _scaled(middle, t), _scaled(slope, np.float32(nodes))


@inline
def _scaled(z: complex, factor: np.float32) -> complex:
    """Half the work of Numba's own product, which makes the factor complex."""
    return complex(z.real * factor, z.imag * factor)
