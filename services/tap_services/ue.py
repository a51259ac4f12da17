"""The UE: windows in, reports out and on to the BS."""

import time
from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import grpc
import numpy as np

from tap_core import Encoder, Link, Report, TapError, warm_up
from tap_core.arrays import Complex
from tap_core.encoding.inputs import MAX_WINDOW
from tap_core.link import whole_number
from tap_services import connection, wire
from tap_services.errors import OK, Reason, Refusal, each
from tap_services.metrics import ServiceMetrics
from tap_services.service import Service, state_size
from tap_services.settings import UeSettings
from tap_services.store import Key, Store
from tap_services.v1 import bs_pb2, bs_pb2_grpc, types_pb2, ue_pb2

_NEARLY_ALL = 0.75
_LIMITS = "target_nmse_db", "max_bits", "max_taps"
"""The options that may change without starting tracking afresh."""

StreamStep = Callable[[ue_pb2.EncodeStreamRequest], Awaitable[ue_pb2.EncodeStreamResponse]]


@dataclass(eq=False)
class _Stream:
    """It owns its UEs' windows."""

    depth: int = 1
    calibration_source: Link | None = None
    """Kept here, because a step cannot be sent again with it as a call can."""


class _Job(NamedTuple):
    ue: str
    samples: Complex
    arguments: dict[str, Any]
    """The others of `Encoder.encode`."""
    encoder: Encoder


class UeService(Service):
    """A call takes a UE's tracking encoder out of the store, and puts it back only if all went well.

    So no such encoder is ever used by two threads, and whatever goes wrong, the UE's next report starts afresh.
    """

    contract = ue_pb2.DESCRIPTOR.services_by_name["UeService"]

    def __init__(self, settings: UeSettings) -> None:
        super().__init__(settings, ServiceMetrics("ue", ["encode", "forward"]))
        self._settings = settings
        self._encoders: Store[tuple[Hashable, Encoder | None]] = Store("encoders", "max_ues", settings, self.metrics)
        self._windows: Store[tuple[Link, Complex]] = Store("windows", "max_ues", settings, self.metrics)
        self._streams = 0
        channel = connection.connect_async(settings.bs, settings) if settings.bs else None
        self._bs = bs_pb2_grpc.BsServiceStub(channel) if channel else None  # type: ignore[no-untyped-call]
        missed = self.metrics.counter("missed_targets", "Reports that did not reach their target NMSE.", "cause")
        self._missed = {cause: missed.labels(cause) for cause in ("budget", "noise")}
        self.metrics.gauge("open_streams", "Streams that are open.").set_function(lambda: self._streams)
        self.metrics.active_ues.set_function(
            lambda: len({*self._encoders.active(), *(key[1:] for key in self._windows.active())})
        )

    def warm_up(self) -> None:
        warm_up()

    def methods(self) -> dict[str, Callable[..., Any]]:
        return {"Encode": self.encode, "EncodeStream": self.stream, "ReleaseEncoders": self.release}

    async def encode(self, request: ue_pb2.EncodeRequest) -> ue_pb2.EncodeResponse:
        with self.call():
            response = ue_pb2.EncodeResponse()
            await self._encode(request, response, None)
            return response

    @contextmanager
    def stream(self) -> Iterator[StreamStep]:
        """Open a stream. Its UEs' windows last as long as it does."""
        stream = _Stream()

        async def step(request: ue_pb2.EncodeStreamRequest) -> ue_pb2.EncodeStreamResponse:
            with self.call(in_stream=True):
                response = ue_pb2.EncodeStreamResponse()
                stream.depth = whole_number("depth", request.depth, 1, MAX_WINDOW)
                await self._encode(request.batch, response.batch, stream)
                return response

        with self.admit(in_stream=True):
            self.check_limit("max_streams", self._streams + 1, "open streams", "carry several UEs on each")
        self._streams += 1
        try:
            yield step
        finally:
            self._streams -= 1
            self._windows.release(stream)

    async def release(self, request: ue_pb2.ReleaseEncodersRequest) -> ue_pb2.ReleaseEncodersResponse:
        with self.call():
            self._links.release(request.simulation)
            return ue_pb2.ReleaseEncodersResponse(released=self._encoders.release(request.simulation))

    async def _encode(
        self, request: ue_pb2.EncodeRequest, response: ue_pb2.EncodeResponse, stream: _Stream | None
    ) -> None:
        self.check_batch(request.simulation, request.cell, request.windows)
        simulation, windows = request.simulation, list(request.windows)
        if self._bs is None and wire.wants_outputs(request.outputs):
            raise TapError("this UE forwards to no BS, so it has no outputs: start it with --bs")
        link, source, _ = self._links.find(request.link, simulation, stream.calibration_source if stream else None)
        response.calibration = request.link.calibration
        if stream:
            stream.calibration_source = source
        # Bad options fail the call before any UE's state is touched.
        limits, options, untracked = _read_options(link, request.encoder.SerializeToString())
        track, setup = request.encoder.track, (link, request.cell, *options.items())

        def prepare(window: ue_pb2.Window) -> _Job:
            if not window.ue and (track or stream):
                raise TapError("tracking and streams keep state for each UE: give the window a UE's name")
            samples, ahead = wire.read_tensor(window.samples), window.ahead
            if stream:
                samples = self._extend_window((stream, simulation, window.ue), link.uncalibrated, samples, stream.depth)
                ahead = 0 if len(samples) == 1 < stream.depth else ahead  # a first snapshot shows no motion yet
            if track and (encoder := self._take_encoder((simulation, window.ue), setup, window.restart)):
                encoder.set_limits(**limits)
            else:
                encoder = Encoder(link, **limits, **options) if track else untracked
            noises = {name: getattr(window, name) for name in ("noise_var", "data_noise_var") if window.HasField(name)}
            return _Job(window.ue, samples, noises | {"ahead": ahead}, encoder)

        jobs = each(prepare, windows)
        reports = await self._workers.each(self._run_encoder, jobs)
        results = [response.results.add() for _ in windows]
        for window, report, result in zip(windows, reports, results, strict=True):
            self._record(report, request.encoder, window.slot, result)
            if stream and isinstance(report, Refusal):
                self._windows.pop((stream, simulation, window.ue))
        await self._forward(request, source, results)
        for job, result in zip(jobs, results, strict=True):
            if track and isinstance(job, _Job):
                self._return_encoder((simulation, job.ue), setup, job.encoder, result)

    def _record(
        self, report: Report | Refusal, options: ue_pb2.EncoderOptions, slot: int, result: ue_pb2.EncodeResult
    ) -> None:
        if isinstance(report, Refusal):
            result.answer.status.CopyFrom(self.refuse(report).status)
            return
        self.metrics.count_report(report, report.taps)
        if not report.target_met:
            self._missed["budget" if _fills_budget(report, options) else "noise"].inc()
        wire.write_report(result.report, report)
        result.answer.status.CopyFrom(OK)
        result.answer.slot = slot

    def _extend_window(self, key: Key, link: Link, fresh: Complex, depth: int) -> Complex:
        held_link, held = self._windows.get(key) or (None, fresh)
        wanted = depth - len(fresh)
        fits = held_link == link and held.shape[1:] == fresh.shape[1:]  # the encoder explains a wrong shape
        samples = np.concatenate([held[-wanted:], fresh]) if fits and wanted > 0 else fresh
        self._windows.put(key, (link, samples), samples.nbytes, link)
        return samples[-depth:]

    def _take_encoder(self, key: Key, setup: Hashable, restart: bool) -> Encoder | None:
        held_setup, encoder = self._encoders.get(key) or (None, None)
        self._encoders.put(key, (None, None))  # keeps the UE's place
        if restart and encoder:
            self.metrics.resyncs.inc()
        return encoder if held_setup == setup and not restart else None

    def _return_encoder(self, key: Key, setup: Hashable, encoder: Encoder, result: ue_pb2.EncodeResult) -> None:
        if result.answer.status.code != types_pb2.CODE_OK:
            self.metrics.resyncs.inc()
            return
        with suppress(Refusal):  # it has outgrown the room, so this UE's next report stands alone
            self._encoders.put(key, (setup, encoder), state_size(encoder.link, result.report.taps), encoder.link)

    def _run_encoder(self, job: _Job) -> Report:
        start = time.perf_counter()
        report = job.encoder.encode(job.samples, **job.arguments)
        self.metrics.stage["encode"].observe(time.perf_counter() - start)
        return report

    async def _forward(
        self, request: ue_pb2.EncodeRequest, source: Link | None, results: Sequence[ue_pb2.EncodeResult]
    ) -> None:
        """Send the BS the reports that it has a use for, and put its answers in their results."""
        everyone = wire.wants_outputs(request.outputs)
        sent = [
            (window, result)
            for window, result in zip(request.windows, results, strict=True)
            if result.HasField("report") and not window.withhold and (window.ue or everyone)
        ]
        if self._bs is None or not sent:
            return
        start = time.perf_counter()
        batch = bs_pb2.DecodeRequest(
            link=request.link, simulation=request.simulation, cell=request.cell, outputs=request.outputs
        )
        for window, result in sent:
            batch.deliveries.add(report=result.report.packed, ue=window.ue, slot=window.slot)
        answers = await self._deliver(batch, source)
        for (_, result), answer in zip(sent, answers, strict=True):
            result.answer.CopyFrom(answer)
            if refusal := Refusal.from_status(answer.status):
                self.metrics.count_refusal(refusal.reason)
        self.metrics.stage["forward"].observe(time.perf_counter() - start)

    async def _deliver(self, batch: bs_pb2.DecodeRequest, source: Link | None) -> Sequence[types_pb2.Answer]:
        assert self._bs
        metadata = connection.metadata(self._settings, connection.CELL_HEADER, batch.simulation, batch.cell)
        try:
            response: bs_pb2.DecodeResponse = await self._bs.Decode(
                batch, timeout=self._settings.bs_timeout_s, metadata=metadata
            )
        except grpc.RpcError as error:
            refusal = Refusal.from_rpc(error, "the BS")
            if refusal.reason is Reason.UNKNOWN_CALIBRATION and source:
                batch.link.saved = source.to_bytes()
                return await self._deliver(batch, None)
            return [types_pb2.Answer(status=refusal.status)] * len(batch.deliveries)
        return response.answers


@lru_cache(maxsize=16)
def _read_options(link: Link, message: bytes) -> tuple[dict[str, Any], dict[str, Any], Encoder]:
    """The limits, the other options, and an encoder with both. If it does not track, any threads may share it."""
    options = wire.to_arguments(ue_pb2.EncoderOptions.FromString(message))
    limits = {name: options.pop(name, None) for name in _LIMITS}
    return limits, options, Encoder(link, **limits, **options)


def _fills_budget(report: Report, options: ue_pb2.EncoderOptions) -> bool:
    """The encoder spends nothing on noise, so a report that misses its target with room to spare was too noisy."""
    return (
        options.method == ue_pb2.METHOD_PAPER
        or 0 < _NEARLY_ALL * options.max_bits <= report.bits
        or 0 < options.max_taps <= report.taps
    )
