"""What the commands that read channel files share: the flags that describe one, and progress."""

import argparse
import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from tap_core import Link, TapError
from tap_core.files import describe
from tap_core.files.layout import PRESETS
from tap_core.files.load import Progress
from tap_core.files.tone_lists import parse_tones

_LAYOUT = [name for name in inspect.signature(describe).parameters if name != "variable"]


def add_layout_flags(parser: argparse.ArgumentParser) -> None:
    # argparse would take a list that starts with a negative index for a flag.
    parser._negative_number_matcher = re.compile(r"-\.?\d")
    flag = parser.add_argument_group("what the file holds").add_argument
    flag("--variable", metavar="NAME", help="the array, if there are several; REAL,IMAG for two parts")
    flag("--axes", help="in order, from batch, ue, time, rx, port, subcarrier and iq, such as time,subcarrier,rx")
    flag("--preset", choices=PRESETS, help="a tool's axes and port order")
    flag("--spacing-hz", type=float, metavar="HZ", help="between subcarrier indices")
    flag("--subcarriers", type=_tones, metavar="LIST", help="such as -28..-2/2,-1,1..28 (default: even, centred)")
    flag("--skip-subcarriers", type=_tones, metavar="LIST", help="indices of junk tones, which become zero")
    flag("--offset", type=float, metavar="X", help="what was added to each real and imaginary part")
    flag("--panels", type=int, help="of the BS, at any pitch or site (default 1)")
    flag("--pols", type=int, help="polarisations of each panel (default 1)")
    flag("--rows", type=int, help="its rows (default 1)")
    flag("--cols", type=int, help="its columns (default: the remaining ports)")
    flag("--port-order", metavar="ORDER", help="slowest first (default: the preset's, or panel,pol,row,col)")
    flag("--link", metavar="CELL.link", help="from tap-csi calibrate: gives the radio, the panel and the spacing")


def layout_of(arguments: argparse.Namespace) -> dict[str, Any]:
    link = None if arguments.link is None else Link.load(arguments.link)
    return {name: getattr(arguments, name) for name in _LAYOUT} | {"link": link}


@contextmanager
def long_job() -> Iterator[Progress]:
    """Show progress on standard error after a second."""
    with tqdm(unit=" snapshots", delay=1, mininterval=0.5, leave=False) as bar:

        def show(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield show


def _tones(text: str) -> tuple[int, ...]:
    try:
        return parse_tones(text)
    except TapError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
