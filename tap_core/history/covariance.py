"""How the snapshots of a window vary together."""

import numpy as np

from tap_core.arrays import Complex
from tap_core.simd.jit import kernel
from tap_core.simd.lanes import WIDTH, conj, load, store, unzipped

_ANTENNAS_A_PASS = 16


def covariances(window: Complex, scale: float, lags: int) -> Complex:
    """[time, other, place]: scale²·mean_antenna x[time]·conj(x[other]), for x = `window` [time, antenna, place].

    Times that are over `lags` apart get 0.
    """
    places = window.shape[2]
    rows = window.view() if places >= WIDTH else np.pad(window, ((0, 0), (0, 0), (0, WIDTH - places)))
    rows.flags.writeable = False
    found = _covariances(rows, scale / len(rows[0]) ** 0.5, lags)
    return found if places >= WIDTH else found[..., :places].copy()


@kernel
def _covariances(window: Complex, scale: float, lags: int) -> Complex:
    count, antennas, places = window.shape
    tiles = (places + WIDTH - 1) // WIDTH
    sums = np.zeros((tiles, count, count, 2 * WIDTH), np.float32)
    held = np.empty((count, _ANTENNAS_A_PASS, 2 * WIDTH), np.float32)
    for first in range(0, antennas, _ANTENNAS_A_PASS):
        many = min(_ANTENNAS_A_PASS, antennas - first)
        for tile in range(tiles):
            start = min(tile * WIDTH, places - WIDTH)
            for time in range(count):
                for antenna in range(many):
                    store(held, (time, antenna), unzipped(load(window, (time, first + antenna, start))) * scale)
                for other in range(max(time - lags, 0), time + 1):
                    products = load(sums, (tile, time, other))
                    for antenna in range(many):
                        products += load(held, (time, antenna)) * conj(load(held, (other, antenna)))
                    store(sums, (tile, time, other), products)
    found = np.zeros((count, count, places), np.complex64)
    for time in range(count):
        for other in range(max(time - lags, 0), time + 1):
            for tile in range(tiles):
                start, lanes = min(tile * WIDTH, places - WIDTH), sums[tile, time, other]
                below, above = found[time, other, start:], found[other, time, start:]
                for lane in range(WIDTH):
                    above[lane] = complex(lanes[lane], -lanes[WIDTH + lane])
                    below[lane] = complex(lanes[lane], lanes[WIDTH + lane])
    return found
