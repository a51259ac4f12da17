"""The links that a service's callers use."""

from typing import NamedTuple

from tap_core import Link, TapError
from tap_services import uploads, wire
from tap_services.errors import Reason, Refusal
from tap_services.metrics import ServiceMetrics
from tap_services.settings import Limits
from tap_services.store import Store
from tap_services.v1 import types_pb2

_MAX_USERS = 1024
_ANYONE = ""


class SharedLink(NamedTuple):
    link: Link
    source: Link | None
    """The saved link whose calibration it has. Calls name the calibration by that one's fingerprint."""
    users: set[str]
    """Simulations. Those past `_MAX_USERS` count as callers without one, so the link then stays until it is evicted."""


class Links:
    """Holds each link once, until all the simulations that use it are released or it is evicted.

    It is only a cache. A call whose calibration is not here is refused, and its caller sends it again with it.
    """

    def __init__(self, limits: Limits, metrics: ServiceMetrics) -> None:
        self._store: Store[SharedLink] = Store("links", "max_links", limits, metrics)

    def find(self, message: types_pb2.Link, simulation: str, known_source: Link | None = None) -> SharedLink:
        """Takes the saved link out of `message`, which then only names its calibration."""
        if message.saved:
            known_source = uploads.read_saved_link(message.saved)
            if known_source.calibration is None:
                raise TapError("the saved link has no calibration: leave it out, or make one that has")
            if message.calibration not in (0, known_source.fingerprint):
                raise TapError(f"the saved link's calibration is {known_source.fingerprint:016x}, not the one named")
            message.calibration, message.saved = known_source.fingerprint, b""
        key = (message.SerializeToString(),)
        shared = self._store.get(key)
        if shared is None:
            link = wire.read_link(message)
            source = self._source(message.calibration, known_source) if message.calibration else None
            shared = SharedLink(_calibrated(link, source) if source else link, source, set())
            self._store.put(key, shared, len(key[0]), shared.link)
        if simulation not in shared.users:
            shared.users.add(simulation if len(shared.users) < _MAX_USERS else _ANYONE)
        return shared

    def release(self, simulation: str) -> None:
        for key, shared in self._store.items():
            shared.users.discard(simulation)
            if not shared.users:
                self._store.pop(key)

    def _source(self, fingerprint: int, known: Link | None) -> Link:
        for source in (*(shared.source for _, shared in self._store.items()), known):
            if source and source.fingerprint == fingerprint:
                return source
        problem = f"this service does not hold the calibration {fingerprint:016x}"
        raise Refusal(Reason.UNKNOWN_CALIBRATION, f"{problem}: send it the saved link, over HTTP to /v1/calibrations")


def _calibrated(link: Link, source: Link) -> Link:
    """A calibration serves any tones and any UE, but only its own array."""
    ours, theirs = wire.array_of(link), wire.array_of(source)
    if ours != theirs:
        raise TapError(f"the calibration is for the array {theirs}, but the link has {ours}: give the link its array")
    return link.replace(calibration=source.calibration)
