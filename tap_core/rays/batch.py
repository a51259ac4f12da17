"""Many plain reports, there and back, in one call that holds no GIL."""

import numpy as np

from tap_core.arrays import Complex, Floats
from tap_core.format.gains import Habits
from tap_core.format.payload import read_scene, taps_of
from tap_core.format.rebuild import rebuild_tiles
from tap_core.format.scene import PLAIN, Scene
from tap_core.rays.encode import fit_snapshot, report_fit
from tap_core.rays.request import Outcome, Packed
from tap_core.simd.jit import kernel
from tap_core.simd.records import Items


@kernel
def encode_and_decode(
    tools: Packed,
    intake: Packed,
    parser: tuple[Items[Habits], Items[Scene]],
    request: Packed,
    extras: bool | None,
    polishes: int | None,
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
    _, _, configs, _, states, data = tools
    (habits, scenes), (frequencies, period), proposals = parser, grid, np.zeros(0)
    for index in np.flatnonzero(powers):
        h, power, noise, hint = snapshots[index], powers[index], noises[index], hints[index]
        fit = Outcome(*fit_snapshot(tools, intake, request, proposals, h, power, noise, 0.0, hint, extras))
        outcome = report_fit(tools, fit.step, fit.error, polishes)
        for field, value in enumerate(np.array(outcome)):
            outcomes[index, field] = value
        outcomes[index, -1], length = fit.doubts_noise, outcome[0]
        if length:
            read_scene(states, data[:length], configs, habits, scenes, PLAIN, 0, True)
            delays, amplitudes = taps_of(configs, scenes)
            tiles = rebuild_tiles(frequencies, delays * period, amplitudes)
            for stream, port in np.ndindex(tiles.shape[:2]):
                source, target = tiles[stream, port], rebuilt[index, stream, port]
                for tone in range(len(frequencies)):
                    target[tone] = source[tone]
