"""The typed Python client of both services."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Self

import grpc
from numpy.typing import ArrayLike

from tap_core import Link, Report
from tap_core.format.versions import FORMAT, FORMATS
from tap_core.link import whole_number
from tap_services import connection, wire
from tap_services.clock import Clock
from tap_services.connection import CELL_HEADER, UE_HEADER, Metadata
from tap_services.errors import Reason, Refusal
from tap_services.items import NO_OUTPUTS, Calibrated, Delivery, Outputs, Result, Window
from tap_services.options import DEFAULT_ENCODER, EncoderOptions
from tap_services.settings import BS_ADDRESS, UE_ADDRESS, Credentials
from tap_services.stream import Stream
from tap_services.v1 import bs_pb2, bs_pb2_grpc, types_pb2, ue_pb2, ue_pb2_grpc

_RELEASE_TIMEOUT_S = 2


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
        """It may be replaced, as by a calibrated one. Open streams go on, and tracking starts afresh."""
        self.simulation = str(uuid.uuid4()) if simulation is None else simulation
        self._credentials = credentials or Credentials()
        self._timeout_s = timeout_s
        self._channels = [connection.connect(address, self._credentials) for address in (ue, bs)]
        self._ue = ue_pb2_grpc.UeServiceStub(self._channels[0])  # type: ignore[no-untyped-call]
        self._bs = bs_pb2_grpc.BsServiceStub(self._channels[1])  # type: ignore[no-untyped-call]
        self._ue_name, self._bs_name = f"the UE at {ue}", f"the BS at {bs}"
        self._clock = Clock()
        self._last_encoder = DEFAULT_ENCODER, DEFAULT_ENCODER.encoder_message
        self._delivered: dict[tuple[str, str], int] = {}
        self._has_used_ue = self._has_used_bs = False

    def encode(
        self,
        windows: Sequence[Window],
        encoder: EncoderOptions = DEFAULT_ENCODER,
        outputs: Outputs = NO_OUTPUTS,
        *,
        cell: str = "",
    ) -> list[Result]:
        """Reports for a batch. Named UEs' reports go on to the BS, and `outputs` come back in the same call."""
        request, link = ue_pb2.EncodeRequest(), self.link
        self._fill(request, link, windows, encoder, outputs, cell)
        send = partial(self._ue.Encode, timeout=self._timeout_s, metadata=self._route_ue(windows))
        response = _call_on_link(self._ue_name, send, request, link)
        return self._results(response, windows, cell)

    def stream(self, depth: int) -> Stream:
        """A stream on which the UE keeps each UE's newest `depth` snapshots."""
        return Stream(self, depth)

    def decode(self, deliveries: Sequence[Delivery], outputs: Outputs = NO_OUTPUTS, *, cell: str = "") -> list[Result]:
        """Carry reports to the BS."""
        request = bs_pb2.DecodeRequest(simulation=self.simulation, cell=cell, outputs=outputs.message)
        for delivery in deliveries:
            message = request.deliveries.add(ue=delivery.ue, slot=self._clock.slot(delivery.slot))
            if isinstance(delivery.report, Report):
                message.report = delivery.report.pack()
            else:
                message.report = bytes(delivery.report)
                message.report_format = whole_number("report_format", delivery.report_format, FORMATS[0], FORMAT)
        response = self._call_bs_on_link(self._bs.Decode, request, self._timeout_s)
        for delivery, answer in zip(deliveries, response.answers, strict=True):
            self._note_answer(cell, delivery, answer)
        return [Result(answer) for answer in response.answers]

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

    def calibrate(self, channels: ArrayLike | None = None, *, cell: str = "", timeout_s: float = 600) -> Calibrated:
        """Have the BS learn its radio, which takes seconds. To use the outcome, set `client.link = outcome.link`.

        It learns from `channels` [ue, rx, port, subcarrier], or else from the newest reports of the cell's named UEs.
        """
        request = bs_pb2.CalibrateRequest(simulation=self.simulation, cell=cell)
        if channels is not None:
            wire.write_tensor(request.channels, channels)
        learned = self._call_bs_on_link(self._bs.Calibrate, request, timeout_s)
        return Calibrated(Link.from_bytes(learned.saved), learned.changed, learned.saving, learned.ues, learned.summary)

    def release(self) -> None:
        """Free this simulation's state, wherever it can be reached. The services evict the rest when they need room."""
        options = _RELEASE_TIMEOUT_S, self._route_cell("")
        if self._has_used_ue:
            with suppress(grpc.RpcError):
                self._ue.ReleaseEncoders(ue_pb2.ReleaseEncodersRequest(simulation=self.simulation), *options)
        if self._has_used_bs:
            with suppress(grpc.RpcError):
                self._bs.ReleaseChannels(bs_pb2.ReleaseChannelsRequest(simulation=self.simulation), *options)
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

    def _call_bs_on_link(
        self, method: Callable[..., Any], request: bs_pb2.DecodeRequest | bs_pb2.CalibrateRequest, timeout_s: float
    ) -> Any:
        link, self._has_used_bs = self.link, True
        request.link.CopyFrom(wire.link_message(link))
        send = partial(method, timeout=timeout_s, metadata=self._route_cell(request.cell))
        return _call_on_link(self._bs_name, send, request, link)

    def _fill(
        self,
        request: ue_pb2.EncodeRequest,
        link: Link,
        windows: Sequence[Window],
        encoder: EncoderOptions,
        outputs: Outputs,
        cell: str,
    ) -> None:
        request.link.CopyFrom(wire.link_message(link))
        if (last := self._last_encoder)[0] is not encoder:
            last = self._last_encoder = encoder, encoder.encoder_message
        request.encoder.CopyFrom(last[1])
        request.outputs.CopyFrom(outputs.message)
        request.simulation, request.cell = self.simulation, cell
        self._has_used_ue = True
        self._has_used_bs |= wire.wants_outputs(request.outputs) or any(window.ue for window in windows)
        for window in windows:
            message = request.windows.add(
                ue=window.ue,
                slot=self._clock.slot(window.slot),
                noise_var=window.noise_var,
                ahead=window.ahead,
                withhold=window.withhold,
                restart=window.restart,
                data_noise_var=window.data_noise_var,
            )
            wire.write_tensor(message.samples, window.samples)

    def _results(self, response: ue_pb2.EncodeResponse, windows: Sequence[Window], cell: str) -> list[Result]:
        for window, result in zip(windows, response.results, strict=True):
            if not window.withhold:
                self._note_answer(cell, window, result.answer)
        return [Result(result.answer, result.report.packed) for result in response.results]

    def _note_answer(self, cell: str, sent: Window | Delivery, answer: types_pb2.Answer) -> None:
        if sent.ue and answer.status.code == types_pb2.CODE_OK:
            self._delivered[cell, sent.ue] = answer.slot
        elif sent.slot is None and answer.status.code == types_pb2.CODE_STALE:
            self._clock.catch_up(answer.slot)

    def _route_ue(self, windows: Sequence[Window]) -> Metadata:
        """A batch goes to its first UE's replica; one without names may go to any."""
        name = windows[0].ue if windows else ""
        return connection.metadata(self._credentials, UE_HEADER, self.simulation, name or str(self._clock.slot()))

    def _route_cell(self, cell: str) -> Metadata:
        return connection.metadata(self._credentials, CELL_HEADER, self.simulation, cell)


def _call_on_link(peer: str, send: Callable[[Any], Any], request: Any, link: Link) -> Any:
    """The calibration goes only to a service that asks for it: a new one, a restarted one or another replica."""
    try:
        with _calling(peer):
            return send(request)
    except Refusal as refusal:
        if refusal.reason is not Reason.UNKNOWN_CALIBRATION:
            raise
    request.link.saved = link.to_bytes()
    with _calling(peer):
        return send(request)


@contextmanager
def _calling(peer: str) -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        raise Refusal.from_rpc(error, peer) from None
