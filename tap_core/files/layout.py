"""How other tools order a channel's axes and a panel's ports."""

from collections.abc import Sequence
from typing import NamedTuple

from tap_core.errors import TapError
from tap_core.link.ports import COLUMN_BY_COLUMN, OUR_PORT_ORDER

SNAPSHOT_AXES = ("rx", "panel", "port", "subcarrier", "iq")
REPEATABLE_AXES = ("batch", "ue")
STANDS_FOR = {"angle": "port", "delay": "subcarrier"}
"""The axes that are Fourier transforms of others."""
PATCH = {"iq": 2, "angle": 32, "delay": 32}
"""The axes that CsiNet flattens into one, slowest first."""


class Preset(NamedTuple):
    axes: str = ""
    port_order: str = OUR_PORT_ORDER
    """Slowest first."""
    spacing_hz: float | None = None
    tones: int | None = None
    """The length of the transform from which a `delay` axis was cut."""
    offset: float = 0.0


PRESETS = {
    "sionna": Preset("batch,ue,rx,batch,port,time,subcarrier", COLUMN_BY_COLUMN),
    "sionna-rt": Preset("ue,rx,batch,port,time,subcarrier", COLUMN_BY_COLUMN),
    "deepmimo": Preset("ue,rx,port,subcarrier,time"),
    "5g-toolbox": Preset("subcarrier,time,rx,port", COLUMN_BY_COLUMN),
    "quadriga": Preset("rx,port,subcarrier,time", "col,row,pol"),
    "5g-lena": Preset("rx,port,subcarrier", COLUMN_BY_COLUMN),
    # CsiNet's own test script pads the delays to 257. Its channels are 20 MHz wide.
    "csinet": Preset("ue,patch", spacing_hz=20e6 / 256, tones=257, offset=0.5),
}


def unflattened(axes: Sequence[str], shape: Sequence[int]) -> list[tuple[str, int]]:
    """Each axis with its size, a patch being three."""
    return [
        part for axis in zip(axes, shape, strict=True) for part in (PATCH.items() if axis[0] == "patch" else [axis])
    ]


def check_axes(axes: Sequence[str]) -> None:
    known = (*REPEATABLE_AXES, "time", *SNAPSHOT_AXES, *STANDS_FOR, "patch")
    roles = [STANDS_FOR.get(axis, axis) for axis, _ in unflattened(axes, [0] * len(axes))]
    for role in roles:
        if role not in known:
            raise TapError(f"{role!r} is not an axis: use {', '.join(known)} (rx: UE antennas; port: BS antennas)")
        if roles.count(role) > 1 and role not in REPEATABLE_AXES:
            raise TapError(f"only batch and ue may name several axes, not {role}")
    if "subcarrier" not in roles:
        raise TapError("one axis must be subcarrier")
