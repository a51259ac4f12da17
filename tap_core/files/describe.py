"""Turn what a user says about a channel file into a `Header`. Axes are never guessed from the shape."""

from collections.abc import Sequence

from tap_core.errors import TapError
from tap_core.files.header import Header
from tap_core.files.layout import PRESETS, check_axes
from tap_core.files.sources import Variable
from tap_core.link import MAX_PORTS, MAX_RX, MAX_TONES, MIN_TONES, whole_number
from tap_core.link.ports import OUR_PORT_ORDER


def describe(
    variable: Variable,
    *,
    spacing_hz: float | None,
    axes: str | None = None,
    preset: str | None = None,
    subcarriers: Sequence[int] | None = None,
    pols: int = 1,
    rows: int = 1,
    cols: int | None = None,
    port_order: str | None = None,
) -> Header:
    """Say what a variable's axes, tones and ports mean. `axes` and `port_order` override the preset's."""
    if preset is not None and preset not in PRESETS:
        raise TapError(f"{preset!r} is not a preset: use one of {', '.join(PRESETS)}")
    if axes is None and preset is None:
        raise TapError(f"name the axes of {variable} with --axes, or give a --preset: {', '.join(PRESETS)}")
    if spacing_hz is None:
        raise TapError("give the subcarrier spacing with --spacing-hz")
    tool_axes, tool_order = PRESETS[preset] if preset else ("", OUR_PORT_ORDER)
    names = [name.strip() for name in (axes or tool_axes).split(",")]
    check_axes(names)
    if variable.from_matlab or (axes is None and names[-1] == "time"):
        names = names[: len(variable.shape)]  # Trailing axes of size 1 have vanished.
    sizes = dict(zip(names, variable.shape, strict=False))
    for axis, least, most in ("subcarrier", MIN_TONES, MAX_TONES), ("rx", 1, MAX_RX), ("port", 1, MAX_PORTS):
        if len(names) == len(variable.shape) and not least <= (size := sizes.get(axis, 1)) <= most:
            raise TapError(
                f"{axis} must have {least} to {most} entries, but as {','.join(names)} {variable} has {size}"
            )
    tones, per_col = (
        sizes.get("subcarrier", 0),
        whole_number("pols", pols, 1, 2) * whole_number("rows", rows, 1, MAX_PORTS),
    )
    header = Header(
        variable=variable.name,
        shape=variable.shape,
        dtype="complex64" if variable.dtype.itemsize == 8 else "complex128",
        axes=tuple(names),
        subcarriers=tuple(range(-(tones // 2), tones - tones // 2)[:MAX_TONES] if subcarriers is None else subcarriers),
        spacing_hz=spacing_hz,
        pols=pols,
        rows=rows,
        cols=max(sizes.get("port", 1) // per_col, 1) if cols is None else cols,
        port_order=port_order or tool_order,
    )
    header.check()
    return header
