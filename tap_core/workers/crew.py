"""This process's workers. They start once there has been work enough to pay for that, and last from call to call."""

import atexit
import os
import select
import threading
from typing import Any

from tap_core.workers.line import Parcel
from tap_core.workers.process import HAS_WORKERS, Chunk, Step, Worker

_WORK_FOR_A_START_S = 0.1
_LONGEST_COUNTED_STEP_S = 0.02
"""A longer one may only have been loading its kernels."""


class Crew:
    """For the one thread that holds `lock`."""

    def __init__(self) -> None:
        self.lock, self.can_start = threading.Lock(), HAS_WORKERS
        self._workers: dict[int, Worker] = {}
        self._bells: Any = select.poll() if HAS_WORKERS else None
        self._unaided_s = 0.0

    def ready(self, most: int) -> list[Worker]:
        """The workers that have started, and are not behind with a chunk that was given up."""
        return [worker for worker in self._workers.values() if all(worker.chunks)][:most]

    def awaited(self) -> list[Chunk]:
        return [chunk for worker in self._workers.values() for chunk in worker.chunks if chunk]

    def note_step(self, seconds: float) -> None:
        self._unaided_s += min(seconds, _LONGEST_COUNTED_STEP_S)

    def grow(self, most: int, step: Step, sample: Parcel) -> None:
        """Start another worker if one is due. It takes `step` once for nothing, to load the kernels."""
        if not self.can_start or len(self._workers) >= most or self._unaided_s < _WORK_FOR_A_START_S:
            return
        self._unaided_s = 0.0
        try:
            worker = Worker()
        except OSError:  # Out of processes, memory or descriptors.
            self.can_start = False
            return
        self._workers[worker.fileno()] = worker
        self._bells.register(worker, select.POLLIN)
        worker.send(step, {0: sample})
        worker.chunks[0].clear()

    def answers(self, wait_s: float = 0) -> list[tuple[Chunk, list[Parcel]]]:
        """Chunks that have come back, with their results. One that failed, or whose worker ended, has none."""
        answers = []
        for bell, _ in self._bells.poll(1000 * wait_s):
            worker = self._workers[bell]
            try:
                answers.append(worker.receive())
            except EOFError:
                self.can_start &= worker.has_answered
                self._bells.unregister(bell)
                self._workers.pop(bell).end()
                answers += [(chunk, []) for chunk in worker.chunks]
        return answers

    def dismiss(self) -> None:
        workers, self._workers, self._bells = self._workers, {}, select.poll()
        for worker in workers.values():
            worker.end()

    def _start_afresh(self) -> None:
        """In a forked child. The workers are its parent's, and would not see that end while it held their lines."""
        for worker in self._workers.values():
            worker.let_go()
        Crew.__init__(self)


CREW = Crew()
if HAS_WORKERS:
    atexit.register(CREW.dismiss)
    os.register_at_fork(after_in_child=CREW._start_afresh)
