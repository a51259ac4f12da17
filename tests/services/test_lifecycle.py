"""Starting, overload, stopping and coming back."""

import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import httpx
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from tap_core import Encoder, quality
from tap_services import Credentials, EncoderOptions, Outputs, Reason, Refusal, Window, connection
from tap_services.errors import OK
from tap_services.processes import read_metrics
from tap_services.v1 import bs_pb2, bs_pb2_grpc


class SlowBs(bs_pb2_grpc.BsServiceServicer):
    """Holds the UE's calls until the test lets them go."""

    def __init__(self):
        self.is_called, self.may_answer = threading.Event(), threading.Event()

    def Decode(self, request, context):
        self.is_called.set()
        self.may_answer.wait(60)
        return bs_pb2.DecodeResponse(answers=[{"status": OK}] * len(request.deliveries))


@pytest.fixture
def slow_bs():
    bs, server = SlowBs(), grpc.server(ThreadPoolExecutor(2))
    bs_pb2_grpc.add_BsServiceServicer_to_server(bs, server)
    bs.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    yield bs
    bs.may_answer.set()
    server.stop(None)


def test_health_and_reflection(services):
    for service, name in zip(services, ("tap_services.v1.UeService", "tap_services.v1.BsService"), strict=True):
        with connection.connect(service.address, Credentials()) as channel:
            answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=name))
            database = ProtoReflectionDescriptorDatabase(channel)
            assert answer.status == health_pb2.HealthCheckResponse.SERVING
            assert name in database.get_services()
            assert database.FindFileContainingSymbol(name).package == "tap_services.v1"


def test_the_bs_loads_no_neural_runtime(services):
    libraries = Path(f"/proc/{services[1].process.pid}/maps").read_text()
    assert "numpy" in libraries
    assert "onnxruntime" not in libraries
    assert "libtorch" not in libraries


def test_overload_is_refused_and_sigterm_drains(slow_bs, start, connect, http, window, eventually):
    ue = start("ue", "--bs", slow_bs.address, "--max-calls", "1", "--drain-s", "60").wait_until_ready()
    client, idle_stream = connect(ue=ue), connect(ue=ue).stream(1)
    idle_stream.encode([Window(window(), "idle", withhold=True)])

    def reason_of_another_call():
        with pytest.raises(Refusal) as caught:
            client.encode([Window(window())])
        return caught.value.reason

    with ThreadPoolExecutor(1) as thread:
        in_progress = thread.submit(client.encode, [Window(window(), "a")])
        assert slow_bs.is_called.wait(60)
        assert reason_of_another_call() is Reason.RESOURCE_EXHAUSTED
        assert read_metrics(ue.url)['tap_ue_errors_total{reason="resource_exhausted"}'] == 1

        ue.process.terminate()
        eventually(lambda: http.get(f"{ue.url}/readyz").status_code == 503)
        assert http.get(f"{ue.url}/livez").status_code == 200
        assert reason_of_another_call() is Reason.UNAVAILABLE
        slow_bs.may_answer.set()
        assert in_progress.result()[0].refusal is None
    assert ue.process.wait(60) == 0


def test_a_call_that_is_given_up_is_counted_and_never_answers_for_the_next(
    slow_bs, start, connect, http, link, window, eventually
):
    ue = start("ue", "--bs", slow_bs.address, "--stall-s", "0.2").wait_until_ready()
    stream, held_up = connect(ue=ue).stream(1), [Window(window(0), "a")]

    def press_ctrl_c():
        assert slow_bs.is_called.wait(60)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
    threading.Thread(target=press_ctrl_c).start()
    with pytest.raises(KeyboardInterrupt):
        stream.encode(held_up)
    hasty = connect(ue=ue, timeout_s=1)
    for encode in (hasty.stream(1).encode, hasty.encode):
        with pytest.raises(Refusal) as caught:
            encode(held_up)
        assert caught.value.reason is Reason.UNAVAILABLE
    given = {"subcarriers": 12, "spacing_hz": 1, "cols": 1, "ue": "a", "simulation": hasty.simulation}
    with pytest.raises(httpx.ReadTimeout):  # by the caller's patience, not by stall_s
        http.post(f"{ue.url}/v1/encode", params=given, content=bytes(96), timeout=1)
    eventually(lambda: read_metrics(ue.url)['tap_ue_errors_total{reason="abandoned"}'] == 4)
    assert read_metrics(ue.url)["tap_ue_calls_in_progress"] == 0

    slow_bs.may_answer.set()
    assert stream.encode([Window(window(1), "a")])[0].report == Encoder(link).encode(window(1))


def test_tracking_on_a_calibrated_link_recovers_when_either_end_restarts(
    start, connect, calibrated, window, eventually
):
    def again(command, service, *flags):
        service.process.kill()
        service.process.wait()
        return start(command, "--port", service.address.rpartition(":")[2], *flags).wait_until_ready()

    def outcome():
        samples = window(0, next(steps))
        try:
            (result,) = client.encode([Window(samples, "a")], EncoderOptions(track=True), Outputs(channel=True))
            assert quality.nmse_db(samples[0], result.channel) < -19
        except Refusal as refusal:
            return None if refusal.reason is Reason.UNAVAILABLE else refusal.reason
        return "served"

    bs = start("bs").wait_until_ready()
    ue = start("ue", "--bs", bs.address).wait_until_ready()
    client, steps = connect(calibrated(), ue=ue, bs=bs), iter(range(10_000))
    assert [outcome(), outcome()] == ["served", "served"]
    again("bs", bs)
    assert eventually(outcome) in ("served", Reason.TRACKING_LOST)
    assert [outcome(), outcome()] == ["served", "served"]
    again("ue", ue, "--bs", bs.address)
    assert eventually(outcome) == "served"


def test_a_service_is_live_but_not_ready_while_it_compiles_and_still_stops(start, http, tmp_path):
    ue = start("ue", "--bs", "none", environment={"NUMBA_CACHE_DIR": str(tmp_path)})
    url = ue.process.stdout.readline().strip().removeprefix("warming up http=")
    assert [http.get(f"{url}/{probe}").status_code for probe in ("livez", "readyz")] == [200, 503]
    ue.process.terminate()
    assert ue.process.wait(60) == 0


def test_a_second_service_does_not_share_the_port(services):
    port = services[1].address.rpartition(":")[2]
    command = [sys.executable, "-m", "tap_cli", "bs", "--port", port, "--http-port", "0"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert ended.returncode == 1
    assert f"cannot listen on 127.0.0.1:{port}" in ended.stderr
