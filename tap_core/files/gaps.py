"""What a snapshot did not measure: tones that are all zero or NaN, and single NaNs. They are noted, not coded."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tap_core.arrays import Complex
from tap_core.encoding.measured import FirstDelays
from tap_core.errors import TapError
from tap_core.files.header import Header
from tap_core.link import MIN_TONES, Link


def find_gaps(snapshot: Complex, header: Header) -> bytes:
    """A bit for each empty tone, then one for each NaN if there are any; nothing if the snapshot is whole or zero."""
    if header.measured:
        return b""
    if np.isfinite(snapshot.view(snapshot.real.dtype)).all():
        empty = ~snapshot.any(axis=(0, 1))
        return np.packbits(empty).tobytes() if empty.any() and not empty.all() else b""
    missing = np.isnan(snapshot)
    if np.isinf(snapshot[~missing]).any():
        raise TapError("it holds infinity: mark what was not measured with NaN or zero")
    return np.packbits((missing | (snapshot == 0)).all(axis=(0, 1))).tobytes() + np.packbits(missing).tobytes()


class Gaps:
    """The result of `find_gaps`, ready to take the gaps out of snapshots and to put them back."""

    def __init__(self, packed: bytes, header: Header) -> None:
        self.packed, self._header = packed, header
        self.shape = shape = header.link.shape
        tone_bytes, value_bytes = -(-shape[2] // 8), -(-math.prod(shape) // 8)
        if len(packed) not in (0, tone_bytes, tone_bytes + value_bytes):
            raise TapError("the file's record of missing values does not fit its link")
        bits = np.unpackbits(np.frombuffer(packed.ljust(tone_bytes, b"\0"), np.uint8)).view(bool)
        self.empty_tones = bits[: shape[2]]
        self.missing = bits[8 * tone_bytes :][: math.prod(shape)].reshape(shape) if packed[tone_bytes:] else None
        # Too few tones to make a link are coded on the whole grid.
        enough = np.count_nonzero(~self.empty_tones) >= MIN_TONES
        self._coded = np.flatnonzero(~self.empty_tones) if enough and self.empty_tones.any() else np.s_[:]

    @cached_property
    def link(self) -> Link:
        """The link on the tones that are coded."""
        whole = self._header.link
        return self._header.link_on(whole.indices[self._coded]) if self.packed else whole

    @cached_property
    def measured(self) -> NDArray[np.bool_] | FirstDelays | None:
        """What the snapshot holds on those tones, for `Encoder.encode`."""
        absent = (self.empty_tones if self.missing is None else self.empty_tones | self.missing)[..., self._coded]
        return ~absent if absent.any() else self._header.measured

    def remove(self, snapshot: Complex) -> Complex:
        return snapshot[..., self._coded]

    def restore(self, rebuilt: Complex, snapshot: Complex) -> None:
        snapshot[..., self._coded] = rebuilt
        if self.packed:
            snapshot[..., self.empty_tones] = 0
        if self.missing is not None:
            snapshot[self.missing] = complex(np.nan, np.nan)
