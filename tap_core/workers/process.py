"""The parent's hold on one worker process."""

import os
import pickle
import socket
import subprocess
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress

from tap_core.interpreter import CAN_START, start_python
from tap_core.workers.line import IN_FLIGHT, Line, Parcel, new_box

Step = Callable[..., Parcel]
Chunk = dict[int, Parcel]
"""Parcels by their place in the task."""

HAS_WORKERS = CAN_START and os.name == "posix"


class Worker:
    """A process that takes chunks of steps, and keeps no state that the parent lacks."""

    def __init__(self) -> None:
        self.chunks: deque[Chunk] = deque()
        """Those that it has been sent and has not answered. An empty one's answer is not wanted."""
        self.has_answered = False
        self._step: Step | None = None
        with ExitStack() as undo:
            ours, theirs = map(undo.enter_context, socket.socketpair())
            boxes = []
            for _ in range(2 * IN_FLIGHT):
                boxes.append(new_box())
                undo.callback(os.close, boxes[-1])
            self._line, descriptors = Line(ours, boxes), [theirs.fileno(), *boxes]
            self.process = start_python(
                "tap_core.workers.serving",
                "main",
                *map(str, descriptors),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=descriptors,
                process_group=0,  # Ctrl-C is for the parent.
            )
            theirs.close()
            self._descriptors = undo.pop_all()

    def fileno(self) -> int:
        return self._line.bell.fileno()

    def send(self, step: Step, chunk: Chunk) -> None:
        self.chunks.append(chunk)
        new_step, self._step = None if step is self._step else pickle.dumps(step, pickle.HIGHEST_PROTOCOL), step
        with suppress(ConnectionError):  # It has ended, which `receive` will find.
            self._line.send(new_step, chunk.values())

    def receive(self) -> tuple[Chunk, list[Parcel]]:
        """The oldest chunk and its results, which are none if a step failed. `EOFError` if the process has ended."""
        try:
            _, results = self._line.receive()
        except ConnectionError:
            raise EOFError from None
        self.has_answered = True
        return self.chunks.popleft(), results

    def end(self) -> None:
        self.process.kill()
        self.process.wait()
        self.let_go()

    def let_go(self) -> None:
        self._descriptors.close()
        self.process.poll()
