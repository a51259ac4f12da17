"""`tap-csi encode`: compress a channel file into a .tap file."""

import argparse
from pathlib import Path

from tap_cli.file_options import add_layout_flags, layout_of, long_job
from tap_cli.file_summary import print_summary
from tap_core.files import encode_file, summarise

_OPTIONS = ("variable", "target_nmse_db", "max_bits", "max_taps", "effort", "track", "denoise", "workers")


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="tap-csi encode", description="Compress a channel file into a .tap file.")
    parser.add_argument("file", type=Path, help="a .npy, .npz, .mat or HDF5 file")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.tap")
    add_layout_flags(parser)
    flag = parser.add_argument_group("how to encode each snapshot").add_argument
    flag("--target-nmse-db", type=float, metavar="DB", help="-20 if no limit is given")
    flag("--max-bits", type=int, metavar="N")
    flag("--max-taps", type=int, metavar="N")
    flag("--effort", choices=("fast", "best"), default="fast")
    flag("--track", action="store_true", help="let each report build on the one before")
    flag("--denoise", action="store_true", help="aim at the clean channel, not at the file's own noisy values")
    flag("--workers", type=int, metavar="N", help="the cores to use (default: all)")
    arguments = parser.parse_args(argv)
    options = {name: getattr(arguments, name) for name in _OPTIONS}
    with long_job() as progress:
        encode_file(arguments.file, arguments.output, layout_of(arguments), progress=progress, **options)
    print_summary(summarise(arguments.output))
    return 0
