"""Latency and throughput of the services, beside a servicer that does nothing and the library in this process.

python benchmarks/services_speed.py

Contenders take turns in short bursts, so a busy machine slows them alike. Needs Linux and two cores.
"""

import os
import queue
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import grpc
import numpy as np
import psutil
from common import race
from threadpoolctl import threadpool_limits

from tap_core import Decoder, Encoder, Link, precoding
from tap_core.arrays import Complex
from tap_core.link.profiles import PROFILES
from tap_services import Client, Credentials, Outputs, PrecoderOptions, Result, Window, connection
from tap_services.emulator.channels import Channels, measure
from tap_services.processes import ServiceProcess, running_link
from tap_services.v1 import ue_pb2, ue_pb2_grpc

UES, DEPTH, NOISE_VAR, SUBBAND = 16, 4, 0.01, 4
PRECODER = Outputs(precoder=PrecoderOptions(scheme="svd", normalisation="total", subband=SUBBAND))
TURN, BATCH, BATCHES_IN_FLIGHT, STEPS_IN_FLIGHT = 64, 8, 2, 4
REPORT_BYTES = 256


def noisy_windows(link: Link, depth: int) -> list[Complex]:
    channels, rng = Channels("uma", link, UES, seed=0), np.random.default_rng(0)
    return [
        np.stack([measure(channels.channel(ue, 0.004 * step), NOISE_VAR, rng) for step in range(depth)])
        for ue in range(UES)
    ]


def checked(results: list[Result]) -> None:
    for result in results:
        if result.refusal:
            raise result.refusal


def fill(request: ue_pb2.EncodeRequest, windows: list[Complex], answer_bytes: int) -> None:
    request.cell = str(answer_bytes)
    for samples in windows:
        request.windows.add().samples.data = samples.tobytes()


def latency(profile: str, client: Client, empty: grpc.Channel) -> str:
    link, windows = client.link, noisy_windows(client.link, DEPTH)
    encoder, decoder = Encoder(link), Decoder(link)
    empty_ue = ue_pb2_grpc.UeServiceStub(empty)

    def in_process(ue: int) -> precoding.Precoder:
        return precoding.svd(decoder.decode(encoder.encode(windows[ue])), normalisation="total", subband=SUBBAND)

    answer_bytes = in_process(0).weights.nbytes

    def empty_calls(ue: int) -> None:
        request = ue_pb2.EncodeRequest()
        fill(request, [windows[ue]], answer_bytes)
        empty_ue.Encode(request, timeout=300, metadata=((connection.UE_HEADER, "simulation/ue"),))

    def served(ue: int) -> precoding.Precoder:
        return client.encode([Window(windows[ue], f"ue-{ue}")], outputs=PRECODER)[0].precoder

    times = race({"empty": empty_calls, "library": in_process, "served": served}, bursts=48, burst=UES)
    calls, library, median = (np.median(taken) for taken in times.values())
    cells = calls, library, median, median / (calls + library), np.percentile(times["served"], 99)
    return f"| `{profile}` | " + " | ".join(f"{cell:.2f}" for cell in cells) + " |"


def throughput(profile: str, client: Client, empty: grpc.Channel) -> str:
    """One snapshot in and a report out, `TURN` times in a turn. The empty calls are sent in both ways too."""
    snapshots, encoder = noisy_windows(client.link, 1) * (TURN // UES), Encoder(client.link)
    windows = [Window(snapshot, f"ue-{ue}", withhold=True) for ue, snapshot in enumerate(snapshots)]
    requests: queue.SimpleQueue[ue_pb2.EncodeStreamRequest | None] = queue.SimpleQueue()
    empty_ue = ue_pb2_grpc.UeServiceStub(empty)
    responses = empty_ue.EncodeStream(iter(requests.get, None))

    def send_empty_batch(batch: list[Window]) -> list[Result]:
        request = ue_pb2.EncodeRequest()
        fill(request, [window.samples for window in batch], 0)
        empty_ue.Encode(request, timeout=300)
        return []

    def send_empty_step(step: list[Window]) -> None:
        request = ue_pb2.EncodeStreamRequest()
        fill(request.batch, [window.samples for window in step], REPORT_BYTES)
        requests.put(request)

    def batched(send: Callable[[list[Window]], list[Result]], _: int) -> None:
        for results in senders.map(send, [windows[first : first + BATCH] for first in range(0, TURN, BATCH)]):
            checked(results)

    def streamed(send: Callable[[list[Window]], None], receive: Callable[[], object], _: int) -> None:
        for step in range(TURN + STEPS_IN_FLIGHT):
            if step >= STEPS_IN_FLIGHT:
                receive()
            if step < TURN:
                send([windows[step]])

    def in_process(_: int) -> None:
        for snapshot in snapshots:
            encoder.encode(snapshot)

    with client.stream(depth=1) as stream, ThreadPoolExecutor(BATCHES_IN_FLIGHT) as senders:
        contenders = {
            "empty batches": partial(batched, send_empty_batch),
            "empty steps": partial(streamed, send_empty_step, partial(next, responses)),
            "library": in_process,
            "batched": partial(batched, client.encode),
            "streamed": partial(streamed, stream.send, lambda: checked(stream.receive())),
        }
        *empties, library, batches, steps = (np.median(taken) / TURN for taken in race(contenders, bursts=12).values())
    requests.put(None)
    floor = min(empties) + library
    rates = " | ".join(f"{1e3 / taken:.0f} ({floor / taken:.0%})" for taken in (batches, steps))
    return f"| `{profile}` | {min(empties):.2f} | {library:.2f} | {1e3 / floor:.0f} | {rates} |"


@contextmanager
def empty_service(*bs: str) -> Iterator[tuple[int, str]]:
    """Its process id and its address."""
    command = [sys.executable, str(Path(__file__).with_name("empty_service.py")), *bs]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield process.pid, process.stdout.readline().strip()
        finally:
            process.kill()


def pin(pid: int, core: int) -> None:
    for thread in psutil.Process(pid).threads():
        os.sched_setaffinity(thread.id, {core})


def main() -> None:
    threadpool_limits(1)
    with (
        empty_service() as (_, empty_bs),
        empty_service(empty_bs) as (empty_pid, empty_ue),
        connection.connect(empty_ue, Credentials()) as empty,
    ):
        print(
            "| A window to a precoder, ms | Two empty calls | Library | Services | Ratio | p99 |\n" + "|---" * 6 + "|"
        )
        with running_link() as (ue, bs):
            for profile, link in PROFILES.items():
                with Client(link, ue=ue.address, bs=bs.address) as client:
                    print(latency(profile, client, empty), flush=True)

        print("\n| Reports a second on one core | Empty call, ms | Library, ms | Floor | Batched | Streamed |")
        print("|---" * 6 + "|")
        with ServiceProcess("ue", "--bs", "none", "--workers", "1") as ue:
            ue.wait_until_ready()
            client_core, server_core, *_ = sorted(os.sched_getaffinity(0))
            for pid, core in (os.getpid(), client_core), (ue.process.pid, server_core), (empty_pid, server_core):
                pin(pid, core)
            for profile, link in PROFILES.items():
                with Client(link, ue=ue.address) as client:
                    print(throughput(profile, client, empty), flush=True)
    print(f"\nLoad average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
