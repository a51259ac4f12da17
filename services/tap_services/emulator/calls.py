"""The emulator's calls to the services, and what went wrong with them."""

import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from tap_services.client import Client
from tap_services.emulator.settings import Scene
from tap_services.errors import Reason, Refusal
from tap_services.items import Outputs, Result, Window
from tap_services.v1 import types_pb2

_MAX_STREAMS = 16
_CAUSED_BY_LOSS = Reason.TRACKING_LOST, Reason.UNKNOWN_UE
# A terminal's Ctrl-C reaches the demo's services too, and they may hear of it first.
STOP_GRACE_S = 0.1


class Stopped(Exception):
    """The run is being stopped, so a call that fails now is no fault."""


class Fault(NamedTuple):
    """A refusal that lost reports do not explain."""

    refusal: Refusal
    service: str
    """The one that was called: "UE" or "BS"."""
    is_whole_call: bool
    waited_s: float


class Calls:
    """Every call gives a result for each item, and notes the most telling fault."""

    def __init__(self, client: Client, scene: Scene) -> None:
        self._stopping = threading.Event()
        self._client = client
        self._streams = [client.stream(scene.window) for _ in range(min(scene.ues, _MAX_STREAMS))]
        self._fault: Fault | None = None

    def report(self, ue: int, window: Window, scene: Scene, cell: str) -> Result:
        """Send a snapshot to the UE. The BS's single-user precoder comes back."""
        outputs = Outputs(precoder=scene.precoder("svd"))
        stream = self._streams[ue % _MAX_STREAMS]
        return self._ask("UE", partial(stream.encode, [window], scene.encoder, outputs, cell=cell), 1)[0]

    def query(self, ues: Sequence[str], outputs: Outputs, cell: str) -> list[Result]:
        return self._ask("BS", partial(self._client.query, ues, outputs, cell=cell), len(ues))

    def take_fault(self) -> Fault | None:
        """Of the calls since this was last asked: the first that failed as a whole, or else the first item."""
        fault, self._fault = self._fault, None
        return fault

    def pause(self, seconds: float) -> None:
        """Raises `Stopped` as soon as another thread has called `stop`."""
        if self._stopping.wait(seconds):
            raise Stopped

    def stop(self) -> None:
        self._stopping.set()

    def close(self) -> None:
        """Empty the UEs' windows. The next report opens its stream again."""
        for stream in self._streams:
            stream.close()

    def _ask(self, service: str, call: Callable[[], list[Result]], items: int) -> list[Result]:
        start, is_whole_call = time.monotonic(), False
        try:
            results = call()
        except Refusal as whole:
            results, is_whole_call = [Result(types_pb2.Answer(status=whole.status))] * items, True
        refusals = (result.refusal for result in results if result.refusal)
        if refusal := next((each for each in refusals if each.reason not in _CAUSED_BY_LOSS), None):
            fault = Fault(refusal, service, is_whole_call, time.monotonic() - start)
            self.pause(0 if self._fault else STOP_GRACE_S)
            if self._fault is None or is_whole_call > self._fault.is_whole_call:
                self._fault = fault
        return results
