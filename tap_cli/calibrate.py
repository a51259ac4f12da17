"""`tap-csi calibrate`: learn a BS's radio from a channel file, and save the link that knows it."""

import argparse
from pathlib import Path

from tqdm import tqdm

from tap_cli.file_options import add_layout_flags, layout_of
from tap_core.atomic import check_distinct
from tap_core.calibration import MIN_UES, learn
from tap_core.files.load import draw_channels
from tap_core.files.sources import check_not_data
from tap_core.link import LINK_SIGNATURE, whole_number

_UES, _MOST_UES = 100, 1000


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="tap-csi calibrate", description="Learn a BS's radio from the channels of its UEs, for --link."
    )
    parser.add_argument("file", type=Path, help="a .npy, .npz, .mat or HDF5 file, from one BS")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="CELL.link")
    parser.add_argument("--ues", type=int, default=_UES, metavar="N", help="how many to draw (default %(default)s)")
    add_layout_flags(parser)
    arguments = parser.parse_args(argv)
    output, count = arguments.output, whole_number("--ues", arguments.ues, MIN_UES, _MOST_UES)
    check_distinct(arguments.file, output)
    check_not_data(output, ".link", LINK_SIGNATURE)
    link, channels = draw_channels(
        arguments.file, layout_of(arguments), count, variable=arguments.variable, least_ues=MIN_UES
    )
    print(f"Drew {len(channels)} snapshots on {link}.", flush=True)
    with tqdm(total=1, bar_format="{l_bar}{bar}| {elapsed}<{remaining}", delay=1, leave=False) as bar:
        verdict = learn(link, channels, progress=lambda share: bar.update(share - bar.n))
    print(verdict.message)
    if verdict.changed or not output.exists():
        verdict.link.save(output)
        print(f"Wrote {output}." if verdict.changed else f"Wrote {output}, with the link as it was.")
    else:
        print(f"Left {output} as it was.")
    return 0
