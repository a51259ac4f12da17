"""Keeping a cell's channel invertible. Sionna's precoders factorise it whole, and one dependent row makes all NaN."""

import numpy as np
from numpy.typing import NDArray

from tap_core.arrays import Complex, Floats, Ints
from tap_core.format.stand_ins import scatter, with_stand_ins
from tap_core.link import Link

_LEAST_PIVOT = 0.01
"""A row whose own direction is under this share of its length is too dependent for a single-precision Cholesky."""
_SHARE_OF_ERROR = 0.1
"""What is added to such a row stays 20 dB under its report's error."""
_UNKNOWN_LENGTH = 1e-14
"""Of a row about which nothing is known: far under any channel, and its square is still a normal float32."""


def invertible(link: Link, rebuilt: Complex, nmse_db: Floats, cells: Ints) -> Complex:
    """`rebuilt` [link, row, port, subcarrier] with a row for each UE antenna, independent within each cell.

    Rows depend on each other if a link failed or sent nothing, if a report has fewer rays or layers than the UE has
    antennas, or if two UEs report the same beam. All of these show on any one subcarrier. Other rows are not touched.
    """
    if rebuilt.shape[1] < link.rx:
        rebuilt = with_stand_ins(link, rebuilt, link.rx)
    middle = rebuilt[..., link.subcarriers // 2].astype(np.complex128)
    lengths = np.linalg.norm(middle, axis=-1, keepdims=True)
    units = middle / np.where(lengths > 0, lengths, 1)
    order = np.argsort(cells, kind="stable")
    _, firsts, sizes = np.unique(cells[order], return_index=True, return_counts=True)
    for size in np.unique(sizes):
        members = order[firsts[sizes == size, None] + np.arange(size)]
        for cell, place in np.argwhere(_dependent(units[members])):
            member, row = members[cell, place // link.rx], place % link.rx
            share = min(_LEAST_PIVOT, _SHARE_OF_ERROR * 10 ** (nmse_db[member] / 20))
            own = np.linalg.norm(rebuilt[member, row].astype(np.complex128), axis=0)
            length = np.where(own > 0, share * own, _UNKNOWN_LENGTH)
            rebuilt[member, row] += np.outer(scatter(link.ports, link.rx + int(place)), length)
    return rebuilt


def _dependent(units: Complex) -> NDArray[np.bool_]:
    """[cell, ue · row]: whether a row of `units` [cell, ue, row, port] depends on earlier ones of its cell."""
    rows = units.reshape(len(units), -1, units.shape[-1])
    dependent = _pivots(rows) < _LEAST_PIVOT
    if dependent.shape == rows.shape[:2]:
        return dependent
    # Among more rows than ports, a scheduler chooses. Those must differ pair by pair, and within each UE.
    return np.hstack([dependent, [_repeated(cell)[dependent.shape[1] :] for cell in units]])


def _pivots(units: Complex) -> Floats:
    """The length of each row of `units` [..., row, port] that the earlier ones leave, for as many rows as ports."""
    return np.asarray(np.abs(np.diagonal(np.linalg.qr(units.swapaxes(-1, -2), mode="r"), axis1=-2, axis2=-1)))


def _repeated(units: Complex) -> Complex:
    """[ue · row]: whether a row of `units` [ue, row, port] repeats an earlier one, or depends on its UE's."""
    rows = units.reshape(-1, units.shape[-1])
    parallel = np.tril(np.abs(rows @ rows.conj().T), -1).max(axis=1) ** 2 > 1 - _LEAST_PIVOT**2
    pivots = np.zeros(units.shape[:2])
    found = _pivots(units)
    pivots[:, : found.shape[1]] = found
    return np.asarray(parallel | (pivots.ravel() < _LEAST_PIVOT))
