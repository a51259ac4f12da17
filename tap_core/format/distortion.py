"""What a radio does to the whole channel that taps describe badly: seams and skews.

At a seam, all higher tones are turned, as where sub-bands are stitched. A skew delays one chain, as a cable or a
cyclic shift does.
"""

from typing import NamedTuple

import numpy as np

from tap_core.arrays import Complex, Floats, Ints
from tap_core.errors import TapError
from tap_core.format.coder import Coder, class_of, decide, number, signed, uniform
from tap_core.format.contexts import ABSENT
from tap_core.format.extension_contexts import SEAMS, SKEW
from tap_core.link import Link
from tap_core.simd.jit import in_place, inline

MAX_SEAMS = 15
SEAM_TURNS = 1024
SKEW_POINTS = 8
"""For each bin of delay."""

Seams = tuple[tuple[int, int], ...]
"""For each: the first subcarrier after it, as a place in the link's; and its turn, in 1/SEAM_TURNS of a circle."""


class Skews(NamedTuple):
    """In points."""

    streams: Ints
    ports: Ints

    def response(self, link: Link, positions: Floats | Ints) -> Complex:
        """complex64 [stream, port, subcarrier]"""
        turns = np.outer(np.concatenate(self), positions / (-SKEW_POINTS * link.span))
        radians = (2 * np.pi * (turns - np.rint(turns))).astype(np.float32)
        each = np.cos(radians) + 1j * np.sin(radians)
        return np.asarray(each[: len(self.streams), None] * each[len(self.streams) :])


def seam_response(link: Link, seams: Seams, indices: Floats | Ints) -> Complex:
    """complex64 [subcarrier]. Between two of the link's subcarriers, a seam lies halfway."""
    tones, turns = np.array(seams).T
    sides = np.searchsorted((link.indices[tones - 1] + link.indices[tones]) / 2, indices, "right")
    return np.asarray(np.exp(2j * np.pi / SEAM_TURNS * np.cumsum([0, *turns])).astype(np.complex64)[sides])


def code_seams(coder: Coder, link: Link, seams: Seams) -> Seams:
    table = np.zeros((MAX_SEAMS, 2), np.int64)
    table[: len(seams)] = np.reshape(seams, (-1, 2))
    return tuple(
        (tone, turn) for tone, turn in table[: _code_seams(coder, table, len(seams), link.subcarriers)].tolist()
    )


@in_place
def _code_seams(coder: Coder, seams: Ints, count: int, tones: int) -> int:
    count, tone, quarter = number(coder, count, (SEAMS, 0), ABSENT, ABSENT), 0, SEAM_TURNS // 4
    for seam in range(count):
        if seam == MAX_SEAMS or tone == tones - 1:
            raise TapError("the report holds too many seams: it is altered, or from another link")
        tone += 1 + uniform(coder, seams[seam, 0] - tone - 1, tones - tone - 1)
        turn = seams[seam, 1]
        if decide(coder, turn % quarter == 0, 0, (SEAMS + 1, 0), ABSENT, ABSENT):
            turn = quarter * (1 + uniform(coder, turn // quarter - 1, 3))
        else:
            turn = uniform(coder, turn, SEAM_TURNS)
        seams[seam, 0], seams[seam, 1] = tone, turn
    return count


def code_skews(coder: Coder, link: Link, streams: int, given: Skews | None) -> Skews:
    skews = given or Skews(np.zeros(streams, np.int64), np.zeros(link.ports, np.int64))
    for chains in skews:
        _code_skews(coder, chains)
    return skews


@in_place
def _code_skews(coder: Coder, skews: Ints) -> None:
    if len(skews) > 1 and decide(coder, _any(skews), 0, (SKEW, 0), ABSENT, ABSENT):
        total = 0
        for chain in range(len(skews)):
            usual = class_of(total // max(chain, 1))
            skews[chain] = signed(
                coder, skews[chain], (SKEW + 1 + min(chain, 2), usual - 8 * (chain > 0)), ABSENT, ABSENT
            )
            total += abs(skews[chain])


@inline
def _any(skews: Ints) -> bool:
    total = 0
    for skew in skews:
        total += abs(skew)
    return total > 0
