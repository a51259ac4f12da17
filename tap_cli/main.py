"""Pick a subcommand. Each is a module with `main(argv) -> int`, imported only when it is asked for."""

import argparse
import gc
import importlib
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from importlib.metadata import version
from types import ModuleType

COMMANDS = {
    "demo": "run the UE, the BS and the emulator together",
    "ue": "serve the UE: channel windows in, reports out",
    "bs": "serve the BS: reports in, channels and precoders out",
    "emulate": "play UEs against running services",
    "encode": "compress a channel file into a .tap file",
    "decode": "restore a channel file from a .tap file",
    "inspect": "summarise and plot a channel file or a .tap file",
    "calibrate": "learn a BS's radio from a channel file",
    "dataset": "generate channels with Sionna",
    "train": "train DelayNet",
    "evaluate": "compare TAP with its baselines",
    "study": "compare feedback schemes as 3GPP's TR 38.843 does",
}
SERVERS = ("demo", "ue", "bs", "emulate")
"""These see to their own signals."""
LAB_PACKAGES = {"dask", "distributed", "jinja2", "onnx", "onnxscript", "pandas", "pylops", "sionna", "torch"}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="tap-csi", description="CSI feedback that sends physics.")
    parser.add_argument("--version", action="version", version=version("tap-csi"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    command = parser.parse_args(arguments[:1]).command
    refusal = _imported("tap_core").TapError  # Only now, so that --help is quick.
    try:
        with nullcontext() if command in SERVERS else _stopping_cleanly():
            return int(_imported(f"tap_cli.{command}").main(arguments[1:]))
    except ModuleNotFoundError as error:
        if error.name not in LAB_PACKAGES:
            raise
        problem = f'this needs {error.name}: run pip install ".[lab]" in a clone of the project'
    except (refusal, OSError) as error:
        problem = str(error)
    except KeyboardInterrupt:
        return 130
    print(f"tap-csi {command}: {problem}", file=sys.stderr)
    return 1


def _imported(name: str) -> ModuleType:
    """Searching the new modules for garbage, again and again, would take a quarter of the time."""
    if name in sys.modules:
        return sys.modules[name]
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Treat a request to stop, or a closed terminal, like Ctrl-C, so that no partial file stays."""
    with ExitStack() as undo:
        for number in (getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)):
            if signal.getsignal(number) == signal.SIG_DFL:  # Under nohup, a hang-up stays ignored.
                undo.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        yield
