"""Fitting a matrix that mixes the ports, such as the antennas' coupling, to what many UEs see.

UEs lie in few directions, so least squares alone would leave the matrix wild in all others. It is modelled as

    matrix[port, antenna] = regular[the antenna's offset from the port's own] + irregular[port, antenna]

The regular part has few values, and holds for every direction. The irregular one is shrunk by as much as the evidence
asks, for each distance apart.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.sparse.linalg import LinearOperator, cg

from tap_core.arrays import Complex
from tap_core.link import Link

_LIKELY_COUPLING = 0.2
"""The prior's rms between neighbours. It falls with the distance."""
_LIKELY_IRREGULARITY = 0.02
_POLS_APART = 2
"""The two polarisations count as this many elements apart."""
_OWN_VARIANCE = 1e-3
"""Of the diagonal, which the ports' gains take over. Were it free, the prior would shrink the whole matrix."""
_NEIGHBOURS = 48
"""How many of a port's nearest antennas have an irregular part."""
_SINGULAR_VALUES = (0.3, 3.0)
"""Beyond these, undoing the matrix would colour the noise too much."""
_STEPS = 20


class Regression(NamedTuple):
    """Observations y = matrix·x + e over the antennas, each scaled so that its error has unit variance."""

    gram: Complex
    """Σ x·xᴴ"""
    cross: Complex
    """Σ e·xᴴ"""
    response: Callable[[Complex], Complex]
    """What `cross` loses by a change of the matrix: change·gram, less what a new fit of the x would take back."""


class MixingFit:
    """Fits one matrix [antenna, antenna] again and again, and learns how irregular it is."""

    def __init__(self, link: Link, across_pols: bool) -> None:
        """Panels stay apart, and so do polarisations, unless `across_pols`."""
        shape = (link.panels, link.pols, link.rows, link.cols)
        panel, pol, down, along = (axis - axis[:, None] for axis in np.indices(shape).reshape(len(shape), -1))
        self._mixed = (panel == 0) & ((pol == 0) | across_pols)
        distance = np.sqrt(down**2 + along**2 + (_POLS_APART * pol) ** 2)
        offsets = (pol * across_pols * 2 * link.rows + down) * 2 * link.cols + along
        _, first, self._offset = np.unique(offsets, return_index=True, return_inverse=True)
        self._regular_precision = (distance.flat[first] / _LIKELY_COUPLING) ** 2
        self._regular_precision[self._offset[0, 0]] = link.ports / _OWN_VARIANCE
        nearest_first = np.argsort(np.where(self._mixed, distance, np.inf), axis=1, kind="stable")
        self._near = nearest_first[:, : min(_NEIGHBOURS, self._mixed[0].sum())]
        near_distance, near_pol = (np.take_along_axis(each, self._near, 1) for each in (distance, pol))
        classes = 2 * np.ceil(2 * np.log2(1 + near_distance)) + np.abs(near_pol)
        _, first, self._class = np.unique(classes, return_index=True, return_inverse=True)
        self._variance = (_LIKELY_IRREGULARITY / np.maximum(near_distance.flat[first], 1)) ** 2
        self._variance[0] = _OWN_VARIANCE
        self._values = np.zeros(len(self._regular_precision) + self._near.size, complex)

    def fitted(self, matrix: Complex, data: Regression) -> Complex:
        """The posterior mean, by conjugate gradients over the regular values and then the irregular ones."""
        identity, count, prior = np.eye(len(matrix)), len(self._regular_precision), self._variance[self._class]
        precision = np.concatenate([self._regular_precision, 1 / prior.ravel()])
        near, gram = self._near, data.gram.T.astype(complex)
        regular = scipy.linalg.cho_factor(self._regular_normal(gram))
        covariance = np.linalg.inv(gram[near[:, :, None], near[:, None]] + np.eye(near.shape[1]) / prior[:, None])

        def normal(values: Complex) -> Complex:
            return np.asarray(precision * values + self._gathered(data.response(self._spread(values))))

        def nearly_solved(sums: Complex) -> Complex:
            irregular = covariance @ sums[count:].reshape(*near.shape, 1)
            return np.concatenate([scipy.linalg.cho_solve(regular, sums[:count]), irregular.ravel()])

        operator, guide = (
            LinearOperator(2 * self._values.shape, each, dtype=complex) for each in (normal, nearly_solved)
        )
        sums = self._gathered(data.cross + data.response(matrix - identity))
        self._values = cg(operator, sums, self._values, maxiter=_STEPS, M=guide)[0]
        self._learn_variances(self._values[count:], 1 - np.einsum("paa->pa", covariance).real / prior)
        left, singular, right = np.linalg.svd(identity + self._spread(self._values))
        return np.asarray(left * np.clip(singular, *_SINGULAR_VALUES) @ right * self._mixed)

    def _spread(self, values: Complex) -> Complex:
        matrix = values[self._offset] * self._mixed
        matrix[np.arange(len(matrix))[:, None], self._near] += values[-self._near.size :].reshape(self._near.shape)
        return np.asarray(matrix)

    def _gathered(self, matrix: Complex) -> Complex:
        """The adjoint of `_spread`."""
        regular = np.zeros(len(self._regular_precision), complex)
        np.add.at(regular, self._offset.ravel(), (matrix * self._mixed).astype(complex).ravel())
        return np.concatenate([regular, np.take_along_axis(matrix, self._near, 1).ravel()])

    def _regular_normal(self, gram: Complex) -> Complex:
        normal = np.diag(self._regular_precision).astype(complex)
        for offsets, within in zip(self._offset, self._mixed, strict=True):
            normal[np.ix_(offsets[within], offsets[within])] += gram[np.ix_(within, within)]
        return normal

    def _learn_variances(self, irregular: Complex, determined: Complex) -> None:
        """One of MacKay's steps towards the most likely ones."""
        energy, count = (
            np.bincount(self._class.ravel(), each.ravel()) for each in (np.abs(irregular) ** 2, determined)
        )
        self._variance[1:] = np.clip(energy / np.maximum(count, 1e-9), 1e-7, _LIKELY_COUPLING**2)[1:]
