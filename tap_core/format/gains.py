"""The syntax of a new ray's gains: a magnitude and a phase for each slot."""

from tap_core.errors import TapError
from tap_core.format.coder import Coder, Context, class_of, decide, number, uniform
from tap_core.format.contexts import (
    LEAD_BY_LAST,
    LEAD_BY_MEAN,
    LEAD_BY_PLACE,
    PHASE_BY_HABIT,
    PHASE_BY_SIZE,
    PHASE_BY_SLOT,
    SLOT_BY_PATTERN,
    SLOT_BY_SHARE,
    SLOT_BY_SIZE,
)
from tap_core.format.dialect import phase_points
from tap_core.format.scene import MAX_SLOTS, UPDATE
from tap_core.simd.jit import Record, inline, inner
from tap_core.simd.records import layout

MAX_MAGNITUDE = (1 << 20) - 1

HABITS = layout(
    share=("i8", MAX_SLOTS),  # sums of each slot's part of a ray's magnitudes, in 256ths
    offset=("i8", MAX_SLOTS),  # where each slot's phase last lay from its reference
    offset_size=("i8", MAX_SLOTS),
    aligned=("i8", MAX_SLOTS),  # how often it lay there again, or opposite, in 256ths
    surprise="i8",  # how far magnitudes lay from their pattern, in 16ths of a class
    last_lead="i8",
    tap_lead="i8",
    mean_lead="i8",  # in 16ths of a class
    rays="i8",
)
"""What a report's earlier rays have shown. Contexts come from here."""

_CENTRE = 8
_TURN = 1 << 16
_PHASE_HALVINGS = 4


@inner
def forget(habits: Record) -> None:
    for slot in range(MAX_SLOTS):
        habits.share[slot], habits.offset[slot], habits.offset_size[slot], habits.aligned[slot] = 64, 0, 0, 128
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
def _role(slot: int, pols: int) -> int:
    """0 for stream 0's other polarisation, 1 for another stream's first, 2 for its second."""
    return 0 if slot < pols else 1 + slot % pols


@inner
def code_magnitudes(coder: Coder, habits: Record, scene: Record, pols: int, ray: Record, rank: int, taps: int) -> None:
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
        (LEAD_BY_PLACE + 12 * case + 2 * size + (scene.slots > 1), 0),
    )
    habits.last_lead = class_of(magnitude[0])
    habits.tap_lead = habits.last_lead if rank == 0 else habits.tap_lead
    habits.rays += 1
    habits.mean_lead += (16 * habits.last_lead - habits.mean_lead) // min(habits.rays, 6)

    so_far, shares = int(magnitude[0]), habits.share[0]
    for slot in range(1, scene.slots):
        role, trust = _role(slot, pols), min(habits.surprise // 7, 3)
        by_share = class_of((2 * so_far * habits.share[slot] + shares) // (2 * shares))
        # A ray's gains are often near an outer product of a stream's part and a polarisation's.
        product = (2 * magnitude[1] + 1) * int(magnitude[slot - 1]) // (2 * magnitude[0] + 1)
        by_pattern = class_of(product if role == 2 else magnitude[0])
        magnitude[slot] = code_magnitude(
            coder,
            magnitude[slot],
            around(SLOT_BY_SHARE + 4 * role + trust, by_share),
            around(SLOT_BY_PATTERN + 4 * role + trust, by_pattern),
            (SLOT_BY_SIZE + 8 * role + min(class_of(so_far), 7), 0),
        )
        miss = abs(class_of(magnitude[slot]) - (by_pattern if role == 2 else by_share))
        habits.surprise += (16 * min(miss, 4) - habits.surprise) >> 3
        so_far, shares = so_far + magnitude[slot], shares + habits.share[slot]
    for slot in range(scene.slots if scene.slots > 1 else 0):
        habits.share[slot] += 256 * magnitude[slot] // (so_far + 2)


@inner
def code_phases(coder: Coder, habits: Record, slots: int, pols: int, ray: Record, anchored: bool) -> None:
    """If `anchored`, the first phase is 0 and takes no bits."""
    magnitude, first = ray.magnitude, -1
    for slot in range(slots):
        points = phase_points(magnitude[slot])
        if magnitude[slot] and first == 0:
            _code_related_phase(coder, habits, ray, slot, _role(slot, pols))
        elif magnitude[slot] and (first > 0 or not anchored):
            ray.phase[slot] = uniform(coder, ray.phase[slot], points)
        else:
            ray.phase[slot] = 0
        first = slot if first < 0 and magnitude[slot] else first


@inline
def _angle(ray: Record, slot: int) -> int:
    return int(ray.phase[slot] * _TURN // phase_points(ray.magnitude[slot]))


@inner
def _code_related_phase(coder: Coder, habits: Record, ray: Record, slot: int, role: int) -> None:
    """Linear polarisations keep a slot's phase at a fixed offset from slot 0's, or opposite it."""
    magnitude = ray.magnitude
    points, size = phase_points(magnitude[slot]), min(magnitude[slot], magnitude[0])
    product = role == 2 and magnitude[1] > 0 and magnitude[slot - 1] > 0
    reference = _angle(ray, 1) + _angle(ray, slot - 1) - _angle(ray, 0) if product else _angle(ray, 0)
    expected = ((reference + (0 if product else habits.offset[slot])) % _TURN * points + _TURN // 2) >> 16
    half = points // 2
    away = (ray.phase[slot] - expected + half // 2) % points
    side = away % half - half // 2
    rank = 2 * side if side >= 0 else -2 * side - 1

    by_habit = (PHASE_BY_HABIT + 8 * (2 if product else min(role, 1)) + min(habits.aligned[slot] >> 5, 7), 0)
    by_size, by_slot = (PHASE_BY_SIZE + min(class_of(magnitude[slot]), 7), 0), (PHASE_BY_SLOT + slot, 0)
    opposite = decide(coder, away >= half, 0, by_habit, by_size, by_slot)
    floor, ceiling, halvings = 0, half, 0
    while ceiling > 1 and halvings < _PHASE_HALVINGS and floor == 0:
        middle = ceiling // 2
        if decide(coder, rank < middle, 1 + halvings + _PHASE_HALVINGS * (size > 3), by_habit, by_size, by_slot):
            ceiling, halvings = middle, halvings + 1
        else:
            floor = middle
    rank = floor + uniform(coder, rank - floor, ceiling - floor)
    side = -(rank + 1) // 2 if rank & 1 else rank // 2
    ray.phase[slot] = (expected + side + half * opposite) % points

    habits.aligned[slot] += ((256 if halvings >= 2 or ceiling == 1 else 0) - habits.aligned[slot]) >> 2
    if not product and size > habits.offset_size[slot]:
        habits.offset[slot], habits.offset_size[slot] = _angle(ray, slot) - reference, size
