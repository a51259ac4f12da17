"""What an encode aims for, and the price of a bit that follows from it.

One number, the quantiser's step Δ, sets every trade. Each real parameter adds Δ²/12 of error, and a bit is worth
PRICE·Δ² of it. So a ray, or a delay of its own, is kept if it removes more error than its bits would elsewhere.
"""

import math

from tap_core.rays.fit import NEW, energy_of
from tap_core.simd.jit import Record, inline, inner, kernel
from tap_core.simd.records import layout

GOAL = layout(
    target="f8",  # NMSE, as a ratio; 0 for none
    max_bits="i8",  # 0 for none
    max_taps="i8",
    max_rays="i8",
    last_step="f8",  # of the last tracked report
    last_error="f8",
    room="i8",  # how many more rays may be added, whatever is dropped meanwhile
    thrift="f8",  # multiplies the price
    thorough="?",
    noise="f8",  # its energy; negative if it is to be estimated
    doubt="f8",  # the standard deviation of that energy
    grain="f8",  # the noise in one complex gain
    noise_on_tap="f8",  # `noise_peak` at a tap that exists
    # What came of it.
    error="f8",  # the estimated NMSE
    spare="f8",  # how much of it was allowed for rounding the scale, and not needed
    step="f8",
    length="i8",
    cramped="?",  # whether it ran out of taps or rays
    starved="?",  # whether it ran out of bits
)

PRICE = 0.1155
"""The slope of distortion against rate at high resolution, 2·ln 2 / 12."""
FINEST = 2e-5
"""Below this NMSE, the rounding in the fit's own sums would steer it."""
DELAY_BITS = 6.0
"""About what a weak tap's delay costs."""
SELECTION = 1.3
"""Rays are kept because they look strong, so they hold this much more noise than their parameters alone would."""
NOISE_LIMITED = 1.8
"""Where noise ends a fit, its error is this many times the noise that it took in: it also misses the weakest rays."""

_PLACES_A_BEAM, _PLACES_A_BIN = 16, 12
"""How many independent tries an off-grid search is worth, in angle and in delay."""
_FINEST_STEP = 1.0
"""The least Δ², in grains. Rounding then adds a sixth to the noise that the fit took in."""
_LEAST_ROUNDING = 0.04
"""The share of the error that quantisation gets when the fit alone misses the target."""


@inline
def dimensions(geometry: Record, taps: int, rays: int) -> int:
    """How many real parameters a fit has."""
    return int(taps + rays * (2 * geometry.slots + (geometry.rows > 1) + (geometry.cols > 1)))


@inline
def ray_bits(geometry: Record) -> float:
    """About what a weak ray costs on a tap that exists."""
    return float(5.0 + 2.2 * (geometry.slots - 1) + math.log2(geometry.sites) + 0.3 * min(geometry.sites - 1, 2))


@kernel
def error_behind(residual: float, noise: float, absorbed: float) -> float:
    """The error against the clean channel, from what a report leaves of the noisy one.

    The noise that it absorbed has left the residual and entered the channel, so it counts twice.
    """
    return max(residual - noise + 2 * SELECTION * absorbed, NOISE_LIMITED * absorbed)


@inline
def absorbed_by(goal: Record, parameters: int) -> float:
    return float(goal.grain * parameters / 2)


@inline
def clean_error(goal: Record, residual: float, parameters: int) -> float:
    return error_behind(residual, goal.noise, absorbed_by(goal, parameters))


@inline
def aim_of(goal: Record) -> float:
    """The error to stay under, with room for the doubt about the noise."""
    return float(max(goal.target * (1 - goal.noise) - 1.5 * goal.doubt, FINEST))


@inline
def step_for_target(goal: Record, error: float, parameters: int) -> float:
    """The step whose rounding fills what a fit with this error leaves of the target, down to the noise."""
    aim = aim_of(goal)
    least = _LEAST_ROUNDING * (max(aim, error) if goal.cramped else aim)
    return math.sqrt(max(12 * max(aim - error, least) / max(parameters, 1), _FINEST_STEP * goal.grain))


@inline
def price_of(goal: Record, step: float) -> float:
    """The error that a bit must remove."""
    return float(goal.thrift * PRICE * step * step)


@inner
def noise_peak(geometry: Record, goal: Record, apart: float) -> float:
    """The energy that noise alone seldom reaches in a ray, `apart` periods from the nearest tap.

    Paths cluster, so the farther from a tap, the more places count as tried. The energy in each has a gamma tail.
    """
    if not goal.grain:
        return 0.0
    places = _PLACES_A_BEAM * geometry.sites * (1 + _PLACES_A_BIN * min(abs(apart), 0.5) * geometry.span)
    shape = (dimensions(geometry, 1, 1) - 2) / 2
    peak = math.log(places) + 2 * geometry.slots
    for _ in range(2):
        peak = math.log(places) + shape * math.log(peak) - math.lgamma(geometry.slots)
    return float(goal.grain * max(peak, geometry.slots))


@inner
def estimated_bits(geometry: Record, fit: Record, step: float) -> float:
    """A rough size of the report at this step."""
    bits, weak, parameters = 12.0, ray_bits(geometry), 1 + (geometry.rows > 1) + (geometry.cols > 1)
    for ray in fit.rays[: fit.ray_count]:
        strength = math.log2(1 + energy_of(ray.gain, geometry.slots) / (PRICE * weak * step * step)) - 1
        bits += (weak + strength * (0.75 * geometry.slots + 0.5 * parameters)) * (1 if ray.origin == NEW else 0.15)
    for origin in fit.origins[: fit.tap_count]:
        bits += DELAY_BITS if origin == NEW else 0.3
    return bits


@inner
def step_for_budget(geometry: Record, fit: Record, goal: Record, step: float) -> float:
    """The finest step, no finer than `step`, at which the estimated size fits the budget."""
    coarsest, worth = math.inf, PRICE * (ray_bits(geometry) + DELAY_BITS)
    for ray in fit.rays[: fit.ray_count if goal.max_bits else 0]:
        coarsest = min(coarsest, max(math.sqrt(energy_of(ray.gain, geometry.slots) / worth), step))
    for _ in range(8 if goal.max_bits else 0):
        excess = estimated_bits(geometry, fit, step) - goal.max_bits
        if excess <= 1:
            break
        # Past the step at which the weakest ray is not worth its bits, only dropping rays saves bits.
        step = min(step * 2 ** (excess / dimensions(geometry, fit.tap_count, max(fit.ray_count, 1))), coarsest)
    return step
