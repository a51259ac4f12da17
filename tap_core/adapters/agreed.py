"""A calibrated link in place of the one that a tool's own settings describe."""

from tap_core.errors import TapError
from tap_core.link import Link


def agreed_link(described: Link, given: Link | None) -> Link:
    if given is not None and not (isinstance(given, Link) and given.uncalibrated == described):
        raise TapError(f"link must be {described}, with or without a calibration, not {given!r}")
    return given or described
