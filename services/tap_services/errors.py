"""Why a service says no, in one vocabulary for items, gRPC and HTTP."""

import logging
from collections.abc import Callable, Iterable
from enum import StrEnum, auto
from http import HTTPStatus
from typing import Self, TypeVar

import grpc

from tap_core import TapError, TrackingError
from tap_services.v1 import types_pb2

T = TypeVar("T")
R = TypeVar("R")


class Reason(StrEnum):
    """The contract's `Code`, without `CODE_OK`."""

    INVALID_ARGUMENT = auto()
    TRACKING_LOST = auto()
    UNKNOWN_UE = auto()
    STALE = auto()
    RESOURCE_EXHAUSTED = auto()
    UNAVAILABLE = auto()
    UNAUTHENTICATED = auto()
    INTERNAL = auto()
    UNKNOWN_CALIBRATION = auto()


HTTP_STATUS = {
    Reason.INVALID_ARGUMENT: HTTPStatus.BAD_REQUEST,
    Reason.TRACKING_LOST: HTTPStatus.CONFLICT,
    Reason.UNKNOWN_UE: HTTPStatus.NOT_FOUND,
    Reason.STALE: HTTPStatus.CONFLICT,
    Reason.RESOURCE_EXHAUSTED: HTTPStatus.TOO_MANY_REQUESTS,
    Reason.UNAVAILABLE: HTTPStatus.SERVICE_UNAVAILABLE,
    Reason.UNAUTHENTICATED: HTTPStatus.UNAUTHORIZED,
    Reason.INTERNAL: HTTPStatus.INTERNAL_SERVER_ERROR,
    Reason.UNKNOWN_CALIBRATION: HTTPStatus.PRECONDITION_FAILED,
}
# The reasons that can fail a whole call.
GRPC_STATUS = {
    Reason.INVALID_ARGUMENT: grpc.StatusCode.INVALID_ARGUMENT,
    Reason.RESOURCE_EXHAUSTED: grpc.StatusCode.RESOURCE_EXHAUSTED,
    Reason.UNAVAILABLE: grpc.StatusCode.UNAVAILABLE,
    Reason.UNAUTHENTICATED: grpc.StatusCode.UNAUTHENTICATED,
    Reason.UNKNOWN_CALIBRATION: grpc.StatusCode.FAILED_PRECONDITION,
}
OK = types_pb2.Status(code=types_pb2.CODE_OK)
NEEDS_TOKEN = "this service needs its token, sent as `authorization: Bearer TOKEN`"


class Refusal(TapError):
    """A call or an item that was not served. `reason` is for programs, the message for people."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message

    def __str__(self) -> str:
        return self.message

    @property
    def status(self) -> types_pb2.Status:
        return types_pb2.Status(code=types_pb2.Code.Value(f"CODE_{self.reason.name}"), message=self.message)

    @classmethod
    def from_status(cls, status: types_pb2.Status) -> Self | None:
        if status.code == types_pb2.CODE_OK:
            return None
        return cls(Reason[types_pb2.Code.Name(status.code).removeprefix("CODE_")], status.message)

    @classmethod
    def from_rpc(cls, error: grpc.RpcError, peer: str) -> Self:
        """A call that failed as a whole. After a timeout, a broken connection or a reset, the peer is unavailable."""
        reason = next((reason for reason, code in GRPC_STATUS.items() if code is error.code()), Reason.UNAVAILABLE)
        return cls(reason, f"{peer}: {error.details()}")


def refusal_for(error: Exception) -> Refusal:
    """What to tell the caller about `error`. One that is not the caller's fault is logged."""
    if isinstance(error, Refusal):
        return Refusal(error.reason, error.message)  # without the traceback, which holds the request's arrays
    if isinstance(error, TapError):
        return Refusal(
            Reason.TRACKING_LOST if isinstance(error, TrackingError) else Reason.INVALID_ARGUMENT, str(error)
        )
    logging.getLogger(__name__).error("unexpected fault", exc_info=error)
    return Refusal(Reason.INTERNAL, "the service failed unexpectedly; its log has the cause")


def each(step: Callable[[T], R], items: Iterable[T | Refusal]) -> list[R | Refusal]:
    """Take the items of a batch one step further. One that fails, now or earlier, stays in place as its refusal."""
    outcomes: list[R | Refusal] = []
    for item in items:
        try:
            outcomes.append(item if isinstance(item, Refusal) else step(item))
        except Exception as error:
            outcomes.append(refusal_for(error))
    return outcomes
