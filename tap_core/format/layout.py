"""How a link's panels stand to each other, as a report tells it, and the weight that a ray has on each.

Panels that see the same rays form a *group*, which is named by its first panel, the *leader*. A ray lies on one group.
Its phase on each panel is either *tied* to its angles by the panels' places, or free: a *twist* of its own.
"""

import cmath
import math

import numpy as np

from tap_core.arrays import Complex, Ints
from tap_core.format.config import Config
from tap_core.format.lattices import EXTENT_AN_ELEMENT, lattice_points
from tap_core.link.limits import MAX_PANELS
from tap_core.simd.jit import inline, inner, kernel
from tap_core.simd.records import Int32, Items, Record, array

MAX_PITCH = 64
"""In elements."""
MAX_FINENESS = 14
GAIN_STEPS, GAIN_OCTAVES, PHASE_STEPS = 4, 2, 16
"""At fineness 0, a panel's gain has this many steps an octave, this far up and down, and its phase this many a turn."""
LEAST_TWISTS = 4

_TURN = 1 << 32
_TWIST_EXTENT = 1524


class Panel(Record):
    leader: Int32
    # Against the leader, in steps that the layout's fineness sets.
    gain: Int32
    across: Int32
    up: Int32
    phase: int  # in 2^−32 of a turn
    turn: Int32  # what this update says of the phase
    # What `complete` makes of those.
    members: Int32  # of its group
    u_extent: Int32  # of a tied ray
    v_extent: Int32
    twist_extent: Int32
    x: float  # from the group's centre, in elements
    y: float
    amplitude: float  # a group's squares sum to the link's number of panels


class Layout(Record):
    count: int
    groups: int
    fineness: int
    placed: int  # whether panels have places and phases, so that rays can be tied
    panels: Items[Panel] = array(Panel, MAX_PANELS)


@inner
def copy_layout(source: Layout, target: Layout) -> None:
    target.count, target.groups, target.fineness = source.count, source.groups, source.fineness
    target.placed = source.placed
    for index in range(source.count):
        target.panels[index] = source.panels[index]


@inner
def complete(config: Config, layout: Layout) -> None:
    """Work out all that follows from the panels' leaders, gains and places."""
    panels, unit = layout.panels[: layout.count], 2.0**-layout.fineness
    layout.groups = 0
    for leader in range(layout.count):
        members = across = up = across_squares = up_squares = 0
        power = 0.0
        for panel in panels:
            if panel.leader == leader:
                panel.amplitude = 2.0 ** (panel.gain * unit / GAIN_STEPS)
                members, power = members + 1, power + panel.amplitude**2
                across, across_squares = across + panel.across, across_squares + panel.across * panel.across
                up, up_squares = up + panel.up, up_squares + panel.up * panel.up
        layout.groups += members > 0
        for panel in panels:
            if panel.leader == leader:
                panel.members = members
                panel.u_extent = _widened(config.u_extent, members * across_squares - across**2, members, layout)
                panel.v_extent = _widened(config.v_extent, members * up_squares - up**2, members, layout)
                panel.twist_extent = _root(_TWIST_EXTENT**2 * (members - 1) // members**2)
                panel.x, panel.y = (panel.across - across / members) * unit, (panel.up - up / members) * unit
                panel.amplitude *= math.sqrt(layout.count / power)


@inline
def _widened(extent: int, scatter: int, members: int, layout: Layout) -> int:
    """A group's aperture, from one panel's and from members² times the variance of the places."""
    return _root(extent**2 + 12 * EXTENT_AN_ELEMENT**2 * (scatter >> 2 * layout.fineness) // members**2)


@inner
def _root(square: int) -> int:
    """⌊√square⌋ in integers alone, below 2^20."""
    root = 0
    for bit in range(19, -1, -1):
        root += (1 << bit) * ((root + (1 << bit)) ** 2 <= square)
    return root


@inline
def has_twist(layout: Layout, leader: int, tied: int, panel: int) -> bool:
    """Whether a ray on this leader's group has a phase of its own on this panel."""
    return not tied and panel != leader and layout.panels[panel].leader == leader


@inline
def twist_points(panel: Panel, level: int) -> int:
    return max(lattice_points(panel.twist_extent, level), LEAST_TWISTS)


@inline
def tied_turns(panel: Panel, u: float, v: float) -> float:
    """A tied ray's phase on this panel."""
    return panel.phase / _TURN + panel.x * u + panel.y * v


@inner
def fill_weights(layout: Layout, leader: int, tied: int, u: int, v: int, twists: Ints, weights: Complex) -> None:
    """weights[panel] of a scene's ray."""
    for index in range(layout.count):
        panel = layout.panels[index]
        turns = tied_turns(panel, u / _TURN, v / _TURN) if tied else (panel.phase + twists[index]) / _TURN
        weights[index] = cmath.rect(panel.amplitude, 2 * math.pi * turns) if panel.leader == leader else 0j


@kernel
def on_each_panel(gains: Complex, weights: Complex, pols: int) -> Complex:
    """gains[ray, stream·pol] and weights[ray, panel] as gains[ray, stream·panel·pol], which is the ports' order."""
    (rays, branches), panels = gains.shape, weights.shape[1]
    weighted = np.empty((rays, branches * panels), np.complex128)
    for ray in range(rays):
        for branch in range(branches):
            for panel in range(panels):
                place = (branch // pols * panels + panel) * pols + branch % pols
                weighted[ray, place] = gains[ray, branch] * weights[ray, panel]
    return weighted
