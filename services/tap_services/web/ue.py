"""The UE over HTTP. A request becomes the contract's message, and takes the same way as over gRPC."""

from typing import Annotated

import numpy as np
from fastapi import FastAPI, Query, Request

from tap_core.encoding.inputs import MOST_RMS
from tap_services import uploads, wire
from tap_services.settings import Listening
from tap_services.ue import UeService
from tap_services.v1 import types_pb2, ue_pb2
from tap_services.web.api import new_router, service_app
from tap_services.web.binary import BinaryResponse, check, download, read_body, unless_abandoned
from tap_services.web.openapi import binary_operation
from tap_services.web.parameters import EncodeParameters

_REPORT_HEADERS = {
    f"Tap-{field.name.title().replace('_', '-')}": field.name
    for field in ue_pb2.Report.DESCRIPTOR.fields
    if field.name != "packed"
}
_ENCODE = binary_operation(
    takes="A window [time, rx, port, subcarrier]: a complex .npy array, or raw samples, row-major and little-endian",
    gives="The packed report, for the BS",
    headers={"Tap-Shape": "the window's shape, as it was read"}
    | {header: f"the report's {name}" for header, name in _REPORT_HEADERS.items()},
)


def ue_app(service: UeService, settings: Listening) -> FastAPI:
    api = new_router()

    @api.post("/encode", **_ENCODE)
    async def encode(request: Request, given: Annotated[EncodeParameters, Query()]) -> BinaryResponse:
        """The report of one window."""
        message = ue_pb2.EncodeRequest(
            link=given.link_message, encoder=given.encoder_message, simulation=given.simulation, cell=given.cell
        )
        link, body = wire.read_link(message.link), await read_body(request, service)
        samples = uploads.read_channels(body, link, given.shape, given.data_type)
        message.windows.append(given.message(ue_pb2.Window))
        wire.write_tensor(message.windows[0].samples, samples)
        (result,) = (await unless_abandoned(request, service.encode(message))).results
        status = result.answer.status
        if status.code != types_pb2.CODE_OK and not uploads.is_npy(body) and not np.all(abs(samples.real) < MOST_RMS):
            status.message += f"; or the body is not little-endian {given.data_type}: a .npy array states its type"
        check([result.answer])
        headers = {header: getattr(result.report, name) for header, name in _REPORT_HEADERS.items()}
        return download(result.report.packed, "report.bin", headers | {"Tap-Shape": samples.shape})

    return service_app("TAP UE", service, settings, api)
