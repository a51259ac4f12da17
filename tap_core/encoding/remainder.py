"""Adding a remainder to a report."""

import math

import numpy as np

from tap_core.arrays import Complex
from tap_core.encoding.job import Coded, Job, Snapshot, rebuilt
from tap_core.encoding.workspace import workspace
from tap_core.format.coder import Coder
from tap_core.format.payload import write
from tap_core.format.reader import symbols
from tap_core.format.remainder import Remainder
from tap_core.format.scene import Scene, thaw
from tap_core.rays.goal import SELECTION
from tap_core.remainder.basis import Needs, choose_bases
from tap_core.remainder.projection import Projector
from tap_core.remainder.quantise import Quantiser
from tap_core.simd.power import mean_power
from tap_core.simd.records import Box

_DEEPEST = 1e-9
_LEAST_BITS = 48
_MOST_BYTES_A_BEAM, _MOST_BYTES_A_TAP = 48, 128


def with_remainder(job: Job, snapshot: Snapshot, base: Coded, left: Complex, aim: float) -> list[Coded]:
    """`base` with each remainder that suits `left`, which is what it leaves."""
    link, space = job.link, workspace(job.link, len(left))
    max_bits, share = job.options.max_bits or math.inf, mean_power(left) / snapshot.power
    room = max_bits - 8 * len(base.payload)
    if share == 0 or room < _LEAST_BITS:
        return []
    needs = Needs(
        aim=max(0.99 * (aim - 2 * SELECTION * base.absorbed), _DEEPEST / 2) / share,
        noise=base.noise / share,
        max_taps=job.options.max_taps - base.taps if job.options.max_taps else link.span,
        max_bits=room,
        search=job.effort.taps,
    )
    scale = math.sqrt(share * snapshot.power * len(left) * link.ports)
    projector = Projector(link, space.view, space.intake, left.reshape(-1, link.subcarriers) / np.float32(scale))

    scene = Box(Scene)
    thaw(symbols(link, base.payload, job.memory.scene).scene, scene)

    def written(remainder: Remainder) -> bytes:
        most = _MOST_BYTES_A_BEAM * remainder.magnitudes.size + _MOST_BYTES_A_TAP * len(remainder.delays)
        coder = Coder(space.coder.state, np.empty(len(base.payload) + most, np.uint8))
        return coder.data[: write(coder, space.config, space.habits.record, scene.record, remainder)].tobytes()

    found = []
    for basis in choose_bases(projector, needs, job.proposals):
        remainder = Quantiser(link, basis, needs, scale).search(max_bits, lambda each: 8 * len(written(each)))
        if remainder is not None:
            absorbed = base.absorbed + base.noise * np.count_nonzero(remainder.magnitudes) / left.size
            taps = base.taps + len(remainder.delays)
            coded = base._replace(payload=written(remainder), taps=taps, absorbed=absorbed)
            found.append(coded.measured(mean_power(snapshot.h - rebuilt(job, coded)) / snapshot.power))
    return found
