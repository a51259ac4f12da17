"""Learning a layout from loose rays: which panels share rays, and those gains and places that pay."""

import math

import numpy as np

from tap_core.arrays import Floats
from tap_core.delays.view import Geometry
from tap_core.format.config import Config
from tap_core.format.layout import GAIN_OCTAVES, GAIN_STEPS, MAX_FINENESS, MAX_PITCH, PHASE_STEPS, complete
from tap_core.format.panels import likely_count, likely_place
from tap_core.format.places import delay_at
from tap_core.format.scene import MAX_RAYS
from tap_core.link.limits import MAX_PANELS
from tap_core.rays.fit import Fit, FitRay, energy_of
from tap_core.rays.ties import fill_turns, tie, twist_bits, variance_of, wrapped
from tap_core.simd.jit import inline, inner
from tap_core.simd.records import Record, array


class Survey(Record):
    """One panel, as the rays of its group see it. The panels before it have sharpened their angles."""

    angles: Floats = array(np.float32, 2, MAX_RAYS)  # u and v, less those of the strongest ray
    turns: Floats = array(np.float32, MAX_RAYS)  # the phase on this panel, less that of the strongest ray
    errors: Floats = array(np.float32, MAX_RAYS)  # what the place along the other axis leaves of `turns`
    stiffness: Floats = array(np.float32, MAX_RAYS)  # bits lost, for an error of a turn squared
    savings: Floats = array(np.float32, MAX_RAYS)  # the bits of a twist
    origin: Floats = array(float, 3)  # the strongest ray's u, v and phase
    votes: Floats = array(float, MAX_PANELS)
    count: int


_LEAST_AFFINITY = 0.62
_LEAK = 0.15
"""A panel with less than about this share of the rays' mean power has only what leaks from others."""
_WEAK_STRENGTH = 20.0
"""About the least energy that pays for a ray, in prices of a bit."""
_MENDING_BITS = 12.0
"""What further rays take to mend a wrong gain, each time that its error doubles."""
_GAINS_BITS, _PLACES_BITS = 4.0, 10.0
"""What sending any gains, or any places, must save beyond their own bits."""
_SEARCH_STEP = 0.25
"""In elements."""
_LINE_FITS = 3
_COARSEST_STRENGTH = 2.0**11
"""A report whose energy is this many times the price of a bit needs a layout of fineness 0."""


@inline
def _strength(geometry: Geometry, fit: Fit, ray: FitRay) -> float:
    return energy_of(ray.gain, geometry.branches) / fit.tie_price


@inner
def find_groups(geometry: Geometry, fit: Fit, survey: Survey) -> None:
    """A panel joins the group on whose panels rays are most nearly as strong as on it. Rays go to their best group."""
    panels, votes = fit.layout.panels, survey.votes
    for index in range(geometry.panels):
        panels[index].leader, best = index, _LEAST_AFFINITY
        for leader in range(index):
            affinity, members = 0.0, 0
            for member in range(leader, index):
                if panels[member].leader == leader:
                    affinity, members = affinity + _affinity(geometry, fit, member, index), members + 1
            if affinity > best * members:
                panels[index].leader, best = leader, affinity / members
    for ray in fit.rays[: fit.ray_count]:
        for index in range(geometry.panels):
            votes[index] = 0
        for index in range(geometry.panels):
            votes[panels[index].leader] += abs(ray.weights[index]) ** 2
        ray.leader = 0
        for index in range(geometry.panels):
            ray.leader = index if votes[index] > votes[ray.leader] else ray.leader


@inner
def _affinity(geometry: Geometry, fit: Fit, one: int, other: int) -> float:
    """Σ 2ab / Σ (a² + b²) over the rays' amplitudes on two panels: near 1 side by side, and near 0 if far apart."""
    shared, whole = 0.0, 1e-30
    for ray in fit.rays[: fit.ray_count]:
        a, b, say = (
            abs(ray.weights[one]),
            abs(ray.weights[other]),
            math.log2(1 + _strength(geometry, fit, ray) / _WEAK_STRENGTH),
        )
        shared, whole = shared + say * 2 * a * b, whole + say * (a * a + b * b + _LEAK)
    return shared / whole


@inner
def survey_panels(geometry: Geometry, config: Config, fit: Fit, survey: Survey) -> None:
    """Give fit.layout, whose groups are known, the gains and places that pay."""
    layout, strength = fit.layout, 1.0
    panels = layout.panels[: layout.count]
    for ray in fit.rays[: fit.ray_count]:
        strength += _strength(geometry, fit, ray)
    fineness = round(math.log2(strength / _COARSEST_STRENGTH) / 2) + (layout.count > 2)
    layout.fineness = min(max(fineness, 0), MAX_FINENESS)
    for panel in panels:
        panel.gain = panel.across = panel.up = panel.phase = panel.turn = 0
    complete(config, layout)
    for_gains = for_places = 0.0
    for index in range(layout.count):
        panels[index].x = panels[index].y = 0
        if panels[index].leader != index:
            for_gains += _find_gain(geometry, fit, index)
            for_places += _find_place(geometry, fit, survey, index)
    layout.placed = for_places > _PLACES_BITS
    for panel in panels:
        if for_gains < _GAINS_BITS:
            panel.gain = 0
        if not layout.placed:
            panel.across = panel.up = panel.phase = 0
    complete(config, layout)


@inner
def _find_gain(geometry: Geometry, fit: Fit, index: int) -> float:
    """Set a panel's gain against its leader's, and give the bits that this saves."""
    layout, panel = fit.layout, fit.layout.panels[index]
    own = leaders = 1e-30
    for ray in fit.rays[: fit.ray_count]:
        if ray.leader == panel.leader:
            # Rays that are not resolved fade on each panel by themselves, so the strongest must not decide alone.
            say = math.sqrt(_strength(geometry, fit, ray))
            own, leaders = own + say * abs(ray.weights[index]), leaders + say * abs(ray.weights[panel.leader])
    steps = GAIN_STEPS << layout.fineness
    panel.gain = round(min(max(math.log2(own / leaders), -GAIN_OCTAVES), GAIN_OCTAVES) * steps)
    ratio, saved = 2.0 ** (panel.gain / steps), 0.0
    for ray in fit.rays[: fit.ray_count]:
        if ray.leader == panel.leader:
            a, b = abs(ray.weights[panel.leader]), abs(ray.weights[index])
            strength = _strength(geometry, fit, ray) / layout.count
            before, after = strength * (b - a) ** 2 / 2, strength * (b - ratio * a) ** 2 / (1 + ratio**2)
            saved += _MENDING_BITS * math.log2((before + _WEAK_STRENGTH) / (after + _WEAK_STRENGTH))
    return saved - math.log2(2 * GAIN_OCTAVES * steps)


@inner
def _find_place(geometry: Geometry, fit: Fit, survey: Survey, index: int) -> float:
    """Set a panel's place and phase, and give the bits that they save.

    Panels are counted along rows or columns, so the search runs along both axes from the leader and the panel before.
    """
    layout, panel = fit.layout, fit.layout.panels[index]
    _sight(geometry, fit, survey, index)
    before = index - 1
    while layout.panels[before].leader != panel.leader:
        before -= 1
    best, steps, offset = -math.inf, 1 << layout.fineness, 0.0
    for trial in range(2 if before == panel.leader else 4):
        start = layout.panels[panel.leader if trial < 2 else before]
        x, y, saved, phase, cost = start.x, start.y, 0.0, 0.0, 0.0
        for axis in (trial % 2, 1 - trial % 2):
            x, y, saved, phase, bits = _search_axis(geometry, fit, survey, index, axis, x, y)
            cost += bits
        if saved - cost > best:
            best, panel.x, panel.y, offset = saved - cost, x, y, phase
    panel.across, panel.up, phases = round(panel.x * steps), round(panel.y * steps), PHASE_STEPS * steps
    phase = survey.origin[2] + offset - panel.x * survey.origin[0] - panel.y * survey.origin[1]
    panel.phase = delay_at(round(phase * phases) % phases, phases)
    return best - math.log2(phases)


@inner
def _sight(geometry: Geometry, fit: Fit, survey: Survey, index: int) -> None:
    """Fill the survey for this panel."""
    layout, panel = fit.layout, fit.layout.panels[index]
    survey.count, strongest = 0, 0.0
    survey.origin[0] = survey.origin[1] = survey.origin[2] = 0
    for ray in fit.rays[: fit.ray_count]:
        if ray.leader == panel.leader:
            fill_turns(ray.weights, index + 1, fit.turns)
            u, v, common, _ = tie(geometry, layout, ray, fit.turns, index, (0.0, 0.0), True)
            place, strength, turns = survey.count, _strength(geometry, fit, ray), fit.turns[index] - common
            survey.angles[0, place], survey.angles[1, place], survey.turns[place] = u, v, turns
            survey.stiffness[place] = 4 * math.pi**2 * strength / panel.members
            survey.savings[place], survey.count = twist_bits(panel, strength), place + 1
            if strength > strongest:
                strongest, survey.origin[0], survey.origin[1], survey.origin[2] = strength, u, v, turns
    for place in range(survey.count):
        survey.angles[0, place] -= survey.origin[0]
        survey.angles[1, place] -= survey.origin[1]
        survey.turns[place] -= survey.origin[2]


@inner
def _leverage(geometry: Geometry, fit: Fit, index: int, x: float, y: float) -> float:
    """How many times the variance of a phase it takes to foretell that phase at (x, y), from the panels before."""
    panel, count, sum_x, sum_y, xx, yy = fit.layout.panels[index], 0, 0.0, 0.0, 0.0, 0.0
    for other in fit.layout.panels[:index]:
        if other.leader == panel.leader:
            count, sum_x, sum_y, xx, yy = count + 1, sum_x + other.x, sum_y + other.y, xx + other.x**2, yy + other.y**2
    xx += panel.members * variance_of(geometry.cols) - sum_x**2 / count
    yy += panel.members * variance_of(geometry.rows) - sum_y**2 / count
    return (1 + 1 / count + (x - sum_x / count) ** 2 / xx + (y - sum_y / count) ** 2 / yy) / (1 + 1 / count)


@inner
def _search_axis(
    geometry: Geometry, fit: Fit, survey: Survey, index: int, axis: int, x: float, y: float
) -> tuple[float, float, float, float, float]:
    """The best (x, y) along one axis, the bits that rays save there, their phase, and the bits of this coordinate."""
    layout, steps = fit.layout, 1 << fit.layout.fineness
    for ray in range(survey.count):
        survey.errors[ray] = survey.turns[ray] - (x if axis else y) * survey.angles[1 - axis, ray]
    found, most = 0.0, -1.0
    reach = int(MAX_PITCH / _SEARCH_STEP) if (geometry.rows if axis else geometry.cols) > 1 else 0
    leverage = 1.0
    for step in range(-reach, reach + 1):
        place = step * _SEARCH_STEP
        if step % 4 == 0:
            leverage = _leverage(geometry, fit, index, x if axis else place, place if axis else y)
        saved = _saving(survey, axis, place, 0.0, leverage, _SEARCH_STEP)
        if saved > most:
            found, most = place, saved
    leverage, phase = _leverage(geometry, fit, index, x if axis else found, found if axis else y), 0.0
    for turn in range(_LINE_FITS if reach else 0):
        found, phase = _fit_line(survey, axis, found, phase, leverage, _SEARCH_STEP / 8**turn, True)
    found = min(max(round(found * steps) / steps, -MAX_PITCH), MAX_PITCH)

    best, likely = (x, y, -math.inf, 0.0, 0.0), likely_count(index)
    for choice in range(likely + 1):
        place = likely_place(layout, index, choice, axis == 1) / steps if choice < likely else found
        bits = 1 + math.log2(likely if choice < likely else 2 * MAX_PITCH * steps) if reach else 0.0
        leverage = _leverage(geometry, fit, index, x if axis else place, place if axis else y)
        phase = _fit_line(survey, axis, place, 0.0, leverage, _SEARCH_STEP, False)[1]
        saved = _saving(survey, axis, place, phase, leverage, 0.0)
        if saved - bits > best[2] - best[4]:
            best = (x if axis else place, place if axis else y, saved, phase, bits)
    return best


@inline
def _stiffness(survey: Survey, axis: int, ray: int, leverage: float, doubt: float) -> np.float32:
    """Slackened where the place is known only to within `doubt`."""
    slack = np.float32(doubt / 4) * survey.angles[axis, ray]
    return np.float32(survey.stiffness[ray] / (np.float32(2 * leverage) + survey.stiffness[ray] * slack * slack))


@inner
def _saving(survey: Survey, axis: int, place: float, phase: float, leverage: float, doubt: float) -> float:
    """Σ_ray what a twist would cost, less the finer angles and the misfit of a tie, where that is positive."""
    saved, widening = np.float32(0), np.float32(math.log2(leverage) / 2)
    for ray in range(survey.count):
        error = survey.errors[ray] - np.float32(phase) - np.float32(place) * survey.angles[axis, ray]
        error -= np.rint(error)
        misfit = _stiffness(survey, axis, ray, leverage, doubt) * error * error
        saved += max(survey.savings[ray] - widening - misfit, np.float32(0))
    return float(saved)


@inner
def _fit_line(
    survey: Survey, axis: int, place: float, phase: float, leverage: float, doubt: float, moves: bool
) -> tuple[float, float]:
    """Least squares for the phase, and for the place if it `moves`, over the rays that would be tied."""
    weights, sum_a, sum_e, aa, ae = 1e-9, 0.0, 0.0, 0.0, 0.0
    for ray in range(survey.count):
        angle = survey.angles[axis, ray]
        error = wrapped(survey.errors[ray] - phase - place * angle)
        if _stiffness(survey, axis, ray, leverage, doubt) * error**2 < survey.savings[ray]:
            weight = np.float64(survey.stiffness[ray])
            weights, sum_a, sum_e = weights + weight, sum_a + weight * angle, sum_e + weight * error
            aa, ae = aa + weight * angle**2, ae + weight * angle * error
    slope = (ae - sum_a * sum_e / weights) / (aa - sum_a**2 / weights + leverage) if moves else 0.0
    return place + slope, phase + (sum_e - slope * sum_a) / weights
