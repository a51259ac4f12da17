"""A key in several reports, for budgets that no single ray fits. Each piece has one byte that tells its place."""

from tap_core.format.scene import PIECE
from tap_core.format.syntax import OPENINGS

FIRST, MIDDLE, LAST = (byte for byte, opening in enumerate(OPENINGS) if opening.kind == PIECE)
MOST_PIECES = 16


def room_in_pieces(count: int, max_bits: int) -> int:
    """The bits of a key that this many reports can carry."""
    return 8 * count * (max_bits // 8 - 1)


def split_key(key: bytes, max_bits: int) -> list[bytes]:
    """Two pieces or more."""
    size = min(max_bits // 8 - 1, len(key) - 1)
    first, *middle, last = (key[start : start + size] for start in range(0, len(key), size))
    return [bytes([FIRST]) + first, *(bytes([MIDDLE]) + piece for piece in middle), bytes([LAST]) + last]
