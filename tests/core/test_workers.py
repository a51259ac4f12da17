"""Worker processes must change nothing but the time. Most tests share one, since it takes seconds to start."""

import copy
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.resources import files
from multiprocessing import get_context

import numpy as np
import psutil
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from tap_core import Batch, Link, TapError
from tap_core.files import decode_file, encode_file
from tap_core.link.calibration import Calibration
from tap_core.paths import PathSet
from tap_core.simd.threads import share
from tap_core.workers import spread as spreading
from tap_core.workers.crew import CREW
from tap_core.workers.line import Line

LINK = Link(48, 360e3, rx=2, pols=2, cols=4)
RADIO = Calibration(np.zeros(1), np.linspace(0, 1e-8, 8), np.exp(1j * np.arange(8.0) ** 2)[:, None])
CITY = PathSet.load(files("tap_services") / "data" / "rt_uma.npz")
SEQUENCES = np.stack([CITY.cfr(LINK, ue, np.arange(4) * 1e-3) for ue in range(24)])
LAYOUT = {"axes": "ue,time,rx,port,subcarrier", "spacing_hz": 360e3, "pols": 2}


def wait_for_a_worker():
    deadline = time.monotonic() + 120
    while not CREW.ready(1):
        assert time.monotonic() < deadline
        Batch(LINK, workers=2, method="taps").feed_back(SEQUENCES[:8], 0)
        CREW.note_step(1)
        time.sleep(0.05)


@pytest.fixture
def answered(monkeypatch):
    """The steps that a worker has taken. The caller waits for it however busy the machine is."""
    wait_for_a_worker()
    steps, receive = [], Line.receive

    def counting(line):
        note, parcels = receive(line)
        steps.extend(range(len(parcels)))
        return note, parcels

    monkeypatch.setattr(Line, "receive", counting)
    monkeypatch.setattr(spreading, "_PATIENCE_STEPS", 1e6)
    return steps


def assert_same(one, other):
    for ours, theirs in zip(one, other, strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize(
    ("link", "options", "arguments"),
    [
        (LINK, {"track": True}, {}),
        (LINK.replace(calibration=RADIO), {"track": True, "max_bits": 200}, {}),
        (LINK, {"layers": "auto"}, {"data_noise_var": 1e-12}),
        (LINK, {"horizon": 1, "track": True}, {"later": [0, 0.5]}),
        (LINK, {}, {"measured": np.arange(48) != 7}),
    ],
)
def test_a_worker_gives_what_the_caller_would(answered, link, options, arguments):
    alone, aided = (Batch(link, workers=workers, **options) for workers in (1, 2))
    for step in range(3):
        windows = SEQUENCES[:12, step : step + 2].copy()
        windows[7] *= np.nan if step == 1 else 1
        assert_same(alone.feed_back(windows, 0, **arguments), aided.feed_back(windows, 0, **arguments))
    assert len(answered) >= 6


def test_plain_links_do_not_depend_on_how_threads_divide_them():
    windows = SEQUENCES.reshape(-1, 1, *LINK.shape)[:40]
    noise = np.mean(abs(windows) ** 2, axis=(1, 2, 3, 4)) / 1000 * (np.arange(40) % 16 > 11)
    assert_same(*(Batch(LINK, workers=workers).feed_back(windows, noise) for workers in (1, 3)))


def test_copies_of_a_tracking_batch_go_their_own_ways(answered):
    alone, aided = (Batch(LINK, workers=workers, track=True) for workers in (1, 2))
    for batch in alone, aided:
        batch.feed_back(SEQUENCES[:, :1], 0)
    for step, one, other in (1, *copy.deepcopy((alone, aided))), (3, alone, aided):
        assert_same(*(batch.feed_back(SEQUENCES[:, step : step + 1], 0) for batch in (one, other)))
    assert answered


@pytest.mark.parametrize("track", [False, True])
def test_files_do_not_depend_on_the_workers(answered, tmp_path, track):
    channels = np.tile(SEQUENCES, (2, 1, 1, 1, 1))
    channels[40, ..., 5] = 0
    np.save(tmp_path / "h.npy", channels)
    for workers in 1, 2:
        encode_file(tmp_path / "h.npy", tmp_path / "h.tap", LAYOUT, workers=workers, track=track)
        encoded = len(answered)
        decode_file(tmp_path / "h.tap", tmp_path / f"{workers}.npy", workers=workers)
    assert 0 < encoded < len(answered)
    assert (tmp_path / "1.npy").read_bytes() == (tmp_path / "2.npy").read_bytes()


def test_tracking_may_run_on_from_one_slab_of_a_file_to_the_next(tmp_path, monkeypatch):
    np.save(tmp_path / "h.npy", SEQUENCES)
    encode_file(tmp_path / "h.npy", tmp_path / "h.tap", LAYOUT, track=True)
    decode_file(tmp_path / "h.tap", tmp_path / "whole.npy")
    monkeypatch.setattr("tap_core.files.header._SLAB_SNAPSHOTS", 20)
    decode_file(tmp_path / "h.tap", tmp_path / "parts.npy")
    assert (tmp_path / "whole.npy").read_bytes() == (tmp_path / "parts.npy").read_bytes()


def test_batches_on_several_threads_share_the_workers_and_restore_blas(answered):
    expected = Batch(LINK, workers=1).feed_back(SEQUENCES, 0)
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(3) as threads:
        before = threadpool_info()
        for result in threads.map(lambda _: Batch(LINK, workers=2).feed_back(SEQUENCES, 0), range(3)):
            assert_same(result, expected)
        assert threadpool_info() == before


def feed_back_in_a_pool(workers):
    return Batch(LINK, workers=workers).feed_back(SEQUENCES[:8], 0), len(psutil.Process().children())


def test_a_forked_pool_leaves_its_parents_workers_alone(answered):
    context = get_context("fork")
    results = context.SimpleQueue()
    child = context.Process(target=lambda: results.put(feed_back_in_a_pool(None)), daemon=True)
    child.start()
    result, children = results.get()
    child.join()
    assert children == 0
    assert_same(result, feed_back_in_a_pool(2)[0])
    assert answered


def test_an_error_in_a_file_names_its_snapshot_whoever_meets_it(answered, tmp_path):
    channels = SEQUENCES.copy()
    channels[12, 1, 0, 0, 0] = np.inf
    np.save(tmp_path / "h.npy", channels)
    with pytest.raises(TapError, match="snapshot 49: it holds infinity"):
        encode_file(tmp_path / "h.npy", tmp_path / "h.tap", LAYOUT, workers=2)


def test_tracking_survives_a_worker_that_stalls_and_then_dies():
    wait_for_a_worker()
    alone, aided = (Batch(LINK, workers=workers, track=True) for workers in (1, 2))
    worker = psutil.Process(CREW.ready(1)[0].process.pid)
    for step, mishap in enumerate([worker.resume, worker.suspend, worker.kill, worker.is_running]):
        mishap()
        assert_same(*(batch.feed_back(SEQUENCES[:, step : step + 1], 0) for batch in (alone, aided)))


def test_tracking_goes_on_after_an_interrupt_at_any_moment():
    batch, before = Batch(LINK, workers=1, track=True), signal.signal(signal.SIGALRM, signal.default_int_handler)
    batch.feed_back(SEQUENCES[:, :1], 0)
    try:
        for delay_s in np.linspace(1e-3, 4e-3, 40):
            with suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, delay_s)
                for _ in range(100):
                    batch.feed_back(SEQUENCES[:, :1], 0)
            assert set(batch.feed_back(SEQUENCES[:, :1], 0).status) == {"ok"}
    finally:
        signal.signal(signal.SIGALRM, before)


UNGUARDED_SCRIPT = """
import signal
import numpy as np
from tap_core import Batch, Link
from tap_core.workers.crew import CREW

signal.signal(signal.SIGINT, signal.default_int_handler)
batch, h = Batch(Link(16, 1e6, cols=2), workers=2, track=True), np.ones((50, 1, 1, 2, 16))
while not CREW.ready(1):
    batch.feed_back(h, 0)
print(flush=True)
while True:
    batch.feed_back(h, 0)
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_script_needs_no_guard_and_leaves_no_orphan(tmp_path, number):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, tmp_path / "script.py"], process_group=0, **pipes) as script:
        script.stdout.readline()
        os.killpg(script.pid, number)
        _, errors = script.communicate(timeout=60)  # The worker holds the same pipe for errors until it ends.
    assert errors.count("Traceback") == errors.count("KeyboardInterrupt") == (number == signal.SIGINT)


def test_an_error_on_another_thread_reaches_the_caller():
    def work(jobs):
        both_started.wait(60)
        if threading.current_thread() is not caller:
            raise ZeroDivisionError

    caller, both_started = threading.current_thread(), threading.Barrier(2)
    with pytest.raises(ZeroDivisionError):
        share(work, iter(range(5)), 2)
