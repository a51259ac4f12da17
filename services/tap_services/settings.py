"""Settings, from flags such as `--http-port` or environment variables such as `TAP_HTTP_PORT`."""

import hmac
import ipaddress
import re
from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    FilePath,
    IPvAnyAddress,
    PositiveInt,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from tap_core import TapError
from tap_core.simd.threads import worker_count

MIB = 2**20
UE_PORT, BS_PORT = 7101, 7102
UE_ADDRESS, BS_ADDRESS = f"127.0.0.1:{UE_PORT}", f"127.0.0.1:{BS_PORT}"

Port = Annotated[int, Field(ge=0, le=65535)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="TAP_",
        env_prefix_target="all",
        env_parse_none_str="none",
        cli_parse_none_str="none",
        cli_kebab_case=True,
        cli_implicit_flags=True,
        cli_hide_none_type=True,
        hide_input_in_errors=True,
    )

    @classmethod
    def from_command_line(cls, command: str, argv: Sequence[str]) -> Self:
        try:
            return cls(_cli_parse_args=list(argv), _cli_prog_name=f"tap-csi {command}")  # type: ignore[call-arg]
        except ValidationError as error:
            raise TapError(explain(error.errors())) from None


def explain(problems: Sequence[Any]) -> str:
    """Pydantic's findings on one line, without the values, which may be secrets."""
    return "; ".join(
        ": ".join([*map(str, problem["loc"]), problem["msg"].removeprefix("Value error, ")]) for problem in problems
    )


def _check_token(token: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]{16,512}", token.get_secret_value()):
        raise ValueError("needs 16 to 512 ASCII characters and no spaces, as from `openssl rand -hex 32`")
    return token


Token = Annotated[SecretStr, AfterValidator(_check_token)]


class Credentials(BaseModel):
    """How to call a service. TLS is on when `peer_ca` is given."""

    peer_ca: FilePath | None = Field(default=None, description="call other services over TLS, trusting this CA (PEM)")
    peer_cert: FilePath | None = Field(default=None, description="the certificate to show them, for mutual TLS")
    peer_key: FilePath | None = Field(default=None, description="its private key")
    peer_token: Token | None = Field(default=None, description="the bearer token to show them")

    @model_validator(mode="after")
    def _certificate_is_whole(self) -> Self:
        if (self.peer_cert or self.peer_key) and not (self.peer_cert and self.peer_key and self.peer_ca):
            raise ValueError("mutual TLS needs all of peer_cert, peer_key and peer_ca")
        return self


class Listening(BaseModel):
    """Where a process listens, and whom it lets in."""

    host: IPvAnyAddress = Field(default=ipaddress.ip_address("127.0.0.1"), description="the address to listen on")
    http_port: Port = Field(default=8100, description="the HTTP port; 0 picks a free one")
    tls_cert: FilePath | None = Field(default=None, description="serve TLS with this certificate (PEM)")
    tls_key: FilePath | None = Field(default=None, description="its private key")
    tls_client_ca: FilePath | None = Field(default=None, description="require client certificates from this CA")
    token: Token | None = Field(default=None, description="require this bearer token; prefer TAP_TOKEN to the flag")
    insecure: bool = Field(default=False, description="listen beyond loopback with neither TLS nor a token")
    host_names: list[str] = Field(
        default=[], description="names besides localhost that HTTP answers to, when there is no TLS or token"
    )
    stall_s: float = Field(default=10, gt=0, le=86400, description="how long a connection may keep the process waiting")

    @property
    def is_guarded(self) -> bool:
        return bool(self.tls_cert or self.token)

    def accepts(self, authorization: str) -> bool:
        """Whether this value of the authorization header lets a caller in."""
        if self.token is None:
            return True
        scheme, _, token = authorization.partition(" ")
        return scheme.lower() == "bearer" and hmac.compare_digest(
            token.encode(), self.token.get_secret_value().encode()
        )

    def address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if self.host.version == 6 else f"{self.host}:{port}"

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        if (self.tls_cert or self.tls_key or self.tls_client_ca) and not (self.tls_cert and self.tls_key):
            raise ValueError("TLS needs both tls_cert and tls_key")
        if not (self.host.is_loopback or self.is_guarded or self.insecure):
            raise ValueError(
                f"listening on {self.host} would let anyone in: give tls_cert and tls_key, or a token, "
                "or set insecure on a private network"
            )
        return self


class Limits(BaseModel):
    """Past any of these, a call or an item is refused with RESOURCE_EXHAUSTED."""

    workers: PositiveInt = Field(
        default=worker_count(None), description="threads that compute; one for each core by default"
    )
    max_message_mib: int = Field(default=256, ge=1, le=1024, description="the size of a request")
    max_rebuilt_mib: int = Field(default=256, ge=1, le=1024, description="the channels that one call rebuilds")
    max_batch: PositiveInt = Field(default=4096, description="items in a call")
    max_calls: PositiveInt = Field(default=256, description="calls in progress, streams apart")
    max_streams: PositiveInt = Field(default=2048, description="open streams")
    max_ues: PositiveInt = Field(default=65536, description="UEs whose state is held")
    max_state_mib: PositiveInt = Field(default=4096, description="the size of each kind of state")
    max_links: PositiveInt = Field(default=256, description="different links in use")
    idle_s: float = Field(default=60, ge=0, description="at a limit, state unused for this long is evicted")
    drain_s: float = Field(default=8, ge=0, description="how long calls in progress may take after SIGTERM")


class ServiceSettings(Settings, Limits, Listening):
    port: Port


class BsSettings(ServiceSettings):
    """Serve the BS: reports in, channels and precoders out. Each flag is also a variable, such as TAP_PORT."""

    port: Port = Field(default=BS_PORT, description="the gRPC port; 0 picks a free one")
    http_port: Port = Field(default=8102, description="the HTTP port; 0 picks a free one")


class UeSettings(ServiceSettings, Credentials):
    """Serve the UE: channel windows in, reports out. Each flag is also a variable, such as TAP_BS."""

    port: Port = Field(default=UE_PORT, description="the gRPC port; 0 picks a free one")
    http_port: Port = Field(default=8101, description="the HTTP port; 0 picks a free one")
    bs: str | None = Field(default=BS_ADDRESS, description="the BS to forward reports to, as host:port, or none")
    bs_timeout_s: float = Field(default=30, gt=0, description="how long to wait for its answer")
