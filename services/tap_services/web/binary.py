"""Binary bodies, in and out."""

import asyncio
import json
from collections.abc import Coroutine, Mapping, Sequence
from typing import Any, TypeVar

from fastapi import Request, Response
from starlette.requests import ClientDisconnect

from tap_core import TapError
from tap_services.errors import Reason, Refusal
from tap_services.service import Service
from tap_services.settings import MIB
from tap_services.v1 import types_pb2
from tap_services.web.openapi import BINARY

R = TypeVar("R")


class BinaryResponse(Response):
    media_type = BINARY


async def read_body(request: Request, service: Service, *, is_optional: bool = False) -> bytes:
    """The body, which holds a place among the calls in progress while it arrives, and stops at the size limit."""

    def check_size(size: int) -> None:
        service.check_limit("max_message_mib", size / MIB, "MiB in a request", "send fewer snapshots or UEs")

    with service.admit():
        check_size(int(request.headers.get("content-length", 0)))
        body, stall_s = bytearray(), service.limits.stall_s
        try:
            async with asyncio.timeout(stall_s) as patience:
                async for chunk in request.stream():
                    body += chunk
                    check_size(len(body))
                    patience.reschedule(asyncio.get_running_loop().time() + stall_s)
        except TimeoutError:
            problem = f"the body paused for {stall_s:g} s after {len(body)} bytes: send all of it, or raise stall_s"
            raise Refusal(Reason.RESOURCE_EXHAUSTED, problem) from None
        except ClientDisconnect:
            raise TapError("the request was cut short") from None
        if not (body or is_optional):
            raise TapError("the request has no body: choose a file, or with curl give --data-binary @FILE")
        return bytes(body)


async def unless_abandoned(request: Request, call: Coroutine[Any, Any, R]) -> R:
    """Await `call`, but stop it if the caller hangs up, as gRPC does."""
    serving = asyncio.create_task(call)

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        serving.cancel()

    watching = asyncio.create_task(watch())
    try:
        return await serving
    except asyncio.CancelledError:
        if watching.done():
            raise Refusal(Reason.UNAVAILABLE, "the caller hung up") from None
        raise
    finally:
        watching.cancel()


def check(answers: Sequence[types_pb2.Answer]) -> None:
    """HTTP has one status for a call, so the first refusal stands for all."""
    for answer in answers:
        if refusal := Refusal.from_status(answer.status):
            raise refusal


def download(body: bytes, file_name: str, headers: Mapping[str, object]) -> BinaryResponse:
    """The headers' values are written in JSON."""
    written = {name: json.dumps(value) for name, value in headers.items()}
    return BinaryResponse(body, headers=written | {"content-disposition": f'attachment; filename="{file_name}"'})
