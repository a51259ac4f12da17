"""The way from a checked window to a payload. Each step takes one thing out of the way, and calls the next."""

import math
from functools import partial

from tap_core.arrays import Complex
from tap_core.encoding.horizon import code_horizon
from tap_core.encoding.job import Coded, Job, Snapshot
from tap_core.encoding.layers import code_layers
from tap_core.encoding.measured import CutDelays, Measured
from tap_core.encoding.paper_method import code_as_the_paper
from tap_core.encoding.refill import code_measured
from tap_core.encoding.seams import code_with_seams, seams_of
from tap_core.encoding.variants import best_variant
from tap_core.encoding.window import code_window

_UNALIASED_DOPPLER = 0.5


def code_report(job: Job, window: Complex, newest: Snapshot, ahead: float, parts: list[Measured]) -> Coded:
    """`parts` says what each snapshot measured, and is empty if all are whole."""
    coded = best_variant(job, partial(_code_seamed, window=window, newest=newest, ahead=ahead, parts=parts))
    bound = job.options.max_doppler
    if bound is not None and bound <= _UNALIASED_DOPPLER:
        return coded
    # A caller who bounds the Doppler asks about the times between a horizon's intervals too.
    fraction = 0.5 if job.options.horizon and bound else ahead % 1
    # A path that turns once more in each interval fits the window as well, and is then this far off.
    aliased = (1 - coded.noise) * 4 * math.sin(math.pi * fraction) ** 2
    return coded._replace(unsure=coded.unsure + aliased) if fraction else coded


def _code_seamed(job: Job, window: Complex, newest: Snapshot, ahead: float, parts: list[Measured]) -> Coded:
    code = partial(code_measured, parts=parts, code=_code_by_method) if parts else _code_by_method
    # Beams do not mind seams, and cut delays would not stay cut without them.
    seamless = job.options.layers or job.options.method == "paper" or (parts and isinstance(parts[-1], CutDelays))
    seams = () if seamless else seams_of(job.link, newest, job.memory.seams)
    if seams or job.memory.seams:
        return code_with_seams(job, window, newest, ahead, seams, code)
    return code(job, window, newest, ahead)


def _code_by_method(job: Job, window: Complex, newest: Snapshot, ahead: float) -> Coded:
    if job.options.layers:
        return code_layers(job, window, newest, ahead)
    if job.options.method == "paper":
        return code_as_the_paper(job, window, newest)
    return (code_horizon if job.options.horizon else code_window)(job, window, newest, ahead)
