import asyncio
import threading
import time

from prometheus_client import CollectorRegistry, Histogram

from tap_core import TapError
from tap_services import Reason
from tap_services.metrics import SECONDS, ServiceMetrics
from tap_services.workers import Workers


def outcomes(threads, *batches):
    """What each batch of (step, items) gives, one after the other."""

    async def run():
        workers = Workers(threads, ServiceMetrics("ue", []).stage["queue"])
        return [await workers.each(*batch) for batch in batches]

    return asyncio.run(run())


def test_a_batch_runs_on_all_threads_at_once_and_keeps_its_order():
    barrier = threading.Barrier(3, timeout=60)
    (result,) = outcomes(3, (lambda item: (barrier.wait(), item)[1], range(3)))
    assert result == [0, 1, 2]


def test_a_workers_step_never_runs_on_the_loop_however_quick_it_has_been():
    names = outcomes(1, *[(lambda _: threading.current_thread().name, [0])] * 10)
    assert names == [["worker_0"]] * 10


def test_a_long_batch_lets_another_call_through_and_stops_when_its_caller_does():
    done = []

    def slow(item):
        time.sleep(0.03)
        done.append(item)

    async def run():
        workers = Workers(1, ServiceMetrics("ue", []).stage["queue"])
        batch = asyncio.create_task(workers.each(slow, range(1000)))
        await asyncio.sleep(0)
        await workers.each(slow, ["short"])
        batch.cancel()
        for last in ("a", "b"):
            await workers.each(slow, [last])

    asyncio.run(run())
    assert done[:2] == [0, "short"]
    assert done[-2:] == ["a", "b"]


def test_histograms_read_as_the_prometheus_clients_own():
    metrics, reference = ServiceMetrics("ue", []), CollectorRegistry()
    theirs = Histogram("tap_ue_stage_seconds", "", ["stage"], registry=reference, buckets=SECONDS).labels("call")
    for value in 0, 1e-5, 1.2e-5, 0.003, 7, 8:
        metrics.stage["call"].observe(value)
        theirs.observe(value)
    (family,) = reference.collect()
    assert len(family.samples) > len(SECONDS)
    for name, labels, value, *_ in family.samples:
        assert metrics.registry.get_sample_value(name, labels) == value


def test_faults_stay_with_their_items(caplog):
    def step(item):
        if item < 0:
            raise TapError("negative")
        return 1 / item

    ((bad_input, fault, served),) = outcomes(2, (step, [-1, 0, 2]))
    assert (bad_input.reason, fault.reason, served) == (Reason.INVALID_ARGUMENT, Reason.INTERNAL, 0.5)
    assert "ZeroDivisionError" in caplog.text
