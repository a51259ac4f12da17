"""Ctrl-C as callers expect it."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def plain_interrupts() -> Iterator[None]:
    """One that comes during a kernel that returns arrays is raised by Numba as the cause of a `SystemError`."""
    try:
        yield
    except SystemError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        if isinstance(cause, Exception):
            raise
        raise cause from None
