"""How other tools order a channel's axes and a panel's ports."""

from collections.abc import Sequence
from typing import NamedTuple

from tap_core.errors import TapError
from tap_core.link.ports import COLUMN_BY_COLUMN, OUR_PORT_ORDER

SNAPSHOT_AXES = ("rx", "port", "subcarrier")
REPEATABLE_AXES = ("batch", "ue")


class Preset(NamedTuple):
    axes: str
    port_order: str
    """Slowest first."""


PRESETS = {
    "sionna": Preset("batch,ue,rx,batch,port,time,subcarrier", COLUMN_BY_COLUMN),
    "sionna-rt": Preset("ue,rx,batch,port,time,subcarrier", COLUMN_BY_COLUMN),
    "deepmimo": Preset("ue,rx,port,subcarrier,time", OUR_PORT_ORDER),
    "5g-toolbox": Preset("subcarrier,time,rx,port", COLUMN_BY_COLUMN),
    "quadriga": Preset("rx,port,subcarrier,time", "col,row,pol"),
    "5g-lena": Preset("rx,port,subcarrier", COLUMN_BY_COLUMN),
}


def check_axes(axes: Sequence[str]) -> None:
    known = (*REPEATABLE_AXES, "time", *SNAPSHOT_AXES)
    for axis in axes:
        if axis not in known:
            raise TapError(f"{axis!r} is not an axis: use {', '.join(known)} (rx: UE antennas; port: BS antennas)")
        if axes.count(axis) > 1 and axis not in REPEATABLE_AXES:
            raise TapError(f"only batch and ue may name several axes, not {axis}")
    if "subcarrier" not in axes:
        raise TapError("one axis must be subcarrier")
