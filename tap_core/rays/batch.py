"""Many plain reports, there and back, in one call that holds no GIL."""

import numpy as np

from tap_core.arrays import Complex, Floats
from tap_core.delays.view import Intake, View
from tap_core.format.coder import Coder
from tap_core.format.config import Config
from tap_core.format.gains import Habits
from tap_core.format.payload import read_scene, taps_of
from tap_core.format.rebuild import rebuild_tiles
from tap_core.format.scene import PLAIN, Scene
from tap_core.rays.encode import fit_snapshot, report_fit
from tap_core.rays.request import Request
from tap_core.rays.scratch import Scratch
from tap_core.simd.jit import kernel
from tap_core.simd.records import Items


@kernel
def encode_and_decode(
    tools: tuple[View, Intake, Config, Items[Scratch], Coder],
    parser: tuple[Items[Habits], Items[Scene]],
    request: Request,
    snapshots: Complex,
    powers: Floats,
    noises: Floats,
    hints: Floats,
    grid: tuple[Floats, float],
    outcomes: Floats,
    rebuilt: Complex,
) -> None:
    """Fill outcomes [link, field] and rebuilt [link, rx, port, subcarrier] from snapshots [link, antenna, subcarrier].

    Links whose power is 0 are skipped. `grid` holds the subcarriers' frequencies and the period.
    """
    view, intake, config, scratches, coder = tools
    (habits, scenes), (frequencies, period), proposals = parser, grid, np.zeros(0)
    for index in np.flatnonzero(powers):
        h, power, noise, hint = snapshots[index], powers[index], noises[index], hints[index]
        fit = fit_snapshot(view, intake, config, scratches, request, proposals, h, power, noise, 0.0, hint)
        outcome = report_fit(view, config, scratches, coder, fit[6], fit[2], request.search.polishes)
        for field, value in enumerate(np.array(outcome)):
            outcomes[index, field] = value
        outcomes[index, -1] = fit[8]
        if outcome[0]:
            read_scene(Coder(coder.state, coder.data[: outcome[0]]), config, habits, scenes, PLAIN, 0, True)
            delays, amplitudes = taps_of(config, scenes)
            tiles = rebuild_tiles(frequencies, delays * period, amplitudes)
            for stream, port in np.ndindex(tiles.shape[:2]):
                source, target = tiles[stream, port], rebuilt[index, stream, port]
                for tone in range(len(frequencies)):
                    target[tone] = source[tone]
