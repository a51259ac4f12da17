"""Calling a service: the channel's settings and the metadata, for the client and for the UE's line to the BS."""

from pathlib import Path
from urllib.parse import quote

import grpc

from tap_core.workers.allocator import keep_large_blocks
from tap_services.settings import Credentials

UE_HEADER, CELL_HEADER = "x-ue-id", "x-cell-id"

PING_MS = 30_000

Metadata = tuple[tuple[str, str], ...]

_OPTIONS = (
    ("grpc.max_receive_message_length", -1),  # the service bounds its own answers
    # gRPC's default backoff grows to two minutes, long after a restarted service is back.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 250),
    ("grpc.dns_min_time_between_resolutions_ms", 500),
    # Pings find out that a service has vanished, sooner than a long timeout would.
    ("grpc.keepalive_time_ms", PING_MS),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.use_local_subchannel_pool", 1),
    # A machine's http_proxy is meant for the web, and would swallow calls on loopback.
    ("grpc.enable_http_proxy", 0),
)


def connect(address: str, credentials: Credentials) -> grpc.Channel:
    keep_large_blocks()
    tls = _tls(credentials)
    return grpc.secure_channel(address, tls, _OPTIONS) if tls else grpc.insecure_channel(address, _OPTIONS)


def connect_async(address: str, credentials: Credentials) -> grpc.aio.Channel:
    tls = _tls(credentials)
    return grpc.aio.secure_channel(address, tls, _OPTIONS) if tls else grpc.aio.insecure_channel(address, _OPTIONS)


def metadata(credentials: Credentials, header: str, simulation: str, name: str) -> Metadata:
    """The token, and the key that a proxy picks a replica by."""
    route = header, quote(f"{simulation}/{name}")
    token = credentials.peer_token
    return (route, ("authorization", f"Bearer {token.get_secret_value()}")) if token else (route,)


def read_pem(path: Path | None) -> bytes | None:
    return path.read_bytes() if path else None


def _tls(credentials: Credentials) -> grpc.ChannelCredentials | None:
    if credentials.peer_ca is None:
        return None
    files = credentials.peer_ca, credentials.peer_key, credentials.peer_cert
    return grpc.ssl_channel_credentials(*map(read_pem, files))
