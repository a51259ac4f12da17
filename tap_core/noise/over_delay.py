"""Snapshots and residuals over delay. Profiles are scaled so that white noise has its own power in every bin."""

from functools import lru_cache

import numpy as np
import scipy.fft

from tap_core.arrays import Complex, Floats, Ints
from tap_core.link import Link

TAPER_LOSS = 1.5
"""The taper lowers a path's peak by this factor."""

_LEAST_TONES, _LEAST_FILLED = 24, 0.8
_STRETCHES = 6


def has_profile(link: Link) -> bool:
    """Smaller or more scattered grids smear each delay over too many others."""
    return link.subcarriers >= max(_LEAST_TONES, _LEAST_FILLED * link.span)


def delay_profile(link: Link, rows: Complex, tapered: bool = True) -> Floats:
    """[bin]: the mean power of rows [..., subcarrier] at each delay."""
    parts = over_delays(link, rows.reshape(-1, rows.shape[-1]), tapered).view(np.float32)
    return np.asarray(np.einsum("ab,ab->b", parts, parts).reshape(-1, 2).sum(axis=1, dtype=float) / len(parts))


def over_delays(link: Link, rows: Complex, tapered: bool = True) -> Complex:
    """Rows [row, subcarrier] as [row, bin]. They may also have every tone of the link's span."""
    spread = np.zeros((len(rows), bin_count(link)), np.complex64)
    places = slice(link.span) if rows.shape[1] == link.span else link.places
    spread[:, places] = rows * (_taper(link)[places] if tapered else np.float32(link.subcarriers**-0.5))
    return np.asarray(scipy.fft.ifft(spread, norm="forward", overwrite_x=True))


def place_index(link: Link) -> slice | Ints:
    """`link.places`, as a slice where it can be one, which NumPy copies many times quicker."""
    return slice(link.span) if link.span == link.subcarriers else link.places


def bin_count(link: Link) -> int:
    return int(scipy.fft.next_fast_len(link.span))


def stretch_levels(profile: Floats) -> list[float]:
    """The means of a few equal stretches of it, lowest first."""
    edges = np.arange(_STRETCHES + 1) * len(profile) // _STRETCHES
    return sorted((np.add.reduceat(profile, edges[:-1]) / np.diff(edges)).tolist())


@lru_cache(maxsize=32)
def _taper(link: Link) -> Complex:
    taper = np.hanning(link.span + 2)[1:-1]
    return np.asarray(taper / np.linalg.norm(taper[link.places]), np.complex64)
