"""Many plain reports in one call: threads that return to Python after every link mostly queue for its lock."""

import math

import numpy as np
from numpy.typing import NDArray

from tap_core.arrays import Complex, Floats
from tap_core.delays.view import Intake, View
from tap_core.encoding.completion import rays_suffice
from tap_core.encoding.inputs import LEAST_RMS, MOST_RMS
from tap_core.encoding.job import NO_PROPOSALS
from tap_core.encoding.options import Options
from tap_core.encoding.workspace import workshop
from tap_core.format.coder import Coder
from tap_core.format.payload import taps_of
from tap_core.format.scene import MAX_RAYS, PLAIN
from tap_core.format.taps import rebuild_tiles
from tap_core.link import Link
from tap_core.rays.encode import BEST, FAST, Outcome, Request, encode_rays
from tap_core.simd.jit import Record, kernel
from tap_core.simd.power import sum_of_squares


def suits(options: Options) -> bool:
    return options.method == "rays" and options.finder == "pursuit" and not options.track and not options.layers


def code_many(
    link: Link, options: Options, snapshots: Complex, noise_vars: Floats | None, rebuilt: Complex
) -> tuple[Outcome, NDArray[np.bool_]]:
    """Encode and rebuild contiguous complex64 `snapshots` [link, rx, port, subcarrier] as rays.

    Gives an outcome of arrays, and where it is what `Encoder` would send. The rest must go through `Encoder`.
    """
    shop, found = workshop(link, link.rx), np.zeros((len(snapshots), len(Outcome._fields)))
    rows = snapshots.reshape(len(snapshots), -1, link.subcarriers)
    rows.flags.writeable = False
    _code_each(
        (shop.view, shop.intake, shop.dialect, shop.bench.array, shop.coder, shop.memory.array),
        rows,
        np.full(len(rows), -1.0) if noise_vars is None else np.where(noise_vars >= 0, noise_vars, np.inf),
        (
            BEST if options.effort == "best" else FAST,
            options.max_bits or 0,
            options.max_taps or MAX_RAYS,
            options.target,
        ),
        ((link.indices - link.centre) * link.spacing_hz, link.period_s, NO_PROPOSALS),
        found,
        rebuilt,
    )
    outcome = Outcome._make(found.T)
    final = rays_suffice(outcome, outcome.wanting > 0, options.target, noise_vars is None)  # type: ignore[arg-type]
    return outcome, np.asarray(final & (outcome.taps > 0) & (outcome.error <= 1 - outcome.noise))


@kernel
def _code_each(
    tools: tuple[View, Intake, Record, Record, Coder, Record],
    snapshots: Complex,
    noise_vars: Floats,
    settings: tuple[int, int, int, float],
    grid: tuple[Floats, float, Floats],
    found: Floats,
    rebuilt: Complex,
) -> None:
    view, intake, dialect, bench, coder, memory = tools
    stage, max_bits, max_taps, target = settings
    frequencies, period, proposals = grid
    for index in range(len(snapshots)):
        h = snapshots[index]
        power = sum_of_squares(h.reshape(-1).view(np.float32)) / h.size
        if not (LEAST_RMS**2 <= power <= MOST_RMS**2 and noise_vars[index] < np.inf):
            continue
        norm = math.sqrt(power * dialect.rx * dialect.pols)
        noise = min(noise_vars[index] / power, 1.0) if noise_vars[index] >= 0 else -1.0
        request = Request(stage, norm, target, noise, 0.0, max_bits, max_taps, PLAIN, 0, 0, 1.0, 0.0)
        length, taps, error, noise, doubt, absorbed, step, wanting = encode_rays(
            view, intake, dialect, bench, coder, h, proposals, request
        )
        if length:
            row = found[index]
            row[0], row[1], row[2], row[3] = length, taps, error, noise
            row[4], row[5], row[6], row[7] = doubt, absorbed, step, wanting
            delays, amplitudes = taps_of(dialect, memory)
            tiles = rebuild_tiles(frequencies, delays * period, amplitudes)
            for stream, port in np.ndindex(tiles.shape[:2]):
                source, target_row = tiles[stream, port], rebuilt[index, stream, port]
                for tone in range(len(frequencies)):
                    target_row[tone] = source[tone]
