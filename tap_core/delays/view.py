"""The encoder's view of one snapshot: the link's tables, and the snapshot's delay spectrum.

Antennas lie in blocks of sixteen lanes: slot by slot, each slot's sites padded to whole blocks.
The snapshot is scaled so that Σ_slot mean|h|² = 1, which makes every energy a share of the whole.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tap_core.arrays import Complex, Floats, Ints
from tap_core.delays import grid
from tap_core.delays.grid import DEGREE, Placement
from tap_core.link import MAX_PORTS, Link
from tap_core.simd.jit import Record
from tap_core.simd.lanes import WIDTH, aligned_zeros
from tap_core.simd.records import blank, layout

MAX_BLOCKS = 256
SITE_BLOCKS = MAX_PORTS // WIDTH

GEOMETRY = layout(
    interpolation=("f4", (DEGREE + 1, 2 * WIDTH)),
    col=("f4", (SITE_BLOCKS, WIDTH)),  # of each site, from the panel's centre
    row=("f4", (SITE_BLOCKS, WIDTH)),
    present=("f4", (SITE_BLOCKS, WIDTH)),  # 0 in the padding
    row_turns=("c8", 2 * MAX_PORTS),  # exp(−j2π·i/v_beams)
    tones="i8",
    span="i8",
    size="i8",  # of the FFT
    rows="i8",
    cols="i8",
    sites="i8",
    pols="i8",
    slots="i8",
    site_blocks="i8",
    blocks="i8",
    v_beams="i8",
    # 1 / (4π²·variance of the positions), Newton's step for a unit gradient; 0 where the parameter does not exist.
    delay_give="f8",
    u_give="f8",
    v_give="f8",
)


class View(NamedTuple):
    geometry: Record
    overlaps: Complex
    u_beams: Floats
    """[block of beams, col, lanes]: exp(−j2π·u·col), twice oversampled."""
    spectrum: Floats
    """[block, row, lanes]: see `delays.spectrum`."""


class Intake(NamedTuple):
    """How a snapshot gets into the spectrum."""

    placement: Placement
    antennas: Ints
    """[block, lane]: the row of the snapshot in each lane, or −1."""
    sample: Ints
    """[1, lane]: up to sixteen rows, scattered over the snapshot, that stand for the rest."""


@lru_cache(maxsize=32)
def tables(link: Link, streams: int) -> tuple[Record, Complex, Floats, Intake]:
    """What `View` and `Intake` hold for snapshots of [streams, port, subcarrier]. Threads share it."""
    sites, slots = link.rows * link.cols, streams * link.pols
    site_blocks = -(-sites // WIDTH)
    lane = np.arange(SITE_BLOCKS * WIDTH).reshape(SITE_BLOCKS, WIDTH)
    v_beams = 2 * link.rows if link.rows > 1 else 1
    geometry = blank(
        GEOMETRY,
        interpolation=grid.interpolation_polynomials(link),
        col=lane % link.cols - (link.cols - 1) / 2,
        row=np.minimum(lane // link.cols, link.rows) - (link.rows - 1) / 2,
        present=lane < sites,
        row_turns=np.exp(-2j * np.pi * np.arange(2 * MAX_PORTS) / v_beams),
        tones=link.subcarriers,
        span=link.span,
        size=grid.fft_size(link),
        rows=link.rows,
        cols=link.cols,
        sites=sites,
        pols=link.pols,
        slots=slots,
        site_blocks=site_blocks,
        blocks=slots * site_blocks,
        v_beams=v_beams,
        delay_give=_give(link.positions),
        u_give=_give(np.arange(link.cols)),
        v_give=_give(np.arange(link.rows)),
    )
    used = lane[:site_blocks]
    antennas = np.where(used < sites, used + sites * np.arange(slots)[:, None, None], -1).reshape(-1, WIDTH)
    intake = Intake(grid.place(link), antennas, _scattered(slots * sites)[None])
    return geometry, grid.overlap_series(link, 4).astype(np.complex64), _u_beams(link.cols), intake


def _give(positions: Ints) -> float:
    return 1 / (4 * np.pi**2 * float(np.var(positions))) if len(positions) > 1 else 0.0


def _scattered(count: int) -> Ints:
    """One row from each sixteenth. Evenly spaced ones would share a column, where two rays can cancel."""
    lane = np.arange(WIDTH)
    if count <= WIDTH:
        return np.where(lane < count, lane, -1)
    edges = np.arange(WIDTH + 1) * count // WIDTH
    return np.asarray(edges[:-1] + (lane * 0.618 % 1 * np.diff(edges)).astype(np.int64))


def _u_beams(cols: int) -> Floats:
    blocks = -(-2 * cols // WIDTH)
    u = np.arange(blocks * WIDTH).reshape(blocks, 1, WIDTH) / (blocks * WIDTH)
    beams = np.exp(-2j * np.pi * u * np.arange(cols)[:, None])
    table = aligned_zeros(blocks, cols, 2 * WIDTH)
    table[:] = np.concatenate([beams.real, beams.imag], axis=-1)
    return table
