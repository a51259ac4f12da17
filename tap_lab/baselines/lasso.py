"""LASSO at the UE, over angles and delays that are each sampled twice as finely as the link resolves them.

min ½‖H − Dx‖² + λ‖x‖₁ is solved by PyLops' FISTA. The largest coefficients are refitted by least squares, which
removes the shrinkage, and are sent with their places. This takes fewer bits than recovery from random projections.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from pylops import LinearOperator
from pylops.optimization.basic import cgls
from pylops.optimization.sparsity import fista

from tap_core import Link
from tap_core.arrays import Complex, Ints
from tap_lab.baselines.delay_axis import OVERSAMPLING, DelayAxis
from tap_lab.baselines.method import Feedback
from tap_lab.baselines.quantiser import quantise

FINENESS = 2
MAX_DELAYS = 96
"""Only the strongest delays enter the dictionary."""
REFIT_STEPS = 8


class _Dictionary(LinearOperator):  # type: ignore[misc]
    """x [slot, angle, delay] ↦ angles · x · delays, and a count of the arithmetic spent on it."""

    def __init__(self, slots: int, angles: Complex, delays: Complex) -> None:
        self.angles, self.delays, self.flops = angles, delays, 0
        sizes = (slots, len(angles), delays.shape[1]), (slots, angles.shape[1], len(delays))
        super().__init__(dtype=np.complex64, dimsd=sizes[0], dims=sizes[1])

    def _matvec(self, x: Complex) -> Complex:
        self.flops += 8 * self.shape[0] * (self.dims[1] + self.dims[2])
        return (self.angles @ x.reshape(self.dims) @ self.delays).ravel()

    def _rmatvec(self, y: Complex) -> Complex:
        self.flops += 8 * self.shape[0] * (self.dims[1] + self.dims[2])
        return (self.angles.conj().T @ (y.reshape(self.dimsd) @ self.delays.conj().T)).ravel()


def _steering(elements: int) -> Complex:
    angles = FINENESS * elements if elements > 1 else 1
    return np.asarray(
        np.exp(2j * np.pi * np.outer(np.arange(elements), np.arange(angles)) / angles) / math.sqrt(elements)
    )


@dataclass(frozen=True)
class Lasso:
    coefficients: tuple[int, ...]
    widths: tuple[int, ...]
    iterations: int = 16
    """Of FISTA, for each count of coefficients. Each starts from the last one's solution."""
    name: str = "LASSO"

    def reports(self, link: Link, window: Complex) -> Iterator[Feedback]:
        axis, rows = DelayAxis(link), window[-1].reshape(-1, link.subcarriers).astype(np.complex64)
        # The taper keeps a strong path's sidelobes from crowding out the weak paths.
        profile = axis.profile(rows * np.hamming(axis.bins)[axis.steps].astype(np.float32))[:: OVERSAMPLING // FINENESS]
        atoms = axis.atoms(np.argsort(-profile)[:MAX_DELAYS] / len(profile))
        # H matters only through its projection on the atoms' span, which is far smaller.
        span, triangle = np.linalg.qr(atoms.T)
        angles = np.kron(_steering(link.rows), _steering(link.cols)).astype(np.complex64)
        dictionary = _Dictionary(link.rx * link.panels * link.pols, angles, triangle.T)
        seen = (rows @ span.conj()).ravel()
        step = 1 / (np.linalg.norm(angles, 2) * np.linalg.norm(triangle, 2)) ** 2
        places = dictionary.shape[1] // len(atoms) * len(profile)
        x = np.zeros(dictionary.shape[1], np.complex64)
        for count in sorted(count for count in self.coefficients if count <= len(seen)):
            x = _sparse_fit(dictionary, seen, x, count, float(step), self.iterations)
            support = np.argsort(-np.abs(x))[:count]
            refitted = _refit(dictionary, seen, x, support)
            flops = axis.profile_flops(len(rows)) + 8 * rows.size * len(atoms) + dictionary.flops
            for width in self.widths:
                # Sizes span decades, so their square roots are quantised.
                roots, bits = quantise(refitted[None] / np.sqrt(np.abs(refitted) + 1e-30), width)
                values = roots[0] * np.abs(roots[0])
                bits += math.comb(places, count).bit_length()
                rebuild = partial(_rebuild, link, _Dictionary(dictionary.dims[0], angles, atoms), support, values)
                yield Feedback(f"{count} coefficients, b={width}", bits, rebuild, None, 3 * count, width, flops)


def _sparse_fit(
    dictionary: _Dictionary, seen: Complex, x: Complex, count: int, step: float, iterations: int
) -> Complex:
    """λ is steered towards the value at which about `count` coefficients survive."""
    for _ in range(4):
        pull = np.abs(x / step + dictionary.rmatvec(seen - dictionary.matvec(x)))
        weight = float(np.partition(pull, -count)[-count])
        x = fista(dictionary, seen, x0=x, niter=iterations // 4, eps=2 * weight, alpha=step, tol=0)[0]
    return x


def _refit(dictionary: _Dictionary, seen: Complex, x: Complex, support: Ints) -> Complex:
    """A few conjugate-gradient steps: stopping early keeps neighbouring atoms from growing apart."""
    return np.asarray(cgls(dictionary.apply_columns(support), seen, x0=x[support], niter=REFIT_STEPS, tol=0)[0])


def _rebuild(link: Link, dictionary: _Dictionary, support: Ints, values: Complex) -> Complex:
    return np.asarray(dictionary.apply_columns(support).matvec(values)).reshape(link.shape)
