"""The paper's method as written: K delays from DelayNet, one least squares, uniform quantisers.

docs/paper-method.md defines the payload.
"""

import math
import struct
from pathlib import Path

import numpy as np

from tap_core.arrays import Complex, Floats, Ints
from tap_core.delays.delaynet import SHIPPED_MODEL, propose
from tap_core.errors import TapError
from tap_core.format.syntax import PAPER_BYTE
from tap_core.format.taps import rebuild as sum_taps
from tap_core.link import Link, whole_number
from tap_core.paths import phasors
from tap_core.simd.jit import kernel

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


def encode(window: Complex, link: Link, taps: int, amplitude_bits: int, model: Path = SHIPPED_MODEL) -> bytes:
    """Report the newest snapshot of `window` [time, rx, port, subcarrier]. `model` replaces the shipped DelayNet."""
    payload_bits(link, taps, amplitude_bits)
    proposed_s = propose(window, link, taps, model)
    steps = 2 ** delay_bits(link)
    delay_codes = np.zeros(taps, np.int64)
    delay_codes[: len(proposed_s)] = np.rint(proposed_s / link.period_s * steps)

    # Close delays can have huge amplitudes that cancel, which a coarse quantiser would ruin: λ follows its noise.
    ridge = max(3 * 4.0**-amplitude_bits, 1e-7)
    amplitudes = np.zeros((taps, link.rx, link.ports), complex)
    used = slice(len(proposed_s))
    amplitudes[used] = least_squares(window[-1], link, delay_codes[used] * (link.period_s / steps), ridge)
    parts = amplitudes.view(float).ravel()
    full_scale = np.abs(parts).max()
    overflowed = len(proposed_s) == 0 and window[-1].any()
    if overflowed or not full_scale <= MAX_FULL_SCALE / 2:
        raise TapError(f"the channel must be finite, with amplitudes below {MAX_FULL_SCALE / 2:g}; scale it down")
    amplitude_codes = np.rint(parts / (full_scale or 1) * _top_code(amplitude_bits)).astype(np.int64)

    bits = np.concatenate([_to_bits(delay_codes, delay_bits(link)), _to_bits(amplitude_codes, amplitude_bits)])
    return _HEADER.pack(PAPER_BYTE, taps, amplitude_bits, full_scale) + np.packbits(bits).tobytes()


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


def least_squares(h: Complex, link: Link, delays_s: Floats, ridge: float = 1e-7) -> Complex:
    """X̂ [tap, rx, port] = (AᴴA + λI)⁻¹AᴴH for one snapshot, with λ = `ridge` × the number of subcarriers."""
    atoms = phasors(-np.outer(delays_s, _frequencies_hz(link)))
    gram = _correlate(exact := atoms.astype(complex), exact) + ridge * link.subcarriers * np.eye(len(atoms))
    antennas = np.ascontiguousarray(h, np.complex64).reshape(-1, link.subcarriers)
    amplitudes: Complex = np.linalg.solve(gram, _correlate(atoms, antennas))
    return amplitudes.reshape(len(atoms), link.rx, link.ports)


def rebuild(link: Link, delays_s: Floats, amplitudes: Complex) -> Complex:
    """Ĥ [rx, port, subcarrier] = A·X̂."""
    return sum_taps(_frequencies_hz(link), delays_s, np.ascontiguousarray(amplitudes, np.complex64))


def centre(link: Link) -> int:
    """The index of the middle subcarrier, at which amplitudes have their phase."""
    return int(link.indices[link.subcarriers // 2])


def _frequencies_hz(link: Link) -> Floats:
    frequencies_hz: Floats = (link.indices - centre(link)) * link.spacing_hz
    return frequencies_hz


def _correlate(atoms: Complex, rows: Complex) -> Complex:
    """conj(atoms)·rowsᵀ, without the threads that BLAS would start."""
    real = atoms.real.dtype
    return _project(atoms.view(real), (1j * atoms).view(real), rows.view(real))


@kernel
def _project(atoms: Floats, turned: Floats, rows: Floats) -> Complex:
    """With real and imaginary parts in turn, conj(a)·h is a·h + j(ja·h): two real sums, which vectorise."""
    products = np.empty((len(atoms), len(rows)), np.complex128)
    for k in range(len(atoms)):
        for i in range(len(rows)):
            real = imag = rows.dtype.type(0)
            for n in range(rows.shape[1]):
                real += atoms[k, n] * rows[i, n]
                imag += turned[k, n] * rows[i, n]
            products[k, i] = complex(real, imag)
    return products


def _top_code(bits: int) -> int:
    return (1 << bits - 1) - 1


def _to_bits(codes: Ints, width: int) -> Ints:
    """Two's complement, highest bit first."""
    return np.unpackbits(codes.astype(">i4").view(np.uint8)).reshape(-1, 32)[:, -width:].ravel()


def _from_bits(bits: Ints, width: int) -> Ints:
    weights = 1 << np.arange(width)[::-1]
    weights[0] *= -1
    return bits.reshape(-1, width) @ weights
