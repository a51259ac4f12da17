"""The syntax of a new ray's gains: a magnitude and a phase for each branch."""

from tap_core.arrays import Ints
from tap_core.errors import TapError
from tap_core.format.coder import Coder, Context, class_of, decide, number, uniform
from tap_core.format.contexts import (
    BRANCH_BY_PATTERN,
    BRANCH_BY_SHARE,
    BRANCH_BY_SIZE,
    LEAD_BY_LAST,
    LEAD_BY_MEAN,
    LEAD_BY_PLACE,
    PHASE_BY_BRANCH,
    PHASE_BY_HABIT,
    PHASE_BY_SIZE,
)
from tap_core.format.lattices import phase_points
from tap_core.format.scene import MAX_BRANCHES, UPDATE, Ray, Scene
from tap_core.simd.jit import inline, inner
from tap_core.simd.records import Record, array

MAX_MAGNITUDE = (1 << 20) - 1


class Habits(Record):
    """What a report's earlier rays have shown. Contexts come from here."""

    share: Ints = array(int, MAX_BRANCHES)  # sums of each branch's part of a ray's magnitudes, in 256ths
    offset: Ints = array(int, MAX_BRANCHES)  # where each branch's phase last lay from its reference
    offset_size: Ints = array(int, MAX_BRANCHES)
    aligned: Ints = array(int, MAX_BRANCHES)  # how often it lay there again, or opposite, in 256ths
    surprise: int  # how far magnitudes lay from their pattern, in 16ths of a class
    last_lead: int
    tap_lead: int
    mean_lead: int  # in 16ths of a class
    rays: int


_CENTRE = 8
_TURN = 1 << 16
_PHASE_HALVINGS = 4


@inner
def forget(habits: Habits) -> None:
    for branch in range(MAX_BRANCHES):
        habits.share[branch], habits.offset[branch], habits.offset_size[branch], habits.aligned[branch] = 64, 0, 0, 128
    habits.surprise, habits.last_lead, habits.tap_lead, habits.mean_lead, habits.rays = 20, 0, 0, 0, 0


@inline
def around(row: int, size_class: int) -> Context:
    """A context whose columns are classes relative to an expected one."""
    return row, size_class - _CENTRE


@inner
def code_magnitude(coder: Coder, value: int, a: Context, b: Context, c: Context) -> int:
    magnitude = number(coder, value, a, b, c)
    if magnitude > MAX_MAGNITUDE:
        raise TapError("the report holds an impossible gain: it is altered, or from another link")
    return magnitude


@inline
def _role(branch: int, pols: int) -> int:
    """0 for stream 0's other polarisation, 1 for another stream's first, 2 for its second."""
    return 0 if branch < pols else 1 + branch % pols


@inner
def code_magnitudes(coder: Coder, habits: Habits, scene: Scene, pols: int, ray: Ray, rank: int, taps: int) -> None:
    """`rank` is the ray's place among the new rays of its tap, and `taps` how many new taps there are."""
    magnitude = ray.magnitude
    case = 0 if habits.rays == 0 else 1 if rank == 0 else 2
    last = habits.tap_lead if rank == 0 else habits.last_lead
    size = 5 if scene.kind == UPDATE else min(class_of(taps) // 2, 4)
    magnitude[0] = code_magnitude(
        coder,
        magnitude[0],
        around(LEAD_BY_LAST + 8 * case + min(last, 7), last),
        around(LEAD_BY_MEAN + 2 * case + (habits.rays > 3), (habits.mean_lead + 8) >> 4),
        (LEAD_BY_PLACE + 12 * case + 2 * size + (scene.branches > 1), 0),
    )
    habits.last_lead = class_of(magnitude[0])
    habits.tap_lead = habits.last_lead if rank == 0 else habits.tap_lead
    habits.rays += 1
    habits.mean_lead += (16 * habits.last_lead - habits.mean_lead) // min(habits.rays, 6)

    so_far, shares = int(magnitude[0]), habits.share[0]
    for branch in range(1, scene.branches):
        role, trust = _role(branch, pols), min(habits.surprise // 7, 3)
        by_share = class_of((2 * so_far * habits.share[branch] + shares) // (2 * shares))
        # A ray's gains are often near an outer product of a stream's part and a polarisation's.
        product = (2 * magnitude[1] + 1) * int(magnitude[branch - 1]) // (2 * magnitude[0] + 1)
        by_pattern = class_of(product if role == 2 else magnitude[0])
        magnitude[branch] = code_magnitude(
            coder,
            magnitude[branch],
            around(BRANCH_BY_SHARE + 4 * role + trust, by_share),
            around(BRANCH_BY_PATTERN + 4 * role + trust, by_pattern),
            (BRANCH_BY_SIZE + 8 * role + min(class_of(so_far), 7), 0),
        )
        miss = abs(class_of(magnitude[branch]) - (by_pattern if role == 2 else by_share))
        habits.surprise += (16 * min(miss, 4) - habits.surprise) >> 3
        so_far, shares = so_far + magnitude[branch], shares + habits.share[branch]
    for branch in range(scene.branches if scene.branches > 1 else 0):
        habits.share[branch] += 256 * magnitude[branch] // (so_far + 2)


@inner
def code_phases(coder: Coder, habits: Habits, branches: int, pols: int, ray: Ray, anchored: bool) -> None:
    """If `anchored`, the first phase is 0 and takes no bits."""
    magnitude, first = ray.magnitude, -1
    for branch in range(branches):
        points = phase_points(magnitude[branch])
        if magnitude[branch] and first == 0:
            _code_related_phase(coder, habits, ray, branch, _role(branch, pols))
        elif magnitude[branch] and (first > 0 or not anchored):
            ray.phase[branch] = uniform(coder, ray.phase[branch], points)
        else:
            ray.phase[branch] = 0
        first = branch if first < 0 and magnitude[branch] else first


@inline
def _angle(ray: Ray, branch: int) -> int:
    return int(ray.phase[branch] * _TURN // phase_points(ray.magnitude[branch]))


@inner
def _code_related_phase(coder: Coder, habits: Habits, ray: Ray, branch: int, role: int) -> None:
    """Linear polarisations keep a branch's phase at a fixed offset from branch 0's, or opposite it."""
    magnitude = ray.magnitude
    points, size = phase_points(magnitude[branch]), min(magnitude[branch], magnitude[0])
    product = role == 2 and magnitude[1] > 0 and magnitude[branch - 1] > 0
    reference = _angle(ray, 1) + _angle(ray, branch - 1) - _angle(ray, 0) if product else _angle(ray, 0)
    expected = ((reference + (0 if product else habits.offset[branch])) % _TURN * points + _TURN // 2) >> 16
    half = points // 2
    away = (ray.phase[branch] - expected + half // 2) % points
    side = away % half - half // 2
    rank = 2 * side if side >= 0 else -2 * side - 1

    by_habit = (PHASE_BY_HABIT + 8 * (2 if product else min(role, 1)) + min(habits.aligned[branch] >> 5, 7), 0)
    by_size, by_branch = (PHASE_BY_SIZE + min(class_of(magnitude[branch]), 7), 0), (PHASE_BY_BRANCH + branch, 0)
    opposite = decide(coder, away >= half, 0, by_habit, by_size, by_branch)
    floor, ceiling, halvings = 0, half, 0
    while ceiling > 1 and halvings < _PHASE_HALVINGS and floor == 0:
        middle = ceiling // 2
        if decide(coder, rank < middle, 1 + halvings + _PHASE_HALVINGS * (size > 3), by_habit, by_size, by_branch):
            ceiling, halvings = middle, halvings + 1
        else:
            floor = middle
    rank = floor + uniform(coder, rank - floor, ceiling - floor)
    side = -(rank + 1) // 2 if rank & 1 else rank // 2
    ray.phase[branch] = (expected + side + half * opposite) % points

    habits.aligned[branch] += ((256 if halvings >= 2 or ceiling == 1 else 0) - habits.aligned[branch]) >> 2
    if not product and size > habits.offset_size[branch]:
        habits.offset[branch], habits.offset_size[branch] = _angle(ray, branch) - reference, size
