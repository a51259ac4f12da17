"""The encoder's view of one snapshot: the link's tables, and the snapshot's delay spectrum.

Antennas lie in blocks of sixteen lanes: branch by branch, each branch's sites (panel by panel) padded to whole blocks.
The snapshot is scaled so that Σ_branch mean|h|² = 1, which makes every energy a share of the whole.
"""

from typing import NamedTuple

import numpy as np

from tap_core.arrays import Complex, Floats, Ints
from tap_core.link.limits import MAX_PANELS, MAX_PORTS
from tap_core.simd.lanes import WIDTH
from tap_core.simd.records import Record, array

MAX_BLOCKS = 256
SITE_BLOCKS = MAX_PORTS // WIDTH
REACH = 10
"""How many FFT rows one delay is interpolated from."""
DEGREE = 11
"""The degree of the polynomials that give the interpolation weights."""


class Geometry(Record):
    interpolation: Floats = array(np.float32, DEGREE + 1, 2 * WIDTH)
    col: Floats = array(np.float32, SITE_BLOCKS, WIDTH)  # of each site, from its panel's centre
    row: Floats = array(np.float32, SITE_BLOCKS, WIDTH)
    present: Floats = array(np.float32, SITE_BLOCKS, WIDTH)  # 0 in the padding
    on_panel: Floats = array(np.float32, MAX_PANELS, SITE_BLOCKS, WIDTH)  # 1 at that panel's sites
    row_turns: Complex = array(np.complex64, 2 * MAX_PORTS)  # exp(−j2π·i/v_beams)
    tones: int
    span: int
    fft_size: int
    panels: int
    rows: int
    cols: int
    sites: int  # of all panels
    pols: int
    branches: int  # times · gains
    times: int  # 1 unless the rays move: see `rays.motion`
    gains: int  # that a ray has in a report
    site_blocks: int
    blocks: int
    v_beams: int
    # 1 / (4π²·variance of the positions), Newton's step for a unit gradient; 0 where the parameter does not exist.
    delay_newton_gain: float
    u_newton_gain: float
    v_newton_gain: float
    weight_parameters: float  # the real ones that a ray has on several panels; each encode sets it in its own copy


class Placement(NamedTuple):
    """How tones enter the FFT."""

    row: Ints
    """[subcarrier]: its bit-reversed row."""
    empty_rows: Ints
    turns: Complex
    emphasis: Floats
    """[subcarrier]: undoes the droop of the interpolation kernel, and averages over tones."""
    taper: Floats
    """[subcarrier]: sums to 1 and fades at every edge and gap; all zero if the grid is too scattered for that."""
    taper_overlap: complex
    """The correlation of white noise under that taper, between rows that are two apart."""


class View(NamedTuple):
    geometry: Geometry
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
