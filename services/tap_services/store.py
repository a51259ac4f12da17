"""Bounded state."""

import time
from collections import Counter, OrderedDict
from collections.abc import Hashable
from itertools import takewhile
from typing import Generic, NamedTuple, TypeVar

from tap_core import Link
from tap_services.errors import Reason, Refusal
from tap_services.metrics import ServiceMetrics
from tap_services.settings import MIB, Limits

V = TypeVar("V")
Key = tuple[Hashable, ...]
"""The first part names the owner, such as a simulation."""

_ACTIVE_S = 60


class _Entry(NamedTuple, Generic[V]):
    value: V
    size: int
    used_at: float
    link: Link | None


class Store(Generic[V]):
    """Values by key, bounded in number and in bytes. Only for the event loop's thread.

    Nothing expires while there is room, so a slow simulation gets the same results as a fast one. At a limit, idle
    values are evicted, oldest first; if there are none, the newcomer is refused and those in use stay.
    """

    def __init__(self, kind: str, count_limit: str, limits: Limits, metrics: ServiceMetrics) -> None:
        """`count_limit` names the setting that bounds the number of values."""
        self._entries: OrderedDict[Key, _Entry[V]] = OrderedDict()
        self._size = 0
        self._holders: Counter[int] = Counter()
        """How many values keep each link in memory, by its id."""
        self._max_count: int = getattr(limits, count_limit)
        self._max_size = limits.max_state_mib * MIB
        self._idle_s = limits.idle_s
        self._full = (
            f"there is no room for more {kind} ({count_limit} is {self._max_count}, max_state_mib is "
            f"{limits.max_state_mib}): release finished simulations, raise the limit or add a replica"
        )
        self._evictions = metrics.evictions.labels(kind)
        metrics.held.labels(kind).set_function(lambda: len(self._entries))
        metrics.held_bytes.labels(kind).set_function(lambda: self._size)

    def get(self, key: Key) -> V | None:
        entry = self._entries.get(key)
        if entry is None:
            return None
        self._entries[key] = _Entry(entry.value, entry.size, time.monotonic(), entry.link)
        self._entries.move_to_end(key)
        return entry.value

    def put(self, key: Key, value: V, size: int = 0, link: Link | None = None) -> None:
        """If the value is refused, the one that it would replace is gone too. Values on one `link` share its size."""
        self.pop(key)
        now = time.monotonic()
        while len(self._entries) >= self._max_count or self._size + size + self._unshared(link) > self._max_size:
            oldest = next(iter(self._entries), None)
            if oldest is None or size > self._max_size or now - self._entries[oldest].used_at < self._idle_s:
                raise Refusal(Reason.RESOURCE_EXHAUSTED, self._full)
            self.pop(oldest)
            self._evictions.inc()
        self._entries[key] = _Entry(value, size, now, link)
        self._size += size + self._unshared(link)
        self._holders[id(link)] += 1

    def pop(self, key: Key) -> V | None:
        entry = self._entries.pop(key, None)
        if entry is None:
            return None
        self._holders[id(entry.link)] -= 1
        if not self._holders[id(entry.link)]:
            del self._holders[id(entry.link)]
        self._size -= entry.size + self._unshared(entry.link)
        return entry.value

    def items(self) -> list[tuple[Key, V]]:
        """The least recently used come first. Looking does not count as use."""
        return [(key, entry.value) for key, entry in self._entries.items()]

    def release(self, owner: Hashable) -> int:
        keys = [key for key in self._entries if key[0] == owner]
        for key in keys:
            self.pop(key)
        return len(keys)

    def active(self) -> list[Key]:
        """The keys used in the last minute."""
        since = time.monotonic() - _ACTIVE_S
        return list(takewhile(lambda key: self._entries[key].used_at > since, reversed(self._entries)))

    def _unshared(self, link: Link | None) -> int:
        """The link's bytes, unless a value that is held already accounts for them."""
        if link is None or id(link) in self._holders:
            return 0
        radio = link.calibration
        return sum(array.nbytes for array in [link.indices, *([radio.gains, *radio.matrices] if radio else [])])
