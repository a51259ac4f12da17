"""Faint rows in place of the layers that a report lacks, so that every row can be normalised and inverted."""

import numpy as np

from tap_core.arrays import Complex
from tap_core.link import Link

_LENGTH = 2.0**-12
"""As a share of the first row's. It is well under the rank tolerance, so that `precoding` serves no stand-in."""
_SCATTER = 0.05
"""The share of a guess that is arbitrary, which keeps it independent of the rows whatever they are."""


def with_stand_ins(link: Link, rows: Complex, count: int) -> Complex:
    """`rows` [..., row, port, subcarrier], which are orthogonal, as `count` orthogonal rows of which none is zero.

    Each stand-in is the first row with a phase ramp across the ports: at first, that is the same beam on the opposite
    polarisation, and then the beams beside it. Where the first row is zero, all stay so.
    """
    filled = np.zeros((*rows.shape[:-3], count, *rows.shape[-2:]), np.complex128)
    filled[..., : rows.shape[-3], :, :] = rows
    lengths = _lengths(filled)
    units = filled / np.where(lengths > 0, lengths, 1)
    for row in range(1, min(count, link.ports)):
        guess = units[..., :1, :, :] * _ramp(link, row)[:, None] + _SCATTER * scatter(link.ports, row)[:, None]
        guess -= (units * (units.conj() * guess).sum(axis=-2, keepdims=True)).sum(axis=-3, keepdims=True)
        here = np.s_[..., row : row + 1, :, :]
        units[here] = np.where(lengths[here] > 0, units[here], guess / np.maximum(_lengths(guess), 1e-30))
    return np.asarray(np.where(lengths > 0, filled, units * (_LENGTH * lengths[..., :1, :, :])), rows.dtype)


def scatter(ports: int, seed: int) -> Complex:
    """An arbitrary unit row [port], the same for the same seed."""
    row = np.random.default_rng(seed).normal(size=2 * ports).view(np.complex128)
    return np.asarray(row / np.linalg.norm(row))


def _ramp(link: Link, row: int) -> Complex:
    sites, (beam, pol) = link.ports // link.pols, divmod(row, link.pols)
    port = np.arange(link.ports)
    return np.asarray(np.exp(2j * np.pi * (pol * (port // sites) / 2 + beam * port / sites)))


def _lengths(rows: Complex) -> Complex:
    return np.asarray(np.linalg.norm(rows, axis=-2, keepdims=True))
