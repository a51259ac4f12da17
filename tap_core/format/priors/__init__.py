"""The trained priors that each report starts from. They are part of a format, so each format has a file of them."""

import json
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from tap_core.arrays import Ints
from tap_core.errors import TapError
from tap_core.format import extension_contexts
from tap_core.format.config import BINS_A_BEAM, PURPOSES, U_KINDS, Config
from tap_core.format.contexts import COLUMNS, MAX_ANGLE_BINS, ROW_COUNTS
from tap_core.format.lattices import extent_of
from tap_core.format.versions import FORMAT, PANELS
from tap_core.link import Link
from tap_core.simd.records import blank

KERNEL_KNOTS = (0, 1, 2, 4, 8, 16, 32)
SETS = (*PURPOSES, "narrow precoder")
"""The last takes the place of "precoder" where the band resolves few delays. Format 1 has no such set."""
_NARROW_HZ = 30_000_000
_RATE = 100


class Priors(NamedTuple):
    weights: Ints
    """[set, row, column]: logits in units of 2^−8."""
    kernels: Ints
    """[set, kind, knot]: what an earlier ray adds to the density of an angle near its own."""


@cache
def shipped_priors(report_format: int = FORMAT) -> Priors:
    """Contexts that came with later formats are zero."""
    stored = json.loads(files(__name__).joinpath(f"{report_format}.json").read_text(encoding="utf-8"))
    sets = [stored.get(name, stored["precoder"]) for name in SETS]
    weights = [
        [row for name, rows in ROW_COUNTS.items() for row in each.get(name, [[0] * COLUMNS] * rows)] for each in sets
    ]
    return Priors(np.array(weights), np.array([each["KERNELS"] for each in sets]))


def sets_of(link: Link) -> list[int]:
    """Its set for each purpose."""
    return [0, 1 + (int(link.spacing_hz) * link.stride * link.span < _NARROW_HZ)]


@cache
def extension_priors() -> Ints:
    """int32 [row, column]: logits in the coder's own units."""
    stored = json.loads(files(__name__).joinpath("extension.json").read_text(encoding="utf-8"))
    return np.array([row for name in extension_contexts.ROW_COUNTS for row in stored[name]], np.int32) << 8


@lru_cache(maxsize=64)
def config_of(link: Link, report_format: int = FORMAT) -> Config:
    return make_config(link, shipped_priors(report_format), report_format)


def make_config(link: Link, priors: Priors, report_format: int = FORMAT) -> Config:
    if link.panels > 1 and report_format < PANELS:
        raise TapError(f"format {report_format} has no reports for several panels: give both ends the same Link")
    priors = Priors(*(table[sets_of(link)] for table in priors))
    kernels = [_kernel(priors.kernels[:, :U_KINDS], link.cols), _kernel(priors.kernels[:, U_KINDS:], link.rows)]
    return blank(
        Config,
        weights=priors.weights << 8,
        kernels=np.concatenate(kernels, axis=1),
        rate=_RATE,
        format=report_format,
        span=link.span,
        rx=link.rx,
        panels=link.panels,
        pols=link.pols,
        rows=link.rows,
        cols=link.cols,
        delay_extent=extent_of(link.span),
        u_extent=extent_of(link.cols),
        v_extent=extent_of(link.rows),
    )


def _kernel(at_knots: Ints, elements: int) -> Ints:
    bins, knots = min(BINS_A_BEAM * elements, MAX_ANGLE_BINS), np.array(KERNEL_KNOTS)
    around = np.arange(2 * MAX_ANGLE_BINS) % bins
    apart = np.minimum(np.minimum(around, bins - around), knots[-1])
    below = np.minimum(np.searchsorted(knots, apart, "right"), len(knots) - 1) - 1
    mixed = at_knots[..., below] * (knots[below + 1] - apart) + at_knots[..., below + 1] * (apart - knots[below])
    return np.asarray(mixed // np.diff(knots)[below])
