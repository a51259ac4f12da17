"""The order in which a fit's taps and rays are rounded, and the order that the syntax wants them in."""

from tap_core.arrays import Complex, Floats, Ints
from tap_core.delays.view import Geometry
from tap_core.format.scene import (
    CIRCLE,
    MAX_BRANCHES,
    MAX_RAYS,
    Ray,
    Scene,
)
from tap_core.rays.fit import (
    NEW,
    Fit,
    energy_of,
)
from tap_core.simd.jit import inner
from tap_core.simd.records import Items, Record, array


class Rounding(Record):
    tap_order: Ints = array(int, MAX_RAYS)
    tap_keys: Floats = array(float, MAX_RAYS)
    ray_order: Ints = array(int, MAX_RAYS)
    ray_keys: Floats = array(float, MAX_RAYS)
    wanted: Complex = array(complex, MAX_BRANCHES)
    rounded: Items[Ray] = array(Ray, MAX_RAYS)  # by the fit's rays, for those that are new
    sequence: Ints = array(int, MAX_RAYS)  # the fit's rays, in the order that they were rounded
    decoded: Items[Ray] = array(Ray, 1)
    firsts: Ints = array(int, MAX_RAYS)  # by the fit's taps: their rays in `sequence`
    counts: Ints = array(int, MAX_RAYS)
    delays: Ints = array(int, MAX_RAYS)
    offsets: Ints = array(int, MAX_RAYS)  # in lattice points from the nearest delay
    unit: complex  # a scene's gain of 1, in the fit's terms
    anchor: float  # the delay that the scene calls 0
    anchor_place: int  # in `sequence`, of the ray whose delay and first phase are 0; or −1
    start: float  # the delay from which the syntax orders new taps


@inner
def _sort_by(order: Ints, keys: Floats, count: int) -> None:
    """Insertion sort: it is stable, and these lists are short or nearly sorted."""
    for place in range(1, count):
        item, key = order[place], keys[place]
        while place and keys[place - 1] > key:
            order[place], keys[place] = order[place - 1], keys[place - 1]
            place -= 1
        order[place], keys[place] = item, key


@inner
def order_taps(fit: Fit, rounding: Rounding) -> float:
    """Sort the taps by delay, from the end of the longest gap between new ones. Gives that starting delay."""
    order, keys = rounding.tap_order, rounding.tap_keys
    for tap in range(fit.tap_count):
        order[tap], keys[tap] = tap, fit.delays[tap] % 1 + 2 * (fit.origins[tap] != NEW)
    _sort_by(order, keys, fit.tap_count)
    start, longest, new = 0.0, 0.0, 0
    while new < fit.tap_count and keys[new] < 2:
        new += 1
    for place in range(new):
        gap = keys[place] - keys[place - 1] if place else keys[0] + 1 - keys[new - 1]
        if gap > longest:
            start, longest = keys[place], gap
    for place in range(new):
        keys[place] = (keys[place] - start) % 1
    _sort_by(order, keys, new)
    return start


@inner
def order_rays(geometry: Geometry, fit: Fit, tap: int, rounding: Rounding) -> int:
    count = 0
    for index in range(fit.ray_count):
        if fit.rays[index].tap == tap:
            rounding.ray_order[count], rounding.ray_keys[count] = (
                index,
                -energy_of(fit.rays[index].gain, geometry.branches),
            )
            count += 1
    _sort_by(rounding.ray_order, rounding.ray_keys, count)
    return count


@inner
def arrange(fit: Fit, rounding: Rounding, scene: Scene) -> None:
    """Append the new taps and rays to the scene in the syntax's order. Rounding may have swapped close delays."""
    order, keys = rounding.tap_order, rounding.tap_keys
    for place in range(fit.tap_count):
        tap = order[place]
        new = fit.origins[tap] == NEW
        keys[place] = MAX_RAYS + (rounding.delays[tap] / CIRCLE - rounding.start) % 1 if new else fit.origins[tap]
    _sort_by(order, keys, fit.tap_count)
    scene.tap_count, scene.ray_count = scene.old_taps, scene.old_rays
    for tap in order[: fit.tap_count]:
        host = fit.origins[tap]
        for index in rounding.sequence[rounding.firsts[tap] : rounding.firsts[tap] + rounding.counts[tap]]:
            if fit.rays[index].origin != NEW or not rounding.rounded[index].keep:
                continue
            if host == NEW:
                host = scene.tap_count
                scene.taps[host].delay = rounding.delays[tap]
                scene.tap_count += 1
            scene.rays[scene.ray_count] = rounding.rounded[index]
            scene.rays[scene.ray_count].tap = host
            scene.ray_count += 1
