"""Structured records, which carry a kernel's state as one pointer."""

from typing import Any

import numpy as np

from tap_core.simd.jit import Record
from tap_core.simd.lanes import CACHE_LINE, aligned_bytes

Layout = np.dtype[np.void]


def layout(**fields: Any) -> Layout:
    """A record type. Vector fields go first, so that they start on cache lines."""
    return np.dtype(list(fields.items()), align=True)


def nest(**parts: Layout) -> Layout:
    """A record of records, each on a cache line."""
    edges = np.cumsum([0, *(-(-part.itemsize // CACHE_LINE) * CACHE_LINE for part in parts.values())]).tolist()
    fields = {"names": list(parts), "formats": list(parts.values()), "offsets": edges[:-1], "itemsize": edges[-1]}
    return np.dtype(fields, align=True)  # type: ignore[call-overload, no-any-return]


class Box:
    """One record of zeros, seen three ways. Pages that nothing touches take no memory.

    Handing a kernel `array` is much quicker than handing it `record`, whose type NumPy spells out on every call.
    """

    def __init__(self, kind: Layout, memory: Any = None) -> None:
        self._fields: Any = kind.fields
        self._memory: Any = aligned_bytes(kind.itemsize) if memory is None else memory[: kind.itemsize]
        self.array = self._memory.view(kind)
        self.record: Record = self.array[0]
        self.bytes = self._memory.data

    def part(self, name: str) -> "Box":
        kind, offset = self._fields[name]
        return Box(kind, self._memory[offset:])


def blank(kind: Layout, /, **values: Any) -> Record:
    """A record of zeros, but for `values`."""
    record = Box(kind).record
    for name, value in values.items():
        record[name] = value
    return record
