"""The paper's method as written: K delays from DelayNet, and one least squares."""

from pathlib import Path

import numpy as np

from tap_core.arrays import Complex, Floats
from tap_core.delays.delaynet import SHIPPED_MODEL, propose
from tap_core.encoding.job import Coded, Job, Snapshot
from tap_core.encoding.rays import noise_of
from tap_core.errors import TapError
from tap_core.format.paper import MAX_FULL_SCALE, as_taps, centre, delay_bits, parse, payload_bits, write
from tap_core.format.radio import correction_of
from tap_core.link import Link
from tap_core.simd.jit import kernel
from tap_core.simd.phasors import array_phasors
from tap_core.simd.power import mean_power


def code_as_the_paper(job: Job, window: Complex, newest: Snapshot) -> Coded:
    """The payload, with an account of its error."""
    payload = encode(window, job.link, *job.options.paper_size(job.link))
    taps = as_taps(job.link, *parse(payload, job.link))
    coded = Coded(payload, len(taps.delays_s), 0.0, 0.0)
    if not newest.power:
        return coded
    noise = noise_of(job, newest)
    coded = coded._replace(noise=noise, absorbed=noise * coded.taps / job.link.subcarriers)
    return coded.measured(mean_power(newest.h - taps.rebuild()) / newest.power)


def encode(window: Complex, link: Link, taps: int, amplitude_bits: int, model: Path = SHIPPED_MODEL) -> bytes:
    """The payload for the newest snapshot of `window`, before it is sealed."""
    payload_bits(link, taps, amplitude_bits)
    window, link = _undone(link, window), link.uncalibrated
    proposed_s = propose(window, link, taps, model)
    steps = 2 ** delay_bits(link)
    delay_codes = np.zeros(taps, np.int64)
    delay_codes[: len(proposed_s)] = np.rint(proposed_s / link.period_s * steps)

    # Close delays can have huge amplitudes that cancel, which a coarse quantiser would ruin: λ follows its noise.
    ridge = max(3 * 4.0**-amplitude_bits, 1e-7)
    amplitudes = np.zeros((taps, link.rx, link.ports), complex)
    used = slice(len(proposed_s))
    amplitudes[used] = least_squares(window[-1], link, delay_codes[used] * (link.period_s / steps), ridge)
    overflowed = len(proposed_s) == 0 and window[-1].any()
    if overflowed or not np.abs(amplitudes.view(float)).max() <= MAX_FULL_SCALE / 2:
        raise TapError(f"the channel must be finite, with amplitudes below {MAX_FULL_SCALE / 2:g}; scale it down")
    return write(link, delay_codes, amplitudes, amplitude_bits)


def least_squares(h: Complex, link: Link, delays_s: Floats, ridge: float = 1e-7) -> Complex:
    """X̂ [tap, rx, port] = (AᴴA + λI)⁻¹AᴴH for one snapshot, with λ = `ridge` × the number of subcarriers."""
    atoms = array_phasors(-np.outer(delays_s, (link.indices - centre(link)) * link.spacing_hz))
    gram = _correlate(exact := atoms.astype(complex), exact) + ridge * link.subcarriers * np.eye(len(atoms))
    antennas = np.ascontiguousarray(_undone(link, h), np.complex64).reshape(-1, link.subcarriers)
    amplitudes: Complex = np.linalg.solve(gram, _correlate(atoms, antennas))
    return amplitudes.reshape(len(atoms), link.rx, link.ports)


def _undone(link: Link, seen: Complex) -> Complex:
    return correction_of(link).undo(seen) if link.calibration else seen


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
