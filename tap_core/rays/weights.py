"""Fitting a ray's weight on each panel: see `format.layout`.

Until the layout is known, rays are *loose*: any weights will do. After that they have their group's amplitudes, and are
tied wherever that loses less than their twists' bits are worth.
"""

import cmath
import math

import numpy as np

from tap_core.delays.view import Geometry
from tap_core.format.layout import tied_turns
from tap_core.rays.fit import NEW, Fit, FitRay, energy_of, mix_in, project, steer_ray
from tap_core.rays.panel import steer, sum_by_panel
from tap_core.rays.ties import fill_turns, tie, twist_bits, widening_bits, wrapped
from tap_core.simd.jit import inline, inner
from tap_core.simd.lanes import conj, load, spread, store

_TIE_LEEWAY = 1.5
"""Other rays make up for a part of what a tie loses."""


@inner
def start_weights(geometry: Geometry, fit: Fit, ray: FitRay, leader: int) -> None:
    """Give a new ray the weights that suit fit.residual, starting from its gain on its strongest panel."""
    ray.u, ray.v, ray.leader, ray.tied, best = wrapped(ray.u), wrapped(ray.v), leader, 0, -1.0
    for panel in range(geometry.panels):
        if fit.layout.panels[panel].leader == ray.leader:
            for other in range(geometry.panels):
                ray.weights[other] = other == panel
            steer_ray(geometry, ray, fit.pattern)
            project(geometry, fit.residual, fit.pattern, ray.gain)
            if energy_of(ray.gain, geometry.branches) > best:
                best = energy_of(ray.gain, geometry.branches)
                for branch in range(geometry.branches):
                    fit.next_gain[branch] = ray.gain[branch]
    _match_panels(geometry, fit, ray)
    _follow_matches(fit, ray)


@inner
def refine_weights(geometry: Geometry, fit: Fit, ray: FitRay, u_step: float, v_step: float, relaxation: float) -> None:
    """Fit the panels' phases for the ray that was just lifted, and moved by steps that suit each panel by itself."""
    layout, leader = fit.layout, fit.layout.panels[ray.leader]
    if leader.members == 1:
        return
    if ray.origin == NEW and not ray.tied:
        ray.u, ray.v = wrapped(ray.u), wrapped(ray.v)
    _match_panels(geometry, fit, ray)
    for panel in range(geometry.panels):
        error = fit.matches[panel] * ray.weights[panel].conjugate()
        fit.matches[panel] *= complex(1, (relaxation - 1) * error.imag / (abs(error) + 1e-30))
    if layout.placed and not fit.loose and (ray.tied or ray.origin == NEW):
        fill_turns(fit.matches, geometry.panels, fit.turns)
        lobe = (-u_step, -v_step) if ray.tied else (0.0, 0.0)
        u, v, _, loss = tie(geometry, layout, ray, fit.turns, geometry.panels, lobe, not ray.tied)
        if ray.origin == NEW:
            strength = energy_of(fit.next_gain, geometry.branches) / fit.tie_price
            saving = (leader.members - 1) * twist_bits(leader, strength) - widening_bits(geometry, leader)
            ray.tied = strength * loss < _TIE_LEEWAY * saving and max(abs(u), abs(v)) < 0.5
        if ray.tied:
            ray.u, ray.v = u, v
    # The gains take over the phase that the panels have in common.
    common = _direction(_follow_matches(fit, ray))
    for branch in range(geometry.branches):
        ray.gain[branch] *= common
        fit.next_gain[branch] *= common


@inner
def constrain(geometry: Geometry, fit: Fit) -> None:
    """Turn loose rays into free ones of the fit's layout."""
    fit.loose = False
    for ray in fit.rays[: fit.ray_count]:
        mix_in(geometry, fit, ray, -1.0)
        for panel in range(geometry.panels):
            fit.matches[panel] = ray.weights[panel]
        ray.tied = 0
        kept = _follow_matches(fit, ray) / geometry.panels
        for branch in range(geometry.branches):
            ray.gain[branch] *= kept
        mix_in(geometry, fit, ray, 1.0)


@inline
def _direction(z: complex) -> complex:
    size = math.sqrt(np.float64(z.real) ** 2 + np.float64(z.imag) ** 2)
    return complex(z.real / size, z.imag / size) if size else 1 + 0j


@inner
def _match_panels(geometry: Geometry, fit: Fit, ray: FitRay) -> None:
    """fit.matches[panel] = ⟨the ray on that panel alone, with fit.next_gain, fit.residual⟩"""
    steer(geometry, ray.u, ray.v, fit.pattern)
    for block in range(geometry.site_blocks):
        matched = spread(0j)
        for branch in range(geometry.branches):
            matched += load(fit.residual, branch * geometry.site_blocks + block) * fit.next_gain[branch].conjugate()
        store(fit.pattern, block, conj(load(fit.pattern, block)) * matched)
    sum_by_panel(geometry, fit.pattern, fit.matches)


@inner
def _follow_matches(fit: Fit, ray: FitRay) -> complex:
    """Take the weights nearest to fit.matches that the ray may have, of mean square 1. Gives ⟨weights, matches⟩."""
    layout, power, common = fit.layout, 0.0, 0j
    for index in range(layout.count):
        if layout.panels[index].leader == ray.leader:
            power += np.float64(fit.matches[index].real) ** 2 + np.float64(fit.matches[index].imag) ** 2
    for index in range(layout.count):
        panel = layout.panels[index]
        if panel.leader != ray.leader:
            ray.weights[index] = 0
        elif fit.loose and power:
            ray.weights[index] = fit.matches[index] * math.sqrt(layout.count / power)
        elif ray.tied:
            ray.weights[index] = cmath.rect(panel.amplitude, 2 * math.pi * tied_turns(panel, ray.u, ray.v))
        else:
            ray.weights[index] = panel.amplitude * _direction(fit.matches[index])
        common += fit.matches[index] * ray.weights[index].conjugate()
    return common
