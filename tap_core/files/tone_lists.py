"""Lists of subcarrier indices as text, such as -28..-2/2,-1,1..28: on the command line, in summaries and in headers."""

import re
from collections.abc import Iterable

from tap_core.errors import TapError
from tap_core.link import MAX_TONES

_RUN = re.compile(r"(-?\d{1,15})(?:\.\.(-?\d{1,15})(?:/([1-9]\d{0,14}))?)?")
_SHORTEST_RUN = 3

TOO_MANY_TONES = (
    f"a link has at most {MAX_TONES:,} subcarriers. Reshape the sweep into bands along a batch axis, or keep every "
    "nth tone and multiply --spacing-hz by n"
)


def format_tones(indices: Iterable[int]) -> str:
    tones, parts, start = [int(index) for index in indices], [], 0
    while start < len(tones):
        end = min(start + 2, len(tones))
        step = tones[end - 1] - tones[start]
        while end < len(tones) and tones[end] - tones[end - 1] == step:
            end += 1
        if end - start >= _SHORTEST_RUN and step > 0:
            parts.append(f"{tones[start]}..{tones[end - 1]}" + (f"/{step}" if step > 1 else ""))
            start = end
        else:
            parts.append(str(tones[start]))
            start += 1
    return ",".join(parts)


def parse_tones(text: str) -> tuple[int, ...]:
    indices: list[int] = []
    for part in text.replace("−", "-").replace(" ", "").split(","):
        match = _RUN.fullmatch(part)
        run = range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1)) if match else range(0)
        if not run:
            raise TapError(f"{part!r} is not an index, FIRST..LAST or FIRST..LAST/STEP")
        if len(indices) + len(run) > MAX_TONES:
            raise TapError(TOO_MANY_TONES)
        indices += run
    return tuple(indices)
