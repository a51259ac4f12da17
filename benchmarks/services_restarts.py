"""Kill and restart the BS, the UE and a replica behind nginx, under load, and check everything that is served.

python benchmarks/services_restarts.py [--times 20]

Needs docker-compose (no engine) and nginx. Each channel turns by a radian a slot, so a stale one is plainly wrong.
"""

import argparse
import itertools
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
from threadpoolctl import threadpool_limits

from deploy.on_loopback import Stack
from tap_core import precoding, quality
from tap_core.arrays import Complex
from tap_core.link.profiles import PROFILES
from tap_services import Client, EncoderOptions, Outputs, PrecoderOptions, Refusal, Result, Window
from tap_services.emulator.channels import Channels

UES, SUBBAND = 12, 16
TRACKING = EncoderOptions(track=True)
OUTPUTS = Outputs(channel=True, precoder=PrecoderOptions(scheme="svd", normalisation="total", subband=SUBBAND))
WRONG_DB, WATCH_S, PAUSE_S = -15, 3, 0.008


class Load:
    """Each UE, in a cell and on a stream of its own, reports and is then asked for, over and over."""

    def __init__(self, client: Client) -> None:
        self.counts: Counter[str] = Counter()
        self.working_since = np.full(UES, np.inf)
        self._client = client
        self._channels = Channels("umi", client.link, UES, seed=0)
        self._streams = [client.stream(depth=1) for _ in range(UES)]
        self._newest = [0] * UES

    def run(self, stop: threading.Event) -> None:
        for slot, ue in ((slot, ue) for slot in itertools.count(1) for ue in range(UES)):
            if stop.wait(PAUSE_S):
                return
            name, steps = f"ue-{ue}", 0
            window = Window(self._truth(ue, slot)[None], name, noise_var=0, slot=slot)
            with suppress(Refusal):
                self._check(ue, *self._streams[ue].encode([window], TRACKING, OUTPUTS, cell=name))
                steps += 1
            with suppress(Refusal):
                self._check(ue, *self._client.query([name], OUTPUTS, cell=name))
                steps += 1
            self.counts["refused"] += 2 - steps
            self.working_since[ue] = min(self.working_since[ue], time.monotonic()) if steps == 2 else np.inf

    def _truth(self, ue: int, slot: int) -> Complex:
        return self._channels.channel(ue, 0.004 * slot) * complex(np.exp(1j * slot))

    def _check(self, ue: int, result: Result) -> None:
        expected = precoding.svd(result.channel, normalisation="total", subband=SUBBAND)
        is_right = (
            result.slot >= self._newest[ue]
            and quality.nmse_db(self._truth(ue, result.slot), result.channel) < WRONG_DB
            and np.allclose(result.precoder.weights, expected.weights, atol=1e-5)
        )
        self.counts["right" if is_right else "wrong"] += 1
        self._newest[ue] = max(self._newest[ue], result.slot)


def restart(stack: Stack, victim: str) -> float:
    """Kill, start again, and return when it was last seen not ready."""
    stack.kill(victim)
    stack.start(victim)
    not_ready_at = time.monotonic()
    with httpx.Client(trust_env=False) as http:
        for _ in range(6000):
            with suppress(httpx.TransportError):
                if http.get(f"http://{stack.hosts[victim]}:8100/readyz").is_success:
                    return not_ready_at
            not_ready_at = time.monotonic()
            time.sleep(0.02)
    raise TimeoutError(stack.log(victim).read_text())


def trial(stack: Stack, victims: Iterator[str], ue: str, bs: str) -> str:
    stop, recoveries_s = threading.Event(), []
    addresses = {"ue": f"{stack.hosts[ue]}:7101", "bs": f"{stack.hosts[bs]}:7102"}
    with Client(PROFILES["nr"], **addresses) as client, ThreadPoolExecutor(1) as thread:
        load = Load(client)
        running = thread.submit(load.run, stop)
        try:
            time.sleep(1)
            for victim in victims:
                ready_at = restart(stack, victim)
                time.sleep(WATCH_S)
                recoveries_s.append(max(load.working_since.max() - ready_at, 0))
        finally:
            stop.set()
        running.result()
    counts = " | ".join(str(load.counts[kind]) for kind in ("right", "wrong", "refused"))
    return f"{len(recoveries_s)} | {counts} | {np.median(recoveries_s):.2f} | {max(recoveries_s):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=int, default=20)
    times = parser.parse_args().times
    threadpool_limits(1)
    print("| Killed | Times | Right answers | Wrong | Refused | Recovery after readiness, median s | Worst s |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as folder, Stack(Path(folder), "scale") as stack:
        stack.up("ue", "proxy")
        for label, victims, ue, bs in (
            ("the BS", ["bs"], "ue", "bs"),
            ("the UE", ["ue"], "ue", "bs"),
            ("one replica, each of four in turn", ["bs-1", "ue-1", "bs-2", "ue-2"], "proxy", "proxy"),
        ):
            print(
                f"| {label} | {trial(stack, itertools.islice(itertools.cycle(victims), times), ue, bs)} |", flush=True
            )


if __name__ == "__main__":
    main()
