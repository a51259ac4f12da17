"""Adding a remainder to a report."""

import math
from collections.abc import Iterator

import numpy as np

from tap_core.arrays import Complex
from tap_core.encoding.job import Coded, Job, Snapshot, decoded
from tap_core.encoding.workspace import workspace
from tap_core.format.distortion import Skews
from tap_core.format.extension import ALONE, TAP_UPDATE
from tap_core.format.reader import Symbols, symbols
from tap_core.format.remainder import MAX_FREE_TAPS, Remainder
from tap_core.format.writer import Written, write
from tap_core.rays.goal import SELECTION
from tap_core.remainder.basis import (
    Basis,
    Needs,
    delay_spectrum,
    every_bin,
    finer_taps,
    free_taps,
    powers_of,
    suits_bins,
)
from tap_core.remainder.projection import Projector, refined_taps
from tap_core.remainder.quantise import quantised
from tap_core.remainder.skews import find_skews
from tap_core.simd.power import mean_power

_DEEPEST = 1e-9
_SINGLE_PRECISION = 1e-4
"""Below this aim, the sums need double precision."""
_LEAST_BITS = 16
_MARGIN, _RETRY_MARGIN = 0.998, 0.98
_MANY_ANTENNAS, _FEW_TAPS = 20, 32
"""With these, finer delays cost less than the taps that they spare."""
_MOST_TONES = 0.7
"""With a tap for more than this share of the tones, whole bins may be smaller."""
_SURE_SAVING = 0.35
"""Skews that promise to save this share of the bits are not weighed against none."""


def with_remainder(job: Job, snapshot: Snapshot, base: Coded, left: Complex, aim: float) -> list[Coded]:
    """`base` with each remainder that suits `left`, which is what it leaves, as the remainder's taps see it."""
    link, share = job.link, mean_power(left) / snapshot.power
    max_bits = 8 * (job.options.max_bits // 8) - 1e-6 if job.options.max_bits else math.inf
    max_taps = job.options.max_taps - base.taps if job.options.max_taps else link.span
    if share == 0 or max_bits - 8 * len(base.payload) < _LEAST_BITS or max_taps < 1:
        return []
    left_aim = max(_MARGIN * (aim - 2 * SELECTION * base.absorbed), _DEEPEST / 2)
    needs = Needs(left_aim / share, base.noise / share, max_taps, max_bits, 8 * len(base.payload))
    scale = math.sqrt(share * snapshot.power * len(left) * link.ports)
    h = left / np.float32(scale) if needs.aim > _SINGLE_PRECISION else left.astype(complex) / scale
    given = symbols(link, base.payload, job.memory.tracked)

    def attempt(skews: Skews | None, basis: Basis, needs: Needs, retries: int = 2) -> list[Coded]:
        def written(remainder: Remainder) -> Written:
            return write(link, given._replace(extension=given.extension._replace(skews=skews, remainder=remainder)))

        found = quantised(link, basis, needs, scale, written, job.effort.taps.recounts)
        if found is None:
            return []
        absorbed = base.absorbed + base.noise * found.used / left.size
        coded = decoded(job, snapshot, base._replace(payload=found.written.payload, absorbed=absorbed))[0]
        if retries and found.error <= needs.aim and aim < coded.error < 2 * aim:
            # The sums miss what falls in the grid's gaps, and the rounding of the rebuild itself.
            deeper = needs._replace(aim=needs.aim * _RETRY_MARGIN * aim / coded.error)
            return [coded, *attempt(skews, basis, deeper, retries - 1)]
        return [coded]

    return [coded for skews, basis in _bases(job, given, h, needs) for coded in attempt(skews, basis, needs)]


def _bases(job: Job, given: Symbols, h: Complex, needs: Needs) -> Iterator[tuple[Skews | None, Basis]]:
    """Taps for h [stream, port, subcarrier] as it is, or with its chains lined up, or both."""
    link, place, rows = job.link, given.setting.place, h.reshape(-1, h.shape[-1])
    spectrum, skews, saving = delay_spectrum(link, rows, 1), None, 0.0
    # Skews would multiply the distinct delays.
    if place == ALONE and not job.options.max_taps:
        skews, saving = find_skews(powers_of(spectrum).reshape(*h.shape[:2], -1), needs)
    if saving < _SURE_SAVING:
        yield from ((None, basis) for basis in _taps(job, rows, spectrum, needs, place != TAP_UPDATE))
    if skews:
        rows = (h * skews.response(link, link.positions).conj()).reshape(rows.shape)
        yield from ((skews, basis) for basis in _taps(job, rows, delay_spectrum(link, rows, 1), needs, True))


def _taps(job: Job, h: Complex, spectrum: Complex, needs: Needs, refinable: bool) -> Iterator[Basis]:
    """Taps on half bins; and on whole bins, or anywhere at all, where that could be smaller."""
    link, search = job.link, job.effort.taps
    profile = powers_of(spectrum).sum(axis=0)
    is_unlimited = needs.max_taps >= link.span and needs.max_bits == math.inf
    basis = None if is_unlimited and suits_bins(link, profile, needs) else free_taps(link, spectrum, profile, needs)
    misses = basis and not needs.noise and basis.energy - basis.gains.sum() > needs.aim
    if not basis or (is_unlimited and misses and len(basis.gains) == MAX_FREE_TAPS):
        yield every_bin(link, h)
        return
    if refinable and len(h) >= _MANY_ANTENNAS and len(basis.gains) <= min(_FEW_TAPS, needs.max_taps - 1):
        finer = finer_taps(link, h, basis, needs)
        yield finer if len(finer.gains) < len(basis.gains) else basis
    else:
        yield basis
    short = len(basis.gains) == MAX_FREE_TAPS or misses
    if (short and needs.max_taps > len(basis.gains)) or len(basis.gains) > _MOST_TONES * link.subcarriers:
        yield every_bin(link, h)
    cramped = len(basis.gains) >= needs.max_taps
    asked = needs.aim < search.refined_below or len(job.proposals) or job.options.method == "taps"
    sparse = asked and len(basis.gains) <= search.most_refined
    if refinable and (cramped or sparse):
        space = workspace(link, len(h) // link.ports)
        projector = Projector(link, space.view, space.intake, h.astype(np.complex64))
        yield refined_taps(projector, h, needs, search, job.proposals)
