"""Newton's method on a fit's delays, angles and gains, one tap at a time."""

import math

import numpy as np

from tap_core.delays.spectrum import locate, overlap, slope_at, value_at
from tap_core.delays.view import Geometry, View
from tap_core.rays.fit import Fit, add_pattern, close_tap, energy_of, inner_product, lift_ray, open_tap, steer_ray
from tap_core.rays.weights import refine_weights
from tap_core.simd.jit import inline, inner
from tap_core.simd.lanes import load, load_reals, real_product, spread, store, times_j, total

OVER_RELAXATION = 1.3
"""Over-relaxation: rays that overlap settle sooner if each step goes a little too far."""
_LONGEST_STEP = 0.3
"""In bins or beams. Beyond it, the curvature at the peak says little."""


@inner
def _residual_with_slope_at(view: View, fit: Fit, delay: float) -> None:
    """Like `residual_at` at all taps, with the derivative by delay in fit.slope."""
    blocks, taps = view.geometry.blocks, fit.tap_count
    first = locate(view, delay, fit.weights)
    for tap in range(taps):
        fit.overlaps[tap], fit.overlap_slopes[tap] = overlap(view, delay - fit.delays[tap])
    for block in range(blocks):
        value, slope = value_at(view, block, first, fit.weights), slope_at(view, block, first, fit.weights)
        for tap in range(taps):
            mix = load(fit.mixes, (tap, block))
            value -= mix * fit.overlaps[tap]
            slope -= mix * fit.overlap_slopes[tap]
        store(fit.residual, block, value)
        store(fit.slope, block, slope)


@inner
def _angle_steps(geometry: Geometry, fit: Fit) -> tuple[float, float]:
    """Newton's steps in u and v for the ray that was just lifted."""
    along_u, along_v = spread(0.0), spread(0.0)
    for block in range(geometry.site_blocks):
        matched = spread(0j)
        for branch in range(geometry.branches):
            matched += load(fit.residual, branch * geometry.site_blocks + block) * fit.next_gain[branch].conjugate()
        twist = real_product(times_j(load(fit.pattern, block)), matched)
        along_u += twist * load_reals(geometry.col, block)
        along_v += twist * load_reals(geometry.row, block)
    scale = 2 * math.pi / (geometry.sites * energy_of(fit.next_gain, geometry.branches) + 1e-30)
    u_step, v_step = total(along_u) * scale * geometry.u_newton_gain, total(along_v) * scale * geometry.v_newton_gain
    return _limited(u_step, geometry.cols), _limited(v_step, geometry.rows)


@inner
def _delay_step(geometry: Geometry, fit: Fit, tap: int) -> float:
    """Newton's step for a tap's delay, from fit.slope."""
    mix = fit.mixes[tap]
    gradient = inner_product(geometry, mix, fit.slope)
    return _limited(gradient * geometry.delay_newton_gain / (inner_product(geometry, mix, mix) + 1e-30), geometry.span)


@inline
def _limited(step: float, elements: int) -> float:
    return min(max(step, -_LONGEST_STEP / elements), _LONGEST_STEP / elements)


@inner
def refine_tap(view: View, fit: Fit, tap: int, relaxation: float) -> None:
    """One Newton step on each of a tap's gains and angles, and on its delay. `relaxation` over 1 over-relaxes."""
    geometry = view.geometry
    _residual_with_slope_at(view, fit, fit.delays[tap])
    open_tap(geometry, fit)
    for ray in fit.rays[: fit.ray_count]:
        if ray.tap == tap:
            lift_ray(geometry, fit, ray)
            u_step, v_step = _angle_steps(geometry, fit)
            ray.u += relaxation * u_step
            ray.v += relaxation * v_step
            if geometry.panels > 1:
                refine_weights(geometry, fit, ray, relaxation * u_step, relaxation * v_step, relaxation)
            steer_ray(geometry, ray, fit.pattern)
            for branch in range(geometry.branches):
                ray.gain[branch] += np.float32(relaxation) * (fit.next_gain[branch] - ray.gain[branch])
            add_pattern(geometry, fit.residual, fit.pattern, ray.gain, -1.0)
    close_tap(geometry, fit, tap)
    fit.delays[tap] += relaxation * _delay_step(geometry, fit, tap)


@inner
def sweep(view: View, fit: Fit, count: int, relaxation: float) -> None:
    for _ in range(count):
        for tap in range(fit.tap_count):
            refine_tap(view, fit, tap, relaxation)
