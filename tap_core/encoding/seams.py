"""Taking a window's seams out before it is coded, and putting them in its report."""

from dataclasses import replace

from tap_core.arrays import Complex
from tap_core.encoding.job import NO_MEMORY, Coded, Job, Snapshot
from tap_core.encoding.refill import WindowCoder
from tap_core.format.distortion import Seams, seam_response
from tap_core.format.reader import symbols
from tap_core.format.scene import UPDATE
from tap_core.format.syntax import OPENINGS
from tap_core.format.writer import write
from tap_core.link import Link
from tap_core.remainder.seams import find_seams, kinks_of
from tap_core.simd.power import frozen_rows

_BITS_A_SEAM = 16
_LEAST_BITS = 32
"""Seams are not sent where they would leave less than this of a budget."""


def seams_of(link: Link, snapshot: Snapshot, held: Seams) -> Seams:
    """Those that the BS holds, as long as they leave no kink."""
    if held and not len(kinks_of(frozen_rows(_without(link, snapshot.h, held)), link.places, snapshot.power)):
        return held
    kinks = kinks_of(rows := frozen_rows(snapshot.h), link.places, snapshot.power)
    return find_seams(link, rows, kinks) if len(kinks) else ()


def code_with_seams(
    job: Job, window: Complex, newest: Snapshot, ahead: float, seams: Seams, code: WindowCoder
) -> Coded:
    """`code` knows nothing of seams: it sees the window, and the BS's channel, without them."""
    link, held, budget = job.link, job.memory.seams, job.options.max_bits
    straight, reserve = _without(link, window, seams), _BITS_A_SEAM * len(seams)
    while not budget or budget - reserve >= _LEAST_BITS:
        inner = job._replace(options=replace(job.options, max_bits=budget - reserve)) if budget else job
        coded = code(inner, straight, newest._replace(h=straight[-1]), ahead)
        if not coded.taps and OPENINGS[coded.payload[0]].kind != UPDATE:
            return coded
        if seams != (held if OPENINGS[coded.payload[0]].kind == UPDATE else ()):
            found = symbols(link, coded.payload, job.memory.tracked)
            payload = write(link, found._replace(extension=found.extension._replace(seams=seams))).payload
            coded = coded._replace(payload=payload)
        if not budget or 8 * len(coded.payload) <= budget:
            return coded._replace(memory=coded.memory._replace(seams=seams))
        reserve += 8 * len(coded.payload) - budget + 7
    return code(job._replace(memory=NO_MEMORY) if held else job, window, newest, ahead)


def _without(link: Link, h: Complex, seams: Seams) -> Complex:
    return h * seam_response(link, seams, link.indices).conj() if seams else h
