"""A fit of rays to a snapshot, with delays, angles and gains still continuous.

h[branch, site, k] ≈ Σ_ray gain[branch]·weights[panel]·exp(j2π(u·col + v·row))·exp(−j2πk·delay of its tap)

Each tap keeps its mix, the sum of its rays at the antennas. What the fit leaves at any delay is then the delay
spectrum there, less each mix times the overlap of the two delays.
"""

import numpy as np

from tap_core.arrays import Complex, Floats, Ints
from tap_core.delays.spectrum import locate, overlap, value_at
from tap_core.delays.view import MAX_BLOCKS, SITE_BLOCKS, Geometry, View
from tap_core.format.layout import Layout, copy_layout
from tap_core.format.scene import MAX_RAYS
from tap_core.link.limits import MAX_PANELS, MAX_PORTS
from tap_core.rays.motion import tie_to_doppler
from tap_core.rays.panel import steer, weigh
from tap_core.simd.jit import inline, inner
from tap_core.simd.lanes import WIDTH, conj, load, real_product, spread, store, total
from tap_core.simd.records import Float32, Int32, Items, Record, array

FIT_BRANCHES = 64
"""More than a report has, since a fit to a window treats each snapshot as further branches."""
NEW = -1
"""The origin of a tap or ray that tracking does not remember."""


class FitRay(Record):
    gain: Complex = array(np.complex64, FIT_BRANCHES)
    u: Float32
    v: Float32
    doppler: Float32
    tap: Int32
    origin: Int32  # its place in the scene that tracking remembers, or NEW
    # Only on a link of several panels: see `format.layout`.
    leader: Int32
    tied: Int32
    weights: Complex = array(np.complex64, MAX_PANELS)


class Fit(Record):
    """Arrays of antennas are [block, lanes]. Only mixes, delays, origins and rays last from step to step."""

    mixes: Floats = array(np.float32, MAX_RAYS, MAX_BLOCKS + 1, 2 * WIDTH)  # a spare block avoids cache conflicts
    residual: Floats = array(np.float32, MAX_BLOCKS, 2 * WIDTH)  # at one delay
    before: Floats = array(np.float32, MAX_BLOCKS, 2 * WIDTH)  # the residual when its tap was opened
    slope: Floats = array(np.float32, MAX_BLOCKS, 2 * WIDTH)  # the residual's derivative by delay
    pattern: Floats = array(np.float32, SITE_BLOCKS, 2 * WIDTH)  # one ray's steering vector
    row_sums: Floats = array(np.float32, MAX_PORTS, 2 * WIDTH)
    power: Floats = array(np.float32, 2 * MAX_PORTS, WIDTH)
    weights: Floats = array(np.float32, 2 * WIDTH)  # of the interpolation
    next_gain: Complex = array(np.complex64, FIT_BRANCHES)
    overlaps: Complex = array(np.complex64, MAX_RAYS)
    overlap_slopes: Complex = array(np.complex64, MAX_RAYS)
    delays: Floats = array(float, MAX_RAYS)
    origins: Ints = array(int, MAX_RAYS)
    rays: Items[FitRay] = array(FitRay, MAX_RAYS)
    tap_count: int
    ray_count: int
    # Only on a link of several panels: see `weights`.
    layout: Layout
    loose: bool
    tie_price: float  # the energy that a tie may lose for each bit that it saves
    matches: Complex = array(np.complex64, MAX_PANELS)
    turns: Floats = array(float, MAX_PANELS)


@inner
def residual_at(view: View, fit: Fit, delay: float, taps: int) -> None:
    """fit.residual = c(delay) − Σ fit.mixes[tap]·D(delay − fit.delays[tap]), over the first `taps` taps.

    c is the delay spectrum and D the overlap of two delays, as in `delays.spectrum`. Delays are in periods.
    """
    blocks = view.geometry.blocks
    first = locate(view, delay, fit.weights)
    for tap in range(taps):
        fit.overlaps[tap] = overlap(view, delay - fit.delays[tap])[0]
    for block in range(blocks):
        value = value_at(view, block, first, fit.weights)
        for tap in range(taps):
            value -= load(fit.mixes, (tap, block)) * fit.overlaps[tap]
        store(fit.residual, block, value)


@inline
def inner_product(geometry: Geometry, a: Floats, b: Floats) -> float:
    """Re⟨a, b⟩ of two [block, lanes], as an energy."""
    products = spread(0.0)
    for block in range(geometry.blocks):
        products += real_product(load(a, block), load(b, block))
    return float(total(products) / geometry.sites)


@inline
def energy_of(gain: Complex, branches: int) -> float:
    energy = 0.0
    for branch in range(branches):
        energy += gain[branch].real ** 2 + gain[branch].imag ** 2
    return energy


@inline
def add_pattern(geometry: Geometry, antennas: Floats, pattern: Floats, gain: Complex, sign: float) -> None:
    for branch in range(geometry.branches):
        for block in range(geometry.site_blocks):
            place = branch * geometry.site_blocks + block
            store(antennas, place, load(antennas, place) + load(pattern, block) * gain[branch] * sign)


@inline
def project(geometry: Geometry, antennas: Floats, pattern: Floats, gain: Complex) -> float:
    """The gain with which this pattern best fits `antennas`. Gives its Doppler."""
    for branch in range(geometry.branches):
        match = spread(0j)
        for block in range(geometry.site_blocks):
            match += conj(load(pattern, block)) * load(antennas, branch * geometry.site_blocks + block)
        gain[branch] = total(match * (1 / geometry.sites))
    return tie_to_doppler(geometry, gain) if geometry.times > 1 else 0.0


@inline
def steer_ray(geometry: Geometry, ray: FitRay, pattern: Floats) -> None:
    steer(geometry, ray.u, ray.v, pattern)
    if geometry.panels > 1:
        weigh(geometry, ray.weights, pattern)


@inner
def lift_ray(geometry: Geometry, fit: Fit, ray: FitRay) -> None:
    """Put a ray back into fit.residual, and find its best gain there, in fit.next_gain."""
    steer_ray(geometry, ray, fit.pattern)
    add_pattern(geometry, fit.residual, fit.pattern, ray.gain, 1.0)
    ray.doppler = project(geometry, fit.residual, fit.pattern, fit.next_gain)


@inline
def open_tap(geometry: Geometry, fit: Fit) -> None:
    """Note the residual, before a tap's rays change it."""
    for block in range(geometry.blocks):
        store(fit.before, block, load(fit.residual, block))


@inline
def close_tap(geometry: Geometry, fit: Fit, tap: int) -> None:
    """What left the residual since `open_tap` joins the tap's mix."""
    mix = fit.mixes[tap]
    for block in range(geometry.blocks):
        store(mix, block, load(mix, block) + (load(fit.before, block) - load(fit.residual, block)))


@inner
def residual_energy(view: View, fit: Fit) -> float:
    """‖h − fit‖², exactly: each tap takes 2·Re⟨mix, what the taps before it leave⟩ − ‖mix‖²."""
    energy = 1.0
    for tap in range(fit.tap_count):
        residual_at(view, fit, fit.delays[tap], tap)
        mix = fit.mixes[tap]
        energy -= 2 * inner_product(view.geometry, mix, fit.residual) - inner_product(view.geometry, mix, mix)
    return max(energy, 0.0)


@inner
def correlate(view: View, fit: Fit, shift: float, least: float) -> tuple[complex, float]:
    """⟨fit, snapshot⟩ with the fit's delays shifted, and ‖mix‖², each summed over taps above `least` energy."""
    geometry, match, energy = view.geometry, spread(0j), 0.0
    for tap in range(fit.tap_count):
        mix = fit.mixes[tap]
        own = inner_product(geometry, mix, mix)
        if own > least:
            first = locate(view, fit.delays[tap] + shift, fit.weights)
            for block in range(geometry.blocks):
                match += conj(load(mix, block)) * value_at(view, block, first, fit.weights)
            energy += own
    return total(match * (1 / geometry.sites)), energy


@inner
def add_tap(geometry: Geometry, fit: Fit, delay: float, origin: int) -> int:
    tap = int(fit.tap_count)
    fit.delays[tap], fit.origins[tap], fit.tap_count = delay, origin, tap + 1
    for block in range(geometry.blocks):
        store(fit.mixes[tap], block, spread(0j))
    return tap


@inner
def mix_in(geometry: Geometry, fit: Fit, ray: FitRay, sign: float) -> None:
    steer_ray(geometry, ray, fit.pattern)
    add_pattern(geometry, fit.mixes[ray.tap], fit.pattern, ray.gain, sign)


@inner
def remove_ray(geometry: Geometry, fit: Fit, index: int) -> None:
    """The last ray takes its place. A tap that is left with no ray goes too."""
    tap = fit.rays[index].tap
    mix_in(geometry, fit, fit.rays[index], -1.0)
    fit.ray_count -= 1
    fit.rays[index] = fit.rays[fit.ray_count]
    for ray in fit.rays[: fit.ray_count]:
        if ray.tap == tap:
            return
    _remove_tap(geometry, fit, tap)


@inner
def merge_taps(geometry: Geometry, fit: Fit, kept: int, gone: int) -> None:
    """Move one tap's rays to another. The last tap takes its place."""
    for ray in fit.rays[: fit.ray_count]:
        if ray.tap == gone:
            ray.tap, ray.origin = kept, NEW
            mix_in(geometry, fit, ray, 1.0)
    _remove_tap(geometry, fit, gone)


@inner
def _remove_tap(geometry: Geometry, fit: Fit, tap: int) -> None:
    last = fit.tap_count = fit.tap_count - 1
    fit.delays[tap], fit.origins[tap] = fit.delays[last], fit.origins[last]
    for block in range(geometry.blocks):
        store(fit.mixes[tap], block, load(fit.mixes[last], block))
    for ray in fit.rays[: fit.ray_count]:
        if ray.tap == last:
            ray.tap = tap


@inner
def copy_fit(geometry: Geometry, source: Fit, target: Fit) -> None:
    target.tap_count, target.ray_count = source.tap_count, source.ray_count
    target.loose, target.tie_price = source.loose, source.tie_price
    copy_layout(source.layout, target.layout)
    for tap in range(source.tap_count):
        target.delays[tap], target.origins[tap] = source.delays[tap], source.origins[tap]
        for block in range(geometry.blocks):
            store(target.mixes, (tap, block), load(source.mixes, (tap, block)))
    for index in range(source.ray_count):
        target.rays[index] = source.rays[index]
