"""Keeping the memory of large arrays and messages for the next ones."""

from functools import cache

import numpy as np

_LARGEST_KEPT_BYTES = 31 * 2**20


@cache
def keep_large_blocks() -> None:
    """glibc hands a large block back to the system when it is freed, and the next one pays to fault its pages in.

    Once it has freed a block, it keeps smaller ones, and twice that much in all: see M_MMAP_THRESHOLD in mallopt(3).
    So free one of nearly the largest size that counts. It is never touched, and other allocators are unmoved.
    """
    np.empty(_LARGEST_KEPT_BYTES, np.uint8)
