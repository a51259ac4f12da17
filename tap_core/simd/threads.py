"""Sharing work among threads."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import lru_cache
from typing import TypeVar

import numba

from tap_core.errors import whole_number

Job = TypeVar("Job")


def worker_count(workers: int | None) -> int:
    """By default, the cores that this process may use."""
    if workers is None:
        return int(numba.config.NUMBA_DEFAULT_NUM_THREADS)  # type: ignore[attr-defined]
    return whole_number("workers", workers, 1, 1024)


def share(work: Callable[[Iterator[Job]], None], jobs: Iterator[Job], workers: int) -> None:
    """Run `work(jobs)` here and on `workers` − 1 more threads, so that each takes the next job when it is free.

    `jobs` must be a built-in iterator: threads cannot share a generator.
    """

    def work_or_cancel() -> None:
        try:
            work(jobs)
        except BaseException:
            deque(jobs, maxlen=0)  # After an error or an interrupt, leave nothing for the others.
            raise

    helpers = [_pool(os.getpid(), workers - 1).submit(work_or_cancel) for _ in range(workers - 1)]
    try:
        work_or_cancel()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()


@lru_cache(maxsize=4)
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """Threads are kept, because each fits out scratch memory on its first job. A forked process gets its own."""
    return ThreadPoolExecutor(threads, "tap")
