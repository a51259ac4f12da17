"""The paper's method as one of the encoder's: its payload, and an account of its error."""

from tap_core import paper
from tap_core.arrays import Complex
from tap_core.decoder import Decoder
from tap_core.encoding.job import Coded, Job, Snapshot
from tap_core.encoding.rays import noise_of
from tap_core.simd.power import mean_power


def code_as_the_paper(job: Job, window: Complex, newest: Snapshot) -> Coded:
    payload = paper.encode(window, job.link, *job.options.paper_size(job.link))
    taps = Decoder(job.link).read(payload)
    coded = Coded(payload, len(taps.delays_s), 0.0, 0.0)
    if not newest.power:
        return coded
    noise = noise_of(job, newest)
    coded = coded._replace(noise=noise, absorbed=noise * coded.taps / job.link.subcarriers)
    return coded.measured(mean_power(newest.h - taps.rebuild()) / newest.power)
