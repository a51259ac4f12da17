"""Lloyd-Max quantisers of 0 to `WIDEST` bits for a unit Gaussian, and the best way to share bits among entries."""

import numpy as np
import torch
from scipy.stats import norm
from torch import Tensor

from tap_core.arrays import Floats

WIDEST = 8
_LLOYD_ROUNDS = 50
_REACH = 8.0
"""Beyond every level."""


def _lloyd_max(width: int) -> tuple[Floats, float]:
    """The levels, and their mean square error."""
    levels = 3**0.5 * norm.ppf((np.arange(2**width) + 0.5) / 2**width)
    for _ in range(_LLOYD_ROUNDS):
        edges = np.r_[-np.inf, (levels[1:] + levels[:-1]) / 2, np.inf]
        shares = np.diff(norm.cdf(edges))
        levels = -np.diff(norm.pdf(edges)) / shares
    return levels, 1 - shares @ levels**2


_levels, _errors = zip(*map(_lloyd_max, range(WIDEST + 1)), strict=True)
_LEVELS, _SAVINGS = torch.tensor(np.concatenate(_levels)).float(), -torch.tensor(_errors).diff()
# All widths lie far apart along one line, so that one search serves entries of any width.
_LINE = torch.tensor(np.concatenate([levels + 4 * _REACH * width for width, levels in enumerate(_levels)])).float()
_EDGES = (_LINE[1:] + _LINE[:-1]) / 2


def quantise(values: Tensor, widths: Tensor) -> Tensor:
    """Whole numbers from 0 to 2^width − 1."""
    return torch.bucketize(values.clamp(-_REACH, _REACH) + 4 * _REACH * widths, _EDGES) - (2**widths - 1)


def restore(entries: Tensor, widths: Tensor) -> Tensor:
    return _LEVELS[entries + 2**widths - 1]


def share(variances: Tensor, bits: int) -> Tensor:
    """The widths [..., entry] of `bits` in all that leave the least error. A further bit never narrows an entry."""
    savings = (variances[..., None] * _SAVINGS).flatten(-2)
    chosen = savings.argsort(descending=True, stable=True)[..., :bits] // WIDEST
    return torch.zeros_like(variances, dtype=torch.long).scatter_add_(-1, chosen, torch.ones_like(chosen))
