"""The panel: a ray's pattern over its sites, and the search for the strongest direction.

Angles u and v are turns of phase from one column, and one row, to the next.
"""

import numpy as np

from tap_core.arrays import Floats
from tap_core.delays.view import Geometry, View
from tap_core.simd.jit import inline, inner
from tap_core.simd.lanes import (
    WIDTH,
    largest,
    load,
    load_reals,
    real_product,
    spread,
    store,
)
from tap_core.simd.phasors import phasors


@inner
def steer(geometry: Geometry, u: float, v: float, pattern: Floats) -> None:
    """`link.steering` in lanes: pattern[site] = exp(j2π(u·col + v·row)), and 0 in the padding."""
    for block in range(geometry.site_blocks):
        turns = load_reals(geometry.col, block) * u + load_reals(geometry.row, block) * v
        store(pattern, block, phasors(turns) * load_reals(geometry.present, block))


@inner
def strongest_beam(view: View, antennas: Floats, row_sums: Floats, power: Floats) -> tuple[float, float, float]:
    """The (energy, u, v) of the best ray for `antennas` [block, lanes], on a grid of half beams."""
    geometry = view.geometry
    rows, cols, v_beams = geometry.rows, geometry.cols, geometry.v_beams
    best, best_u, best_v = np.float32(-1), 0, 0
    for u_block in range(len(view.u_beams)):
        for beam in range(v_beams):
            store(power, beam, spread(0.0))
        for branch in range(geometry.branches):
            site = np.uint64(branch * geometry.site_blocks * WIDTH)
            for row in range(rows):
                row_sum = spread(0j)
                for col in range(cols):
                    block, lane = site // np.uint64(WIDTH), site % np.uint64(WIDTH)
                    value = complex(antennas[block, lane], antennas[block, lane + np.uint64(WIDTH)])
                    row_sum += load(view.u_beams, (u_block, col)) * value
                    site += np.uint64(1)
                store(row_sums, row, row_sum)
            _add_beam_powers(geometry, row_sums, power)
        for beam in range(v_beams):
            peak = largest(load_reals(power, beam))
            if peak > best:
                best, best_u, best_v = peak, u_block * WIDTH, beam
        if best_u == u_block * WIDTH:
            while power[best_v, best_u % WIDTH] < best:
                best_u += 1
    return float(best / geometry.sites**2), best_u / (len(view.u_beams) * WIDTH), best_v / v_beams


@inline
def _add_beam_powers(geometry: Geometry, row_sums: Floats, power: Floats) -> None:
    """Beams half a turn apart share their sums over the even rows and over the odd ones."""
    rows, v_beams = geometry.rows, geometry.v_beams
    for beam in range(rows):
        this, other, turn = spread(0j), spread(0j), 0
        for row in range(rows):
            this, other = other, this + load(row_sums, row) * geometry.row_turns[np.uint64(turn)]
            turn += beam - v_beams if turn + beam >= v_beams else beam
        store(power, beam, load_reals(power, beam) + real_product(this + other, this + other))
        store(power, beam + rows, load_reals(power, beam + rows) + real_product(this - other, this - other))
