"""The syntax of an update's changes to the taps and rays that tracking remembers."""

from tap_core.errors import TapError
from tap_core.format.coder import Coder, class_of, decide, signed, uniform
from tap_core.format.config import Config
from tap_core.format.contexts import (
    ABSENT,
    CHANGE_BRANCH,
    CHANGE_BY_HABIT,
    CHANGE_BY_LEVEL,
    CHANGE_BY_PAST,
    CHANGE_SIZE,
    CHANGE_SO_FAR,
    COMMON_SHIFT,
    COMMON_TURN,
    KEEP_BY_AGE,
    KEEP_BY_LEVEL,
    NUDGE_BY_HABIT,
    NUDGE_BY_LEVEL,
    NUDGE_OF_DOPPLER,
    STEP_CHANGE,
    TURN_BY_HABIT,
    TURN_BY_LEVEL,
    TURN_BY_PAST,
)
from tap_core.format.gains import code_magnitude
from tap_core.format.lattices import phase_points
from tap_core.format.layout import has_twist
from tap_core.format.motion import code_elapsed
from tap_core.format.panels import code_panel_turns
from tap_core.format.scene import Ray, Scene, weight_of
from tap_core.simd.jit import inline, inner

MAX_STEP = 160


@inner
def code_changes(coder: Coder, config: Config, scene: Scene) -> None:
    scene.step_change = signed(coder, scene.step_change, (STEP_CHANGE + (scene.age > 1), 0), ABSENT, ABSENT)
    step = scene.step + scene.step_change
    if abs(step) > MAX_STEP:
        raise TapError("the report holds an impossible step: it is altered, or from another link")
    scene.shift = signed(coder, scene.shift, (COMMON_SHIFT + _history(scene, scene.last_shift), 0), ABSENT, ABSENT)
    scene.turn = signed(coder, scene.turn, (COMMON_TURN + _history(scene, scene.last_turn), 0), ABSENT, ABSENT)
    if scene.horizon:
        code_elapsed(coder, scene)
    if config.panels > 1 and scene.old_taps:
        code_panel_turns(coder, scene)

    # Habits are running means, in 256ths, of how busy the rays before this one were.
    turning, nudging, changing = 64, 32, 64
    for tap in scene.taps[: scene.old_taps]:
        by_level = (NUDGE_BY_LEVEL + _size(tap.level - step), 0)
        tap.nudge = signed(coder, tap.nudge, by_level, (NUDGE_BY_HABIT + _habit(nudging), 0), ABSENT)
        nudging += (256 * (tap.nudge != 0) - nudging) >> 3
    for ray in scene.rays[: scene.old_rays]:
        size, age = _size(ray.level - step), min(ray.age - 1, 3)
        ray.keep = decide(coder, ray.keep != 0, 0, (KEEP_BY_LEVEL + size, 0), (KEEP_BY_AGE + age, 0), ABSENT)
        if not ray.keep:
            continue
        ray.turn = signed(
            coder,
            ray.turn,
            (TURN_BY_LEVEL + 2 * size + (age > 0), 0),
            (TURN_BY_PAST + 4 * age + ray.last_turn, 0),
            (TURN_BY_HABIT + _habit(turning), 0),
        )
        by_level, by_habit = (NUDGE_BY_LEVEL + 8 + size, 0), (NUDGE_BY_HABIT + _habit(nudging), 0)
        ray.nudge_u = signed(coder, ray.nudge_u, by_level, by_habit, ABSENT) if config.cols > 1 else 0
        ray.nudge_v = signed(coder, ray.nudge_v, by_level, by_habit, ABSENT) if config.rows > 1 else 0
        if scene.horizon:
            ray.nudge_doppler = signed(coder, ray.nudge_doppler, (NUDGE_OF_DOPPLER + size, 0), by_habit, ABSENT)
        for panel in range(scene.layout.count):
            sent = has_twist(scene.layout, ray.leader, ray.tied, panel)
            ray.twist_nudges[panel] = signed(coder, ray.twist_nudges[panel], by_level, by_habit, ABSENT) if sent else 0
        changed = decide(
            coder,
            weight_of(ray, scene.branches) > 0,
            min(abs(ray.turn), 3),
            (CHANGE_BY_LEVEL + 2 * size + (scene.branches > 1), 0),
            (CHANGE_BY_PAST + 4 * age + ray.last_change, 0),
            (CHANGE_BY_HABIT + _habit(changing), 0),
        )
        _code_change(coder, scene.branches, ray, size, changed)
        turning += (128 * min(abs(ray.turn), 2) - turning) >> 3
        nudging += (256 * (ray.nudge_u != 0 or ray.nudge_v != 0) - nudging) >> 3
        changing += (256 * changed - changing) >> 3


@inner
def _code_change(coder: Coder, branches: int, ray: Ray, size: int, changed: bool) -> None:
    """What is added to the ray's gains. Some branch is not zero, so the last one may be known not to be."""
    so_far = 0
    for branch in range(branches):
        magnitude = phase = 0
        if changed:
            least = int(so_far == 0 and branch == branches - 1)
            mean = 0 if so_far == 0 else 1 + min(class_of(2 * so_far // branch), 7)
            magnitude = least + code_magnitude(
                coder,
                ray.magnitude[branch] - least,
                (CHANGE_BRANCH + branch, -8 * least),
                (CHANGE_SO_FAR + 2 * mean + least, 0),
                (CHANGE_SIZE + size, -8 * least),
            )
            phase = uniform(coder, ray.phase[branch], phase_points(magnitude))
        ray.magnitude[branch], ray.phase[branch] = magnitude, phase
        so_far += magnitude


@inline
def _history(scene: Scene, last: int) -> int:
    return 5 if scene.age == 1 else min((class_of(last) + 1) // 2, 4)


@inline
def _size(level: int) -> int:
    return min(max(level, 0) // 5, 7)


@inline
def _habit(mean: int) -> int:
    return min(mean >> 5, 7)
