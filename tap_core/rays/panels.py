"""A fit on several panels: loose rays first, which show the layout, and then rays that keep to it."""

from tap_core.arrays import Floats
from tap_core.delays.view import Geometry, View
from tap_core.format.config import Config
from tap_core.format.layout import complete, copy_layout
from tap_core.format.scene import UPDATE
from tap_core.rays.fit import Fit, residual_energy
from tap_core.rays.fitting import fit_rays
from tap_core.rays.goal import PRICE, Goal, noise_peak
from tap_core.rays.refine import OVER_RELAXATION, sweep
from tap_core.rays.scratch import Scratch
from tap_core.rays.survey import find_groups, survey_panels
from tap_core.rays.weights import constrain
from tap_core.simd.jit import inner, stage

_LOOSE_SWEEPS, _TYING_SWEEPS = 2, 4
_NOISE_A_BIT = 0.4
"""A twist also fits noise. So a tie may lose this many times a gain's noise for each bit that it saves."""


@inner
def loosen(geometry: Geometry, config: Config, fit: Fit) -> None:
    """Know nothing of the panels: all are one group, and rays may have any weights."""
    layout = fit.layout
    layout.count, layout.fineness, layout.placed, fit.loose = geometry.panels, 0, False, True
    for panel in layout.panels[: layout.count]:
        panel.leader = panel.gain = panel.across = panel.up = panel.phase = panel.turn = 0
    complete(config, layout)
    geometry.weight_parameters = 2 * (geometry.panels - 1)


@stage
def settle_layout(view: View, config: Config, scratch: Scratch, proposals: Floats, residual: float) -> float:
    """Give the fit and the scene a layout, and leave rays that keep to it. Gives their residual."""
    geometry, fit, goal = view.geometry, scratch.fit, scratch.goal
    if scratch.base.kind == UPDATE:
        _set_terms(geometry, fit, goal, goal.last_step)
        return residual
    loosen(geometry, config, fit)
    for turn in range(2):
        step = fit_rays(view, scratch, proposals, residual)[0]
        _set_terms(geometry, fit, goal, step)
        if turn == 0:
            find_groups(geometry, fit, scratch.survey)
        else:
            fit.loose = True
            sweep(view, fit, _LOOSE_SWEEPS, 1.0)
        survey_panels(geometry, config, fit, scratch.survey)
        constrain(geometry, fit)
        followers = geometry.panels - fit.layout.groups
        sweep(view, fit, _TYING_SWEEPS if followers else 1, OVER_RELAXATION)
        _set_terms(geometry, fit, goal, step)
        residual = residual_energy(view, fit)
        # Rays that keep to a layout show it better than loose ones did, which pays for more than a pair of panels.
        if followers <= fit.layout.groups:
            break
    copy_layout(fit.layout, scratch.base.layout)
    return residual


@inner
def _set_terms(geometry: Geometry, fit: Fit, goal: Goal, step: float) -> None:
    """The rays to come are taken to have as many twists as those so far, and to be rounded with this step."""
    twists = 0
    for ray in fit.rays[: fit.ray_count]:
        twists += 0 if ray.tied else fit.layout.panels[ray.leader].members - 1
    geometry.weight_parameters = twists / max(fit.ray_count, 1)
    goal.noise_on_tap = noise_peak(geometry, goal, 0.0)
    fit.tie_price = max(PRICE * step * step, _NOISE_A_BIT * goal.gain_noise)
