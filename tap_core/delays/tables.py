"""What a `View` and an `Intake` hold for a link."""

from functools import lru_cache

import numpy as np

from tap_core.arrays import Complex, Floats, Ints
from tap_core.delays import grid
from tap_core.delays.view import SITE_BLOCKS, Geometry, Intake
from tap_core.link import MAX_PANELS, MAX_PORTS, Link
from tap_core.simd.lanes import WIDTH, aligned_zeros
from tap_core.simd.records import blank


@lru_cache(maxsize=32)
def tables(link: Link, streams: int, times: int = 1) -> tuple[Geometry, Complex, Floats, Intake]:
    """For snapshots of [streams, port, subcarrier], whose streams may be those of several `times`. Threads share it."""
    panel_sites, branches = link.rows * link.cols, streams * link.pols
    sites = link.panels * panel_sites
    site_blocks = -(-sites // WIDTH)
    lane = np.arange(SITE_BLOCKS * WIDTH).reshape(SITE_BLOCKS, WIDTH)
    v_beams = 2 * link.rows if link.rows > 1 else 1
    geometry = blank(
        Geometry,
        interpolation=grid.interpolation_polynomials(link),
        col=lane % link.cols - (link.cols - 1) / 2,
        row=lane // link.cols % link.rows - (link.rows - 1) / 2,
        present=lane < sites,
        on_panel=lane // panel_sites == np.arange(MAX_PANELS)[:, None, None],
        row_turns=np.exp(-2j * np.pi * np.arange(2 * MAX_PORTS) / v_beams),
        tones=link.subcarriers,
        span=link.span,
        fft_size=grid.fft_size(link),
        panels=link.panels,
        rows=link.rows,
        cols=link.cols,
        sites=sites,
        pols=link.pols,
        branches=branches,
        times=times,
        gains=branches // times,
        site_blocks=site_blocks,
        blocks=branches * site_blocks,
        v_beams=v_beams,
        delay_newton_gain=_newton_gain(link.positions),
        u_newton_gain=_newton_gain(np.arange(link.cols)),
        v_newton_gain=_newton_gain(np.arange(link.rows)),
    )
    rows = np.arange(streams * link.ports).reshape(streams, link.panels, link.pols, panel_sites)
    antennas = np.full((branches, site_blocks * WIDTH), -1)
    antennas[:, :sites] = rows.swapaxes(1, 2).reshape(branches, sites)
    intake = Intake(grid.place(link), antennas.reshape(-1, WIDTH), _scattered(rows.swapaxes(0, 1).ravel())[None])
    return geometry, grid.overlap_series(link, 4).astype(np.complex64), _u_beams(link.cols), intake


def _newton_gain(positions: Ints) -> float:
    return 1 / (4 * np.pi**2 * float(np.var(positions))) if len(positions) > 1 else 0.0


def _scattered(rows: Ints) -> Ints:
    """One row from each sixteenth. Evenly spaced ones would share a column, where two rays can cancel."""
    if len(rows) <= WIDTH:
        return np.pad(rows, (0, WIDTH - len(rows)), constant_values=-1)
    edges = np.arange(WIDTH + 1) * len(rows) // WIDTH
    return np.asarray(rows[edges[:-1] + (np.arange(WIDTH) * 0.618 % 1 * np.diff(edges)).astype(np.int64)])


def _u_beams(cols: int) -> Floats:
    blocks = -(-2 * cols // WIDTH)
    u = np.arange(blocks * WIDTH).reshape(blocks, 1, WIDTH) / (blocks * WIDTH)
    beams = np.exp(-2j * np.pi * u * np.arange(cols)[:, None])
    table = aligned_zeros(blocks, cols, 2 * WIDTH)
    table[:] = np.concatenate([beams.real, beams.imag], axis=-1)
    return table
