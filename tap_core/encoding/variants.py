"""More effort and more bits must not do worse. A search can end in a poor fit, so cheaper ones compete with it."""

import math
from collections.abc import Callable
from dataclasses import replace

from tap_core.encoding.completion import TRUSTED_ERROR
from tap_core.encoding.effort import FAST
from tap_core.encoding.job import Coded, Job
from tap_core.encoding.options import LEAST_BITS

_BUDGET_SHARES = (7 / 8, 3 / 4, 5 / 8, 1 / 2)
_MOST_ENTRIES = 1 << 20
"""A larger channel has no time for a second try."""
_FEW_TAPS = 12
"""With more, one poor choice moves the error by little."""
_WORTH_GOING_ON = 4
"""Smaller budgets are tried until one has this many times the least error so far."""


def best_variant(job: Job, code: Callable[[Job], Coded]) -> Coded:
    """The smallest report that meets the target or, if none does, the one with the least error."""
    best, budget = code(job), job.options.max_bits
    if (job.effort is FAST and best.error > TRUSTED_ERROR) or job.options.chooses_rank:
        return best
    if math.prod(job.link.shape) * (job.options.horizon + 1) > _MOST_ENTRIES:
        return best

    def rank(coded: Coded) -> tuple[bool, int, float]:
        met = coded._replace(unsure=0.0).meets(job.target)
        return not met, len(coded.payload) * met, coded.error

    if job.effort is not FAST:
        best = min(best, code(job._replace(effort=FAST)), key=rank)
    if not budget or job.options.layers or not 0 < best.taps <= _FEW_TAPS or best.meets(job.target):
        return best
    for smaller in (int(share * budget) for share in _BUDGET_SHARES if share * budget >= LEAST_BITS):
        tried = code(job._replace(options=replace(job.options, max_bits=smaller)))
        best = min(best, tried, key=rank)
        if tried.error > _WORTH_GOING_ON * best.error:
            break
    return best
