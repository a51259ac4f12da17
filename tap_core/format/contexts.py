"""The rows of the table of weights. Each name is the first of as many rows as its context has cases."""

from functools import partial

COLUMNS = 16
MAX_ANGLE_BINS = 512
ABSENT = (0, 1 << 10)
"""Stands in where a symbol has fewer than three contexts."""

ROW_COUNTS: dict[str, int] = {"ABSENT": 1}


def add_rows(row_counts: dict[str, int], name: str, count: int) -> int:
    """Gives the first of the rows that it adds to this table."""
    first = sum(row_counts.values())
    row_counts[name] = count
    return first


_rows = partial(add_rows, ROW_COUNTS)
FLAGS = _rows("FLAGS", 1)
ROTATE = _rows("ROTATE", 3)
TAP_COUNT = _rows("TAP_COUNT", 2)
MORE_BY_COUNT = _rows("MORE_BY_COUNT", 2)
MORE_BY_LEVEL = _rows("MORE_BY_LEVEL", 8)
MORE_BY_HABIT = _rows("MORE_BY_HABIT", 8)

GAP_BY_GAP = _rows("GAP_BY_GAP", 14)
GAP_BY_LEVEL = _rows("GAP_BY_LEVEL", 8)
GAP_BY_PLACE = _rows("GAP_BY_PLACE", 16)

LEAD_BY_LAST = _rows("LEAD_BY_LAST", 24)
LEAD_BY_MEAN = _rows("LEAD_BY_MEAN", 6)
LEAD_BY_PLACE = _rows("LEAD_BY_PLACE", 36)
BRANCH_BY_SHARE = _rows("BRANCH_BY_SHARE", 12)
BRANCH_BY_PATTERN = _rows("BRANCH_BY_PATTERN", 12)
BRANCH_BY_SIZE = _rows("BRANCH_BY_SIZE", 24)
PHASE_BY_HABIT = _rows("PHASE_BY_HABIT", 24)
PHASE_BY_SIZE = _rows("PHASE_BY_SIZE", 8)
PHASE_BY_BRANCH = _rows("PHASE_BY_BRANCH", 16)

STEP_CHANGE = _rows("STEP_CHANGE", 2)
COMMON_SHIFT = _rows("COMMON_SHIFT", 6)
COMMON_TURN = _rows("COMMON_TURN", 6)
KEEP_BY_LEVEL = _rows("KEEP_BY_LEVEL", 8)
KEEP_BY_AGE = _rows("KEEP_BY_AGE", 4)
TURN_BY_LEVEL = _rows("TURN_BY_LEVEL", 16)
TURN_BY_PAST = _rows("TURN_BY_PAST", 16)
TURN_BY_HABIT = _rows("TURN_BY_HABIT", 8)
NUDGE_BY_LEVEL = _rows("NUDGE_BY_LEVEL", 16)
NUDGE_BY_HABIT = _rows("NUDGE_BY_HABIT", 8)
CHANGE_BY_LEVEL = _rows("CHANGE_BY_LEVEL", 16)
CHANGE_BY_PAST = _rows("CHANGE_BY_PAST", 16)
CHANGE_BY_HABIT = _rows("CHANGE_BY_HABIT", 8)
CHANGE_BRANCH = _rows("CHANGE_BRANCH", 16)
CHANGE_SO_FAR = _rows("CHANGE_SO_FAR", 18)
CHANGE_SIZE = _rows("CHANGE_SIZE", 8)

HAS_SINR = _rows("HAS_SINR", 1)
HORIZON = _rows("HORIZON", 1)
ELAPSED = _rows("ELAPSED", 2)
NUDGE_OF_DOPPLER = _rows("NUDGE_OF_DOPPLER", 8)

REMAINDER_HEAD = _rows("REMAINDER_HEAD", 3)
BEAM_BY_NEIGHBOURS = _rows("BEAM_BY_NEIGHBOURS", 8)
BEAM_BY_EARLIER = _rows("BEAM_BY_EARLIER", 8)
BEAM_BY_MEAN = _rows("BEAM_BY_MEAN", 8)

ROWS = sum(ROW_COUNTS.values())
