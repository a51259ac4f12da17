"""What an encode aims for, and the price of a bit that follows from it.

One number, the quantiser's step Δ, sets every trade. Each real parameter adds Δ²/12 of error, and a bit is worth
PRICE·Δ² of it. So a ray, or a delay of its own, is kept if it removes more error than its bits would elsewhere.

Constants in this folder that give no derivation were tuned for the fewest bits at a met target, on the training
drops of `tap-csi dataset`. tests/core/locked shows what a change to one does.
"""

import math

from tap_core.delays.view import Geometry
from tap_core.rays.fit import NEW, Fit, energy_of
from tap_core.simd.jit import inline, inner, kernel
from tap_core.simd.records import Record


class Goal(Record):
    target: float  # NMSE, as a ratio; 0 for none
    max_bits: int  # 0 for none
    max_taps: int
    max_rays: int
    rays_left: int  # how many more may be added, whatever is dropped meanwhile
    step_trials: int
    worthwhile_bits: float
    rdoq_steps: int
    rdoq_work: int
    may_give_up: bool
    last_step: float  # of the last tracked report
    last_error: float
    price_factor: float
    noise: float  # its energy; negative if it is to be estimated
    noise_std: float  # the standard deviation of that estimate
    gain_noise: float  # the noise in one complex gain
    noise_on_tap: float  # `noise_peak` at a tap that exists
    norm: float  # what scales the gains of the fit to those of a report
    # What came of it.
    error: float  # the estimated NMSE
    scale_margin: float  # how much of it was allowed for rounding the scale, and not needed
    step: float
    length: int
    out_of_rays: bool  # or of taps
    out_of_bits: bool
    gave_up: bool


PRICE = 0.1155
"""The slope of distortion against rate at high resolution, 2·ln 2 / 12."""
FINEST = 2e-5
"""Below this NMSE, the rounding in the fit's own sums would steer it."""
DELAY_BITS = 6.0
"""About what a weak tap's delay costs."""
MOST_PARAMETERS = 2000
"""No step is finer than one that spreads the aim over this many parameters."""
SELECTION = 1.3
"""Rays are kept because they look strong, so they hold this much more noise than their parameters alone would."""
NOISE_LIMITED = 1.8
"""Where noise ends a fit, its error is this many times the noise that it took in: it also misses the weakest rays."""

_RAY_BITS, _BRANCH_BITS, _ANGLE_BITS = 5.0, 2.2, 0.3
"""A weak ray's first gain, each further one, and each angle beyond what naming its beam takes."""
_TWIST_BITS = 1.5
"""And each twist, beyond what naming its panel takes."""
_HEADER_BITS = 12.0
_OLD_RAY_SHARE, _OLD_TAP_BITS = 0.15, 0.3
"""What an update spends on a ray, as a share of a new one's bits, and on a tap."""
_BITS_A_GAIN, _BITS_A_PLACE = 0.75, 0.5
"""What each gain, and each delay or angle, takes more when a ray's energy doubles."""
STD_MARGIN = 1.1
"""The aim lies this many standard deviations of the noise's estimate below the target."""
_PLACES_A_BEAM, _PLACES_A_BIN = 16, 12
"""How many independent tries an off-grid search is worth, in angle and in delay."""
_FINEST_STEP = 1.0
"""The least Δ², in units of a gain's noise. Rounding then adds a sixth to the noise that the fit took in."""
_LEAST_ROUNDING = 0.04
"""The share of the error that quantisation gets when the fit alone misses the target."""


@inline
def _places(geometry: Geometry) -> float:
    """How many angles, Dopplers and parameters of its weights a ray has."""
    return float((geometry.rows > 1) + (geometry.cols > 1) + (geometry.times > 1) + geometry.weight_parameters)


@inline
def parameter_count(geometry: Geometry, taps: int, rays: int) -> int:
    """How many real parameters a fit has."""
    return int(taps + rays * (2 * geometry.gains + _places(geometry)))


@inline
def ray_bits(geometry: Geometry) -> float:
    """About what a weak ray costs on a tap that exists."""
    gains = _RAY_BITS + _BRANCH_BITS * (geometry.gains - 1) + _TWIST_BITS * geometry.weight_parameters
    return float(gains + math.log2(geometry.sites * geometry.times) + _ANGLE_BITS * min(geometry.sites - 1, 2))


@kernel
def error_behind(residual: float, noise: float, absorbed: float) -> float:
    """The error against the clean channel, from what a report leaves of the noisy one.

    The noise that it absorbed has left the residual and entered the channel, so it counts twice.
    """
    return max(residual - noise + 2 * SELECTION * absorbed, NOISE_LIMITED * absorbed)


@inline
def absorbed_by(goal: Goal, parameters: int) -> float:
    return float(goal.gain_noise * parameters / 2)


@inline
def clean_error(goal: Goal, residual: float, parameters: int) -> float:
    return error_behind(residual, goal.noise, absorbed_by(goal, parameters))


@inline
def aim_of(goal: Goal) -> float:
    """The error to stay under, with a margin for the noise's uncertainty."""
    return float(max(goal.target * (1 - goal.noise) - STD_MARGIN * goal.noise_std, FINEST))


@inline
def step_for_target(goal: Goal, error: float, parameters: int) -> float:
    """The step whose rounding fills what a fit with this error leaves of the target, down to the noise."""
    aim = aim_of(goal)
    least = _LEAST_ROUNDING * (max(aim, error) if goal.out_of_rays else aim)
    return math.sqrt(max(12 * max(aim - error, least) / max(parameters, 1), _FINEST_STEP * goal.gain_noise))


@inline
def price_of(goal: Goal, step: float) -> float:
    """The error that a bit must remove."""
    return float(goal.price_factor * PRICE * step * step)


@inner
def noise_peak(geometry: Geometry, goal: Goal, apart: float) -> float:
    """The energy that noise alone seldom reaches in a ray, `apart` periods from the nearest tap.

    Paths cluster, so the farther from a tap, the more places count as tried. The energy in each has a gamma tail.
    """
    if not goal.gain_noise:
        return 0.0
    places = _PLACES_A_BEAM * geometry.sites * (1 + _PLACES_A_BIN * min(abs(apart), 0.5) * geometry.span)
    shape = (parameter_count(geometry, 1, 1) - 2) / 2
    gains = geometry.branches + geometry.weight_parameters / 2
    peak = math.log(places) + 2 * gains
    for _ in range(2):
        peak = math.log(places) + shape * math.log(peak) - math.lgamma(gains)
    return float(goal.gain_noise * max(peak, gains))


@inner
def estimated_bits(geometry: Geometry, fit: Fit, step: float) -> float:
    """A rough size of the report at this step."""
    bits, weak, parameters = _HEADER_BITS, ray_bits(geometry), 1 + _places(geometry)
    for ray in fit.rays[: fit.ray_count]:
        strength = math.log2(1 + energy_of(ray.gain, geometry.branches) / (PRICE * weak * step * step)) - 1
        new = weak + strength * (_BITS_A_GAIN * geometry.gains + _BITS_A_PLACE * parameters)
        bits += new * (1 if ray.origin == NEW else _OLD_RAY_SHARE)
    for origin in fit.origins[: fit.tap_count]:
        bits += DELAY_BITS if origin == NEW else _OLD_TAP_BITS
    return bits


@inner
def step_for_budget(geometry: Geometry, fit: Fit, goal: Goal, step: float) -> float:
    """The finest step, no finer than `step`, at which the estimated size fits the budget."""
    coarsest, worth = math.inf, PRICE * (ray_bits(geometry) + DELAY_BITS)
    for ray in fit.rays[: fit.ray_count if goal.max_bits else 0]:
        coarsest = min(coarsest, max(math.sqrt(energy_of(ray.gain, geometry.branches) / worth), step))
    for _ in range(8 if goal.max_bits else 0):
        excess = estimated_bits(geometry, fit, step) - goal.max_bits
        if excess <= 1:
            break
        # Past the step at which the weakest ray is not worth its bits, only dropping rays saves bits.
        step = min(step * 2 ** (excess / parameter_count(geometry, fit.tap_count, max(fit.ray_count, 1))), coarsest)
    return step
