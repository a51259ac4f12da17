"""`tap-csi inspect`: summarise and plot a channel file or a .tap file."""

import argparse
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from tap_cli.file_options import add_layout_flags, layout_of
from tap_cli.file_summary import print_header, print_summary, radio_line
from tap_core.arrays import Complex
from tap_core.files import Header, Summary, open_channels, summarise
from tap_core.files.container import SIGNATURE, open_tap
from tap_core.files.decode import Rebuilder
from tap_core.files.junk import junk_tones
from tap_core.files.load import read_snapshots
from tap_core.files.sources import open_variables, starts_with
from tap_core.files.summary import survey
from tap_core.files.tone_lists import format_tones
from tap_core.files.variables import listed
from tap_core.link import LINK_SIGNATURE, Link

_MOST_LISTED = 1000


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="tap-csi inspect", description="Summarise a .tap file or a channel file. With no axes, list its arrays."
    )
    parser.add_argument("file", type=Path, help="a .tap, .link, .npy, .npz, .mat or HDF5 file")
    parser.add_argument("--plot", type=Path, metavar="OUT.png", help="also draw it, as .png, .pdf or .svg")
    add_layout_flags(parser)
    arguments = parser.parse_args(argv)
    if starts_with(arguments.file, SIGNATURE):
        _inspect_tap(arguments.file, arguments.plot)
    elif starts_with(arguments.file, LINK_SIGNATURE):
        print(link := Link.load(arguments.file))
        print(radio_line(link))
    elif arguments.axes or arguments.preset or arguments.plot:
        _inspect_channels(arguments)
    else:
        with open_variables(arguments.file) as variables:
            print(listed(variables, _MOST_LISTED, "\n"))
    return 0


def _inspect_tap(path: Path, plot: Path | None) -> None:
    summary = summarise(path)
    print_summary(summary)
    print(f"options   {summary.header.options}")
    if plot:
        with open_tap(path) as (header, entries):
            _plot(plot, path, header, map(Rebuilder().snapshot, entries), summary)


def _inspect_channels(arguments: argparse.Namespace) -> None:
    with open_channels(arguments.file, layout_of(arguments), arguments.variable) as (variable, header):
        print_header(header.model_copy(update={"junk": junk_tones(header, next(read_snapshots(variable, header)))}))
        found = survey(header, read_snapshots(variable, header))
        print(f"snapshots {header.snapshots:,}, of which {found.blank:,} hold nothing")
        print(f"values    rms {found.rms:.3g}; {found.not_finite:,} are NaN or infinite")
        if len(empty := found.empty_tones):
            print(f"empty     {len(empty)} tones are NaN or zero throughout: {format_tones(empty)}")
        if arguments.plot:
            _plot(arguments.plot, arguments.file, header, chain.from_iterable(read_snapshots(variable, header)))


def _plot(
    plot: Path, source: Path, header: Header, snapshots: Iterator[Complex], summary: Summary | None = None
) -> None:
    from tap_core.files.plot import save_plot  # Matplotlib is slow to import.

    save_plot(plot, source.name, header.link, snapshots, summary)
