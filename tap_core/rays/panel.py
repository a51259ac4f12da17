"""The panel: a ray's pattern over its sites, and the search for the strongest direction.

Angles u and v are turns of phase from one column, and one row, to the next.
"""

import numpy as np

from tap_core.arrays import Complex, Floats
from tap_core.delays.view import Geometry, View
from tap_core.format.layout import Layout
from tap_core.simd.jit import inline, inner
from tap_core.simd.lanes import (
    WIDTH,
    largest,
    load,
    load_reals,
    real_product,
    spread,
    store,
    total,
)
from tap_core.simd.phasors import phasors


@inner
def steer(geometry: Geometry, u: float, v: float, pattern: Floats) -> None:
    """`link.steering` in lanes: pattern[site] = exp(j2π(u·col + v·row)), and 0 in the padding."""
    for block in range(geometry.site_blocks):
        turns = load_reals(geometry.col, block) * u + load_reals(geometry.row, block) * v
        store(pattern, block, phasors(turns) * load_reals(geometry.present, block))


@inner
def weigh(geometry: Geometry, weights: Complex, pattern: Floats) -> None:
    """pattern[site] ·= weights[its panel]"""
    panel_sites = geometry.rows * geometry.cols
    for block in range(geometry.site_blocks):
        weight, last = spread(0j), min((block + 1) * WIDTH, geometry.sites) - 1
        for panel in range(block * WIDTH // panel_sites, last // panel_sites + 1):
            weight += load_reals(geometry.on_panel, (panel, block)) * weights[panel]
        store(pattern, block, load(pattern, block) * weight)


@inner
def sum_by_panel(geometry: Geometry, values: Floats, sums: Complex) -> None:
    """sums[panel] = Σ values[site] over its sites."""
    panel_sites = geometry.rows * geometry.cols
    for panel in range(geometry.panels):
        lanes = spread(0j)
        for block in range(panel * panel_sites // WIDTH, ((panel + 1) * panel_sites - 1) // WIDTH + 1):
            lanes += load(values, block) * load_reals(geometry.on_panel, (panel, block))
        sums[panel] = total(lanes)


@inner
def strongest_beam(
    view: View, layout: Layout, antennas: Floats, row_sums: Floats, power: Floats
) -> tuple[float, float, float, int]:
    """The (energy, u, v, leader) of the best ray for `antennas` [block, lanes], on a grid of half beams.

    Panels count by their power, so on several the energy is that of a loose ray.
    """
    best = (-1.0, 0.0, 0.0, 0)
    for leader in range(view.geometry.panels):
        if _is_member(layout, leader, leader):
            energy, u, v = _strongest_on_group(view, layout, leader, antennas, row_sums, power)
            best = (energy, u, v, leader) if energy > best[0] else best
    return best


@inline
def _is_member(layout: Layout, panel: int, leader: int) -> bool:
    return not layout.count or layout.panels[panel].leader == leader


@inline
def _strongest_on_group(
    view: View, layout: Layout, leader: int, antennas: Floats, row_sums: Floats, power: Floats
) -> tuple[float, float, float]:
    geometry = view.geometry
    rows, cols, v_beams = geometry.rows, geometry.cols, geometry.v_beams
    best, best_u, best_v = np.float32(-1), 0, 0
    for u_block in range(len(view.u_beams)):
        for beam in range(v_beams):
            store(power, beam, spread(0.0))
        for panel in range(leader, geometry.panels):
            for branch in range(geometry.branches if _is_member(layout, panel, leader) else 0):
                _sum_rows(
                    view, u_block, antennas, branch * geometry.site_blocks * WIDTH + panel * rows * cols, row_sums
                )
                _add_beam_powers(geometry, row_sums, power)
        for beam in range(v_beams):
            peak = largest(load_reals(power, beam))
            if peak > best:
                best, best_u, best_v = peak, u_block * WIDTH, beam
        if best_u == u_block * WIDTH:
            while power[best_v, best_u % WIDTH] < best:
                best_u += 1
    return float(best / (geometry.sites * rows * cols)), best_u / (len(view.u_beams) * WIDTH), best_v / v_beams


@inline
def _sum_rows(view: View, u_block: int, antennas: Floats, first_site: int, row_sums: Floats) -> None:
    """Each row of one panel, under sixteen beams."""
    site = np.uint64(first_site)
    for row in range(view.geometry.rows):
        row_sum = spread(0j)
        for col in range(view.geometry.cols):
            block, lane = site // np.uint64(WIDTH), site % np.uint64(WIDTH)
            value = complex(antennas[block, lane], antennas[block, lane + np.uint64(WIDTH)])
            row_sum += load(view.u_beams, (u_block, col)) * value
            site += np.uint64(1)
        store(row_sums, row, row_sum)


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
