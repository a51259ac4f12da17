"""Read a channel file into the library's own layout."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from tap_core.arrays import Complex
from tap_core.errors import TapError
from tap_core.files.describe import axis_names, describe
from tap_core.files.header import Header
from tap_core.files.sources import open_variables
from tap_core.files.variables import Variable, choose
from tap_core.link import MIN_TONES, Link

Progress = Callable[[int, int], object]
"""Told the snapshots done, and their total."""

_DRAWS_A_UE = 50
"""Most of a ray-traced grid's users can be all zero."""
_LEAST_SIDE = 0.1
"""At least this share of a channel's real and imaginary parts lies on either side of zero."""


@contextmanager
def open_channels(
    path: str | Path, layout: dict[str, Any], variable: str | None = None
) -> Iterator[tuple[Variable, Header]]:
    """The file's channel array, unread, and what it means. `layout` holds `describe`'s arguments."""

    def fits(array: Variable) -> bool:
        with suppress(TapError):
            return bool(describe(array, **layout))
        return False

    real = not {"iq", "patch"}.isdisjoint(axis_names(layout.get("axes"), layout.get("preset")))
    with open_variables(Path(path)) as variables:
        chosen = choose(variables, variable, fits_iq=fits if real else None)
        header = describe(chosen, **layout)
        if chosen.dtype.kind != "c" and layout.get("offset") is None:
            _check_offset(chosen, header)
        yield chosen, header


def load_channels(
    path: str | Path, layout: dict[str, Any], *, variable: str | None = None, max_ues: int | None = None
) -> tuple[Link, Complex]:
    """The link and the channels [ue, time, rx, port, subcarrier]. `layout` holds `describe`'s arguments.

    Tones that are NaN or zero throughout are left out of both, and any other NaN becomes zero.
    With `max_ues`, only the first UEs are read.
    """
    with open_channels(path, layout, variable) as (chosen, header):
        steps = header.size("time")
        wanted = header.snapshots if max_ues is None else min(header.snapshots, max_ues * steps)
        channels, done = np.empty((wanted, *header.link.shape), header.complex_type), 0
        live = np.full(header.link.subcarriers, bool(header.measured))
        for snapshots in read_snapshots(chosen, header):
            part = channels[done : done + len(snapshots)]
            part[...] = snapshots[: len(part)]
            if not np.isfinite(np.vdot(part, part)):  # The quickest way to rule out NaN.
                part[np.isnan(part)] = 0
            if not live.all():
                live |= part[0].any(axis=(0, 1))
                live[~live] = part[..., ~live].any(axis=(0, 1, 2))
            if (done := done + len(part)) == wanted:
                break
    if not live.any():
        raise TapError(f"{chosen} holds nothing but zeros and NaN")
    link = header.link_on(header.link.indices[live])
    return link, (channels if live.all() else channels.compress(live, axis=-1)).reshape(-1, steps, *link.shape)


def draw_channels(
    path: str | Path, layout: dict[str, Any], count: int, *, variable: str | None = None, least_ues: int = 1
) -> tuple[Link, Complex]:
    """The link, and up to `count` snapshots [ue, rx, port, subcarrier] without gaps, from all over the file.

    Each is of another UE, unless the file has under `least_ues`. Tones that are empty in most are left out.
    """
    with open_channels(path, layout, variable) as (chosen, header):
        if header.measured:
            raise TapError("the file's delays were cut, so it does not hold whole channels")
        steps = header.size("time") if header.snapshots // header.size("time") >= least_ues else 1
        choices = header.snapshots // steps
        drawn = np.random.default_rng(0).choice(choices, min(choices, _DRAWS_A_UE * count), replace=False)
        snapshots = (header.snapshots_in(chosen.read(header.slab_of(steps * index)))[0] for index in drawn.tolist())
        channels = np.array([*islice((h for h in snapshots if np.any(np.isfinite(h) & (h != 0))), count)])
    if not len(channels):
        raise TapError(f"{chosen} holds nothing but zeros and NaN")
    channels[:, :, np.isnan(channels).all(axis=(0, 1, 3))] = 0  # A dead port.
    heard = np.any(np.isfinite(channels) & (channels != 0), axis=(1, 2))
    live = heard.mean(axis=0) > 0.5
    whole = heard[:, live].all(axis=1) & np.isfinite(channels[..., live]).all(axis=(1, 2, 3))
    if np.count_nonzero(live) < MIN_TONES or not whole.any():
        raise TapError(f"the snapshots of {chosen} have NaN, infinity or empty tones where others have values")
    return header.link_on(header.link.indices[live]), channels[whole][..., live]


def read_snapshots(variable: Variable, header: Header) -> Iterator[Complex]:
    """Each slab as [snapshot, rx, port, subcarrier], in the link's order."""
    for slab, _ in header.slabs():
        yield header.snapshots_in(variable.read(slab))


def _check_offset(variable: Variable, header: Header) -> None:
    """An offset that is left in counts as channel, and flatters every figure."""
    piece = variable.read(next(header.slabs())[0])
    parts = np.stack([piece.real, piece.imag]) if variable.parts else piece
    above, below = np.count_nonzero(parts > header.offset), np.count_nonzero(parts < header.offset)
    if min(above, below) < _LEAST_SIDE * (above + below):
        raise TapError(
            f"the values of {variable} centre on {np.nanmedian(parts):.4g}, not on {header.offset:g}: "
            "give what was added to each with --offset, or --offset 0 if nothing was"
        )
