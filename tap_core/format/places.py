"""The syntax of where a ray is: its tap's delay, and its two angles."""

from tap_core.format.coder import ONE, Coder, class_of, decide, uniform, weighted_bit
from tap_core.format.config import BINS_A_BEAM, U_KINDS, Config
from tap_core.format.contexts import ABSENT, FLAGS, GAP_BY_GAP, GAP_BY_LEVEL, GAP_BY_PLACE, MAX_ANGLE_BINS
from tap_core.format.lattices import lattice_points
from tap_core.format.scene import CIRCLE, Scene, angle_extents
from tap_core.simd.jit import inline, inner

FIRST_TAP = 13
"""Stands for the previous gap's octave where there is no previous tap."""
REMEMBERED_RAYS = 48

_FLAT_DENSITY = 256
_NEAR_BINS = 2


@inline
def delay_at(index: int, points: int) -> int:
    return index * CIRCLE // points


@inline
def delay_index(delay: int, points: int) -> int:
    """The first lattice point at or after this delay."""
    return (delay * points + CIRCLE - 1) >> 32


@inline
def angle_at(index: int, points: int) -> int:
    return (2 * index + 1) * (CIRCLE // 2) // points - CIRCLE // 2


@inline
def angle_index(angle: int, points: int) -> int:
    """The cell that holds this angle, of `points` cells from −½ to ½."""
    return (angle + CIRCLE // 2) % CIRCLE * points >> 32


@inner
def code_delay(
    coder: Coder, span: int, delay: int, points: int, after: int, last_octave: int, level: int, place: int
) -> tuple[int, int]:
    """A delay, as lattice points past the previous tap's; the first tap's may lie either side of 0.

    The gap's octave, counted from a quarter of a bin, goes in unary. Gives the delay and that octave.
    """
    base, direction = delay_index(after, points), 1
    gap = (delay_index(delay, points) - base) % points
    if last_octave == FIRST_TAP and decide(coder, 2 * gap > points, 0, (FLAGS, 0), ABSENT, ABSENT):
        gap, direction = points - gap, -1
    by_gap, by_level = (GAP_BY_GAP + last_octave, 0), (GAP_BY_LEVEL + min(max(level, 0) // 6, 7), 0)
    by_place = (GAP_BY_PLACE + place, 0)
    floor, octave = 0, 0
    while True:
        ceiling = min(-(-(points << octave) // (4 * span)), points)
        if ceiling == points:
            break
        if ceiling > floor and not decide(coder, gap >= ceiling, octave, by_gap, by_level, by_place):
            break
        floor, octave = ceiling, octave + 1
    gap = floor + uniform(coder, gap - floor, ceiling - floor)
    return delay_at((base + direction * gap) % points, points), min(octave, FIRST_TAP - 1)


@inline
def gap_place(tap: int, taps: int) -> int:
    """A context: how many taps there are, and whether this one is in the last quarter."""
    return 2 * min(class_of(taps) * 2 // 3, 7) + (4 * tap >= 3 * taps)


@inner
def code_angles(coder: Coder, config: Config, scene: Scene, index: int, level: int) -> None:
    """Ray `index`'s u and then its v, under densities that peak at the angles of the rays before it."""
    ray, density = scene.rays[index], coder.state.density
    kernels, delay = config.kernels[min(scene.layers, 1)], scene.taps[ray.tap].delay
    near, half_beam = _NEAR_BINS * CIRCLE // config.span, CIRCLE // (2 * config.cols)
    for vertical in range(2):
        points = lattice_points(angle_extents(config, scene, ray)[vertical], level)
        bins = min(BINS_A_BEAM * (config.rows if vertical else config.cols), MAX_ANGLE_BINS)
        for place in range(bins):
            density[place] = _FLAT_DENSITY
        for earlier in scene.rays[max(index - REMEMBERED_RAYS, 0) : index if points > 1 else 0]:
            if config.panels > 1 and earlier.leader != ray.leader:
                continue
            kind = 0 if earlier.tap == ray.tap else 1 if _apart(scene.taps[earlier.tap].delay, delay) < near else 2
            if vertical:
                kind += U_KINDS if _apart(earlier.u, ray.u) < half_beam else 2 * U_KINDS
            kernel = kernels[kind, bins - angle_index(earlier.v if vertical else earlier.u, bins) :]
            for place in range(bins):
                density[place] += kernel[place]
        cell = code_cell(coder, angle_index(ray.v if vertical else ray.u, points), points, bins)
        if vertical:
            ray.v = angle_at(cell, points)
        else:
            ray.u = angle_at(cell, points)


@inline
def _apart(a: int, b: int) -> int:
    return abs((a - b + CIRCLE // 2) % CIRCLE - CIRCLE // 2)


@inner
def code_cell(coder: Coder, cell: int, points: int, bins: int) -> int:
    """Halve the range of cells by their mass under the density, until it is no wider than a bin."""
    density, cumulative = coder.state.density, coder.state.cumulative
    mass = 0
    for place in range(bins):
        cumulative[place] = mass
        mass += 256 * density[place]
    low, high, below, above = 0, points, 0, mass
    while high - low > 1 and (high - low) * bins > points:
        middle = (low + high) >> 1
        edge = (middle * bins << 8) // points
        within = cumulative[edge >> 8] + (edge & 255) * density[edge >> 8]
        chance = min(max((within - below) * ONE // (above - below), 16), ONE - 16)
        if weighted_bit(coder, cell < middle, chance):
            high, above = middle, within
        else:
            low, below = middle, within
    return low + uniform(coder, cell - low, high - low)
