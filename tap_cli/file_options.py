"""What `encode`, `decode` and `inspect` share: the flags that describe a channel file, progress, and the summary."""

import argparse
import math
import re
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from tqdm import tqdm

from tap_core.arrays import Ints
from tap_core.files import Header, Summary
from tap_core.files.convert import Progress
from tap_core.files.layout import PRESETS
from tap_core.link import MAX_TONES

_RANGE = re.compile(r"(-?\d{1,15})(?:\.\.(-?\d{1,15})(?:/([1-9]\d{0,14}))?)?")
_LAYOUT = ("axes", "preset", "spacing_hz", "subcarriers", "pols", "rows", "cols", "port_order")


def add_layout_flags(parser: argparse.ArgumentParser, *, spacing_required: bool) -> None:
    # argparse would take a list that starts with a negative index for a flag.
    parser._negative_number_matcher = re.compile(r"-\.?\d")
    flag = parser.add_argument_group("what the file holds").add_argument
    flag("--variable", metavar="NAME", help="needed if the file holds several complex arrays")
    flag("--axes", help="in order, from batch, ue, time, rx, port and subcarrier, such as time,subcarrier,rx,port")
    flag("--preset", choices=PRESETS, help="a tool's axes and port order")
    flag("--spacing-hz", type=float, required=spacing_required, metavar="HZ", help="between subcarrier indices")
    flag("--subcarriers", type=_indices, metavar="LIST", help="such as -28..-2/2,-1,1..28 (default: even, centred)")
    flag("--pols", type=int, default=1, help="polarisations of the BS panel (default 1)")
    flag("--rows", type=int, default=1, help="its rows (default 1)")
    flag("--cols", type=int, help="its columns (default: the remaining ports)")
    flag("--port-order", metavar="ORDER", help="slowest first (default: the preset's, or pol,row,col)")


def layout_of(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in _LAYOUT}


@contextmanager
def long_job() -> Iterator[Progress]:
    """Show progress on standard error after a second, and treat SIGTERM like Ctrl-C, so that no partial file stays."""
    with tqdm(unit=" snapshots", delay=1, mininterval=0.5, leave=False) as bar, ExitStack() as undo:
        undo.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))

        def show(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield show


def print_header(header: Header) -> None:
    axes = ", ".join(f"{name} {size}" for name, size in zip(header.axes, header.shape, strict=True))
    print(f"array     {header.variable!r}, {header.dtype} [{axes}]")
    print(f"tones     {ranges(header.link.indices)}, in steps of {header.spacing_hz:.10g} Hz")
    print(f"panel     pols {header.pols}, rows {header.rows}, cols {header.cols}, in the order {header.port_order}")


def print_summary(summary: Summary) -> None:
    header, reports = summary.header, len(summary.bits)
    print_header(header)
    always, sometimes = summary.empty_in == reports, (summary.empty_in > 0) & (summary.empty_in < reports)
    for tones, when in (always, "throughout"), (sometimes, "in some snapshots"):
        if tones.any():
            print(f"left out  {tones.sum()} tones that are NaN or zero {when}: {ranges(header.link.indices[tones])}")
    if summary.nans:
        print(f"NaN       {summary.nans:,} values, which decode restores")
    print(f"reports   {reports:,}, of {summary.bits.mean():,.0f} bits and {summary.taps.mean():.1f} taps on average")
    against = "the estimated clean channel" if header.options.get("denoise") else "the file's values"
    mean_db = 10 * np.log10(np.mean(10 ** (summary.nmse_db.astype(float) / 10)))
    print(f"NMSE      {mean_db:.1f} dB on average and {summary.nmse_db.max():.1f} dB at worst, against {against}")
    if summary.missed:
        print(f"missed    {summary.missed:,} reports do not meet the target")
    original = math.prod(header.shape) * np.dtype(header.dtype).itemsize
    print(
        f"size      {summary.file_bytes:,} bytes, where the array takes {original / summary.file_bytes:,.1f} times that"
    )


def ranges(indices: Ints) -> str:
    """Increasing indices in the notation of --subcarriers."""
    parts, start = [], 0
    while start < len(indices):
        steps = np.diff(indices[start:])
        length = int(np.argmax(np.append(steps != steps[:1], True)))
        if length < 2:
            parts.append(f"{indices[start]}")
            start += 1
        else:
            parts.append(f"{indices[start]}..{indices[start + length]}" + (f"/{steps[0]}" if steps[0] > 1 else ""))
            start += length + 1
    return ",".join(parts)


def _indices(text: str) -> list[int]:
    indices: list[int] = []
    for part in text.replace("−", "-").replace(" ", "").split(","):
        match = _RANGE.fullmatch(part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1)) if match else range(0)
        if not span:
            raise argparse.ArgumentTypeError(f"{part!r} is not an index, FIRST..LAST or FIRST..LAST/STEP")
        if len(indices) + len(span) > MAX_TONES:
            raise argparse.ArgumentTypeError(f"the list is over the limit of {MAX_TONES} subcarriers")
        indices += span
    return indices
