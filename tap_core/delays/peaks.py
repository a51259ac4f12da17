"""From DelayNet's heatmap to delays finer than its samples."""

import numpy as np

from tap_core.arrays import Floats, Ints
from tap_core.delays.front_end import FINE
from tap_core.simd.jit import kernel


@kernel
def highest_peaks(heatmap: Floats, kept: Ints, count: int) -> Floats:
    """Up to `count` local peaks, highest first, in bins. The heatmap has FINE samples for each bin in `kept`.

    A peak moves to the vertex of the parabola through it and its neighbours: ½(p₋ − p₊) / (p₋ − 2p + p₊) samples.
    """
    samples = len(heatmap)
    heights, positions = np.empty(samples), np.empty(samples)
    found = 0
    for i in range(samples):
        rise, fall = heatmap[i] - heatmap[i - 1], heatmap[i] - heatmap[(i + 1) % samples]
        if rise > 0 and fall >= 0:
            heights[found] = heatmap[i]
            positions[found] = kept[i // FINE] + (i % FINE + 0.5 + 0.5 * (rise - fall) / (rise + fall)) / FINE
            found += 1
    highest = np.empty(min(count, found))
    for rank in range(len(highest)):
        peak = np.argmax(heights[:found])
        highest[rank], heights[peak] = positions[peak], -np.inf
    return highest
