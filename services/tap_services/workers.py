"""Where a service's arithmetic runs."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tap_services.errors import Refusal, each
from tap_services.histograms import Series

T = TypeVar("T")
R = TypeVar("R")

# A call holds a thread for this long, and to the end of the item in hand. Then it queues again behind other calls.
_TURN_S = 0.02


class Workers:
    """Threads on which calls take turns.

    Even an encode that looks quick comes here: its cost depends on the channel, and it could stall the probes.
    """

    def __init__(self, threads: int, queue_time: Series) -> None:
        self._count = threads
        self._threads = ThreadPoolExecutor(threads, "worker")
        self._queue_time = queue_time

    async def each(self, step: Callable[[T], R], items: Sequence[T | Refusal]) -> list[R | Refusal]:
        """`errors.each`, spread over the threads."""
        waiting = deque(enumerate(items))
        outcomes: dict[int, R | Refusal] = {}

        def take_turn(queued_at: float) -> None:
            start = time.perf_counter()
            self._queue_time.observe(start - queued_at)
            while time.perf_counter() - start < _TURN_S:
                try:
                    place, item = waiting.popleft()
                except IndexError:
                    break
                (outcomes[place],) = each(step, [item])

        async def take_turns() -> None:
            """A caller that gives up cancels this, and so leaves no work behind."""
            while waiting:
                await asyncio.get_running_loop().run_in_executor(self._threads, take_turn, time.perf_counter())

        threads = min(self._count, len(waiting))
        await (asyncio.gather(*(take_turns() for _ in range(threads))) if threads > 1 else take_turns())
        return [outcomes[place] for place in range(len(items))]
