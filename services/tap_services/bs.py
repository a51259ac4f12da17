"""The BS: reports in, channels and precoders out."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from tap_core import Decoder, Link, Report
from tap_core.format.versions import FORMAT, FORMATS
from tap_core.link import whole_number
from tap_services import uploads, wire
from tap_services.answers import Answerer, Channel, Served
from tap_services.calibrator import Calibrator
from tap_services.errors import Reason, Refusal, each
from tap_services.metrics import ServiceMetrics
from tap_services.service import Service, state_size
from tap_services.settings import MIB, BsSettings
from tap_services.store import Key, Store
from tap_services.v1 import bs_pb2, types_pb2
from tap_services.warm import warm_up_bs

_LIGHT_REPORT_BYTES, _LIGHT_CHANNEL_BYTES = 512, MIB


@dataclass(slots=True)
class _Held:
    """A UE's newest channel. A call takes the decoder while it works, so no two threads ever share one."""

    channel: Channel
    decoder: Decoder | None
    report_format: int
    """The decoder's, for bare payloads."""

    def can_follow(self, link: Link, delivery: bs_pb2.Delivery) -> bool:
        return self.channel.link == link and self.report_format == _report_format(delivery)


class _Job(NamedTuple):
    delivery: bs_pb2.Delivery
    report: Report | bytes
    decoder: Decoder
    answer: types_pb2.Answer


class _Decoded(NamedTuple):
    job: _Job
    channel: Channel
    served: Served | Refusal


class BsService(Service):
    contract = bs_pb2.DESCRIPTOR.services_by_name["BsService"]

    def __init__(self, settings: BsSettings) -> None:
        super().__init__(settings, ServiceMetrics("bs", ["decode", "rebuild", "precode"]))
        self._held: Store[_Held] = Store("channels", "max_ues", settings, self.metrics)
        self._calibrator = Calibrator()
        self.metrics.active_ues.set_function(lambda: len(self._held.active()))

    def warm_up(self) -> None:
        warm_up_bs()

    def methods(self) -> dict[str, Callable[..., Any]]:
        return {
            "Decode": self.decode,
            "Query": self.query,
            "Calibrate": self.calibrate,
            "ReleaseChannels": self.release,
        }

    async def decode(self, request: bs_pb2.DecodeRequest) -> bs_pb2.DecodeResponse:
        with self.call():
            cell, deliveries = (request.simulation, request.cell), request.deliveries
            self.check_batch(*cell, deliveries)
            link = self._links.find(request.link, request.simulation).link
            answerer = _answerer(request.outputs.SerializeToString(), self.metrics)
            self._check_rebuilt_size(answerer, [link] * len(deliveries))
            response = bs_pb2.DecodeResponse()

            def prepare(delivery: bs_pb2.Delivery) -> _Job:
                answer = response.answers.add()
                data, is_bare = delivery.report, delivery.HasField("report_format")
                report = uploads.read_payload(data) if is_bare else uploads.read_report(data, link)
                report_format = whole_number("report_format", _report_format(delivery), FORMATS[0], FORMAT)
                decoder = self._take_decoder((*cell, delivery.ue), link, delivery) if delivery.ue else None
                return _Job(delivery, report, decoder or Decoder(link, report_format=report_format), answer)

            def read(job: _Job) -> _Decoded:
                start = time.perf_counter()
                channel = Channel(link, job.decoder.read(job.report), job.delivery.slot)
                self.metrics.stage["decode"].observe(time.perf_counter() - start)
                return _Decoded(job, channel, *each(answerer.serve, [(channel, job.answer)]))

            def keep(decoded: _Decoded) -> Served | Refusal:
                (delivery, report, decoder, _), channel, served = decoded
                taps = len(channel.taps.delays_s)
                if delivery.ue:
                    key = *cell, delivery.ue
                    self._held_before(key, channel.slot)  # another call may have overtaken this one
                    self._held.put(key, _Held(channel, decoder, _report_format(delivery)), state_size(link, taps), link)
                self.metrics.count_report(report, taps)
                return served

            jobs = each(prepare, deliveries)
            is_light = self._is_light(answerer, link, deliveries)
            decoded = each(read, jobs) if is_light else await self._workers.each(read, jobs)
            for job, outcome in zip(jobs, decoded, strict=True):
                if isinstance(job, _Job) and isinstance(outcome, Refusal):
                    self._return_decoder((*cell, job.delivery.ue), job)
            await self._finish(answerer, each(keep, decoded), response.answers)
            for delivery, answer in zip(deliveries, response.answers, strict=True):
                if answer.status.code == types_pb2.CODE_STALE and (held := self._held.get((*cell, delivery.ue))):
                    answer.slot = held.channel.slot
            return response

    async def query(self, request: bs_pb2.QueryRequest) -> bs_pb2.QueryResponse:
        with self.call():
            cell = request.simulation, request.cell
            self.check_batch(*cell, request.subjects)
            answerer = _answerer(request.outputs.SerializeToString(), self.metrics)
            response = bs_pb2.QueryResponse()

            def find(subject: bs_pb2.Subject) -> tuple[Channel, types_pb2.Answer]:
                answer, held = response.answers.add(), self._held.get((*cell, subject.ue))
                if held is None:
                    problem = f"the BS holds no channel for UE {subject.ue!r} in this simulation and cell"
                    raise Refusal(Reason.UNKNOWN_UE, f"{problem}: send a report first")
                if held.channel.slot < subject.min_slot:
                    problem = f"the newest report of UE {subject.ue!r} is from slot {held.channel.slot}"
                    raise Refusal(Reason.STALE, f"{problem}, before {subject.min_slot}: send a new one")
                return held.channel, answer

            channels = each(find, request.subjects)
            links = [found[0].link for found in channels if not isinstance(found, Refusal)]
            self._check_rebuilt_size(answerer, links)
            served = await self._workers.each(answerer.serve, channels)
            await self._finish(answerer, served, response.answers)
            return response

    async def calibrate(self, request: bs_pb2.CalibrateRequest) -> bs_pb2.CalibrateResponse:
        with self.admit():
            self.check_names(request.simulation, request.cell)
            link = self._links.find(request.link, request.simulation).link
            if request.HasField("channels"):
                return await self._calibrator.from_channels(link, wire.read_tensor(request.channels))
            reports = [
                held.channel.taps
                for key, held in reversed(self._held.items())
                if key[:2] == (request.simulation, request.cell)
            ]
            return await self._calibrator.from_reports(link, reports, self.limits.max_rebuilt_mib * MIB)

    async def release(self, request: bs_pb2.ReleaseChannelsRequest) -> bs_pb2.ReleaseChannelsResponse:
        with self.call():
            self._links.release(request.simulation)
            return bs_pb2.ReleaseChannelsResponse(released=self._held.release(request.simulation))

    def _held_before(self, key: Key, slot: int) -> _Held | None:
        held = self._held.get(key)
        if held and slot < held.channel.slot:
            problem = f"the report is from slot {slot}, but the BS already has one from slot {held.channel.slot}"
            raise Refusal(Reason.STALE, f"{problem}: keep slots increasing, or use a new simulation id")
        return held

    def _take_decoder(self, key: Key, link: Link, delivery: bs_pb2.Delivery) -> Decoder | None:
        held = self._held_before(key, delivery.slot)
        if held is None or not held.can_follow(link, delivery):
            return None
        decoder, held.decoder = held.decoder, None
        return decoder

    def _return_decoder(self, key: Key, job: _Job) -> None:
        """After a refusal the decoder still knows which reports are old, and whether it can go on."""
        held = self._held.get(key)
        if held and held.decoder is None and held.can_follow(job.decoder.link, job.delivery):
            held.decoder = job.decoder

    def _is_light(self, answerer: Answerer, link: Link, deliveries: Sequence[bs_pb2.Delivery]) -> bool:
        """Whether the only work in hand is so small that handing it to a thread would add much to its time."""
        is_alone = self._calls == len(deliveries) == 1
        is_small = len(deliveries[0].report) <= _LIGHT_REPORT_BYTES
        return is_alone and is_small and answerer.rebuilt_bytes(link) <= _LIGHT_CHANNEL_BYTES

    def _check_rebuilt_size(self, answerer: Answerer, links: Iterable[Link]) -> None:
        size = sum(map(answerer.rebuilt_bytes, links)) / MIB
        self.check_limit("max_rebuilt_mib", size, "MiB of rebuilt channels", "ask for fewer UEs or subcarriers")

    async def _finish(
        self, answerer: Answerer, outcomes: Sequence[Served | Refusal], answers: Iterable[types_pb2.Answer]
    ) -> None:
        """Add any multi-user precoder to the answers, and put the refusals in their places."""
        group = [served for served in outcomes if isinstance(served, Served)]
        if answerer.is_multi_user and group:
            (failure,) = await self._workers.each(answerer.precode_together, [group])
            if failure:
                outcomes = [failure if isinstance(served, Served) else served for served in outcomes]
        for outcome, answer in zip(outcomes, answers, strict=True):
            if isinstance(outcome, Refusal):
                answer.CopyFrom(self._refused(outcome))

    def _refused(self, refusal: Refusal) -> types_pb2.Answer:
        if refusal.reason is Reason.TRACKING_LOST:
            self.metrics.resyncs.inc()
        return types_pb2.Answer(status=self.refuse(refusal).status)


@lru_cache(maxsize=16)
def _answerer(outputs: bytes, metrics: ServiceMetrics) -> Answerer:
    return Answerer(types_pb2.Outputs.FromString(outputs), metrics)


def _report_format(delivery: bs_pb2.Delivery) -> int:
    return delivery.report_format if delivery.HasField("report_format") else FORMAT
