"""Ties each tracked report to all those before it, so that even bare bytes are refused after a gap of any length.

Both ends keep a digest of the payloads since the key. It picks the next report's counter, and scrambles the rest of an
update. After a short gap the counter is surely wrong. After a long one it is wrong 15 times in 16, and then the update
reads as random bytes, which seldom parse.
"""

import hashlib
import zlib
from typing import NamedTuple

from tap_core.format.syntax import COUNTER_PERIOD
from tap_core.format.versions import CHAINED, FORMAT

_SURE_GAP = 3


class Chain(NamedTuple):
    format: int = FORMAT
    digest: int = 0
    recent: tuple[int, ...] = ()
    """The last few counters, which the next one is none of."""
    counter: int = 0
    """That of the next report."""

    def after_key(self, payload: bytes, counter: int) -> "Chain":
        return Chain(self.format, counter=counter).after(payload)

    def after(self, payload: bytes) -> "Chain":
        """`payload` is not scrambled."""
        if self.format < CHAINED:
            return Chain(self.format, counter=(self.counter + 1) % COUNTER_PERIOD)
        digest, recent = zlib.crc32(payload, self.digest), (*self.recent[-_SURE_GAP:], self.counter)
        counter = digest % (COUNTER_PERIOD - len(recent))
        for taken in sorted(recent):
            counter += counter >= taken
        return Chain(self.format, digest, recent, counter)

    def scrambled(self, update: bytes) -> bytes:
        return scrambled(self.digest, update) if self.format >= CHAINED else update


def scrambled(seed: int, payload: bytes) -> bytes:
    """All but the first byte. It is its own inverse."""
    key = hashlib.shake_128(seed.to_bytes(8, "little")).digest(len(payload) - 1)
    return (int.from_bytes(payload) ^ int.from_bytes(key)).to_bytes(len(payload))
