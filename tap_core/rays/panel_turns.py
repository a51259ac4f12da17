"""Following each panel's own jump in phase from one tracked report to the next."""

import cmath
import math

from tap_core.delays.spectrum import locate, value_at
from tap_core.delays.view import View
from tap_core.format.lattices import TURN_EXTENT, lattice_points
from tap_core.format.scene import Scene, group_level
from tap_core.rays.fit import Fit, correlate, inner_product, residual_energy
from tap_core.rays.panel import sum_by_panel
from tap_core.simd.jit import inner
from tap_core.simd.lanes import conj, load, spread, store

_DEAD_ZONE = 1.5
"""In lattice points."""
_SIGNIFICANT = 0.5
"""A panel turns apart from its group if its angle squared is over this share of the mismatch that no turn explains."""


@inner
def correlate_panels(view: View, fit: Fit, shift: float, least: float) -> float:
    """`correlate`'s match for each panel by itself, in fit.matches. Gives the sum of their sizes."""
    geometry = view.geometry
    for block in range(geometry.site_blocks):
        store(fit.pattern, block, spread(0j))
    for tap in range(fit.tap_count):
        mix = fit.mixes[tap]
        if inner_product(geometry, mix, mix) > least:
            first = locate(view, fit.delays[tap] + shift, fit.weights)
            for block in range(geometry.blocks):
                match = conj(load(mix, block)) * value_at(view, block, first, fit.weights)
                site_block = block % geometry.site_blocks
                store(fit.pattern, site_block, load(fit.pattern, site_block) + match * (1 / geometry.sites))
    sum_by_panel(geometry, fit.pattern, fit.matches)
    size = 0.0
    for panel in range(geometry.panels):
        size += abs(fit.matches[panel])
    return size


@inner
def turn_apart(view: View, fit: Fit, shift: float, coasted: Scene) -> bool:
    """Whether each panel should turn by itself, rather than all as one. If so, fit.layout holds their turns."""
    layout = fit.layout
    energy = residual_energy(view, fit) - 1 + 2 * correlate(view, fit, 0.0, 0.0)[0].real
    mismatch = 1 - correlate_panels(view, fit, shift, 0.0) ** 2 / max(energy, 1e-30)
    apart = layout.groups > 1
    for index in range(layout.count):
        panel, whole = layout.panels[index], 0j
        for other in range(layout.count):
            whole += fit.matches[other] * (layout.panels[other].leader == panel.leader)
        level = group_level(coasted, panel.leader)
        points = lattice_points(TURN_EXTENT, level) / (2 * math.pi)
        own = cmath.phase(fit.matches[index] * whole.conjugate())
        stands_out = own**2 > _SIGNIFICANT * mismatch and abs(own * points) > _DEAD_ZONE
        turn = cmath.phase(complex(fit.matches[index]) if stands_out else whole) * points
        panel.turn = round(turn) if level and abs(turn) > _DEAD_ZONE else 0
        apart = apart or stands_out
    return apart
