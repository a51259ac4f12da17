"""The typed Python client of both services."""

import itertools
import queue
import time
import uuid
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self

import grpc

from tap_core import Link, TapError
from tap_core.encoding.inputs import MAX_WINDOW
from tap_core.link import whole_number
from tap_services import connection, wire
from tap_services.connection import CELL_HEADER, UE_HEADER, Metadata
from tap_services.errors import Reason, Refusal
from tap_services.items import Delivery, Outputs, Result, Window
from tap_services.options import EncoderOptions
from tap_services.settings import BS_ADDRESS, UE_ADDRESS, Credentials
from tap_services.v1 import bs_pb2, bs_pb2_grpc, ue_pb2, ue_pb2_grpc

_DEFAULT_ENCODER = EncoderOptions()
_NO_OUTPUTS = Outputs()


class Client:
    """One simulation on one link. Threads may share it.

    A call that fails as a whole raises `Refusal`; an item that fails has one in its `Result`.
    Each client draws its own `simulation` id unless it is given one, so two clients never touch each other's UEs.
    """

    def __init__(
        self,
        link: Link,
        *,
        ue: str = UE_ADDRESS,
        bs: str = BS_ADDRESS,
        simulation: str | None = None,
        credentials: Credentials | None = None,
        timeout_s: float = 300,
    ) -> None:
        self.link = link
        self.simulation = str(uuid.uuid4()) if simulation is None else simulation
        self._link = wire.link_message(link)
        self._credentials = credentials or Credentials()
        self._timeout_s = timeout_s
        self._channels = [connection.connect(address, self._credentials) for address in (ue, bs)]
        self._ue = ue_pb2_grpc.UeServiceStub(self._channels[0])  # type: ignore[no-untyped-call]
        self._bs = bs_pb2_grpc.BsServiceStub(self._channels[1])  # type: ignore[no-untyped-call]
        self._ue_name, self._bs_name = f"the UE at {ue}", f"the BS at {bs}"
        # Starting from the clock lets a new client carry on an earlier one's simulation.
        self._slots = itertools.count(time.time_ns())
        self._delivered: dict[tuple[str, str], int] = {}
        self._has_tracked = False

    def encode(
        self,
        windows: Sequence[Window],
        encoder: EncoderOptions = _DEFAULT_ENCODER,
        outputs: Outputs = _NO_OUTPUTS,
        *,
        cell: str = "",
    ) -> list[Result]:
        """Reports for a batch. Named UEs' reports go on to the BS, and `outputs` come back in the same call."""
        request = ue_pb2.EncodeRequest()
        self._fill(request, windows, encoder, outputs, cell)
        with _calling(self._ue_name):
            response = self._ue.Encode(request, timeout=self._timeout_s, metadata=self._route_ue(windows))
        return self._results(response, windows, cell)

    def stream(self, depth: int) -> "Stream":
        """A stream on which the UE keeps each UE's newest `depth` snapshots."""
        return Stream(self, depth)

    def decode(self, deliveries: Sequence[Delivery], outputs: Outputs = _NO_OUTPUTS, *, cell: str = "") -> list[Result]:
        """Carry reports to the BS."""
        request = bs_pb2.DecodeRequest(link=self._link, simulation=self.simulation, cell=cell, outputs=outputs.message)
        for delivery in deliveries:
            request.deliveries.add(report=delivery.report.pack(), ue=delivery.ue, slot=self._slot(delivery.slot))
        with _calling(self._bs_name):
            response = self._bs.Decode(request, timeout=self._timeout_s, metadata=self._route_cell(cell))
        results = [Result(answer) for answer in response.answers]
        for delivery, result in zip(deliveries, results, strict=True):
            self._note_delivery(cell, delivery.ue, result)
        return results

    def query(self, ues: Sequence[str], outputs: Outputs, *, cell: str = "") -> list[Result]:
        """Channels or precoders from the newest reports of named UEs.

        An answer is never older than the last report that this client saw the BS take, even after a change of replica.
        """
        request = bs_pb2.QueryRequest(simulation=self.simulation, cell=cell, outputs=outputs.message)
        for ue in ues:
            request.subjects.add(ue=ue, min_slot=self._delivered.get((cell, ue), 0))
        with _calling(self._bs_name):
            response = self._bs.Query(request, timeout=self._timeout_s, metadata=self._route_cell(cell))
        return [Result(answer) for answer in response.answers]

    def release(self) -> None:
        """Free this simulation's state, wherever it can be reached. The services evict the rest when they need room."""
        metadata = self._route_cell("")
        if self._has_tracked:
            with suppress(grpc.RpcError):
                self._ue.ReleaseEncoders(ue_pb2.ReleaseEncodersRequest(simulation=self.simulation), 2, metadata)
        if self._delivered:
            with suppress(grpc.RpcError):
                self._bs.ReleaseChannels(bs_pb2.ReleaseChannelsRequest(simulation=self.simulation), 2, metadata)
        self._delivered.clear()

    def close(self) -> None:
        """Hang up, and leave the state for another client of the same simulation."""
        for channel in self._channels:
            channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
        self.close()

    def _fill(
        self,
        request: ue_pb2.EncodeRequest,
        windows: Sequence[Window],
        encoder: EncoderOptions,
        outputs: Outputs,
        cell: str,
    ) -> None:
        request.link.CopyFrom(self._link)
        request.encoder.CopyFrom(encoder.encoder_message)
        request.outputs.CopyFrom(outputs.message)
        request.simulation, request.cell = self.simulation, cell
        self._has_tracked |= encoder.track
        for window in windows:
            message = request.windows.add(
                ue=window.ue,
                slot=self._slot(window.slot),
                noise_var=window.noise_var,
                ahead=window.ahead,
                withhold=window.withhold,
                restart=window.restart,
            )
            wire.write_tensor(message.samples, window.samples)

    def _results(self, response: ue_pb2.EncodeResponse, windows: Sequence[Window], cell: str) -> list[Result]:
        results = [Result(result.answer, result.report.packed) for result in response.results]
        for window, result in zip(windows, results, strict=True):
            if not window.withhold:
                self._note_delivery(cell, window.ue, result)
        return results

    def _note_delivery(self, cell: str, ue: str, result: Result) -> None:
        if ue and result.refusal is None:
            self._delivered[cell, ue] = result.slot

    def _slot(self, given: int | None) -> int:
        return next(self._slots) if given is None else whole_number("slot", given, 0, 2**64 - 1)

    def _route_ue(self, windows: Sequence[Window]) -> Metadata:
        """A batch goes to its first UE's replica; one without names may go to any."""
        name = windows[0].ue if windows else ""
        return connection.metadata(self._credentials, UE_HEADER, self.simulation, name or str(next(self._slots)))

    def _route_cell(self, cell: str) -> Metadata:
        return connection.metadata(self._credentials, CELL_HEADER, self.simulation, cell)


class Stream:
    """Sends only new snapshots. For one thread at a time.

    If the stream breaks, `receive` raises, the steps in flight are lost, and the next `send` opens a new stream,
    whose windows fill up again.
    """

    def __init__(self, client: Client, depth: int) -> None:
        self._client = client
        self._depth = whole_number("depth", depth, 1, MAX_WINDOW)
        self._requests: queue.SimpleQueue[ue_pb2.EncodeStreamRequest | None] = queue.SimpleQueue()
        self._call: Any = None
        self._in_flight: deque[tuple[Sequence[Window], str]] = deque()

    def encode(
        self,
        windows: Sequence[Window],
        encoder: EncoderOptions = _DEFAULT_ENCODER,
        outputs: Outputs = _NO_OUTPUTS,
        *,
        cell: str = "",
    ) -> list[Result]:
        """`send`, then `receive`."""
        self.send(windows, encoder, outputs, cell=cell)
        return self.receive()

    def send(
        self,
        windows: Sequence[Window],
        encoder: EncoderOptions = _DEFAULT_ENCODER,
        outputs: Outputs = _NO_OUTPUTS,
        *,
        cell: str = "",
    ) -> None:
        """Start a step without waiting. A few steps in flight hide the round trip."""
        request = ue_pb2.EncodeStreamRequest(depth=self._depth)
        self._client._fill(request.batch, windows, encoder, outputs, cell)
        if self._call is None:
            requests = iter(self._requests.get, None)
            self._call = self._client._ue.EncodeStream(requests, metadata=self._client._route_ue(windows))
        self._requests.put(request)
        self._in_flight.append((windows, cell))

    def receive(self) -> list[Result]:
        """The results of the oldest step in flight."""
        if not self._in_flight:
            raise TapError("no step is in flight: send one first")
        try:
            with _calling(self._client._ue_name):
                response = next(self._call, None)
            if response is None:
                raise Refusal(Reason.UNAVAILABLE, f"{self._client._ue_name} ended the stream")
        except Refusal:
            self.close()
            raise
        return self._client._results(response.batch, *self._in_flight.popleft())

    def close(self) -> None:
        """Drop the steps in flight, and the windows that the UE keeps."""
        if self._call is not None:
            self._requests.put(None)
            self._call.cancel()
        self._call, self._requests = None, queue.SimpleQueue()
        self._in_flight.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@contextmanager
def _calling(peer: str) -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        raise Refusal.from_rpc(error, peer) from None
