"""What the UE and the BS have in common: admission, worker threads and links."""

import asyncio
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, Protocol

from google.protobuf.descriptor import ServiceDescriptor

from tap_core import Link, TapError
from tap_services import uploads, wire
from tap_services.errors import Reason, Refusal, refusal_for
from tap_services.links import Links
from tap_services.metrics import ServiceMetrics
from tap_services.settings import ServiceSettings
from tap_services.v1 import types_pb2
from tap_services.workers import Workers

MIN_SIMULATION, MAX_NAME = 16, 128


class Item(Protocol):
    ue: str
    """A name, or empty."""


class Service(ABC):
    """A service takes and gives the contract's messages, whichever protocol brought them.

    Its methods run on the event loop, which alone touches its state, and hand arithmetic to `Workers`.
    """

    contract: ClassVar[ServiceDescriptor]

    def __init__(self, limits: ServiceSettings, metrics: ServiceMetrics) -> None:
        self.limits = limits
        self.metrics = metrics
        self.is_ready = False
        self._calls = 0
        self._stream_steps = 0
        self._links = Links(limits, metrics)
        self._workers = Workers(limits.workers, metrics.stage["queue"])
        metrics.gauge("calls_in_progress", "Calls and stream steps that are being served.").set_function(
            lambda: self._calls + self._stream_steps
        )

    @abstractmethod
    def warm_up(self) -> None:
        """Compile or load every kernel that a call may need."""

    @abstractmethod
    def methods(self) -> dict[str, Callable[..., Any]]:
        """What serves each of the contract's methods: a coroutine function, or a context manager that gives one."""

    def add_calibration(self, saved: bytes, simulation: str) -> int:
        """Hold a saved link's calibration for callers that cannot send it with a call, and return its name."""
        with self.admit():
            self.check_names(simulation)
            message = types_pb2.Link(saved=saved)
            message.MergeFrom(wire.link_message(uploads.read_saved_link(saved)))
            self._links.find(message, simulation)
            return message.calibration

    async def drain(self) -> None:
        """Refuse new work, and give what is in progress time to finish."""
        self.is_ready = False
        deadline = time.monotonic() + self.limits.drain_s
        while self._calls + self._stream_steps and time.monotonic() < deadline:
            await asyncio.sleep(0.01)

    @contextmanager
    def admit(self, *, in_stream: bool = False) -> Iterator[None]:
        """Hold a place among the calls in progress, and let only a counted `Refusal` out.

        A stream has one step in progress at most and is slowed by flow control, so its steps are never turned away.
        """
        self._calls += not in_stream
        self._stream_steps += in_stream
        try:
            if not self.is_ready:
                raise Refusal(Reason.UNAVAILABLE, "the service is starting or stopping: try again")
            if not in_stream:
                self.check_limit("max_calls", self._calls, "calls in progress", "send fewer at once")
            yield
        except asyncio.CancelledError:
            self.metrics.count_abandoned()
            raise
        except Exception as error:
            raise self.refuse(error) from None
        finally:
            self._calls -= not in_stream
            self._stream_steps -= in_stream

    @contextmanager
    def call(self, *, in_stream: bool = False) -> Iterator[None]:
        """Admit a call, and time it."""
        start = time.perf_counter()
        with self.admit(in_stream=in_stream):
            yield
        self.metrics.stage["call"].observe(time.perf_counter() - start)

    def refuse(self, error: Exception) -> Refusal:
        refusal = refusal_for(error)
        self.metrics.count_refusal(refusal.reason)
        return refusal

    def check_limit(self, setting: str, amount: float, what: str, remedy: str) -> None:
        limit = getattr(self.limits, setting)
        if amount > limit:
            problem = f"{math.ceil(amount)} {what} are over the limit of {limit}: {remedy}, or raise {setting}"
            raise Refusal(Reason.RESOURCE_EXHAUSTED, problem)

    def check_names(self, *names: str) -> None:
        if max(map(len, names)) > MAX_NAME:
            raise TapError(f"the name of a simulation, cell or UE may have at most {MAX_NAME} characters")

    def check_batch(self, simulation: str, cell: str, items: Sequence[Item]) -> None:
        if not items:
            raise TapError("the batch is empty")
        self.check_limit("max_batch", len(items), "items in a batch", "split it")
        ues = [item.ue for item in items]
        self.check_names(simulation, cell, *ues)
        named = list(filter(None, ues))
        if len(set(named)) < len(named):
            raise TapError("a UE is named twice in one batch: send its items in separate calls, in order")
        if named and len(simulation) < MIN_SIMULATION:
            raise TapError(
                f"named UEs need a simulation id of at least {MIN_SIMULATION} characters, such as a UUID, "
                "which keeps them apart from other callers' UEs"
            )


def state_size(link: Link, taps: int) -> int:
    """About how many bytes either end keeps for a report: its taps' amplitudes, and what tracking remembers."""
    return 1024 + 16 * taps * link.rx * link.ports
