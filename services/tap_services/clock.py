"""Slots for callers that give none."""

import threading
import time

from tap_core.link import whole_number

_LAST_SLOT = 2**64 - 1


class Clock:
    """The time in nanoseconds, so that all the clients of a simulation agree on which report is newer."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest = self._lead_ns = 0

    def slot(self, given: int | None = None) -> int:
        if given is not None:
            return whole_number("slot", given, 0, _LAST_SLOT)
        with self._lock:
            self._latest = max(self._latest + 1, time.time_ns() + self._lead_ns)
            return min(self._latest, _LAST_SLOT)

    def catch_up(self, slot: int) -> None:
        """Follow a client whose clock is ahead."""
        self._lead_ns = max(self._lead_ns, slot - time.time_ns())
