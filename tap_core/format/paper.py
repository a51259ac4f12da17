"""The payload of the paper's method: K delays and their amplitudes, quantised uniformly. See docs/paper-method.md."""

import math
import struct

import numpy as np

from tap_core.arrays import Complex, Floats, Ints
from tap_core.errors import TapError
from tap_core.format.syntax import PAPER_BYTE
from tap_core.format.taps import Taps
from tap_core.link import Link, whole_number

MAX_TAPS = 255
MIN_AMPLITUDE_BITS, MAX_AMPLITUDE_BITS = 2, 16
MIN_DELAY_BITS = 16
DELAY_STEPS_PER_BIN = 32
MAX_FULL_SCALE = 1e35  # so that any sum of taps fits complex64
_HEADER = struct.Struct(">BBBf")  # mark, taps, amplitude bits, full scale


def payload_bits(link: Link, taps: int, amplitude_bits: int) -> int:
    """The size of every report with these settings, in whole bytes."""
    taps = whole_number("taps", taps, 1, MAX_TAPS)
    amplitude_bits = whole_number("amplitude_bits", amplitude_bits, MIN_AMPLITUDE_BITS, MAX_AMPLITUDE_BITS)
    body = taps * (delay_bits(link) + 2 * link.rx * link.ports * amplitude_bits)
    return 8 * (_HEADER.size + math.ceil(body / 8))


def delay_bits(link: Link) -> int:
    return max(MIN_DELAY_BITS, (link.span * DELAY_STEPS_PER_BIN - 1).bit_length())


def write(link: Link, delay_codes: Ints, amplitudes: Complex, amplitude_bits: int) -> bytes:
    """From delays [tap] in steps of period / 2^delay_bits, and complex128 amplitudes [tap, rx, port]."""
    parts = amplitudes.view(float).ravel()
    full_scale = np.abs(parts).max()
    amplitude_codes = np.rint(parts / (full_scale or 1) * _top_code(amplitude_bits)).astype(np.int64)
    bits = np.concatenate([_to_bits(delay_codes, delay_bits(link)), _to_bits(amplitude_codes, amplitude_bits)])
    return _HEADER.pack(PAPER_BYTE, len(delay_codes), amplitude_bits, full_scale) + np.packbits(bits).tobytes()


def parse(payload: bytes, link: Link) -> tuple[Floats, Complex]:
    """The delays in seconds [tap], within half a period of 0, and the amplitudes [tap, rx, port]."""
    if len(payload) < _HEADER.size or payload[0] != PAPER_BYTE:
        raise TapError("this is not a report of the paper's method, or it is cut short")
    _, taps, amplitude_bits, full_scale = _HEADER.unpack_from(payload)
    expected = payload_bits(link, taps, amplitude_bits) // 8
    if len(payload) != expected:
        raise TapError(f"the report has {len(payload)} bytes, not {expected}: it is damaged, or for another link")
    bits = np.unpackbits(np.frombuffer(payload, np.uint8, offset=_HEADER.size))
    ends = np.cumsum([taps * delay_bits(link), taps * 2 * link.rx * link.ports * amplitude_bits])
    delay_field, amplitude_field, padding = np.split(bits, ends)
    codes = _from_bits(amplitude_field, amplitude_bits)
    if not 0 <= full_scale <= MAX_FULL_SCALE or padding.any() or codes.min() < -_top_code(amplitude_bits):
        raise TapError("the report is damaged: its scale, an amplitude or its padding is out of range")
    delays_s = _from_bits(delay_field, delay_bits(link)) * (link.period_s / 2 ** delay_bits(link))
    parts = codes * (full_scale / _top_code(amplitude_bits))
    return delays_s, parts.view(complex).reshape(taps, link.rx, link.ports)


def as_taps(link: Link, delays_s: Floats, amplitudes: Complex) -> Taps:
    return Taps(link, delays_s, np.ascontiguousarray(amplitudes, np.complex64), 0, centre(link))


def centre(link: Link) -> int:
    """The index of the middle subcarrier, at which amplitudes have their phase."""
    return int(link.indices[link.subcarriers // 2])


def _top_code(bits: int) -> int:
    return (1 << bits - 1) - 1


def _to_bits(codes: Ints, width: int) -> Ints:
    """Two's complement, highest bit first."""
    return np.unpackbits(codes.astype(">i4").view(np.uint8)).reshape(-1, 32)[:, -width:].ravel()


def _from_bits(bits: Ints, width: int) -> Ints:
    weights = 1 << np.arange(width)[::-1]
    weights[0] *= -1
    return bits.reshape(-1, width) @ weights
