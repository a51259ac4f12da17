"""What `evaluate` and `study` share: where they run, and a user's own codec with the values of its options."""

import argparse
import ast
import inspect
import pkgutil
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tap_core import TapError
from tap_lab.baselines.swept import Swept, every


def add_worker_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument_group("where to run").add_mutually_exclusive_group().add_argument
    flag("--workers", type=int, metavar="N", help="local processes (default: one for each core)")
    flag("--scheduler", metavar="ADDRESS", help="a Dask scheduler, such as tcp://127.0.0.1:8786")


def add_codec_flag(add_argument: Callable[..., Any]) -> None:
    add_argument(
        "--codec",
        action="append",
        nargs="+",
        default=[],
        metavar=("FILE.py:CLASS", "OPTION=A,B"),
        help="also measure this codec, at each of these values. MODULE:CLASS works too, and the flag can be repeated",
    )


def codecs_of(options: argparse.Namespace) -> list[Swept]:
    return [_swept(*words) for words in options.codec]


def _swept(address: str, *assignments: str) -> Swept:
    codec, settings = _load(address), every(**dict(map(_choices, assignments)))
    try:
        inspect.signature(codec).bind("link", **settings[0])
    except TypeError as error:
        raise TapError(f"{address} cannot be built from a link and the options given: {error}") from None
    return Swept(f"{address.rpartition(':')[2]} (yours)", codec, settings)


def _load(address: str) -> Any:
    source, _, name = address.rpartition(":")
    if not source or not name.isidentifier():
        raise TapError(f"--codec takes FILE.py:CLASS or MODULE:CLASS, not {address!r}")
    if not source.endswith(".py"):
        try:
            return pkgutil.resolve_name(address)
        except (ImportError, AttributeError, ValueError) as error:
            raise TapError(f"cannot load {address}: {error}") from None
    # As when it is run as a script, the file can import its neighbours.
    sys.path.append(str(Path(source).resolve().parent))
    names = runpy.run_path(source, run_name=Path(source).stem)
    if name not in names:
        raise TapError(f"{source} does not define {name}")
    return names[name]


def _choices(assignment: str) -> tuple[str, list[Any]]:
    name, equals, values = assignment.partition("=")
    if not equals or not name.isidentifier():
        raise TapError(f"a codec's options are written as OPTION=A,B, not {assignment!r}")
    return name, [_value(text) for text in values.split(",")]


def _value(text: str) -> Any:
    """A number, True, False or None, and otherwise the text itself."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
