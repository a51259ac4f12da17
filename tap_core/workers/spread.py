"""Many independent steps on every core.

Threads would queue for the GIL, so worker processes take the steps when there are any. Workers only save time: the
caller takes steps too, and takes again any that a worker fails at or is late with. So no result depends on them.
"""

import itertools
import multiprocessing
import operator
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from numpy.typing import NDArray

from tap_core.simd.threads import share, worker_count
from tap_core.workers.allocator import keep_large_blocks
from tap_core.workers.blas import one_blas_thread
from tap_core.workers.crew import CREW
from tap_core.workers.interrupts import plain_interrupts
from tap_core.workers.line import IN_FLIGHT, ROOM_BYTES, Parcel
from tap_core.workers.process import Chunk, Step

_MOST_PROCESSES_BY_DEFAULT = 8
"""Each takes memory, and a container may see far more cores than it has memory for."""
_CHUNK_BYTES, _CHUNKS_A_PART = 2**22, 4
_LARGE_STEP_BYTES, _COPYING_S_A_BYTE = 1_500_000, 2e-9
"""Where threads and processes gained alike, on two cores of an AMD EPYC (Zen 3)."""
_PATIENCE_STEPS, _PATIENCE_SHARE = 4, 0.1
"""At the end, the caller waits for this many steps' time, and this share of the time so far."""


class Task(NamedTuple):
    """`keep(place, *step(*parcel(place)))` for each place, in any order and on any thread."""

    places: int
    parcel: Callable[[int], Parcel]
    step: Step
    """It is pickled, and has no effect but on its own arguments."""
    keep: Callable[[int, NDArray[Any], Any], None]
    """It must copy the array."""
    step_bytes: int
    """The most that the arrays into and out of one step take."""

    def is_worth_moving(self, step_s: float) -> bool:
        """A step that takes its time only because its arrays are large is slow to copy, and seldom holds the GIL."""
        return self.step_bytes < _LARGE_STEP_BYTES or step_s > _COPYING_S_A_BYTE * self.step_bytes


def spread(task: Task, workers: int | None) -> None:
    """`workers` counts the caller. By default there is one for each core."""
    if not task.places:
        return
    can_move = task.step_bytes <= ROOM_BYTES and CREW.can_start
    others = min(_process_count(workers), task.places) - 1 if can_move else 0
    threads = min(worker_count(workers), task.places)
    keep_large_blocks()
    with plain_interrupts(), one_blas_thread():
        if others < 1 or not CREW.lock.acquire(blocking=False):
            _on_threads(task, threads)
            return
        try:
            _collect(task)
            is_ready = task.is_worth_moving(0) and CREW.ready(others)
            left = range(task.places) if is_ready else _on_threads(task, threads, others)
            _on_workers(task, left, others)
        except BaseException:
            CREW.dismiss()  # An interrupt may have cut a message short.
            raise
        finally:
            CREW.lock.release()


def _process_count(workers: int | None) -> int:
    if workers is not None:
        return worker_count(workers)
    is_in_a_pool = multiprocessing.parent_process() is not None  # Whose other members have the other cores.
    return 1 if is_in_a_pool else min(worker_count(None), _MOST_PROCESSES_BY_DEFAULT)


def _on_threads(task: Task, threads: int, others: int = 0) -> range:
    """Until one of `others` worker processes is ready. Gives the places that are left."""
    places, caller, is_ready = iter(range(task.places)), threading.get_ident(), False

    def work(places: Iterator[int]) -> None:
        nonlocal is_ready
        is_caller, start, taken = threading.get_ident() == caller, time.perf_counter(), 0
        while not is_ready and (place := next(places, None)) is not None:
            if is_caller and others and task.is_worth_moving((time.perf_counter() - start) / (taken := taken + 1)):
                _take_and_tend(task, place, others)
                is_ready = bool(CREW.ready(others))
            else:
                task.keep(place, *task.step(*task.parcel(place)))

    share(work, places, threads)
    return range(task.places - operator.length_hint(places), task.places)


def _on_workers(task: Task, places: range, others: int) -> None:
    """Each has its own part of the places, where its state already is."""
    edges = [len(places) * part // (others + 1) for part in range(others + 2)]
    parts = [places[first:stop] for first, stop in itertools.pairwise(edges)]
    largest = min(_CHUNK_BYTES // task.step_bytes, len(parts[0]) // _CHUNKS_A_PART)
    start, taken, has_answers = time.perf_counter(), 0, True
    while any(parts):
        if has_answers:
            _hand_out(task, parts, largest)
        has_answers = _take_and_tend(task, _next_places(parts, 0, 1)[0], others)
        taken += 1
    _collect(task, (time.perf_counter() - start) * (_PATIENCE_STEPS / max(taken, 1) + _PATIENCE_SHARE))
    for chunk in CREW.awaited():
        _keep(task, chunk, [])


def _hand_out(task: Task, parts: list[range], largest: int) -> None:
    """Chunks shrink, so that all finish together. At least one place is left for the caller."""
    for held, (own, worker) in itertools.product(range(IN_FLIGHT), enumerate(CREW.ready(len(parts) - 1), 1)):
        if len(worker.chunks) == held and (waiting := sum(map(len, parts))) > held + 1:
            size = max(min(waiting // ((IN_FLIGHT + 1) * len(parts)), largest), 1)
            worker.send(task.step, {place: task.parcel(place) for place in _next_places(parts, own, size)})


def _next_places(parts: list[range], own: int, most: int) -> range:
    """From the front of one's own part, and after that from the back of the longest."""
    if parts[own]:
        places, parts[own] = parts[own][:most], parts[own][most:]
    else:
        longest = parts.index(max(parts, key=len))
        parts[longest], places = parts[longest][:-most], parts[longest][-most:]
    return places


def _take_and_tend(task: Task, place: int, others: int) -> bool:
    """Take one step here, and see to the crew. Gives whether any worker has answered."""
    parcel = task.parcel(place)
    CREW.grow(others, task.step, parcel)
    start = time.perf_counter()
    task.keep(place, *task.step(*parcel))
    CREW.note_step(time.perf_counter() - start)
    return _collect(task)


def _collect(task: Task, patience_s: float = 0) -> bool:
    """Keep what has come back, and what is awaited and comes within `patience_s` of the last. Gives whether any did."""
    has_answers = False
    while answers := CREW.answers(patience_s if patience_s and CREW.awaited() else 0):
        has_answers = True
        for chunk, results in answers:
            _keep(task, chunk, results)
    return has_answers


def _keep(task: Task, chunk: Chunk, results: list[Parcel]) -> None:
    """With no results, take the steps here."""
    for index, (place, parcel) in enumerate(chunk.items()):
        task.keep(place, *(results[index] if results else task.step(*parcel)))
    chunk.clear()
