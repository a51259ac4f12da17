"""All that the syntax needs to know besides the bytes: the format, its priors, and the link."""

import numpy as np

from tap_core.arrays import Ints
from tap_core.format.contexts import COLUMNS, MAX_ANGLE_BINS, ROWS
from tap_core.simd.records import Record, array

PURPOSES = ("channel", "precoder")
"""Reports with and without `layers` have priors of their own."""
U_KINDS, V_KINDS = 3, 6
BINS_A_BEAM = 8


class Config(Record):
    weights: Ints = array(np.int32, len(PURPOSES), ROWS, COLUMNS)
    kernels: Ints = array(np.int32, len(PURPOSES), U_KINDS + V_KINDS, 2 * MAX_ANGLE_BINS)  # by bins apart, twice around
    rate: int
    format: int
    span: int
    rx: int
    panels: int
    pols: int
    rows: int
    cols: int
    # Lattice points that a ray of unit amplitude gets, times 256.
    delay_extent: int
    u_extent: int
    v_extent: int
