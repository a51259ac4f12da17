"""A fit of rays to a snapshot, with delays, angles and gains still continuous.

h[slot, site, k] ≈ Σ_ray gain[slot]·exp(j2π(u·col + v·row))·exp(−j2πk·delay of its tap)

Each tap keeps its mix, the sum of its rays at the antennas. What the fit leaves at any delay is then the delay
spectrum there, less each mix times the overlap of the two delays.
"""

from tap_core.arrays import Complex, Floats
from tap_core.delays.spectrum import locate, overlap, value_at
from tap_core.delays.view import MAX_BLOCKS, SITE_BLOCKS, View
from tap_core.format.scene import MAX_RAYS
from tap_core.link import MAX_PORTS
from tap_core.rays.panel import steer
from tap_core.simd.jit import Record, inline, inner
from tap_core.simd.lanes import WIDTH, conj, load, real_product, spread, store, total
from tap_core.simd.records import layout

FIT_SLOTS = 64
"""More than a report has, since a fit to a window treats each snapshot as further slots."""
NEW = -1
"""The origin of a tap or ray that tracking does not remember."""

FIT_RAY = layout(gain=("c8", FIT_SLOTS), u="f4", v="f4", tap="i4", origin="i4")
FIT = layout(
    mixes=("f4", (MAX_RAYS, MAX_BLOCKS + 1, 2 * WIDTH)),  # the spare block spreads taps over the cache
    residual=("f4", (MAX_BLOCKS, 2 * WIDTH)),
    before=("f4", (MAX_BLOCKS, 2 * WIDTH)),
    slope=("f4", (MAX_BLOCKS, 2 * WIDTH)),
    pattern=("f4", (SITE_BLOCKS, 2 * WIDTH)),
    next_pattern=("f4", (SITE_BLOCKS, 2 * WIDTH)),
    row_sums=("f4", (MAX_PORTS, 2 * WIDTH)),
    power=("f4", (2 * MAX_PORTS, WIDTH)),
    weights=("f4", 2 * WIDTH),
    next_gain=("c8", FIT_SLOTS),
    overlaps=("c8", MAX_RAYS),
    overlap_slopes=("c8", MAX_RAYS),
    delays=("f8", MAX_RAYS),
    origins=("i8", MAX_RAYS),
    rays=(FIT_RAY, MAX_RAYS),
    tap_count="i8",
    ray_count="i8",
)


@inner
def look(view: View, fit: Record, delay: float, taps: int) -> None:
    """fit.residual = what the first `taps` taps leave at this delay."""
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
def inner_product(geometry: Record, a: Floats, b: Floats) -> float:
    """Re⟨a, b⟩ of two [block, lanes], as an energy."""
    products = spread(0.0)
    for block in range(geometry.blocks):
        products += real_product(load(a, block), load(b, block))
    return float(total(products) / geometry.sites)


@inline
def energy_of(gain: Complex, slots: int) -> float:
    energy = 0.0
    for slot in range(slots):
        energy += gain[slot].real ** 2 + gain[slot].imag ** 2
    return energy


@inline
def add_pattern(geometry: Record, antennas: Floats, pattern: Floats, gain: Complex, sign: float) -> None:
    for slot in range(geometry.slots):
        for block in range(geometry.site_blocks):
            place = slot * geometry.site_blocks + block
            store(antennas, place, load(antennas, place) + load(pattern, block) * gain[slot] * sign)


@inline
def project(geometry: Record, antennas: Floats, pattern: Floats, gain: Complex) -> None:
    """The gain with which this pattern best fits `antennas`."""
    for slot in range(geometry.slots):
        match = spread(0j)
        for block in range(geometry.site_blocks):
            match += conj(load(pattern, block)) * load(antennas, slot * geometry.site_blocks + block)
        gain[slot] = total(match * (1 / geometry.sites))


@inner
def lift_ray(geometry: Record, fit: Record, ray: Record) -> None:
    """Put a ray back into fit.residual, and find its best gain there, in fit.next_gain."""
    steer(geometry, ray.u, ray.v, fit.pattern)
    add_pattern(geometry, fit.residual, fit.pattern, ray.gain, 1.0)
    project(geometry, fit.residual, fit.pattern, fit.next_gain)


@inline
def open_tap(geometry: Record, fit: Record) -> None:
    """Note the residual, before a tap's rays change it."""
    for block in range(geometry.blocks):
        store(fit.before, block, load(fit.residual, block))


@inline
def close_tap(geometry: Record, fit: Record, tap: int) -> None:
    """What left the residual since `open_tap` joins the tap's mix."""
    mix = fit.mixes[tap]
    for block in range(geometry.blocks):
        store(mix, block, load(mix, block) + (load(fit.before, block) - load(fit.residual, block)))


@inner
def residual_energy(view: View, fit: Record) -> float:
    """‖h − fit‖², exactly: each tap takes 2·Re⟨mix, what the taps before it leave⟩ − ‖mix‖²."""
    energy = 1.0
    for tap in range(fit.tap_count):
        look(view, fit, fit.delays[tap], tap)
        mix = fit.mixes[tap]
        energy -= 2 * inner_product(view.geometry, mix, fit.residual) - inner_product(view.geometry, mix, mix)
    return max(energy, 0.0)


@inner
def correlate(view: View, fit: Record, shift: float, least: float) -> tuple[complex, float]:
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
def add_tap(geometry: Record, fit: Record, delay: float, origin: int) -> int:
    tap = int(fit.tap_count)
    fit.delays[tap], fit.origins[tap], fit.tap_count = delay, origin, tap + 1
    for block in range(geometry.blocks):
        store(fit.mixes[tap], block, spread(0j))
    return tap


@inner
def mix_in(geometry: Record, fit: Record, ray: Record, sign: float) -> None:
    steer(geometry, ray.u, ray.v, fit.pattern)
    add_pattern(geometry, fit.mixes[ray.tap], fit.pattern, ray.gain, sign)


@inner
def remove_ray(geometry: Record, fit: Record, index: int) -> None:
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
def merge_taps(geometry: Record, fit: Record, kept: int, gone: int) -> None:
    """Move one tap's rays to another. The last tap takes its place."""
    for ray in fit.rays[: fit.ray_count]:
        if ray.tap == gone:
            ray.tap, ray.origin = kept, NEW
            mix_in(geometry, fit, ray, 1.0)
    _remove_tap(geometry, fit, gone)


@inner
def _remove_tap(geometry: Record, fit: Record, tap: int) -> None:
    last = fit.tap_count = fit.tap_count - 1
    fit.delays[tap], fit.origins[tap] = fit.delays[last], fit.origins[last]
    for block in range(geometry.blocks):
        store(fit.mixes[tap], block, load(fit.mixes[last], block))
    for ray in fit.rays[: fit.ray_count]:
        if ray.tap == last:
            ray.tap = tap


@inner
def copy_fit(geometry: Record, source: Record, target: Record) -> None:
    target.tap_count, target.ray_count = source.tap_count, source.ray_count
    for tap in range(source.tap_count):
        target.delays[tap], target.origins[tap] = source.delays[tap], source.origins[tap]
        for block in range(geometry.blocks):
            store(target.mixes, (tap, block), load(source.mixes, (tap, block)))
    for index in range(source.ray_count):
        target.rays[index] = source.rays[index]
