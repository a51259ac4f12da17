"""Tables that depend only on a link's subcarriers.

A tone's position k counts strides from the middle of the band, and a delay τ is a fraction of the period,
so that a path is exp(−j2πkτ). A bin is 1/span.
"""

import math

import numpy as np

from tap_core.arrays import Complex, Floats, Ints
from tap_core.delays.view import DEGREE, REACH, Placement
from tap_core.link import Link
from tap_core.simd.fft import bit_reversal, twiddles
from tap_core.simd.lanes import WIDTH, aligned_zeros

_OVERSAMPLING = 1.25
_NODES_A_ROW = 8
_TAPERED_SHARE = 0.4
_SHORTEST_RUN = 24


def place(link: Link) -> Placement:
    size = fft_size(link)
    row = bit_reversal(size)[link.positions % size]
    emphasis = 1 / (_kernel_spectrum(link.positions / size, link.span / size) * link.subcarriers)
    taper = _taper(link.positions)
    overlap = taper**2 @ np.exp(4j * np.pi * link.positions / size) / (taper @ taper or 1)
    return Placement(
        row=row.astype(np.uint32),
        empty_rows=np.setdiff1d(np.arange(size), row).astype(np.uint32),
        turns=twiddles(size),
        emphasis=emphasis.astype(np.float32),
        taper=taper.astype(np.float32),
        taper_overlap=complex(overlap),
    )


def fft_size(link: Link) -> int:
    return max(32, 1 << math.ceil(math.log2(_OVERSAMPLING * link.span)))


def interpolation_polynomials(link: Link) -> Floats:
    """[power, lanes], highest first: in 2·fraction − 1, the weights of REACH rows (real) and their slopes (imag)."""
    size = fft_size(link)
    nodes = np.polynomial.chebyshev.chebpts1(4 * DEGREE)
    offsets = (nodes[:, None] + 1) / 2 + (REACH // 2 - 1) - np.arange(REACH)
    shape = _shape(link.span / size)
    values = np.i0(shape * np.sqrt(1 - (2 * offsets / REACH) ** 2)) / np.i0(shape)
    coefficients = np.polynomial.polynomial.polyfit(nodes, values, DEGREE)
    table = aligned_zeros(DEGREE + 1, 2 * WIDTH)
    table[:, :REACH] = coefficients[::-1]
    table[1:, WIDTH : WIDTH + REACH] = 2 * size * np.polynomial.polynomial.polyder(coefficients)[::-1]
    return table


def overlap_series(link: Link, powers: int) -> Complex:
    """[node, power]: Taylor series of D(δ) = mean_k exp(j2πkδ), the overlap of two delays δ apart."""
    nodes = _NODES_A_ROW * fft_size(link)
    terms = np.zeros((nodes, powers), complex)
    terms[link.positions] = (2j * np.pi * link.positions[:, None] / nodes) ** np.arange(powers)
    terms /= [math.factorial(power) for power in range(powers)]
    series = np.fft.ifft(terms, axis=0) * (nodes / link.subcarriers)
    return np.ascontiguousarray(series)


def _shape(occupancy: float) -> float:
    """The Kaiser–Bessel β that puts the kernel's cut-off just before the band's first alias."""
    return 0.98 * math.pi * REACH * (1 - occupancy / 2)


def _kernel_spectrum(frequency: Floats, occupancy: float) -> Floats:
    shape = _shape(occupancy)
    root = np.sqrt(shape**2 - (np.pi * REACH * frequency) ** 2)
    return np.asarray(REACH * np.sinh(root) / root / np.i0(shape))


def _taper(positions: Ints) -> Floats:
    """A Tukey window on each long run of neighbouring tones."""
    taper = np.zeros(len(positions))
    for run in np.split(taper, np.flatnonzero(np.diff(positions) > 1) + 1):
        if len(run) >= _SHORTEST_RUN:
            inward = 1 - np.abs(np.linspace(-1, 1, len(run) + 2)[1:-1])
            run[:] = np.sin(np.pi / 2 * np.minimum(inward / _TAPERED_SHARE, 1)) ** 2
    return taper / taper.sum() if 2 * np.count_nonzero(taper) >= len(taper) else np.zeros_like(taper)
