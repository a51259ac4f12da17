"""What a `.tap` file says about the array that it stands for, and the way between that array and snapshots."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
import scipy.fft
from numpy.typing import NDArray
from pydantic import BaseModel, BeforeValidator, FiniteFloat, PlainSerializer, PositiveInt

from tap_core.arrays import Complex, Ints
from tap_core.encoding.measured import FirstDelays
from tap_core.errors import TapError
from tap_core.files.layout import PATCH, SNAPSHOT_AXES, STANDS_FOR, check_axes, unflattened
from tap_core.files.tone_lists import format_tones, parse_tones
from tap_core.files.variables import Nesting, Slab, joined
from tap_core.link import Link
from tap_core.link.ports import port_positions

MAX_VALUES = 1 << 36
_SLAB_VALUES = 1 << 23
_SLAB_SNAPSHOTS = 2048

Tones = Annotated[
    tuple[int, ...],
    BeforeValidator(lambda tones: parse_tones(tones) if isinstance(tones, str) else tuple(tones)),
    PlainSerializer(format_tones),
]
SampleType = Literal[
    "complex64", "complex128", "float16", "float32", "float64",
    "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
]  # fmt: skip


class Header(BaseModel, frozen=True, ser_json_bytes="base64", val_json_bytes="base64"):
    variable: str
    shape: tuple[PositiveInt, ...]
    dtype: SampleType
    """If it is real and no axis is `iq`, the real and imaginary parts are two arrays."""
    axes: tuple[str, ...]
    subcarriers: Tones
    """The index of each tone, in the array's order."""
    spacing_hz: float
    panels: int = 1
    pols: int
    rows: int
    cols: int
    port_order: str
    offset: FiniteFloat = 0.0
    """What the file adds to each real and each imaginary part."""
    skipped: Tones = ()
    """Tones that count as zero, whatever the file holds there."""
    junk: Tones = ()
    """Tones that look like junk, but were not skipped."""
    places: tuple[Nesting, ...] = ()
    """Where the array stood in its file, or each of the two; nothing for one array in no cell or struct array."""
    saved_link: bytes = b""
    """`Link.to_bytes()` of the link whose calibration the reports use, if any."""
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
        for axis, size in ("patch", math.prod(PATCH.values())), ("iq", 2):
            if axis in self.axes and (found := self.shape[self.axes.index(axis)]) != size:
                raise TapError(f"the {axis} axis must have {size} entries, not {found}")
        tones, cut = len(self.subcarriers), self._has("delay") and self.size("delay") < len(self.subcarriers)
        ports = self.pols * self.rows * self.cols * (1 if self._has("panel") else self.panels)
        panels = self.panels if self._has("panel") else 1
        for axis, size in ("subcarrier", tones), ("panel", panels), ("port", ports):
            if size != self.size(axis) and not (cut and axis == "subcarrier"):
                raise TapError(
                    f"the options describe {size} {axis}s, but the array's {axis} axis has {self.size(axis)}"
                )
        if len(set(self.subcarriers)) != tones:
            raise TapError("the list of subcarriers repeats an index")
        if unknown := sorted(set(self.skipped) - set(self.subcarriers)):
            raise TapError(
                f"cannot skip {format_tones(unknown)}: give indices from the file's subcarriers, "
                f"{format_tones(self.subcarriers)}, not positions"
            )
        if self._has("delay") and (self.skipped or self.link.span != tones or np.any(np.diff(self.subcarriers) < 0)):
            raise TapError("a delay axis is the transform of an even, increasing grid, none of which can be skipped")
        _ = self.link, self._ports

    def size(self, axis: str) -> int:
        """In the file. A transform counts as the axis that it stands for."""
        role = STANDS_FOR.get(axis, axis)
        return math.prod(size for name, size in self._unflattened if STANDS_FOR.get(name, name) == role)

    @property
    def snapshots(self) -> int:
        return math.prod(self.shape[axis] for axis in self._outer_axes)

    @property
    def complex_type(self) -> np.dtype[Any]:
        return np.result_type(self.dtype, np.complex64)

    @property
    def piece_type(self) -> np.dtype[Any]:
        """That of the pieces that `snapshots_in` and `fill` take."""
        return np.dtype(self.dtype) if self._has("iq") else self.complex_type

    @property
    def rounds(self) -> bool:
        """Whether the file's type is so coarse that restoring it adds to the error."""
        return self.dtype == "float16" or np.dtype(self.dtype).kind in "iu"

    @cached_property
    def link(self) -> Link:
        """The link with all of the array's tones."""
        antennas = {
            "rx": self.size("rx"),
            "panels": self.panels,
            "pols": self.pols,
            "rows": self.rows,
            "cols": self.cols,
        }
        calibration = Link.from_bytes(self.saved_link).calibration if self.saved_link else None
        return Link(np.sort(self.subcarriers), self.spacing_hz, **antennas, calibration=calibration)

    def link_on(self, indices: Ints) -> Link:
        return self.link.replace(subcarriers=indices)

    @cached_property
    def measured(self) -> FirstDelays | None:
        """What the file holds of each snapshot, if its delays were cut."""
        return FirstDelays(self.size("delay")) if self.size("delay") < self.link.subcarriers else None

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

    def slab_of(self, snapshot: int) -> Slab:
        """The piece of the array that holds only this snapshot, counted as in `slabs`."""
        slab = [slice(0, size) for size in self.shape]
        for axis in reversed(self._outer_axes):
            snapshot, index = divmod(snapshot, self.shape[axis])
            slab[axis] = slice(index, index + 1)
        return tuple(slab)

    def snapshots_in(self, piece: NDArray[Any]) -> Complex:
        """A slab's values as [snapshot, rx, port, subcarrier], in the link's order."""
        values = self._arranged(piece)
        values = joined(values[..., 0], values[..., 1]) if self._has("iq") else values
        shape = (-1, *self.link.shape[:2], self.size("subcarrier"))
        return self._from_file(values.astype(self.complex_type, copy=False).reshape(shape))

    def fill(self, piece: NDArray[Any], snapshots: Complex) -> None:
        """The inverse of `snapshots_in`."""
        target, values = self._arranged(piece), self._to_file(snapshots)
        target[...] = (values.view(values.real.dtype) if self._has("iq") else values).reshape(target.shape)

    def as_restored(self, snapshots: Complex) -> Complex:
        """What is left of them once they are written as the file's type and read again."""
        return self._from_file(self._to_file(snapshots))

    def _from_file(self, values: Complex) -> Complex:
        if self.offset:
            values = values - complex(self.offset, self.offset)
        if (self._has("angle") or self._has("delay")) and not np.isfinite(values).all():
            raise TapError("the array holds NaN or infinity, which an angle or delay axis cannot have")
        if self._has("angle"):
            values = scipy.fft.ifft(values, axis=2)
        if self._has("delay"):
            values = scipy.fft.fft(values, self.link.subcarriers)
        if self.skipped:
            values = np.where(np.isin(self.subcarriers, self.skipped) & ~np.isnan(values), 0, values)
        return _reordered(values, self._ports, np.argsort(self.subcarriers))

    def _to_file(self, snapshots: Complex) -> Complex:
        values = _reordered(snapshots, np.argsort(self._ports), np.searchsorted(self.link.indices, self.subcarriers))
        if self._has("delay"):
            values = np.ascontiguousarray(scipy.fft.ifft(values)[..., : self.size("delay")])
        if self._has("angle"):
            values = scipy.fft.fft(values, axis=2)
        if self.offset or self.rounds:
            values = values + np.array(complex(self.offset, self.offset), self.complex_type)
        if self.rounds:
            parts = values.view(values.real.dtype)
            limits = np.finfo(np.float16) if self.dtype == "float16" else np.iinfo(self.dtype)
            np.clip(parts, limits.min, np.nextafter(parts.dtype.type(limits.max), 0), out=parts)
            parts[...] = parts.astype(np.float16) if self.dtype == "float16" else np.rint(parts)
        return values

    def _arranged(self, piece: NDArray[Any]) -> NDArray[Any]:
        """A view whose axes are the outer ones, time last, and then those of `SNAPSHOT_AXES` that it has."""
        axes = unflattened(self.axes, piece.shape)
        ranks = {role: rank for rank, role in enumerate(("time", *SNAPSHOT_AXES), 1)}
        order = np.argsort([ranks.get(STANDS_FOR.get(name, name), 0) for name, _ in axes], kind="stable")
        return piece.reshape([size for _, size in axes]).transpose(order)

    def _has(self, axis: str) -> bool:
        return any(name == axis for name, _ in self._unflattened)

    @cached_property
    def _unflattened(self) -> list[tuple[str, int]]:
        return unflattened(self.axes, self.shape)

    @cached_property
    def _ports(self) -> Ints:
        return port_positions(self.pols, self.rows, self.cols, self.port_order, self.panels)

    @cached_property
    def _outer_axes(self) -> list[int]:
        outer = [axis for axis, name in enumerate(self.axes) if name in ("batch", "ue", "time")]
        return sorted(outer, key=lambda axis: self.axes[axis] == "time")


def _reordered(snapshots: Complex, ports: Ints, tones: Ints) -> Complex:
    for axis, order in (2, ports), (3, tones):
        if np.any(np.diff(order) < 0):
            snapshots = snapshots.take(order, axis=axis)
    return np.ascontiguousarray(snapshots)
