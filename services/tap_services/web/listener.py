"""Run an app under uvicorn, on the loop that is already running."""

import asyncio
import os
import socket
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from fastapi import FastAPI

from tap_services.settings import Listening
from tap_services.web.connections import impatient_protocol


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are for the process to handle: probes and metrics must answer while it drains."""
        yield


@asynccontextmanager
async def serve_http(app: FastAPI, settings: Listening) -> AsyncIterator[str]:
    """Serve `app` for the length of the block, and give its URL."""
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        http=impatient_protocol(settings.stall_s),
        timeout_graceful_shutdown=1,
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
        ssl_ca_certs=str(settings.tls_client_ca) if settings.tls_client_ca else None,
        ssl_cert_reqs=ssl.CERT_REQUIRED if settings.tls_client_ca else ssl.CERT_NONE,
    )
    try:
        config.load()
    except ssl.SSLError as error:
        raise OSError(f"the TLS files must be PEM, and the key must match the certificate ({error})") from None
    family = socket.AF_INET6 if settings.host.version == 6 else socket.AF_INET
    try:
        listener = socket.create_server((str(settings.host), settings.http_port), family=family)
    except OSError as error:
        address = settings.address(settings.http_port)
        raise OSError(
            f"cannot listen on {address} ({os.strerror(error.errno or 0)}): choose another --http-port"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # accepted sockets inherit it
    server = _Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield f"{'https' if config.is_ssl else 'http'}://{settings.address(listener.getsockname()[1])}"
    finally:
        server.should_exit = True
        await serving
