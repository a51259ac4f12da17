"""A report: the bytes that cross the air, and the envelope that guards them everywhere else."""

import struct
import zlib
from typing import NamedTuple, Self

from tap_core.errors import TapError
from tap_core.format.versions import FORMAT

_HEADER = struct.Struct("<BQQQdHdBd")
_CHECKSUM = struct.Struct("<I")


class Report(NamedTuple):
    """`bytes(report)` is the payload. The other fields travel in messages and files, not over the air."""

    payload: bytes
    fingerprint: int
    """`Link.fingerprint` of the encoder's link."""
    epoch: int
    """Drawn at random whenever tracking starts afresh; 0 without tracking."""
    counter: int
    """The report's place in its epoch, from 0."""
    level: float
    """The factor that restores a precoder report's absolute level; 1 for other reports."""
    taps: int
    nmse_db: float
    """The encoder's estimate of the error against the clean channel."""
    target_met: bool
    snr_db: float
    """The newest snapshot's signal over its noise, as given or estimated; at most 150."""
    version: int = FORMAT
    """The payload's format."""
    layers: int = 0
    """The layers that a precoder report delivers, which may be fewer than were asked for; 0 for other reports."""

    def __bytes__(self) -> bytes:
        return self.payload

    @property
    def bits(self) -> int:
        return 8 * len(self.payload)

    def pack(self) -> bytes:
        """The payload in its envelope, with a CRC-32."""
        account = self.taps, self.nmse_db, self.target_met + 2 * self.layers, self.snr_db
        body = (
            _HEADER.pack(self.version, self.fingerprint, self.epoch, self.counter, self.level, *account) + self.payload
        )
        return body + _CHECKSUM.pack(zlib.crc32(body))

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        """The inverse of `pack`."""
        body, checksum = packed[: -_CHECKSUM.size], packed[-_CHECKSUM.size :]
        if len(body) < _HEADER.size or _CHECKSUM.pack(zlib.crc32(body)) != checksum:
            raise TapError("the packed report fails its checksum: it was cut or altered, so send it again")
        version, *fields, outcome, snr_db = _HEADER.unpack_from(body)
        return cls._make((bytes(body[_HEADER.size :]), *fields, bool(outcome % 2), snr_db, version, outcome // 2))
