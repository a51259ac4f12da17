"""Serve a `Service` over gRPC, with the standard health and reflection services."""

import logging
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractContextManager
from typing import Any, NoReturn, TypeAlias

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from tap_core import TapError
from tap_core.workers.allocator import keep_large_blocks
from tap_services import wire
from tap_services.connection import PING_MS, read_pem
from tap_services.errors import GRPC_STATUS, NEEDS_TOKEN, Reason, Refusal
from tap_services.service import Service
from tap_services.settings import MIB, Listening, ServiceSettings

Context = grpc.aio.ServicerContext[Any, Any]
Step = Callable[[Any], Awaitable[Message]]
Handler: TypeAlias = "grpc.RpcMethodHandler[Any, Any]"

# Room for health checks and refusals, so that the service's own limits, which explain themselves, come first.
_SPARE_RPCS = 256
# Calls that the loop has not yet seen. Past this gRPC cancels them with no reason, so a burst must fit.
_MAX_ARRIVALS = 8192


class GrpcSide:
    def __init__(self, service: Service, settings: ServiceSettings) -> None:
        self._settings = settings
        self._names = "", service.contract.full_name
        self._health = health.aio.HealthServicer()
        self._server = new_server(settings, [_TokenCheck(service, settings)] if settings.token else [])
        methods = service.methods()
        handlers = {method.name: _handler(method, methods[method.name], service) for method in service.contract.methods}
        self._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(self._names[1], handlers)])
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        reflection.enable_server_reflection(
            [self._names[1], health.SERVICE_NAME, reflection.SERVICE_NAME], self._server
        )

    async def start(self) -> int:
        """Listen, and return the port."""
        port = listen(self._server, self._settings)
        for name in self._names:
            await self._health.set(name, health_pb2.HealthCheckResponse.SERVING)
        await self._server.start()
        return port

    async def announce_stop(self) -> None:
        await self._health.enter_graceful_shutdown()

    async def stop(self) -> None:
        """Let the last answers leave, then end the idle streams."""
        logging.getLogger("grpc").setLevel(logging.ERROR)  # it would warn of each stream that it is asked to end
        await self._server.stop(grace=0.5)


def new_server(settings: ServiceSettings, interceptors: list[grpc.aio.ServerInterceptor]) -> grpc.aio.Server:
    keep_large_blocks()
    options = (
        ("grpc.server.max_pending_requests", _MAX_ARRIVALS),
        ("grpc.server.max_pending_requests_hard_limit", _MAX_ARRIVALS),
        ("grpc.max_receive_message_length", settings.max_message_mib * MIB),
        ("grpc.server_handshake_timeout_ms", math.ceil(1000 * settings.stall_s)),
        ("grpc.so_reuseport", 0),  # or a second service would silently share the port
        ("grpc.keepalive_time_ms", 2 * PING_MS),  # frees the streams of clients that vanished
        ("grpc.http2.min_ping_interval_without_data_ms", PING_MS // 2),
    )
    most = settings.max_calls + settings.max_streams + _SPARE_RPCS
    return grpc.aio.server(interceptors=interceptors, options=options, maximum_concurrent_rpcs=most)


def listen(server: grpc.aio.Server, settings: ServiceSettings) -> int:
    address = settings.address(settings.port)
    try:
        if settings.tls_cert is None or settings.tls_key is None:
            return server.add_insecure_port(address)
        pair = settings.tls_key.read_bytes(), settings.tls_cert.read_bytes()
        client_ca = read_pem(settings.tls_client_ca)
        return server.add_secure_port(address, grpc.ssl_server_credentials([pair], client_ca, bool(client_ca)))
    except RuntimeError:
        raise OSError(f"cannot listen on {address}: stop what is using it, or choose another --port") from None


def _handler(
    method: MethodDescriptor, serve: Callable[..., Any], service: Service
) -> "grpc.RpcMethodHandler[Any, Any]":
    """Handlers take and give bytes, so that a malformed request is refused like any other bad input."""
    request_type = GetMessageClass(method.input_type)

    async def answer(step: Step, data: bytes) -> bytes:
        try:
            request = request_type.FromString(data)
            wire.check_known(request)
        except DecodeError:
            raise service.refuse(Refusal(Reason.INVALID_ARGUMENT, f"this is no {method.input_type.name}")) from None
        except TapError as error:
            raise service.refuse(error) from None
        return (await step(request)).SerializeToString()

    async def unary(data: bytes, context: Context) -> bytes:
        try:
            return await answer(serve, data)
        except Refusal as refusal:
            await _abort(context, refusal)

    async def stream(requests: AsyncIterator[bytes], context: Context) -> None:
        opening: AbstractContextManager[Step] = serve()
        try:
            with opening as step:
                async for data in requests:
                    await context.write(await answer(step, data))
        except Refusal as refusal:
            await _abort(context, refusal)

    if method.client_streaming:
        return grpc.stream_stream_rpc_method_handler(stream)
    return grpc.unary_unary_rpc_method_handler(unary)


async def _abort(context: Context, refusal: Refusal) -> NoReturn:
    await context.abort(GRPC_STATUS.get(refusal.reason, grpc.StatusCode.INTERNAL), refusal.message)


class _TokenCheck(grpc.aio.ServerInterceptor):
    """Refuses every call without the token, before reading its request. Health checks stay open."""

    def __init__(self, service: Service, settings: Listening) -> None:
        self._service = service
        self._settings = settings

    async def intercept_service(self, continuation: Callable[..., Awaitable[Any]], details: Any) -> Any:
        authorization = dict(details.invocation_metadata).get("authorization", "")
        if self._settings.accepts(authorization) or details.method.startswith(f"/{health.SERVICE_NAME}/"):
            return await continuation(details)
        return grpc.stream_stream_rpc_method_handler(self._refuse)

    async def _refuse(self, _requests: object, context: Context) -> None:
        await _abort(context, self._service.refuse(Refusal(Reason.UNAUTHENTICATED, NEEDS_TOKEN)))
