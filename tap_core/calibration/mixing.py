"""Fitting a matrix that mixes the ports, such as the antennas' coupling, to what many UEs see.

UEs lie in few directions, so least squares alone would leave the matrix wild in all others. It is modelled as

    matrix[port, antenna] = regular[the antenna's offset from the port's own] + irregular[port, antenna]

The regular part has few values, and holds for every direction. The irregular one is shrunk by as much as the evidence
asks, for each distance apart.
"""

import numpy as np

from tap_core.arrays import Complex, Ints
from tap_core.link import Link

_LIKELY_COUPLING = 0.2
"""The prior's rms between neighbours. It falls with the distance."""
_LIKELY_IRREGULARITY = 0.02
_OWN_VARIANCE = 0.1
_NEIGHBOURS = 48
"""How many of a port's nearest antennas have an irregular part."""
_SINGULAR_VALUES = (0.3, 3.0)


class MixingFit:
    def __init__(self, link: Link, of_rows: Ints, of_columns: Ints) -> None:
        """`of_rows` and `of_columns` give the antenna that each of the matrix's rows and columns belongs to."""
        shape = (link.ports // (link.rows * link.cols), link.rows, link.cols)
        group, row, col = (axis[:, None] for axis in np.unravel_index(of_rows, shape))
        other_group, other_row, other_col = np.unravel_index(of_columns, shape)
        down, along, across = other_row - row, other_col - col, group != other_group
        offsets = np.ravel_multi_index(
            ((other_group - group) % shape[0], down + link.rows, along + link.cols),
            (shape[0], 2 * link.rows, 2 * link.cols),
        )
        _, first, self._offset = np.unique(offsets, return_index=True, return_inverse=True)
        distance = np.hypot(np.hypot(down, along), 2 * across)
        self.identity = (distance == 0).astype(np.complex64)
        self._regular_precision = (np.maximum(distance, 0.5).flat[first] / _LIKELY_COUPLING) ** 2
        self._near = np.argsort(distance, axis=1, kind="stable")[:, :_NEIGHBOURS]
        near_distance, near_across = (np.take_along_axis(each, self._near, 1) for each in (distance, across))
        classes = 2 * np.ceil(2 * np.log2(1 + near_distance)) + near_across
        _, first, self._class = np.unique(classes, return_index=True, return_inverse=True)
        self._variance = (_LIKELY_IRREGULARITY / np.maximum(near_distance.flat[first], 1)) ** 2
        self._variance[0] = _OWN_VARIANCE

    def fitted(self, matrix: Complex | None, gram: Complex, cross: Complex) -> Complex:
        """The next matrix, from gram = Σ x·xᴴ/σ² and cross = Σ e·xᴴ/σ² over observations y = matrix·x + e."""
        gram = gram.astype(complex)
        cross = cross + (0 if matrix is None else (matrix - self.identity) @ gram)
        regular = self._regular(gram, cross)
        left, values, right = np.linalg.svd(self.identity + regular + self._irregular(gram, cross - regular @ gram))
        return np.asarray(left * np.clip(values, *_SINGULAR_VALUES) @ right)

    def _regular(self, gram: Complex, cross: Complex) -> Complex:
        normal, sums = np.diag(self._regular_precision).astype(complex), np.zeros(len(self._regular_precision), complex)
        for offsets, row in zip(self._offset, cross, strict=True):
            normal[np.ix_(offsets, offsets)] += gram.T
            sums[offsets] += row
        return np.asarray(np.linalg.solve(normal, sums)[self._offset])

    def _irregular(self, gram: Complex, cross: Complex) -> Complex:
        """The posterior mean. Each call also takes one of MacKay's steps towards the most likely variances."""
        near, prior = self._near, self._variance[self._class]
        covariance = np.linalg.inv(gram.T[near[:, :, None], near[:, None]] + np.eye(near.shape[1]) / prior[:, None])
        values = np.einsum("pab,pb->pa", covariance, np.take_along_axis(cross, near, 1))
        determined = 1 - np.einsum("paa->pa", covariance).real / prior
        energy, count = (np.bincount(self._class.ravel(), each.ravel()) for each in (np.abs(values) ** 2, determined))
        self._variance[1:] = np.clip(energy / np.maximum(count, 1e-9), 1e-7, _LIKELY_COUPLING**2)[1:]
        irregular = np.zeros(cross.shape, complex)
        np.put_along_axis(irregular, near, values, 1)
        return irregular
