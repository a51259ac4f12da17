"""The client's end of a stream."""

import queue
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self

import grpc

from tap_core import TapError
from tap_core.encoding.inputs import MAX_WINDOW
from tap_core.link import whole_number
from tap_services.errors import Reason, Refusal
from tap_services.items import NO_OUTPUTS, Outputs, Result, Window
from tap_services.options import DEFAULT_ENCODER, EncoderOptions
from tap_services.v1 import ue_pb2

if TYPE_CHECKING:
    from tap_services.client import Client


class Stream:
    """Sends only new snapshots. For one thread at a time.

    If the stream breaks, times out or is interrupted, as by Ctrl-C, the steps in flight are lost. The next `send`
    opens a new stream, whose windows fill up again.
    """

    def __init__(self, client: "Client", depth: int) -> None:
        self._client = client
        self._depth = whole_number("depth", depth, 1, MAX_WINDOW)
        self._call: _Call | None = None

    def encode(
        self,
        windows: Sequence[Window],
        encoder: EncoderOptions = DEFAULT_ENCODER,
        outputs: Outputs = NO_OUTPUTS,
        *,
        cell: str = "",
    ) -> list[Result]:
        """`send`, then `receive`, when no other step is in flight."""
        if self._call and self._call.in_flight:
            raise TapError("earlier steps are in flight, and their results come first: receive() them, or close()")
        request = self._request(windows, encoder, outputs, cell)
        with self._closing_on_failure():
            self._send(request, windows, cell)
            return self.receive()

    def send(
        self,
        windows: Sequence[Window],
        encoder: EncoderOptions = DEFAULT_ENCODER,
        outputs: Outputs = NO_OUTPUTS,
        *,
        cell: str = "",
    ) -> None:
        """Start a step without waiting. A few steps in flight hide the round trip."""
        request = self._request(windows, encoder, outputs, cell)
        with self._closing_on_failure():
            self._send(request, windows, cell)

    def receive(self) -> list[Result]:
        """The results of the oldest step in flight. It waits for the client's `timeout_s` at most."""
        if not (self._call and self._call.in_flight):
            raise TapError("no step is in flight: send one first")
        with self._closing_on_failure():
            response = self._call.next_response(self._client._timeout_s)
            return self._client._results(response.batch, *self._call.in_flight.popleft())

    def close(self) -> None:
        """Drop the steps in flight, and the windows that the UE keeps."""
        call, self._call = self._call, None
        if call:
            call.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _request(
        self, windows: Sequence[Window], encoder: EncoderOptions, outputs: Outputs, cell: str
    ) -> ue_pb2.EncodeStreamRequest:
        request = ue_pb2.EncodeStreamRequest(depth=self._depth)
        link = self._client.link
        self._client._fill(request.batch, link, windows, encoder, outputs, cell)
        if link.calibration is not None and not (self._call and self._call.calibration == link.fingerprint):
            request.batch.link.saved = link.to_bytes()
        return request

    def _send(self, request: ue_pb2.EncodeStreamRequest, windows: Sequence[Window], cell: str) -> None:
        self._call = self._call or _Call(self._client, windows)
        self._call.calibration = request.batch.link.calibration
        self._call.requests.put(request)
        self._call.in_flight.append((windows, cell))

    @contextmanager
    def _closing_on_failure(self) -> Iterator[None]:
        """Answers are matched to steps by their order, which nothing that was cut short can be trusted to keep."""
        try:
            yield
        except BaseException:
            self.close()
            raise


class _Call:
    """One gRPC stream. A thread reads it, because gRPC has a deadline only for a stream as a whole."""

    def __init__(self, client: "Client", first_windows: Sequence[Window]) -> None:
        self.requests: queue.SimpleQueue[ue_pb2.EncodeStreamRequest | None] = queue.SimpleQueue()
        self.in_flight: deque[tuple[Sequence[Window], str]] = deque()
        self.calibration = 0
        """The one that the last step named, which the UE keeps for the next."""
        self._responses: queue.SimpleQueue[ue_pb2.EncodeStreamResponse | Refusal] = queue.SimpleQueue()
        self._peer = client._ue_name
        self._rpc: Any = client._ue.EncodeStream(
            iter(self.requests.get, None), metadata=client._route_ue(first_windows)
        )
        threading.Thread(target=self._read, daemon=True).start()

    def next_response(self, timeout_s: float) -> ue_pb2.EncodeStreamResponse:
        try:
            response = self._responses.get(timeout=timeout_s)
        except queue.Empty:
            raise Refusal(Reason.UNAVAILABLE, f"{self._peer} did not answer in {timeout_s:g} s") from None
        if isinstance(response, Refusal):
            raise response
        return response

    def cancel(self) -> None:
        self.requests.put(None)
        self._rpc.cancel()

    def _read(self) -> None:
        try:
            for response in self._rpc:
                self._responses.put(response)
            self._responses.put(Refusal(Reason.UNAVAILABLE, f"{self._peer} ended the stream"))
        except grpc.RpcError as error:
            self._responses.put(Refusal.from_rpc(error, self._peer))
