"""Many plain reports in one call: threads that return to Python after every link mostly queue for its lock."""

import numpy as np
from numpy.typing import NDArray

from tap_core.arrays import Complex, Floats
from tap_core.encoding.completion import crowded, rays_suffice
from tap_core.encoding.effort import EFFORTS
from tap_core.encoding.inputs import LEAST_RMS, MOST_RMS
from tap_core.encoding.job import Job
from tap_core.encoding.options import Options
from tap_core.encoding.rays import crowd_of, request_for
from tap_core.encoding.workspace import workspace
from tap_core.link import Link
from tap_core.rays.batch import encode_and_decode
from tap_core.rays.noise import HINT_RANGE
from tap_core.rays.request import Outcome
from tap_core.remainder.seams import kinked
from tap_core.simd.power import mean_powers


def suits(link: Link, options: Options) -> bool:
    is_plain = options.method == "rays" and options.finder == "pursuit" and options.effort == "fast"
    return is_plain and not (link.calibration or options.track or options.layers or options.horizon)


def code_many(
    link: Link, options: Options, snapshots: Complex, noise_vars: Floats | None, rebuilt: Complex
) -> tuple[Outcome, NDArray[np.bool_]]:
    """Encode contiguous complex64 `snapshots` [link, rx, port, subcarrier] as rays, and decode them into `rebuilt`.

    Gives an outcome of arrays, and where it is what `Encoder` would send. The rest must go through `Encoder`.
    """
    space, found = workspace(link, link.rx), np.zeros((len(snapshots), len(Outcome._fields)))
    rows = snapshots.reshape(len(snapshots), -1, link.subcarriers)
    rows.flags.writeable = False
    powers, hints = mean_powers(rows), np.zeros(len(rows))
    usable = (powers >= LEAST_RMS**2) & (powers <= MOST_RMS**2)
    if noise_vars is not None:
        usable &= np.isfinite(noise_vars) & (noise_vars >= 0)
        hints = np.minimum(np.divide(noise_vars, powers, out=hints, where=usable), 1)
    is_estimated = (hints > 0) | (noise_vars is None)
    request = request_for(Job(link, options, EFFORTS[options.effort], options.target), may_give_up=True)
    parser, grid = (
        (space.habits.items, space.memory.items),
        ((link.indices - link.centre) * link.spacing_hz, link.period_s),
    )
    encode_and_decode(
        space.tools,
        space.packed_intake,
        parser,
        request.packed(),
        request.extras(link.panels),
        request.polishes,
        rows,
        np.where(usable, powers, 0),
        -1.0 * is_estimated,
        hints,
        grid,
        found,
        rebuilt,
    )
    outcome = Outcome._make(found.T)
    final = np.array(rays_suffice(outcome, outcome.needs_remainder > 0))  # type: ignore[arg-type]
    final &= ~(crowded(link, outcome.length, outcome.taps) | kinked(rows, link.places, powers))
    is_in_doubt = (
        (outcome.doubts_noise > 0)
        | (outcome.taps >= crowd_of(link))
        | (hints > 0) & (outcome.noise > HINT_RANGE * hints)
    )
    final &= ~(is_estimated & is_in_doubt)
    return outcome, np.asarray(final & (outcome.taps > 0) & (outcome.error <= 1 - outcome.noise))
