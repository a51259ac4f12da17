"""Ties a payload to its link's calibration, so that even bare bytes are refused under any other, or under none.

Reports parse alike under all calibrations, and would give a wrong channel. So one that stands alone gets a byte in
front, its link's mark, which to any other decoder opens an update that it cannot apply. One link in 64 shares that
mark, and updates carry none, so what follows the first byte is also scrambled, and then seldom parses.
"""

from tap_core.errors import TapError
from tap_core.format.chain import scrambled
from tap_core.format.scene import UPDATE
from tap_core.format.syntax import OPENINGS, PAPER_BYTE
from tap_core.link import Link

_MARKS = [first for first, opening in enumerate(OPENINGS) if opening.kind == UPDATE]
_UNMARKED = frozenset([*_MARKS, PAPER_BYTE])


def mark_bits(link: Link) -> int:
    """The most that `sealed` adds."""
    return 0 if link.calibration is None else 8


def sealed(link: Link, payload: bytes) -> bytes:
    if link.calibration is None:
        return payload
    if _needs_mark(link, payload):
        payload = bytes([_mark(link)]) + payload
    return scrambled(link.fingerprint, payload)


def unsealed(link: Link, payload: bytes) -> bytes:
    if link.calibration is None:
        return payload
    is_marked = payload[:1] == bytes([_mark(link)])
    inner = payload and scrambled(link.fingerprint, payload)[is_marked:]
    if not inner or _needs_mark(link, inner) != is_marked:
        raise TapError(f"the report was not made under the calibration of {link}: give both ends the same Link")
    return inner


def _needs_mark(link: Link, payload: bytes) -> bool:
    return payload[0] not in _UNMARKED or payload[0] == _mark(link)


def _mark(link: Link) -> int:
    return _MARKS[link.fingerprint % len(_MARKS)]
