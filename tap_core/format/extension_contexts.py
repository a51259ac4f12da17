"""The rows of weights that an extension is coded with. They take the place of the scene's, once that has been read."""

from functools import partial

from tap_core.format.contexts import add_rows

ROW_COUNTS: dict[str, int] = {"ABSENT": 1}
_rows = partial(add_rows, ROW_COUNTS)

PARTS = _rows("PARTS", 4)
SEAMS = _rows("SEAMS", 2)
SKEW = _rows("SKEW", 4)

PRECISION = _rows("PRECISION", 2)
SHIFT = _rows("SHIFT", 3)
JUMP_MODE = _rows("JUMP_MODE", 20)
JUMP_SIZE = _rows("JUMP_SIZE", 8)
JUMP_BY_MEAN = _rows("JUMP_BY_MEAN", 8)

HEAD = _rows("HEAD", 8)
SIDE = _rows("SIDE", 2)
GAP_BY_LAST = _rows("GAP_BY_LAST", 8)
GAP_BY_MEAN = _rows("GAP_BY_MEAN", 8)
GAP_BY_LATTICE = _rows("GAP_BY_LATTICE", 4)

VALUE_BY_SIZE = _rows("VALUE_BY_SIZE", 32)
VALUE_BY_PLACE = _rows("VALUE_BY_PLACE", 72)
VALUE_BY_TWIN = _rows("VALUE_BY_TWIN", 21)

ROWS = sum(ROW_COUNTS.values())
