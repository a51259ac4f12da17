"""Small matrices on sixteen subcarriers at once.

A tile is [row, column, lanes]. With subbands of `width` subcarriers, `width` tiles in a row cover sixteen subbands:
each subband has a lane, and each of its subcarriers a tile. Lanes beyond the band hold zeros.
"""

import math

import numpy as np

from tap_core.arrays import Complex, Floats
from tap_core.precoding.kernels import RANK_TOLERANCE, jacobi_rotation
from tap_core.simd.jit import inline, inner
from tap_core.simd.lanes import WIDTH, Lanes, conj, load, load_reals, real_product, spread, store

LANES = 2 * WIDTH
EXACT, ROUGH = 1e-10, 1e-3
"""Squared cosines below which two rows count as orthogonal: for a subcarrier's beams, and for a subband's."""
_MOST_SWEEPS = 8


@inline
def tile_count(tones: int, width: int) -> int:
    return -(-tones // (width * WIDTH)) * width


@inline
def tones_of(index: int, width: int, tones: int) -> tuple[int, int]:
    """A tile's first subcarrier, and how many it has."""
    first = index // width * width * WIDTH + index % width
    return first, min(max(tones - first + width - 1, 0) // width, WIDTH)


@inner
def gather(rows: Complex, width: int, index: int, tile: Floats) -> None:
    """Fill tile number `index` from rows [row, port, subcarrier]."""
    first, count = tones_of(index, width, rows.shape[2])
    for row in range(len(rows)):
        for port in range(rows.shape[1]):
            source, target = rows[row, port], tile[row, port]
            if count < WIDTH:
                store(target, 0, spread(0j))
            for lane in range(count):
                value = source[np.uint64(first + lane * width)]
                target[lane], target[np.uint64(WIDTH + lane)] = value.real, value.imag


@inner
def scatter(tile: Floats, width: int, index: int, rows: Complex) -> None:
    """The inverse of `gather`."""
    first, count = tones_of(index, width, rows.shape[2])
    for row in range(len(rows)):
        for port in range(rows.shape[1]):
            source, target = tile[row, port], rows[row, port]
            for lane in range(count):
                target[np.uint64(first + lane * width)] = complex(source[lane], source[np.uint64(WIDTH + lane)])


@inline
def dot(a: Floats, b: Floats) -> Lanes:
    """a·bᴴ of two rows [column, lanes]."""
    product = spread(0j)
    for column in range(len(a)):
        product += load(a, column) * conj(load(b, column))
    return product


@inner
def cross(a: Floats, b: Floats, products: Floats) -> None:
    """products = a·bᴴ"""
    for i in range(len(a)):
        for j in range(len(b)):
            store(products, (i, j), dot(a[i], b[j]))


@inner
def add_product(weights: Floats, rows: Floats, sums: Floats) -> None:
    """sums += weights·rows"""
    for i in range(len(sums)):
        for j in range(len(rows)):
            weight = load(weights, (i, j))
            for column in range(rows.shape[1]):
                store(sums, (i, column), load(sums, (i, column)) + load(rows, (j, column)) * weight)


@inner
def scale(rows: Floats, factors: Floats, scaled: Floats) -> None:
    """scaled[row] = factors[row]·rows[row], for real factors [row, lane]."""
    for row in range(len(scaled)):
        factor = load_reals(factors, row)
        for column in range(rows.shape[1]):
            store(scaled, (row, column), load(rows, (row, column)) * factor)


@inner
def copy(rows: Floats, copies: Floats) -> None:
    for row in range(len(copies)):
        for column in range(rows.shape[1]):
            store(copies, (row, column), load(rows, (row, column)))


@inner
def clear(rows: Floats) -> None:
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            store(rows, (row, column), spread(0j))


@inner
def powers_of(rows: Floats, powers: Floats) -> None:
    """powers [row, lane] = Σ|rows|² over the columns."""
    for row in range(len(rows)):
        power = spread(0.0)
        for column in range(rows.shape[1]):
            power += real_product(load(rows, (row, column)), load(rows, (row, column)))
        store(powers, row, power)


@inner
def orthogonalise(rows: Floats, leading: int, tolerance: float, gains: Floats, work: Floats) -> None:
    """Turn rows = U·Σ·Vᴴ into Σ·Vᴴ as far as the `leading` strongest go, and fill `gains` [row, lane] with Σ².

    These are one-sided Jacobi rotations. `work` is [2, lanes] or more.
    """
    powers_of(rows, gains)
    for _ in range(1 if len(rows) == 2 else _MOST_SWEEPS):
        turned = False
        for i in range(min(leading, len(rows))):
            for j in range(i + 1, len(rows)):
                store(work, 0, dot(rows[i], rows[j]))
                if _find_rotation(gains[i], gains[j], tolerance, work):
                    _rotate(rows[i], rows[j], work, gains[i], gains[j])
                    turned = True
        if not turned:
            break


@inner
def _find_rotation(first: Floats, second: Floats, tolerance: float, work: Floats) -> bool:
    """From two rows' powers and their product in work[0]. Gives whether they need it, and then it is in `work`."""
    unsettled = 0
    for lane in range(WIDTH):
        a, b, real, imag = float(first[lane]), float(second[lane]), work[0, lane], work[0, WIDTH + lane]
        floor = tolerance * a * max(b, math.sqrt(tolerance) * a)
        unsettled += int((np.float64(real) ** 2 + np.float64(imag) ** 2 > floor) | (b > a))
    for lane in range(WIDTH if unsettled else 0):
        product = complex(np.float64(work[0, lane]), np.float64(work[0, WIDTH + lane]))
        upper, lower, _ = jacobi_rotation(np.float64(first[lane]), np.float64(second[lane]), product)
        work[0, lane], work[0, WIDTH + lane] = upper.real, upper.imag
        work[1, lane], work[1, WIDTH + lane] = lower.real, lower.imag
    return unsettled > 0


@inline
def _rotate(first: Floats, second: Floats, work: Floats, first_power: Floats, second_power: Floats) -> None:
    upper, lower, larger, smaller = load(work, 0), load(work, 1), spread(0.0), spread(0.0)
    for column in range(len(first)):
        x, y = load(first, column), load(second, column)
        x, y = conj(upper) * x + conj(lower) * y, upper * y - lower * x
        store(first, column, x)
        store(second, column, y)
        larger, smaller = larger + real_product(x, x), smaller + real_product(y, y)
    store(first_power, 0, larger)
    store(second_power, 0, smaller)


@inner
def normalise(rows: Floats, gains: Floats, factors: Floats, beams: Floats) -> None:
    """`beams` are the first of these orthogonal rows at length 1, or 0 where `gains` show them to be absent.

    `factors` [row, lane] is left with what each was multiplied by, and the gains of absent rows become 0.
    """
    for row in range(len(beams)):
        for lane in range(WIDTH):
            present = gains[row, lane] > max(np.float32(RANK_TOLERANCE) * gains[0, lane], np.float32(1e-30))
            gains[row, lane] *= present
            factors[row, lane] = 1 / math.sqrt(gains[row, lane]) if present else 0
    scale(rows, factors, beams)
