"""The `Link`, and its limits."""

import hashlib
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from tap_core.arrays import Floats, Ints, as_array
from tap_core.atomic import replacing
from tap_core.errors import TapError, whole_number
from tap_core.link.calibration import Calibration, Fields
from tap_core.link.limits import MAX_PANELS, MAX_PORTS, MAX_RX, MAX_SPAN, MAX_TONES, MIN_TONES

LINK_SIGNATURE = b"\x89TAPlink"
MAX_LINK_BYTES = 2**17

_MAX_INDEX = 2**48
_ANTENNAS = ("rx", "panels", "pols", "rows", "cols")
_SAVED_VERSION = 1
# After the signature and the version: the spacing, the first index, the stride, the tones, and the antennas.
_HEADER = struct.Struct(f"<{len(LINK_SIGNATURE)}sBdqqH{len(_ANTENNAS)}H")
_CHECKSUM = struct.Struct("<I")


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Link:
    """The grid and the antennas, as RRC signalling would fix them. They cost no report bits.

    `subcarriers` is a count (a grid centred on index 0) or increasing integer indices, gaps allowed.
    Subcarrier n lies at `indices[n] * spacing_hz`. Ports run panel, polarisation, row, and column (fastest).
    `rows` and `cols` are those of one panel. Panels may stand side by side at any pitch, or at different sites.
    For an array of unknown shape, give the port count as `cols`: wrong geometry costs bits, never accuracy.
    `calibration` is what `calibrate` learned of the BS's radio. It also serves other tones and other `rx` at that BS.
    """

    indices: Ints
    spacing_hz: float
    rx: int
    panels: int
    pols: int
    rows: int
    cols: int
    calibration: Calibration | None

    def __init__(
        self,
        subcarriers: int | Sequence[int] | Ints,
        spacing_hz: float,
        *,
        cols: int,
        rx: int = 1,
        panels: int = 1,
        pols: int = 1,
        rows: int = 1,
        calibration: Calibration | None = None,
    ) -> None:
        if not isinstance(spacing_hz, Real) or not 1e-9 <= float(spacing_hz) <= 1e12:
            raise TapError(f"spacing_hz must be a number of hertz from 1e-9 to 1e12, not {spacing_hz!r}")
        vars(self).update(
            indices=_indices(subcarriers),
            spacing_hz=float(spacing_hz),
            rx=whole_number("rx", rx, 1, MAX_RX),
            panels=whole_number("panels", panels, 1, MAX_PANELS),
            pols=whole_number("pols", pols, 1, 2),
            rows=whole_number("rows", rows, 1, MAX_PORTS),
            cols=whole_number("cols", cols, 1, MAX_PORTS),
            calibration=calibration,
        )
        if self.span > MAX_SPAN:
            raise TapError(
                f"subcarriers span {self.span} steps, over the limit of {MAX_SPAN}; use a link for each band"
            )
        if self.ports > MAX_PORTS:
            sizes = "panels × " * (self.panels > 1) + "pols × rows × cols"
            raise TapError(f"{sizes} is {self.ports}, over the limit of {MAX_PORTS} ports; use a link for each part")
        if calibration is not None and not (isinstance(calibration, Calibration) and calibration.ports == self.ports):
            raise TapError(f"calibration must be that of a link with {self.ports} ports, not {calibration!r}")

    def replace(self, **changes: Any) -> "Link":
        """This link with some of its arguments changed. `replace(subcarriers=indices)` keeps the radio."""
        arguments = {name: getattr(self, name) for name in ("spacing_hz", *_ANTENNAS, "calibration")}
        return Link(**{"subcarriers": self.indices, **arguments, **changes})

    @cached_property
    def uncalibrated(self) -> "Link":
        return self if self.calibration is None else self.replace(calibration=None)

    def to_bytes(self) -> bytes:
        """The link with its calibration, in under 128 KiB."""
        grid = self.spacing_hz, self.indices[0], self.stride, self.subcarriers
        body = _HEADER.pack(LINK_SIGNATURE, _SAVED_VERSION, *grid, *(getattr(self, name) for name in _ANTENNAS))
        body += self.places.astype("<u2").tobytes() + self._calibration_bytes()
        return body + _CHECKSUM.pack(zlib.crc32(body))

    @classmethod
    def from_bytes(cls, saved: bytes) -> "Link":
        """The inverse of `to_bytes`. Any other bytes raise `TapError`."""
        if not isinstance(saved, bytes | bytearray | memoryview) or saved[: len(LINK_SIGNATURE)] != LINK_SIGNATURE:
            raise TapError("this is not a saved link: make one with `tap-csi calibrate` or `Link.save`")
        body, checksum = saved[: -_CHECKSUM.size], saved[-_CHECKSUM.size :]
        if len(saved) > MAX_LINK_BYTES or _CHECKSUM.pack(zlib.crc32(body)) != checksum:
            raise TapError("the saved link fails its checksum: it was cut or altered, so copy it again")
        fields = Fields(bytes(body))
        _, version, spacing_hz, first, stride, tones, *antennas = fields.header(_HEADER)
        if version != _SAVED_VERSION:
            raise TapError(f"the saved link has version {version}, not {_SAVED_VERSION}: update tap-csi")
        indices = [first + stride * int(place) for place in fields.array("<u2", tones)]
        link = cls(indices, spacing_hz, **dict(zip(_ANTENNAS, antennas, strict=True)))
        return link.replace(calibration=Calibration.from_bytes(fields.rest, link.ports)) if fields.rest else link

    def save(self, file: str | Path) -> None:
        """Write `to_bytes()`. A reader never sees half a file."""
        with replacing(Path(file)) as stream:
            stream.write(self.to_bytes())

    @classmethod
    def load(cls, file: str | Path) -> "Link":
        with Path(file).open("rb") as stream:
            saved = stream.read(MAX_LINK_BYTES + 1)
        try:
            return cls.from_bytes(saved)
        except TapError as error:
            raise TapError(f"{file}: {error}") from None

    @property
    def subcarriers(self) -> int:
        return len(self.indices)

    @property
    def ports(self) -> int:
        return self.panels * self.pols * self.rows * self.cols

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        """One snapshot's [rx, port, subcarrier]."""
        return self.rx, self.ports, self.subcarriers

    @property
    def frequencies_hz(self) -> Floats:
        return self.indices * self.spacing_hz

    @cached_property
    def stride(self) -> int:
        """The largest step, in indices, of an even grid that holds every subcarrier."""
        return int(np.gcd.reduce(np.diff(self.indices)))

    @cached_property
    def span(self) -> int:
        """How many tones that even grid has."""
        return int(self.indices[-1] - self.indices[0]) // self.stride + 1

    @cached_property
    def places(self) -> Ints:
        """Each subcarrier's place on that grid, counted from the first."""
        places: Ints = (self.indices - self.indices[0]) // self.stride
        return places

    @cached_property
    def centre(self) -> int:
        """The index in the middle of that grid, at which amplitudes have their phase."""
        return int(self.indices[0]) + self.span // 2 * self.stride

    @cached_property
    def positions(self) -> Ints:
        """Each subcarrier's place on that grid, counted from `centre`."""
        return (self.indices - self.centre) // self.stride

    @property
    def period_s(self) -> float:
        """Delays this far apart look the same on this grid."""
        return 1 / (self.stride * self.spacing_hz)

    @cached_property
    def fingerprint(self) -> int:
        """64 bits that tell this link from any other, and from the same one with another calibration."""
        panels = [self.panels] if self.panels > 1 else []
        fields = np.array([self.spacing_hz, self.rx, self.pols, self.rows, self.cols, *panels], "<f8")
        described = fields.tobytes() + self.indices.astype("<i8").tobytes() + self._calibration_bytes()
        return int.from_bytes(hashlib.sha256(described).digest()[:8], "little")

    def _calibration_bytes(self) -> bytes:
        return b"" if self.calibration is None else self.calibration.to_bytes()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Link) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return self.fingerprint

    def __repr__(self) -> str:
        grid = f"<{self.subcarriers} from {self.indices[0]} to {self.indices[-1]}>"
        panel = f"panels={self.panels}, " * (self.panels > 1) + f"pols={self.pols}, rows={self.rows}, cols={self.cols}"
        radio = "" if self.calibration is None else f", calibration=<{self.fingerprint:016x}>"
        return f"Link(subcarriers={grid}, spacing_hz={self.spacing_hz:g}, rx={self.rx}, {panel}{radio})"


def _indices(subcarriers: int | Sequence[int] | Ints) -> Ints:
    given = as_array("subcarriers", subcarriers)
    if given.ndim == 0:
        count = whole_number("subcarriers", given.item(), MIN_TONES, MAX_TONES)
        given = np.arange(count) - count // 2
    if given.ndim != 1 or not MIN_TONES <= len(given) <= MAX_TONES:
        raise TapError(f"subcarriers must list {MIN_TONES} to {MAX_TONES} indices, not an array of shape {given.shape}")
    if given.dtype.kind not in "iuf" or not np.all((np.abs(given) < _MAX_INDEX) & (given == np.round(given))):
        raise TapError("subcarriers must be whole indices below 2^48: divide frequencies by spacing_hz")
    indices = given.astype(np.int64)
    if np.any(np.diff(indices) <= 0):
        raise TapError("subcarriers must increase: sort them, and the channel with them (is an fftshift missing?)")
    indices.flags.writeable = False
    return indices
