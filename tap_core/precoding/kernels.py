"""Small dense algebra on every subband at once.

The subband is the innermost axis and loop, so each step is one branch-free vector operation. Sums are in float64:
the square of any float32 fits, so nothing depends on the channel's scale.
"""

import numpy as np

from tap_core.arrays import Complex, Floats
from tap_core.simd.jit import inline, inner, kernel

RANK_TOLERANCE = 1e-6
"""A direction this far (60 dB) below the strongest is taken to be absent."""

_MAX_SWEEPS = 12
_CONVERGED = 1e-14


@inline
def _squared(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag


@inline
def _times(factor: float, z: complex) -> complex:
    """Half the work of `factor * z`, which makes the factor complex first."""
    return complex(factor * z.real, factor * z.imag)


@kernel
def gram_matrices(rows: Complex) -> Complex:
    """G = H·Hᴴ [row, row, subband] of H [row, port, subband]."""
    count, ports, subbands = rows.shape
    gram = np.zeros((count, count, subbands), np.complex128)
    for i in range(count):
        for j in range(i + 1):
            for p in range(ports):
                for b in range(subbands):
                    gram[i, j, b] += np.complex128(rows[i, p, b]) * np.complex128(rows[j, p, b]).conjugate()
            for b in range(subbands):
                gram[j, i, b] = gram[i, j, b].conjugate()
    return gram


@inline
def jacobi_rotation(first: float, second: float, cross: complex) -> tuple[complex, complex, float]:
    """The stronger eigenvector (u, l) of [[first, cross], [conj(cross), second]], and half the eigenvalues' gap."""
    half_gap = (first - second) / 2
    radius = np.sqrt(half_gap**2 + _squared(cross))
    # Of its two closed forms, take the one that does not cancel.
    lead = abs(half_gap) + radius if radius > 0 else 1.0
    scale = 1 / np.sqrt(lead**2 + _squared(cross))
    upper, lower = (complex(lead), cross.conjugate()) if half_gap >= 0 else (cross, complex(lead))
    return _times(scale, upper), _times(scale, lower), radius


@inner
def _rotate_rows(matrix: Complex, i: int, j: int, upper: Complex, lower: Complex) -> None:
    """Rows i and j become [[ū, l̄], [−l, u]] times themselves."""
    for k in range(matrix.shape[1]):
        first, second = matrix[i, k], matrix[j, k]
        for b in range(len(first)):
            x, y = first[b], second[b]
            first[b] = upper[b].conjugate() * x + lower[b].conjugate() * y
            second[b] = upper[b] * y - lower[b] * x


@kernel
def diagonalise(gram: Complex) -> Complex:
    """Turn G into Λ = Uᴴ·G·U, largest first, and return Uᴴ. These are Jacobi rotations, each of which also sorts."""
    count, _, subbands = gram.shape
    combiners = np.zeros((count, count, subbands), np.complex128)
    for i in range(count):
        for b in range(subbands):
            combiners[i, i, b] = 1
    upper, lower = np.empty(subbands, np.complex128), np.empty(subbands, np.complex128)
    larger, smaller = np.empty(subbands), np.empty(subbands)
    for _ in range(1 if count == 2 else _MAX_SWEEPS):
        unsettled = 0
        for i in range(count):
            for j in range(i + 1, count):
                for b in range(subbands):
                    first, second, cross = gram[i, i, b].real, gram[j, j, b].real, gram[i, j, b]
                    unsettled += _squared(cross) > _CONVERGED * gram[0, 0, b].real ** 2
                    upper[b], lower[b], radius = jacobi_rotation(first, second, cross)
                    larger[b], smaller[b] = (first + second) / 2 + radius, (first + second) / 2 - radius
                _rotate_rows(combiners, i, j, upper, lower)
                _rotate_rows(gram, i, j, upper, lower)
                for b in range(subbands):
                    gram[i, i, b], gram[j, j, b], gram[i, j, b], gram[j, i, b] = larger[b], smaller[b], 0, 0
                for k in range(count):
                    for b in range(subbands):
                        gram[k, i, b], gram[k, j, b] = gram[i, k, b].conjugate(), gram[j, k, b].conjugate()
        if unsettled == 0:
            break
    return combiners


@kernel
def unit_beams(rows: Complex, combiners: Complex, gains: Floats, beams: Complex) -> None:
    """beams[l] = conj(uₗᴴ·H) / σₗ, or zero where σₗ² = gains[l] is zero.

    The phase makes the first row receive each layer as a positive number, so beams vary smoothly across the band.
    """
    layers, ports, subbands = beams.shape
    factors = np.empty((len(rows), subbands), np.complex128)
    beam = np.empty(subbands, np.complex128)
    for layer in range(layers):
        for b in range(subbands):
            lead = combiners[layer, 0, b]
            lead = lead if _squared(lead) > 1e-100 else 1 + 0j
            beam[b] = _times(1 / np.sqrt(gains[layer, b] * _squared(lead)) if gains[layer, b] > 0 else 0.0, lead)
        for i in range(len(rows)):
            for b in range(subbands):
                factors[i, b] = beam[b].conjugate() * combiners[layer, i, b]
        for p in range(ports):
            for b in range(subbands):
                beam[b] = factors[0, b] * rows[0, p, b]
            for i in range(1, len(rows)):
                for b in range(subbands):
                    beam[b] += factors[i, b] * rows[i, p, b]
            for b in range(subbands):
                beams[layer, p, b] = beam[b].conjugate()


@kernel
def null_interference(beams: Complex, loading: Floats, most: int) -> Floats:
    """B [layer, port, subband] becomes (B·Bᴴ + diag(loading))⁻¹·B with unit rows, by an LDLᴴ elimination.

    A layer becomes zero if it depends on those before it, or if `most` are already served. The result,
    [layer, subband], is 0 for those and 1 for the others.
    """
    layers, ports, subbands = beams.shape
    gram, solved = gram_matrices(beams), beams.astype(np.complex128)
    inverse_pivots, served = np.empty((layers, subbands)), np.zeros(subbands)
    factor, scales = np.empty(subbands, np.complex128), np.zeros((layers, subbands))
    for k in range(layers):
        for b in range(subbands):
            pivot = gram[k, k, b].real + loading[k, b]
            independent = (pivot > RANK_TOLERANCE) & (served[b] < most)
            inverse_pivots[k, b] = 1 / pivot if independent else 0.0
            served[b] += independent
        for i in range(k + 1, layers):
            for b in range(subbands):
                factor[b] = _times(inverse_pivots[k, b], gram[i, k, b])
            for j in range(k + 1, i + 1):
                _subtract(gram[i, j], factor, gram[j, k], True)
            for p in range(ports):
                _subtract(solved[i, p], factor, solved[k, p], False)
    for k in range(layers - 1, -1, -1):
        for p in range(ports):
            for i in range(k + 1, layers):
                _subtract(solved[k, p], solved[i, p], gram[i, k], True)
            for b in range(subbands):
                solved[k, p, b] = _times(inverse_pivots[k, b], solved[k, p, b])
                scales[k, b] += _squared(solved[k, p, b])
        for b in range(subbands):
            scales[k, b] = 1 / np.sqrt(scales[k, b]) if scales[k, b] > 0 else 0.0
        for p in range(ports):
            for b in range(subbands):
                beams[k, p, b] = _times(scales[k, b], solved[k, p, b])
    return np.sign(scales)


@inline
def _subtract(target: Complex, x: Complex, y: Complex, conjugate_y: bool) -> None:
    for b in range(len(target)):
        target[b] -= x[b] * (y[b].conjugate() if conjugate_y else y[b])
