"""What the benchmarks share."""

import os
import threading
import time
from importlib.resources import files

import numpy as np

from tap_core.paths import PathSet
from tap_core.workers.crew import CREW


def path_set(name):
    """One of those that come with the project."""
    return PathSet.load(files("tap_services") / "data" / f"{name}.npz")


def noisy(h, snr_db, axis=None):
    """With white noise below the mean power over `axis`."""
    noise = np.random.default_rng(0).standard_normal((*h.shape, 2), np.float32).view(np.complex64)[..., 0]
    power = np.mean(abs(h.astype(complex)) ** 2, axis, keepdims=True)
    return h + noise * np.float32(np.sqrt(power / 2) * 10 ** (-snr_db / 20))


def geometric_mean(values):
    return np.exp(np.mean(np.log(values), axis=0))


def median_seconds(call, budget_s=0.15):
    """After a first call, which is not counted. A call that is over the budget by itself is timed once."""
    call()
    times, end = [], time.perf_counter() + budget_s
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def race(contenders, bursts, burst=1):
    """Each contender's times in ms. They take turns, so that a busy spell hits them all; the first is not counted."""
    times = {name: [] for name in contenders}
    for _ in range(bursts + 1):
        for name, contender in contenders.items():
            for turn in range(burst):
                start = time.perf_counter()
                contender(turn)
                times[name].append(time.perf_counter() - start)
    return {name: 1e3 * np.array(taken[burst:]) for name, taken in times.items()}


def start_worker(call):
    """Repeat `call` until the worker process that it starts is ready. Until then, it would run on threads.

    This thread then keeps one core, and the others another, or other work on the machine could push both onto one.
    """
    end = time.monotonic() + 60
    while not CREW.ready(1) and time.monotonic() < end:
        call()
    own, other, *_ = sorted(os.sched_getaffinity(0))
    for task in (
        *(worker.process.pid for worker in CREW.ready(1)),
        *(each.native_id for each in threading.enumerate()),
    ):
        os.sched_setaffinity(task, {own if task == threading.get_native_id() else other})


def table(header, rows):
    """Markdown, printed as the rows come."""
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
