"""`tap-csi demo`: the UE and the BS as processes of their own, and the emulator in this one."""

import signal
import subprocess
import sys

from tap_services.emulator.run import run
from tap_services.emulator.settings import DemoSettings
from tap_services.processes import running_link


def main(argv: list[str]) -> int:
    settings = DemoSettings.from_command_line("demo", argv)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the services are stopped too
    # In a process of its own, which takes the compiler's memory with it when it ends. Ctrl-C reaches only this one.
    warm = subprocess.run([sys.executable, "-m", "tap_services.warm"], start_new_session=True, check=False)
    if warm.returncode:
        raise ChildProcessError(f"compiling the kernels ended with status {warm.returncode}")
    with running_link() as (ue, bs):
        print(f"The UE is at {ue.address} and the BS at {bs.address}.", file=sys.stderr)
        run(settings, ue.address, bs.address, None if settings.live else settings.reports)
    return 0
