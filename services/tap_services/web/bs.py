"""The BS over HTTP. A request becomes the contract's message, and takes the same way as over gRPC."""

import io
from collections.abc import Mapping, Sequence
from typing import Annotated

import numpy as np
from fastapi import FastAPI, Query, Request

from tap_core import TapError
from tap_core.arrays import Complex
from tap_services import uploads, wire
from tap_services.answers import stacked
from tap_services.bs import BsService
from tap_services.settings import Listening
from tap_services.v1 import bs_pb2, types_pb2
from tap_services.web.api import new_router, service_app
from tap_services.web.binary import BinaryResponse, check, download, read_body, unless_abandoned
from tap_services.web.openapi import binary_operation
from tap_services.web.parameters import (
    CalibrateParameters,
    ChannelsParameters,
    DecodeParameters,
    PrecodeParameters,
    PrecodersParameters,
    RebuildParameters,
)

_REPORT = "A packed report, as the UE's /v1/encode returns it"
_SHAPE = {"Tap-Shape": "the array's shape; raw samples are row-major and little-endian"}
_RANK = {"Tap-Rank": "the most layers served on any subband"}
_ABOUT = {
    "Tap-Sinr-Db": "each layer's SINR, if the UE chose the rank",
    "Tap-Horizon": "the most that `later` may be for this report",
}
_SLOTS = {"Tap-Slots": "the slot of each UE's report"} | {name: f"for each UE, {text}" for name, text in _ABOUT.items()}
_DECODE = binary_operation(takes=_REPORT, gives="complex64 [rx or layer, port, subcarrier]", headers=_SHAPE | _ABOUT)
_PRECODE = binary_operation(takes=_REPORT, gives="complex64 [layer, port, subband]", headers=_SHAPE | _RANK | _ABOUT)
_CHANNELS = binary_operation(gives="complex64 [ue, rx or layer, port, subcarrier]", headers=_SHAPE | _SLOTS)
_PRECODERS = binary_operation(gives="complex64 [ue, layer, port, subband]", headers=_SHAPE | _SLOTS)
_OUTCOME = {
    "changed": "false if the link came back as it was",
    "saving": "the share of bits saved on UEs that were held out",
    "ues": "how many UEs' channels it had",
    "summary": "the saving, or why nothing changed",
}
_CALIBRATE = binary_operation(
    takes="Channels [ue, rx, port, subcarrier], .npy or raw. Without them, it takes the cell's newest reports",
    gives="The saved link",
    headers={f"Tap-{name.title()}": meaning for name, meaning in _OUTCOME.items()},
)


def bs_app(service: BsService, settings: Listening) -> FastAPI:
    api = new_router()

    async def deliver(request: Request, given: DecodeParameters, outputs: types_pb2.Outputs) -> types_pb2.Answer:
        message = bs_pb2.DecodeRequest(
            link=given.link_message, simulation=given.simulation, cell=given.cell, outputs=outputs
        )
        message.deliveries.append(given.message(bs_pb2.Delivery))
        message.deliveries[0].report = await read_body(request, service)
        answers = (await unless_abandoned(request, service.decode(message))).answers
        check(answers)
        return answers[0]

    async def query(
        request: Request, given: ChannelsParameters, outputs: types_pb2.Outputs
    ) -> Sequence[types_pb2.Answer]:
        subjects = [bs_pb2.Subject(ue=ue, min_slot=given.min_slot) for ue in given.ue]
        message = bs_pb2.QueryRequest(simulation=given.simulation, cell=given.cell, subjects=subjects, outputs=outputs)
        answers = (await unless_abandoned(request, service.query(message))).answers
        check(answers)
        return answers

    @api.post("/decode", **_DECODE)
    async def decode(request: Request, given: Annotated[DecodeParameters, Query()]) -> BinaryResponse:
        """The channel that a report describes."""
        answer = await deliver(request, given, given.outputs(channel=True))
        return _array(wire.read_tensor(answer.channel), "channel", given, _about(answer))

    @api.post("/precode", **_PRECODE)
    async def precode(request: Request, given: Annotated[PrecodeParameters, Query()]) -> BinaryResponse:
        """A precoder from a report. Port p sends the sum of weights[layer, p] × symbol[layer], with no conjugation."""
        answer = await deliver(request, given, given.outputs(precoder=given.precoder_message))
        headers = _about(answer) | {"Tap-Rank": max(answer.precoder.ranks)}
        return _array(wire.read_tensor(answer.precoder.weights), "precoder", given, headers)

    @api.get("/channels", **_CHANNELS)
    async def channels(request: Request, given: Annotated[ChannelsParameters, Query()]) -> BinaryResponse:
        """The newest channels of named UEs. A UE with fewer rows than another has zeros for the rest."""
        answers = await query(request, given, given.outputs(channel=True))
        return _stacked([answer.channel for answer in answers], "channels", given, answers)

    @api.get("/precoders", **_PRECODERS)
    async def precoders(request: Request, given: Annotated[PrecodersParameters, Query()]) -> BinaryResponse:
        """Precoders for named UEs, each alone or together."""
        outputs = given.outputs(precoder=given.precoder_message)
        answers = await query(request, given, outputs)
        return _stacked([answer.precoder.weights for answer in answers], "precoders", given, answers)

    @api.post("/calibrate", **_CALIBRATE)
    async def calibrate(request: Request, given: Annotated[CalibrateParameters, Query()]) -> BinaryResponse:
        """Learn the BS's radio from a few dozen UEs, which takes seconds. Give the result to /v1/calibrations."""
        message = bs_pb2.CalibrateRequest(link=given.link_message, simulation=given.simulation, cell=given.cell)
        if body := await read_body(request, service, is_optional=True):
            link = wire.read_link(message.link)
            wire.write_tensor(message.channels, uploads.read_channels(body, link, given.shape, given.data_type))
        learned = await unless_abandoned(request, service.calibrate(message))
        headers = {f"Tap-{name.title()}": getattr(learned, name) for name in _OUTCOME}
        return download(learned.saved, "cell.link", headers)

    return service_app("TAP BS", service, settings, api)


def _stacked(
    tensors: Sequence[types_pb2.Tensor], name: str, given: RebuildParameters, answers: Sequence[types_pb2.Answer]
) -> BinaryResponse:
    if any(tensor.shape[1:] != tensors[0].shape[1:] for tensor in tensors):
        raise TapError("these UEs' tensors differ in shape: ask for each apart, or use gRPC")
    headers = {header: [_about(answer)[header] for answer in answers] for header in _ABOUT}
    values = stacked([wire.read_tensor(tensor) for tensor in tensors])
    return _array(values, name, given, headers | {"Tap-Slots": [answer.slot for answer in answers]})


def _about(answer: types_pb2.Answer) -> dict[str, object]:
    return {"Tap-Sinr-Db": list(answer.sinr_db), "Tap-Horizon": answer.horizon}


def _array(values: Complex, name: str, given: RebuildParameters, headers: Mapping[str, object]) -> BinaryResponse:
    headers = {"Tap-Shape": values.shape, **headers}
    if given.format == "raw":
        return download(values.tobytes(), f"{name}-{'x'.join(map(str, values.shape))}.c64", headers)
    file = io.BytesIO()
    np.save(file, values)
    return download(file.getvalue(), f"{name}.npy", headers)
