"""The links that a service's callers use."""

from typing import NamedTuple

from tap_core import Link
from tap_services import wire
from tap_services.metrics import ServiceMetrics
from tap_services.settings import Limits
from tap_services.store import Store
from tap_services.v1 import types_pb2

_MAX_USERS = 1024
_ANYONE = ""


class _Shared(NamedTuple):
    link: Link
    users: set[str]
    """Simulations. Those past `_MAX_USERS` count as callers without one, so the link then stays until it is evicted."""


class Links:
    """Holds each link once, until all the simulations that use it are released or it is evicted."""

    def __init__(self, limits: Limits, metrics: ServiceMetrics) -> None:
        self._store: Store[_Shared] = Store("links", "max_links", limits, metrics)

    def find(self, message: types_pb2.Link, simulation: str) -> Link:
        key = (message.SerializeToString(),)
        shared = self._store.get(key)
        if shared is None:
            shared = _Shared(wire.read_link(message), set())
            self._store.put(key, shared, len(key[0]) + shared.link.indices.nbytes)
        if simulation not in shared.users:
            shared.users.add(simulation if len(shared.users) < _MAX_USERS else _ANYONE)
        return shared.link

    def release(self, simulation: str) -> None:
        for key, shared in self._store.items():
            shared.users.discard(simulation)
            if not shared.users:
                self._store.pop(key)
