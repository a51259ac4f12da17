"""What a link knows of its BS's radio, and the bytes in which that is stored. `format/radio.py` applies it."""

import struct
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tap_core.arrays import Complex, Floats
from tap_core.errors import TapError

MAX_GAINS = 8192
"""Over all ports and knots."""
MAX_MIXING_ENTRIES = 16384
"""That are not zero, in both matrices together. With `MAX_GAINS`, it keeps a saved link under 128 KiB."""
MAX_KNOTS = 128
MAX_CONDITION = 100.0
"""A matrix's singular values lie within this factor of each other, so that undoing it loses little precision."""
MAX_GAIN = 16.0

_MAX_HZ, _MAX_DELAY_S = 1e30, 1e10
_HEADER = struct.Struct("<H??dd")  # knots, whether each matrix follows, the saving, the error gain


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """A radio, as `tap_core.calibrate` learned it. Where an ideal array gives h[antenna], a UE sees

        seen[port] = crosstalk · diag(response(f)) · coupling · h[antenna]

    response[port](f) = gains[port](f) · exp(−j2π·delays_s[port]·(f − the middle of the knots)), where the gains run
    straight from knot to knot, and are held beyond the outermost. Complex values are rounded to half precision.
    """

    knots_hz: Floats
    """[knot], increasing, on the scale of `Link.frequencies_hz`."""
    delays_s: Floats
    """[port]"""
    gains: Complex
    """[port, knot]; zero for a dead port."""
    coupling: Complex | None = None
    """[port, antenna], with any wrong port order. None stands for the identity."""
    crosstalk: Complex | None = None
    """[port, port]"""
    saving: float = 0.0
    """The share of bits that it saved, over a link with no calibration, on UEs that it was not learned from."""
    error_gain: float = 1.0
    """What the radio does to a report's error, over what it does to white noise. It only guides the encoder's aim."""

    def __post_init__(self) -> None:
        try:
            vars(self).update(
                knots_hz=_frozen(np.array(self.knots_hz, float)),
                delays_s=_frozen(np.array(self.delays_s, float)),
                gains=_rounded(self.gains),
                coupling=None if self.coupling is None else _rounded(self.coupling),
                crosstalk=None if self.crosstalk is None else _rounded(self.crosstalk),
                saving=float(self.saving),
                error_gain=float(self.error_gain),
            )
        except (TypeError, ValueError, OverflowError) as error:
            raise TapError(f"a calibration is made of numbers and arrays of them: {error}") from None
        if fault := self._fault():
            raise TapError(f"the calibration describes no radio: {fault}")

    @property
    def ports(self) -> int:
        return len(self.delays_s)

    @property
    def matrices(self) -> list[Complex]:
        return [matrix for matrix in (self.coupling, self.crosstalk) if matrix is not None]

    def to_bytes(self) -> bytes:
        present = self.coupling is not None, self.crosstalk is not None
        header = _HEADER.pack(len(self.knots_hz), *present, self.saving, self.error_gain)
        arrays = [self.knots_hz.astype("<f8"), self.delays_s.astype("<f8"), _halves(self.gains)]
        for matrix in self.matrices:
            arrays += [np.packbits(matrix != 0), _halves(matrix[matrix != 0])]
        return header + b"".join(array.tobytes() for array in arrays)

    @classmethod
    def from_bytes(cls, stored: bytes, ports: int) -> Self:
        fields = Fields(stored)
        knots, has_coupling, has_crosstalk, saving, error_gain = fields.header(_HEADER)
        knots_hz, delays_s = fields.array("<f8", knots), fields.array("<f8", ports)
        gains = _from_halves(fields.array("<f2", 2 * ports * knots)).reshape(ports, knots)
        coupling, crosstalk = (_read_matrix(fields, ports) if has else None for has in (has_coupling, has_crosstalk))
        if fields.rest:
            raise TapError("the saved link goes on past its end: it was altered")
        return cls(knots_hz, delays_s, gains, coupling, crosstalk, saving, error_gain)

    def __repr__(self) -> str:
        return f"Calibration(<{self.ports} ports>, saving={self.saving:.2f})"

    def _fault(self) -> str:
        """Each comparison also fails on NaN."""
        knots, ports = self.knots_hz.size, self.delays_s.size
        shapes = [array.shape for array in (self.knots_hz, self.delays_s, self.gains, *self.matrices)]
        if shapes != [(knots,), (ports,), (ports, knots), *[(ports, ports)] * len(self.matrices)] or not knots * ports:
            return f"its arrays have the shapes {shapes}"
        entries = sum(np.count_nonzero(matrix) for matrix in self.matrices)
        if knots > MAX_KNOTS or self.gains.size > MAX_GAINS or entries > MAX_MIXING_ENTRIES:
            return "it is too large"
        if not (np.all(np.abs(self.knots_hz) < _MAX_HZ) and np.all(np.diff(self.knots_hz) > 0)):
            return "its knots do not increase"
        if not (np.all(np.abs(self.delays_s) < _MAX_DELAY_S) and -np.inf < self.saving < 1):
            return "its delays or its saving are out of range"
        largest = [np.abs(array).max() for array in (self.gains, *self.matrices)]
        if not all(1 / MAX_GAIN <= gain <= MAX_GAIN for gain in (*largest, self.error_gain)):
            return f"its error gain and its largest gains are not within a factor of {MAX_GAIN:g} from 1"
        if not all(np.linalg.cond(matrix) <= MAX_CONDITION for matrix in self.matrices):
            return "a matrix cannot be undone"
        return ""


class Fields:
    """Takes fields off the front of stored bytes."""

    def __init__(self, stored: bytes) -> None:
        self.rest = stored

    def header(self, layout: struct.Struct) -> tuple[Any, ...]:
        return layout.unpack(self._take(layout.size))

    def array(self, dtype: DTypeLike, count: int) -> NDArray[Any]:
        return np.frombuffer(self._take(count * np.dtype(dtype).itemsize), dtype)

    def _take(self, size: int) -> bytes:
        if size > len(self.rest):
            raise TapError("the saved link ends too soon: it was cut or altered")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken


def _read_matrix(fields: Fields, ports: int) -> Complex:
    present = np.unpackbits(fields.array("u1", -(-(ports**2) // 8)), count=ports**2).astype(bool)
    matrix = np.zeros(ports**2, np.complex64)
    matrix[present] = _from_halves(fields.array("<f2", 2 * int(present.sum())))
    return matrix.reshape(ports, ports)


def _halves(values: Complex) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.ascontiguousarray(values, np.complex64).view(np.float32).astype("<f2")


def _from_halves(halves: Floats) -> Complex:
    return halves.astype(np.float32).view(np.complex64)


def _rounded(values: Complex) -> Complex:
    return _frozen(_from_halves(_halves(values)))


def _frozen(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array
