"""Tying a ray's phases on its panels to its angles: what that loses, and the bits that it saves."""

import math

import numpy as np

from tap_core.arrays import Complex, Floats
from tap_core.delays.view import Geometry
from tap_core.format.lattices import EXTENT_AN_ELEMENT
from tap_core.format.layout import LEAST_TWISTS, Layout, Panel, tied_turns
from tap_core.rays.fit import FitRay
from tap_core.rays.goal import PRICE
from tap_core.simd.jit import inline, inner

_POINTS_AN_EXTENT = 267 / 65536
"""`lattice_points` for an amplitude of one step."""
_PARAMETER_BITS = 0.72
"""What the rounding error of one parameter is worth: Δ²/12 over the price of a bit."""


@inline
def wrapped(turns: float) -> float:
    return float(turns - np.rint(turns))


@inner
def fill_turns(values: Complex, count: int, turns: Floats) -> None:
    for index in range(count):
        turns[index] = math.atan2(values[index].imag, values[index].real) / (2 * math.pi)


@inline
def variance_of(elements: int) -> float:
    """Of the places of a row of elements; never quite 0, so that it can serve as a ridge."""
    return (elements**2 - 1) / 12 + 1e-6


@inner
def tie(
    geometry: Geometry, layout: Layout, ray: FitRay, turns: Floats, stop: int, lobe: tuple[float, float], hops: bool
) -> tuple[float, float, float, float]:
    """The tied (u, v, common phase) that best suit the ray's own angles and its phases turns[:stop], and the loss.

    It minimises Σ_panel (turns − tied_turns − common)² + var(col)·δu² + var(row)·δv², which times 4π²/members is the
    share of the ray's energy that is lost. Phases are unwrapped about the angles `lobe` away from the ray's; if it
    `hops`, about the best ones for the panels so far.
    """
    members, (near_u, near_v) = layout.panels[ray.leader].members, lobe
    xx, yy = members * variance_of(geometry.cols), members * variance_of(geometry.rows)
    count, mean_x, mean_y, mean, xy, xe, ye, ee, u_step, v_step = 0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    for index in range(stop):
        panel = layout.panels[index]
        if panel.leader != ray.leader:
            continue
        x, y = panel.x - mean_x, panel.y - mean_y
        expected = x * near_u + y * near_v
        error = expected + wrapped(turns[index] - tied_turns(panel, ray.u, ray.v) - mean - expected)
        count += 1
        mean_x, mean_y, mean, share = mean_x + x / count, mean_y + y / count, mean + error / count, 1 - 1 / count
        xx, xy, yy = xx + share * x * x, xy + share * x * y, yy + share * y * y
        xe, ye, ee = xe + share * x * error, ye + share * y * error, ee + share * error * error
        determinant = xx * yy - xy * xy
        u_step, v_step = (yy * xe - xy * ye) / determinant, (xx * ye - xy * xe) / determinant
        near_u, near_v = (u_step, v_step) if hops else lobe
    loss = 4 * math.pi**2 * (ee - u_step * xe - v_step * ye) / members
    return ray.u + u_step, ray.v + v_step, mean - mean_x * u_step - mean_y * v_step, loss


@inline
def twist_bits(panel: Panel, strength: float) -> float:
    """What one twist costs a ray whose energy is `strength` times the price of a bit."""
    points = panel.twist_extent * _POINTS_AN_EXTENT * math.sqrt(PRICE * strength)
    return math.log2(max(points, LEAST_TWISTS)) + _PARAMETER_BITS


@inline
def widening_bits(geometry: Geometry, panel: Panel) -> float:
    """What a tied ray pays for its finer angles."""
    u, v = max(panel.u_extent / EXTENT_AN_ELEMENT, 1), max(panel.v_extent / EXTENT_AN_ELEMENT, 1)
    return math.log2(u * u * v * v / max(geometry.cols**2 - 1, 1) / max(geometry.rows**2 - 1, 1)) / 2
