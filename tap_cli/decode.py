"""`tap-csi decode`: restore a channel file from a .tap file."""

import argparse
from pathlib import Path

from tap_cli.file_options import long_job
from tap_core.files import decode_file


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="tap-csi decode", description="Restore a .tap file's array, with its shape, axis order, type and scale."
    )
    parser.add_argument("file", type=Path, help="a .tap file")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help="a .npy, .npz or .mat file")
    parser.add_argument("--workers", type=int, metavar="N", help="the cores to use (default: all)")
    arguments = parser.parse_args(argv)
    with long_job() as progress:
        decode_file(arguments.file, arguments.output, workers=arguments.workers, progress=progress)
    return 0
