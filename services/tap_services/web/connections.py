"""Closing connections that only take up room. uvicorn waits for ever for a request, and for its answer to be read."""

import asyncio

from uvicorn.protocols.http.h11_impl import H11Protocol

# Half of the files that a process may usually open, so that probes and gRPC always find room.
MAX_WAITING = 512


def impatient_protocol(stall_s: float) -> type[asyncio.Protocol]:
    """A connection has `stall_s` to send a request's head, and to read more of an answer.

    Past `MAX_WAITING` connections without a request, a newcomer takes the place of the oldest.
    """
    waiting: dict[H11Protocol, None] = {}

    class Impatient(H11Protocol):
        _timer: asyncio.TimerHandle | None = None

        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            self._wait()

        def on_response_complete(self) -> None:
            self._wait()
            super().on_response_complete()

        def handle_events(self) -> None:
            super().handle_events()
            if self.cycle and not self.cycle.response_complete:
                waiting.pop(self, None)

        def connection_lost(self, exc: Exception | None) -> None:
            waiting.pop(self, None)
            if self._timer:
                self._timer.cancel()
            super().connection_lost(exc)

        def _wait(self) -> None:
            waiting[self] = None
            self._watch()
            if len(waiting) > MAX_WAITING:
                oldest = next(iter(waiting))
                del waiting[oldest]
                oldest.transport.abort()

        def _watch(self) -> None:
            if self._timer:
                self._timer.cancel()
            self._timer = self.loop.call_later(stall_s, self._check, self.transport.get_write_buffer_size())

        def _check(self, unsent_before: int) -> None:
            unsent = self.transport.get_write_buffer_size()
            is_stalled = unsent == unsent_before if unsent else self in waiting and not unsent_before
            if is_stalled:
                self.transport.abort()
            else:
                self._watch()

    return Impatient
