"""The `Link`, and its limits."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real

import numpy as np

from tap_core.arrays import Floats, Ints, as_array
from tap_core.errors import TapError

MIN_TONES, MAX_TONES = 12, 4096
MAX_SPAN = 16384
MAX_PORTS = 256
MAX_RX = 8
_MAX_INDEX = 2**48


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Link:
    """The grid and the antennas, as RRC signalling would fix them. They cost no report bits.

    `subcarriers` is a count (a grid centred on index 0) or increasing integer indices, gaps allowed.
    Subcarrier n lies at `indices[n] * spacing_hz`. Ports run polarisation, then row, then column (fastest).
    For an array of unknown shape, give the port count as `cols`: wrong geometry costs bits, never accuracy.
    """

    indices: Ints
    spacing_hz: float
    rx: int
    pols: int
    rows: int
    cols: int

    def __init__(
        self,
        subcarriers: int | Sequence[int] | Ints,
        spacing_hz: float,
        *,
        cols: int,
        rx: int = 1,
        pols: int = 1,
        rows: int = 1,
    ) -> None:
        if not isinstance(spacing_hz, Real) or not 1e-9 <= float(spacing_hz) <= 1e12:
            raise TapError(f"spacing_hz must be a number of hertz from 1e-9 to 1e12, not {spacing_hz!r}")
        vars(self).update(
            indices=_indices(subcarriers),
            spacing_hz=float(spacing_hz),
            rx=whole_number("rx", rx, 1, MAX_RX),
            pols=whole_number("pols", pols, 1, 2),
            rows=whole_number("rows", rows, 1, MAX_PORTS),
            cols=whole_number("cols", cols, 1, MAX_PORTS),
        )
        if self.span > MAX_SPAN:
            raise TapError(
                f"subcarriers span {self.span} steps, over the limit of {MAX_SPAN}; use a link for each band"
            )
        if self.ports > MAX_PORTS:
            raise TapError(f"pols × rows × cols is {self.ports}, over the limit of {MAX_PORTS} ports; split the panel")

    @property
    def subcarriers(self) -> int:
        return len(self.indices)

    @property
    def ports(self) -> int:
        return self.pols * self.rows * self.cols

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

    @property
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
        """64 bits that tell this link from any other."""
        fields = np.array([self.spacing_hz, self.rx, self.pols, self.rows, self.cols], "<f8")
        digest = hashlib.sha256(fields.tobytes() + self.indices.astype("<i8").tobytes()).digest()
        return int.from_bytes(digest[:8], "little")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Link) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return self.fingerprint

    def __repr__(self) -> str:
        grid = f"<{self.subcarriers} from {self.indices[0]} to {self.indices[-1]}>"
        panel = f"pols={self.pols}, rows={self.rows}, cols={self.cols}"
        return f"Link(subcarriers={grid}, spacing_hz={self.spacing_hz:g}, rx={self.rx}, {panel})"


def whole_number(name: str, value: object, lowest: int, highest: int) -> int:
    """`value` as an int, or a `TapError` that states the range."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not lowest <= int(value) <= highest:
        raise TapError(f"{name} must be a whole number from {lowest} to {highest}, not {value!r}")
    return int(value)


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
