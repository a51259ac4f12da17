"""Compare feedback schemes as 3GPP's TR 38.843 does, by SGCS at three payloads. Run it again to resume it."""

import argparse
import math
from pathlib import Path

from tap_cli.bench_options import add_codec_flag, add_worker_flags, codecs_of
from tap_core import TapError
from tap_core.encoding.options import LEAST_BITS
from tap_core.link import whole_number
from tap_core.link.ports import COLUMN_BY_COLUMN
from tap_lab.study import inputs
from tap_lab.study.measure import Condition
from tap_lab.study.run import Design, study

IDEAL, LATE, SPARSE = "ideal", "late", "sparse"


def main(argv: list[str]) -> int:
    options = _parser().parse_args(argv)
    _check(options)
    late = {"snr_db": options.snr_db, "delay": options.delay}
    conditions = {
        IDEAL: Condition(IDEAL),
        LATE: Condition(LATE, **late),
        SPARSE: Condition(SPARSE, **late, period=options.period),
    }
    codecs = codecs_of(options)
    if options.file:
        if set(options.conditions or ()) - {IDEAL}:
            raise TapError(f"eigenvectors have no time and no noise, so their only condition is {IDEAL}")
        panel = {name: getattr(options, name) for name in ("rows", "port_order")} | {"pols": 2}
        given = inputs.recorded(options.file, options.variable, options.axes, panel, options.ues)
    else:
        given = inputs.dropped(options.ues, options.tr38901, options.training_drops, options.output / "examples")
    design = Design(
        [conditions[name] for name in dict.fromkeys(options.conditions or ([IDEAL] if options.file else conditions))],
        sorted(set(options.ranks or (1, 2)[: given.test[0].link.rx])),
        sorted(set(options.payloads)),
        60 * options.training_minutes,
        codecs,
    )
    print(study(given, design, options.output, options.scheduler, options.workers))
    return 0


def _check(options: argparse.Namespace) -> None:
    for name, lowest, highest in (
        ("ues", 1, 10**6),
        ("training_drops", 1, 10**4),
        ("delay", 0, 16),
        ("workers", 1, 10**4),
    ):
        if getattr(options, name) is not None:
            whole_number(f"--{name.replace('_', '-')}", getattr(options, name), lowest, highest)
    for bits in options.payloads:
        whole_number("each of --payloads", bits, LEAST_BITS, 4096)
    if not (options.training_minutes >= 0 and -50 <= options.snr_db <= 100):
        raise TapError("--training-minutes must be 0 or more, and --snr-db from -50 to 100")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tap-csi study", description=__doc__)
    parser.add_argument("file", type=Path, nargs="?", help="your own eigenvectors (default: TR 38.843's urban drop)")
    parser.add_argument("-o", "--output", type=Path, default=Path("study"), help="a folder (default: study)")

    flag = parser.add_argument_group("what to measure").add_argument
    flag("--ues", type=int, default=210, metavar="N", help="test UEs, or a file's last samples (default: 210)")
    flag("--ranks", type=int, nargs="+", choices=(1, 2, 3, 4), metavar="N", help="from 1 to 4 (default: 1 2)")
    flag(
        "--payloads", type=int, nargs="+", default=(64, 120, 280), metavar="BITS", help="a layer (default: 64 120 280)"
    )
    add_codec_flag(flag)
    flag(
        "--training-minutes",
        type=float,
        default=math.inf,
        metavar="N",
        help="of processor time for the transformer, in all runs; 0 leaves it out (default: until its curve is flat)",
    )

    flag = parser.add_argument_group("the drop").add_argument
    flag("--tr38901", choices=("16.1", "19.2"), default="16.1", help="the channel model's version (default: 16.1)")
    flag("--conditions", nargs="+", choices=(IDEAL, LATE, SPARSE), metavar="NAME", help="any of %(choices)s")
    flag("--snr-db", type=float, default=10.0, metavar="DB", help="of the estimates, for late and sparse (default: 10)")
    flag("--delay", type=int, default=1, metavar="N", help="steps of 5 ms until a report is used (default: 1)")
    flag("--period", type=int, choices=(2, 4, 8), default=4, help="steps between sparse reports (default: 4)")
    flag("--training-drops", type=int, default=128, metavar="N", help="of 210 UEs each (default: 128)")

    flag = parser.add_argument_group("what the file holds").add_argument
    flag("--variable", metavar="NAME", help="the array, if there are several; REAL,IMAG for two parts")
    flag("--axes", default="sample,subband,port", help=f"from {', '.join(inputs.FILE_AXES)} (default: %(default)s)")
    flag("--rows", type=int, default=2, help="N2, the rows of the dual-polarised panel (default: 2)")
    flag("--port-order", default=COLUMN_BY_COLUMN, metavar="ORDER", help="slowest first (default: 3GPP's, %(default)s)")

    add_worker_flags(parser)
    return parser
