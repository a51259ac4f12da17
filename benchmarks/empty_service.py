"""The floor for services_speed.py: the services' own gRPC server, with methods that do nothing.

A request's `cell` says how many bytes of ready-made answer to send back. For an answer that is not empty,
Encode first calls the address that it was given, as the UE calls the BS. It prints its own address, and
serves until killed.
"""

import asyncio
import sys
from collections.abc import AsyncIterator
from functools import cache
from typing import Any

from tap_services.connection import CELL_HEADER, connect_async
from tap_services.grpc_side import listen, new_server
from tap_services.settings import Credentials, UeSettings
from tap_services.v1 import bs_pb2, bs_pb2_grpc, types_pb2, ue_pb2, ue_pb2_grpc

_ROUTE = ((CELL_HEADER, "simulation/cell"),)


@cache
def answers(size: str) -> tuple[ue_pb2.EncodeResponse, ue_pb2.EncodeStreamResponse, bs_pb2.DecodeResponse]:
    answer = types_pb2.Answer(channel=types_pb2.Tensor(data=bytes(int(size))))
    encoded = ue_pb2.EncodeResponse(results=[ue_pb2.EncodeResult(answer=answer)])
    return encoded, ue_pb2.EncodeStreamResponse(batch=encoded), bs_pb2.DecodeResponse(answers=[answer])


class Empty(ue_pb2_grpc.UeServiceServicer, bs_pb2_grpc.BsServiceServicer):
    def __init__(self, bs: str | None) -> None:
        self._bs = bs and bs_pb2_grpc.BsServiceStub(connect_async(bs, Credentials()))

    async def Encode(self, request: ue_pb2.EncodeRequest, context: Any) -> ue_pb2.EncodeResponse:
        if request.cell != "0":
            await self._bs.Decode(bs_pb2.DecodeRequest(cell=request.cell), timeout=30, metadata=_ROUTE)
        return answers(request.cell)[0]

    async def EncodeStream(self, requests: AsyncIterator[ue_pb2.EncodeStreamRequest], context: Any) -> None:
        async for request in requests:
            await context.write(answers(request.batch.cell)[1])

    async def Decode(self, request: bs_pb2.DecodeRequest, context: Any) -> bs_pb2.DecodeResponse:
        return answers(request.cell)[2]


async def serve(bs: str | None = None) -> None:
    settings, empty = UeSettings(port=0), Empty(bs)
    server = new_server(settings, [])
    ue_pb2_grpc.add_UeServiceServicer_to_server(empty, server)
    bs_pb2_grpc.add_BsServiceServicer_to_server(empty, server)
    port = listen(server, settings)
    await server.start()
    print(settings.address(port), flush=True)
    await server.wait_for_termination()


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
