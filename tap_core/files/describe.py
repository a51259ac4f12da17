"""Turn what a user says about a channel file into a `Header`. Axes are never guessed from the shape."""

import math
from collections.abc import Sequence
from typing import Any

from tap_core.errors import TapError
from tap_core.files.header import Header
from tap_core.files.layout import PATCH, PRESETS, STANDS_FOR, Preset, check_axes, unflattened
from tap_core.files.tone_lists import TOO_MANY_TONES
from tap_core.files.variables import Variable
from tap_core.link import MAX_PORTS, MAX_RX, MAX_TONES, MIN_TONES, Link, whole_number

_LIMITS = {"subcarrier": (MIN_TONES, MAX_TONES), "rx": (1, MAX_RX), "port": (1, MAX_PORTS)}
_WIDEST_TYPES = {"complex256": "complex128", "float128": "float64"}


def describe(
    variable: Variable,
    *,
    spacing_hz: float | None = None,
    axes: str | None = None,
    preset: str | None = None,
    subcarriers: Sequence[int] | None = None,
    skip_subcarriers: Sequence[int] | None = None,
    panels: int | None = None,
    pols: int | None = None,
    rows: int | None = None,
    cols: int | None = None,
    port_order: str | None = None,
    offset: float | None = None,
    link: Link | None = None,
) -> Header:
    """Say what a variable's axes, tones and ports mean. Whatever is given overrides the preset's.

    `link` gives its calibration and its array, and its spacing and tones unless the file has others.
    """
    tool = preset_named(preset)
    if axes is None and preset is None:
        raise TapError(f"name the axes of {variable} with --axes, or give a --preset: {', '.join(PRESETS)}")
    spacing_hz = (link or tool).spacing_hz if spacing_hz is None else spacing_hz
    if spacing_hz is None:
        raise TapError("give the subcarrier spacing with --spacing-hz")
    names = _axes_of(variable, axis_names(axes, preset), given=axes is not None)
    sizes = {STANDS_FOR.get(axis, axis): size for axis, size in unflattened(names, variable.shape)}
    if "delay" in names or "patch" in names:
        sizes["subcarrier"] = max(sizes["subcarrier"], tool.tones or 0) if subcarriers is None else len(subcarriers)
    tones, ports = sizes["subcarrier"], sizes.get("panel", 1) * sizes.get("port", 1)
    swap = swap_remedy(names, sizes.get("rx", 1), ports)
    for axis, (least, most) in _LIMITS.items():
        if not least <= (size := sizes.get(axis, 1)) <= most:
            problem = f"{axis} must have {least} to {most} entries, but as {','.join(names)} {variable} has {size:,}"
            remedy = TOO_MANY_TONES if axis == "subcarrier" and size > most else swap if axis == "rx" else ""
            raise TapError(f"{problem}: {remedy}" if remedy else problem)
    panels = sizes.get("panel") if panels is None else panels
    array = _array({"panels": panels, "pols": pols, "rows": rows, "cols": cols}, ports, link)
    if swap and math.prod(array.values()) != ports:
        raise TapError(f"the panel does not fit the array's {ports} ports: {swap}")
    if offset is not None and not math.isfinite(offset):
        raise TapError(f"the offset must be a finite number, not {offset}")
    dtype: Any = _WIDEST_TYPES.get(variable.dtype.name, variable.dtype.name)
    boxed = not all(level.is_plain_field for level in variable.nesting)
    header = Header(
        variable=variable.name,
        shape=variable.shape,
        dtype=dtype,
        axes=tuple(names),
        subcarriers=tuple(_default_tones(tones, spacing_hz, link) if subcarriers is None else subcarriers),
        spacing_hz=spacing_hz,
        **array,
        port_order=port_order or tool.port_order,
        offset=tool.offset if offset is None else offset,
        skipped=() if skip_subcarriers is None else tuple(sorted(set(skip_subcarriers))),
        places=tuple(part.nesting for part in variable.parts or [variable] * boxed),
        saved_link=link.to_bytes() if link and link.calibration else b"",
    )
    header.check()
    return header


def preset_named(name: str | None) -> Preset:
    if name is not None and name not in PRESETS:
        raise TapError(f"{name!r} is not a preset: use one of {', '.join(PRESETS)}")
    return PRESETS[name] if name else Preset()


def axis_names(axes: str | None, preset: str | None) -> list[str]:
    return [name.strip() for name in (axes or preset_named(preset).axes).split(",")]


def swap_remedy(axes: Sequence[str], rx: int, ports: int) -> str:
    """What to tell someone whose UE has more antennas than the BS; nothing if it has not."""
    swapped = ",".join({"rx": "port", "port": "rx"}.get(axis, axis) for axis in axes)
    remedy = f"rx is the UE and port the BS, so for an uplink file swap rx and port, with --axes {swapped}"
    return remedy if ports < rx <= MAX_PORTS and ports <= MAX_RX else ""


def _default_tones(count: int, spacing_hz: float, link: Link | None) -> Sequence[int]:
    centred = range(-(count // 2), count - count // 2)
    if link is None or link.spacing_hz != spacing_hz:
        return centred
    if link.subcarriers == count:
        return [int(index) for index in link.indices]
    if link.subcarriers < count and not set(link.indices.tolist()) <= set(centred):
        raise TapError(f"the file has {count} tones, and the saved link is {link}: place them with --subcarriers")
    return centred


def _array(given: dict[str, int | None], ports: int, link: Link | None) -> dict[str, Any]:
    """The sizes of the BS's array: the link's, or those given, with the remaining ports as columns."""
    sizes = {name: whole_number(name, size, 1, MAX_PORTS) for name, size in given.items() if size is not None}
    if link is None:
        return dict.fromkeys(given, 1) | {"cols": max(ports // math.prod(sizes.values()), 1)} | sizes
    own = {name: getattr(link, name) for name in given}
    if ports != link.ports or own | sizes != own:
        described = ", ".join(f"{name} {size}" for name, size in ({"ports": ports} | sizes).items())
        raise TapError(f"the saved link is another array's: it is {link}, but the file has {described}")
    return own


def _axes_of(variable: Variable, names: list[str], given: bool) -> list[str]:
    """One name for each of the variable's axes."""
    check_axes(names)
    shape = variable.shape
    if not given and names[-1] == "patch":
        names = [*names[:-1], *PATCH] if shape[1:] == tuple(PATCH.values()) else names
    elif variable.from_matlab or (not given and names[-1] == "time"):
        vanished = {"subcarrier", "delay", "patch"}.isdisjoint(names[len(shape) :])  # Trailing axes of size 1 do.
        names = names[: len(shape)] if vanished else names
    if given and len(names) == sum(size > 1 for size in shape):
        rest = iter(names)
        names = [next(rest) if size > 1 else "batch" for size in shape]
    if len(names) != len(shape):
        raise TapError(f"{variable} does not have the axes {','.join(names)}: name {len(shape)} axes with --axes")
    return names
