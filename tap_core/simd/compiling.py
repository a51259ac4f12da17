"""The wait for kernels on a new machine: saying what goes on, and putting a second core to it."""

import gc
import logging
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

import numba
from numba.core import event

from tap_core.interpreter import CAN_START, start_python
from tap_core.simd.threads import worker_count

_events: Any = event
_log = logging.getLogger("tap_core")
_QUIET_S = 8.0


class _Progress(_events.Listener):  # type: ignore[misc]
    """Numba compiles one function at a time, each within its caller, and only what the cache lacks."""

    def __init__(self) -> None:
        self._depth, self._done, self._spent_s, self._told_s = 0, 0, 0.0, 0.0

    def on_start(self, started: Any) -> None:
        if _is_ours(started):
            if not self._depth:
                # Numba makes millions of objects, and searching them for garbage takes a fifth of its time.
                self._collects, self._since_s = gc.isenabled(), time.monotonic()
                gc.disable()
            self._depth += 1

    def on_end(self, ended: Any) -> None:
        if _is_ours(ended):
            now_s = time.monotonic()
            self._depth, self._done = self._depth - 1, self._done + 1
            self._spent_s, self._since_s = self._spent_s + now_s - self._since_s, now_s
            if not self._depth and self._collects:
                gc.enable()
            if self._spent_s > self._told_s + _QUIET_S:
                self._told_s = self._spent_s
                _log.warning("tap-csi compiles once for this machine: %d functions in %.0f s", self._done, self._told_s)


def _is_ours(compilation: Any) -> bool:
    return bool(compilation.data["dispatcher"].py_func.__module__.startswith("tap_core."))


def show_progress() -> None:
    _events.register("numba:compile", _Progress())


@contextmanager
def compiling_alongside(kernel: Any, *arguments: Any) -> Iterator[None]:
    """Should the block have to compile, another process meanwhile puts `kernel` in the cache, for such arguments."""
    helpers: list[subprocess.Popen[bytes]] = []

    class Starter(_events.Listener):  # type: ignore[misc]
        def on_start(self, started: Any) -> None:
            if not helpers:
                helpers.append(stack.enter_context(_start_helper(kernel, arguments)))

        def on_end(self, ended: Any) -> None: ...

    with ExitStack() as stack:
        if CAN_START and worker_count(None) > 1 and kernel.stats.cache_path:
            stack.enter_context(_events.install_listener("numba:compile", Starter()))
        yield


def _start_helper(kernel: Any, arguments: tuple[Any, ...]) -> "subprocess.Popen[bytes]":
    typeof: Any = numba.typeof
    job = pickle.dumps((kernel.__module__, kernel.__name__, tuple(map(typeof, arguments))))
    # If it fails, this process compiles the kernel when it is called.
    helper = start_python(__name__, "_help", stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)
    assert helper.stdin
    helper.stdin.write(job)
    helper.stdin.close()
    return helper


def _help() -> None:
    module, name, kinds = pickle.load(sys.stdin.buffer)
    getattr(import_module(module), name).compile(kinds)
