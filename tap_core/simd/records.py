"""Records, which carry a kernel's state as one pointer. A class states the fields once, for NumPy and for mypy."""

import inspect
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Generic, Protocol, TypeVar, get_args, overload

import numpy as np

from tap_core.simd.lanes import CACHE_LINE, aligned_bytes

Int32 = Annotated[int, np.int32]
Float32 = Annotated[float, np.float32]


class _Item(np.void):
    """Fields are attributes. `np.record` does that too, but slows every other attribute, and so each kernel's call."""

    def __getattr__(self, name: str) -> Any:
        if name not in (self.dtype.names or ()):
            raise AttributeError(name)
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


class Record:
    """A subclass's annotations become its `dtype`. It has no instances: it is the type of that dtype's items.

    Fields are `int`, `float`, `complex`, `bool`, `Int32`, `Float32`, another record, or an `array(…)`.
    """

    dtype: ClassVar[np.dtype[np.void]]

    def __init_subclass__(cls) -> None:
        fields, end = {}, 0
        for name, annotation in inspect.get_annotations(cls).items():
            kind = vars(cls)[name] if name in vars(cls) else _dtype(annotation)
            holds_lanes = kind.fields or (kind.shape and kind.base == np.float32)
            end += -end % (CACHE_LINE if holds_lanes else kind.alignment)
            fields[name] = kind, end
            end += kind.itemsize
        cls.dtype = np.dtype((_Item, np.dtype(fields, align=True)), align=True)  # type: ignore[call-overload]


Kind = TypeVar("Kind", bound=Record)


class Items(Protocol[Kind]):
    """An array of records."""

    @overload
    def __getitem__(self, index: int, /) -> Kind: ...
    @overload
    def __getitem__(self, index: slice, /) -> "Items[Kind]": ...
    def __setitem__(self, index: int, value: Kind, /) -> None: ...
    def __iter__(self) -> Iterator[Kind]: ...


def array(item: Any, *shape: int) -> Any:
    """Declare a field that holds an array of numbers or of records."""
    return np.dtype((_dtype(item), shape))


def _dtype(annotation: Any) -> np.dtype[Any]:
    kind: type[np.generic] = get_args(annotation)[1] if get_args(annotation) else annotation
    return np.dtype(kind)


class Box(Generic[Kind]):
    """One record of zeros, seen three ways. Pages that nothing touches take no memory.

    Handing a kernel `items` is much quicker than handing it `record`, whose type NumPy spells out on every call.
    """

    def __init__(self, kind: type[Kind], memory: Any = None) -> None:
        size = kind.dtype.itemsize
        self._kind = kind
        self._memory: Any = aligned_bytes(size) if memory is None else memory[:size]
        self.items: Items[Kind] = self._memory.view(kind.dtype)
        self.record: Kind = self.items[0]
        self.bytes = self._memory.data
        self._wholes = self.bytes[: size - size % 8].cast("q")

    def whole_at(self, offset: int) -> int:
        """The `int` field at this offset, many times quicker than `record` gives it."""
        return int(self._wholes[offset >> 3])

    def part(self, name: str) -> "Box[Any]":
        return Box(inspect.get_annotations(self._kind)[name], self._memory[offset_of(self._kind, name) :])


def items_of(record: Kind) -> Items[Kind]:
    """The record's own memory, as an array of one."""
    return np.frombuffer(record, record.dtype)  # type: ignore[call-overload, no-any-return]


def offset_of(kind: type[Record], name: str) -> int:
    fields: Any = kind.dtype.fields
    return int(fields[name][1])


def blank(kind: type[Kind], /, **values: Any) -> Kind:
    """A record of zeros, but for `values`."""
    record = Box(kind).record
    for name, value in values.items():
        setattr(record, name, value)
    return record
