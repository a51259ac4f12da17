"""The syntax of a report for several slots: its horizon, and each ray's Doppler."""

from tap_core.errors import TapError
from tap_core.format.coder import Coder, decide, number
from tap_core.format.contexts import ABSENT, ELAPSED, HORIZON
from tap_core.format.lattices import DOPPLER_EXTENTS, MAX_HORIZON, lattice_points
from tap_core.format.places import angle_at, angle_index, code_cell
from tap_core.format.scene import Scene
from tap_core.simd.jit import inline, inner

MAX_ELAPSED = 64

_BINS, _REMEMBERED_RAYS = 64, 16
# Set by hand: rest and each earlier ray outweigh the flat part about twice, over a few bins.
_FLAT, _AT_REST, _SAME_TAP, _OTHER_TAP = 256, 40_000, 60_000, 30_000
_WIDTH = 12
"""The square of a peak's half width, in bins."""


@inner
def code_horizon(coder: Coder, scene: Scene) -> None:
    scene.horizon = number(coder, scene.horizon, (HORIZON, 0), ABSENT, ABSENT)
    if scene.horizon > MAX_HORIZON:
        raise TapError("the report's horizon is too long: it is altered, or from another link")


@inner
def code_elapsed(coder: Coder, scene: Scene) -> None:
    """How many intervals an update's times lie after the last report's."""
    if decide(coder, scene.elapsed == scene.last_elapsed, int(scene.age > 1), (ELAPSED, 0), ABSENT, ABSENT):
        scene.elapsed = scene.last_elapsed
    else:
        scene.elapsed = number(coder, scene.elapsed, (ELAPSED + 1, 0), ABSENT, ABSENT)
    if scene.elapsed > MAX_ELAPSED:
        raise TapError("the report is too long after the last: it is altered, or from another link")


@inline
def doppler_points(scene: Scene, level: int) -> int:
    """The count is odd, so that a ray can be at rest."""
    return lattice_points(DOPPLER_EXTENTS[scene.horizon], level) | 1


@inner
def code_doppler(coder: Coder, scene: Scene, index: int, level: int) -> None:
    """Ray `index`'s, under a density that peaks at rest and at the Dopplers of the rays before it."""
    ray, density, points = scene.rays[index], coder.state.density, doppler_points(scene, level)
    for place in range(_BINS):
        density[place] = _FLAT + _peak(_AT_REST, place - _BINS // 2)
    for earlier in scene.rays[max(index - _REMEMBERED_RAYS, 0) : index]:
        height, centre = _SAME_TAP if earlier.tap == ray.tap else _OTHER_TAP, angle_index(earlier.doppler, _BINS)
        for place in range(_BINS):
            density[place] += _peak(height, place - centre)
    ray.doppler = angle_at(code_cell(coder, angle_index(ray.doppler, points), points, _BINS), points)


@inline
def _peak(height: int, apart: int) -> int:
    return height // (_WIDTH + min(abs(apart), _BINS - abs(apart)) ** 2)
