"""Keeping BLAS to one thread while every core has work. Its idle threads spin, and its rounding follows their count."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_lock, _limit, _holders = threading.Lock(), ExitStack(), set[object]()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The setting is the whole process's, so the last thread to leave restores it."""
    holder = object()
    try:
        with _lock:
            if not _holders:
                _limit.enter_context(_libraries().limit(limits=1))
            _holders.add(holder)
        yield
    finally:
        with _lock:
            _holders.discard(holder)
            if not _holders:
                _limit.close()


@cache
def _libraries() -> Any:
    return ThreadpoolController().select(user_api="blas")
