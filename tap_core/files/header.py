"""What a `.tap` file says about the array that it stands for, and the way between that array and snapshots."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import BaseModel, PositiveInt

from tap_core.arrays import Complex, Ints
from tap_core.errors import TapError
from tap_core.files.layout import SNAPSHOT_AXES, check_axes
from tap_core.files.sources import Slab
from tap_core.link import Link
from tap_core.link.ports import port_positions

MAX_VALUES = 1 << 36
_SLAB_VALUES = 1 << 23
_SLAB_SNAPSHOTS = 2048


class Header(BaseModel, frozen=True):
    variable: str
    shape: tuple[PositiveInt, ...]
    dtype: Literal["complex64", "complex128"]
    axes: tuple[str, ...]
    subcarriers: tuple[int, ...]
    """The index of each tone, in the array's order."""
    spacing_hz: float
    pols: int
    rows: int
    cols: int
    port_order: str
    options: dict[str, bool | int | float | str] = {}
    """How it was encoded. Decoding does not need them."""

    def check(self) -> None:
        """Refuse a description that contradicts itself."""
        check_axes(self.axes)
        if len(self.axes) != len(self.shape):
            raise TapError(
                f"the array has shape {list(self.shape)}, so name {len(self.shape)} axes, not {len(self.axes)}"
            )
        if math.prod(self.shape) > MAX_VALUES:
            raise TapError(f"the array has {math.prod(self.shape):,} values, over the limit of 2^36: split it")
        for axis, size in ("subcarrier", len(self.subcarriers)), ("port", self.pols * self.rows * self.cols):
            if size != self.size(axis):
                raise TapError(
                    f"the options describe {size} {axis}s, but the array's {axis} axis has {self.size(axis)}"
                )
        if len(set(self.subcarriers)) != len(self.subcarriers):
            raise TapError("the list of subcarriers repeats an index")
        _ = self.link, self._ports

    def size(self, axis: str) -> int:
        return self.shape[self.axes.index(axis)] if axis in self.axes else 1

    @property
    def snapshots(self) -> int:
        return math.prod(self.shape) // math.prod(self.link.shape)

    @cached_property
    def link(self) -> Link:
        """The link with all of the array's tones."""
        return self.link_on(np.sort(self.subcarriers))

    def link_on(self, indices: Ints) -> Link:
        return Link(indices, self.spacing_hz, rx=self.size("rx"), pols=self.pols, rows=self.rows, cols=self.cols)

    def slabs(self) -> Iterator[tuple[Slab, int]]:
        """Pieces of the array that hold its snapshots in order, time fastest, and how many each holds."""
        room = min(max(_SLAB_VALUES // math.prod(self.link.shape), 1), _SLAB_SNAPSHOTS)
        steps = list(self.shape)
        for axis in reversed(self._outer_axes):
            steps[axis] = min(self.shape[axis], room)
            room = max(room // self.shape[axis], 1)
        for place in np.ndindex(*(-(-self.shape[axis] // steps[axis]) for axis in self._outer_axes)):
            slab = [slice(0, size) for size in self.shape]
            for axis, index in zip(self._outer_axes, place, strict=True):
                slab[axis] = slice(index * steps[axis], min((index + 1) * steps[axis], self.shape[axis]))
            yield tuple(slab), math.prod(slab[axis].stop - slab[axis].start for axis in self._outer_axes)

    def snapshots_in(self, piece: Complex) -> Complex:
        """A slab's values as [snapshot, rx, port, subcarrier], in the link's order."""
        snapshots = piece.transpose(self._axis_order).reshape(-1, *self.link.shape)
        return _reordered(snapshots, self._ports, np.argsort(self.subcarriers))

    def fill(self, piece: Complex, snapshots: Complex) -> None:
        """The inverse of `snapshots_in`."""
        target = piece.transpose(self._axis_order)
        restored = _reordered(snapshots, np.argsort(self._ports), np.searchsorted(self.link.indices, self.subcarriers))
        target[...] = restored.reshape(target.shape)

    @cached_property
    def _ports(self) -> Ints:
        return port_positions(self.pols, self.rows, self.cols, self.port_order)

    @cached_property
    def _outer_axes(self) -> list[int]:
        outer = [axis for axis, name in enumerate(self.axes) if name not in SNAPSHOT_AXES]
        return sorted(outer, key=lambda axis: self.axes[axis] == "time")

    @cached_property
    def _axis_order(self) -> list[int]:
        return self._outer_axes + [self.axes.index(name) for name in SNAPSHOT_AXES if name in self.axes]


def _reordered(snapshots: Complex, ports: Ints, tones: Ints) -> Complex:
    for axis, order in (2, ports), (3, tones):
        if np.any(np.diff(order) < 0):
            snapshots = snapshots.take(order, axis=axis)
    return np.ascontiguousarray(snapshots)
