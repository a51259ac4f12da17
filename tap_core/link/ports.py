"""The orders in which tools count a panel's ports."""

import math

import numpy as np

from tap_core.arrays import Ints
from tap_core.errors import TapError

OUR_PORT_ORDER = "pol,row,col"
COLUMN_BY_COLUMN = "pol,col,row"


def port_positions(pols: int, rows: int, cols: int, port_order: str, panels: int = 1) -> Ints:
    """For each of a `Link`'s ports, where it stands in an array whose ports run in `port_order`.

    The panel is slowest, unless the order names it.
    """
    sizes, order = {"panel": panels, "pol": pols, "row": rows, "col": cols}, port_order.split(",")
    order = order if "panel" in order else ["panel", *order]
    if sorted(order) != sorted(sizes):
        raise TapError(
            f"the port order must list pol, row and col, and perhaps panel, slowest first, not {port_order!r}"
        )
    theirs = np.arange(math.prod(sizes.values())).reshape([sizes[name] for name in order])
    return theirs.transpose([order.index(name) for name in sizes]).ravel()
