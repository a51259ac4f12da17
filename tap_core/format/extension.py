"""What may follow a report's scene, or make up an update of taps: seams, skews, jumps and a remainder."""

from typing import NamedTuple

from tap_core.arrays import Ints
from tap_core.format.coder import Coder, code_share, decide, start, uniform, weighted_bit
from tap_core.format.contexts import ABSENT, COLUMNS
from tap_core.format.distortion import Seams, Skews, code_seams, code_skews
from tap_core.format.extension_contexts import PARTS, ROWS
from tap_core.format.jumps import NO_JUMPS, Jumps, code_jumps
from tap_core.format.remainder import Anchor, Remainder, code_remainder
from tap_core.format.syntax import COUNTER_PERIOD, TAP_UPDATE_CHANCE, UPDATE_BYTES
from tap_core.link import Link
from tap_core.simd.jit import in_place

ALONE, BESIDE_RAYS, RAY_UPDATE, TAP_UPDATE = range(4)
"""Where an extension stands: in a plain report or a key, without or with rays; or in an update."""
_RATE = 80


class Extension(NamedTuple):
    """None stands for a part that is not sent."""

    seams: Seams | None = None
    skews: Skews | None = None
    jumps: Jumps | None = None
    remainder: Remainder | None = None

    @property
    def present(self) -> bool:
        return any(part is not None for part in self)


class Setting(NamedTuple):
    """All that an extension's syntax depends on, besides the link."""

    place: int
    streams: int
    last_jumps: Jumps = NO_JUMPS
    anchor: Anchor | None = None


def code_extension(
    coder: Coder, link: Link, setting: Setting, priors: Ints, given: Extension
) -> tuple[Extension, Ints | None]:
    """Write `given`; a reader passes an empty one. Also gives the sizes expected of the remainder's entries."""
    place, streams, last_jumps, anchor = setting
    seams, skews, jumps, remainder = given
    parts = remainder is not None, seams is not None, skews is not None or jumps is not None
    has_remainder, has_seams, has_chains = _code_parts(coder, priors, place, parts)
    expected = None
    if has_seams:
        seams = code_seams(coder, link, seams or ())
    if has_chains and place == ALONE:
        skews = code_skews(coder, link, streams, skews)
    elif has_chains:
        jumps = code_jumps(coder, streams, link.ports, last_jumps, place == RAY_UPDATE, jumps)
    if has_remainder:
        remainder, expected = code_remainder(coder, link, streams, anchor, remainder)
    return Extension(seams, skews, jumps, remainder), expected


@in_place
def _code_parts(coder: Coder, priors: Ints, place: int, parts: tuple[bool, bool, bool]) -> tuple[bool, bool, bool]:
    for row in range(ROWS):
        for column in range(COLUMNS):
            coder.state.weights[row, column] = priors[row, column]
    coder.state.rate = _RATE
    by_place = PARTS + place, 0
    remainder = decide(coder, parts[0], 0, by_place, ABSENT, ABSENT)
    seams = decide(coder, parts[1], 1 + remainder, by_place, ABSENT, ABSENT)
    if place in (BESIDE_RAYS, TAP_UPDATE):
        return remainder, seams, place == TAP_UPDATE
    return remainder, seams, decide(coder, parts[2], 3 + remainder, by_place, ABSENT, ABSENT)


@in_place
def open_tap_update(coder: Coder, writing: bool, counter: int, holds_rays: bool) -> int:
    """It opens as an update of rays does, and is marked only where it could be one. Gives the counter."""
    start(coder, writing)
    code_share(coder, *UPDATE_BYTES)
    counter = uniform(coder, counter, COUNTER_PERIOD)
    if holds_rays:
        weighted_bit(coder, True, TAP_UPDATE_CHANCE)
    return counter


def marked_as_tap_update(payload: bytes) -> bool:
    """The mark is the lowest part of the share of the first two bytes that the counter has."""
    first, stop = UPDATE_BYTES
    share = 256 * (stop - first) // COUNTER_PERIOD
    return (int.from_bytes(payload[:2].ljust(2, b"\0")) - 256 * first) % share < share * TAP_UPDATE_CHANCE >> 16
