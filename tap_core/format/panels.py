"""The syntax of a link with several panels: their layout, and where each ray lies on them."""

from tap_core.format.coder import ONE, Coder, signed, uniform, weighted_bit
from tap_core.format.config import Config
from tap_core.format.contexts import ABSENT, COMMON_TURN
from tap_core.format.layout import (
    GAIN_OCTAVES,
    GAIN_STEPS,
    MAX_FINENESS,
    MAX_PITCH,
    PHASE_STEPS,
    Layout,
    complete,
    has_twist,
    twist_points,
)
from tap_core.format.places import REMEMBERED_RAYS, delay_at, delay_index
from tap_core.format.scene import Scene, group_level
from tap_core.simd.jit import inline, inner

_TOGETHER, _APART, _LISTED = range(3)
_USUAL_FINENESS = 3
_GAINS_CHANCE, _TURNS_CHANCE = ONE // 4, ONE // 16
_RECENT_RAYS, _RECENT_VOTES = 3, 3


@inner
def code_layout(coder: Coder, config: Config, layout: Layout) -> None:
    layout.count = config.panels
    panels = layout.panels[: layout.count]
    _code_groups(coder, layout)
    has_gains = False
    for panel in panels:
        has_gains = has_gains or panel.gain != 0
    layout.placed = layout.groups < layout.count and weighted_bit(coder, layout.placed != 0, ONE // 2)
    has_gains = layout.groups < layout.count and weighted_bit(coder, has_gains, _GAINS_CHANCE)
    fineness = 0
    if layout.placed or has_gains:
        fineness = uniform(coder, min(layout.fineness, _USUAL_FINENESS), _USUAL_FINENESS + 1)
    if fineness == _USUAL_FINENESS:
        fineness += uniform(coder, layout.fineness - fineness, MAX_FINENESS + 1 - fineness)
    layout.fineness, phases = fineness, PHASE_STEPS << fineness
    for index in range(layout.count):
        panel = panels[index]
        follows = panel.leader != index
        panel.gain = (
            _either_way(coder, panel.gain, GAIN_OCTAVES * GAIN_STEPS << fineness) if follows and has_gains else 0
        )
        placed = follows and layout.placed != 0
        panel.across = _code_place(coder, layout, index, False) if placed and config.cols > 1 else 0
        panel.up = _code_place(coder, layout, index, True) if placed and config.rows > 1 else 0
        panel.phase = delay_at(uniform(coder, delay_index(panel.phase, phases), phases), phases) if placed else 0
        panel.turn = 0
    complete(config, layout)


@inner
def _code_groups(coder: Coder, layout: Layout) -> None:
    """Each panel leads a group, or joins an earlier panel's."""
    case = _TOGETHER if layout.groups == 1 else _APART if layout.groups == layout.count else _LISTED
    case = uniform(coder, case, min(layout.count, _LISTED + 1))
    layout.groups = 0
    for index in range(layout.count):
        panel = layout.panels[index]
        joins = uniform(coder, panel.leader, index + 1) if case == _LISTED else index if case == _APART else 0
        panel.leader = index if joins == index else layout.panels[joins].leader
        layout.groups += joins == index


@inline
def _either_way(coder: Coder, value: int, most: int) -> int:
    return uniform(coder, value + most, 2 * most + 1) - most


@inline
def _place_of(layout: Layout, index: int, vertical: bool) -> int:
    return int(layout.panels[index].up if vertical else layout.panels[index].across)


@inline
def likely_count(index: int) -> int:
    return index + (index > 1)


@inner
def likely_place(layout: Layout, index: int, choice: int, vertical: bool) -> int:
    """Panels stand on a grid: along one axis, where an earlier one does, or a pitch beyond the farthest."""
    if choice < index:
        return _place_of(layout, choice, vertical)
    pitch = farthest = 0
    for other in range(index):
        if layout.panels[other].leader == layout.panels[index].leader:
            place = _place_of(layout, other, vertical)
            pitch, farthest = pitch if pitch else place, place if abs(place) > abs(farthest) else farthest
    return farthest + pitch


@inner
def _code_place(coder: Coder, layout: Layout, index: int, vertical: bool) -> int:
    place, choice, likely = _place_of(layout, index, vertical), 0, likely_count(index)
    while choice < likely and likely_place(layout, index, choice, vertical) != place:
        choice += 1
    if weighted_bit(coder, choice < likely, ONE // 2):
        return likely_place(layout, index, uniform(coder, choice, likely), vertical)
    return _either_way(coder, place, MAX_PITCH << layout.fineness)


@inner
def code_ray_panels(coder: Coder, scene: Scene, index: int, level: int) -> None:
    """Ray `index`'s group, whether it is tied, and if not its twists. The rays before it say what is likely."""
    layout, ray, first = scene.layout, scene.rays[index], max(index - REMEMBERED_RAYS, 0)
    votes_left = 2 * layout.groups + index - first + _RECENT_VOTES * min(index, _RECENT_RAYS)
    for leader in range(layout.count):
        if layout.panels[leader].leader != leader:
            continue
        votes, rays, tied = 2, 0, 0
        for earlier in range(first, index):
            if scene.rays[earlier].leader == leader:
                votes += 1 + _RECENT_VOTES * (earlier >= index - _RECENT_RAYS)
                rays, tied = rays + 1, tied + scene.rays[earlier].tied
        if votes == votes_left or weighted_bit(coder, ray.leader == leader, votes * ONE // votes_left):
            chance = (2 * tied + 3) * ONE // (2 * rays + 4)
            may_tie = layout.placed != 0 and layout.panels[leader].members > 1
            ray.leader, ray.tied = leader, may_tie and weighted_bit(coder, ray.tied != 0, chance)
            break
        votes_left -= votes
    points = twist_points(layout.panels[ray.leader], level)
    for panel in range(layout.count):
        twist = 0
        if has_twist(layout, ray.leader, ray.tied, panel):
            twist = delay_at(uniform(coder, delay_index(int(ray.twists[panel]), points), points), points)
        ray.twists[panel] = twist


@inner
def code_panel_turns(coder: Coder, scene: Scene) -> None:
    """Groups have oscillators of their own, and their turns are always sent. Panels side by side seldom turn apart."""
    layout, turned = scene.layout, False
    for panel in layout.panels[: layout.count]:
        turned = turned or panel.turn != 0
    turned = layout.groups > 1 or weighted_bit(coder, turned, _TURNS_CHANCE)
    for panel in layout.panels[: layout.count]:
        sent = turned and group_level(scene, panel.leader) > 0
        panel.turn = signed(coder, panel.turn, (COMMON_TURN + 5, 0), ABSENT, ABSENT) if sent else 0
