"""Run a service as a child process, for the demo, the tests and the benchmarks."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Self
from urllib.request import ProxyHandler, build_opener


class ServiceProcess:
    """`tap-csi ue` or `tap-csi bs`. It takes free ports unless its flags or `environment` name others.

    It inherits no `TAP_` variable, which would be meant for another process.
    """

    address: str
    """Where gRPC listens, once `wait_until_ready` has returned."""
    url: str

    def __init__(self, command: str, *flags: str, environment: Mapping[str, str] | None = None) -> None:
        inherited = {name: value for name, value in os.environ.items() if not name.upper().startswith("TAP_")}
        self._command = command
        self.process = subprocess.Popen(
            [sys.executable, "-m", "tap_cli", command, *flags],
            env=inherited | {"TAP_PORT": "0", "TAP_HTTP_PORT": "0", **(environment or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        )

    def wait_until_ready(self) -> Self:
        assert self.process.stdout
        for line in self.process.stdout:
            if ready := re.fullmatch(r"ready grpc=(\S+) http=(\S+)\n", line):
                self.address, self.url = ready.groups()
                return self
        raise ChildProcessError(f"tap-csi {self._command} ended with status {self.process.wait()} before it was ready")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self.process:
            self.process.terminate()
            if sys.platform != "win32":
                self.process.send_signal(signal.SIGCONT)  # a suspended process would never see the first signal


@contextmanager
def running_link(*flags: str, ue_flags: Sequence[str] = ()) -> Iterator[tuple[ServiceProcess, ServiceProcess]]:
    """A ready UE that forwards to a ready BS, both with `flags`."""
    with (
        ServiceProcess("bs", *flags) as bs,
        ServiceProcess("ue", "--bs", bs.wait_until_ready().address, *flags, *ue_flags) as ue,
    ):
        yield ue.wait_until_ready(), bs


def read_metrics(url: str) -> dict[str, float]:
    """The samples that a local process exposes, by their names and labels as written there."""
    with build_opener(ProxyHandler({})).open(f"{url}/metrics") as response:
        samples = [line.rpartition(" ") for line in response.read().decode().splitlines() if not line.startswith("#")]
    return {name: float(value) for name, _, value in samples}
