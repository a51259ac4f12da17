"""Compare TAP with its baselines, and write an HTML report with CSV files. Run the same command again to resume it."""

import argparse
from dataclasses import replace
from pathlib import Path

from tap_cli.bench_options import add_codec_flag, add_worker_flags, codecs_of
from tap_cli.file_options import add_layout_flags, layout_of
from tap_core import TapError
from tap_core.link import whole_number
from tap_core.link.profiles import PROFILES
from tap_lab.datasets import ENVIRONMENTS
from tap_lab.evaluation import channels, recordings, run
from tap_lab.evaluation.scope import CSINET_SAMPLES, EXPERIMENTS, FULL, QUICK, Scope


def main(argv: list[str]) -> int:
    options = _parser().parse_args(argv)
    scope, codecs = _scope(options), codecs_of(options)
    if options.file:
        if options.data or options.environments or options.profiles:
            raise TapError(
                "--data, --environments and --profiles are for simulated channels: leave them out with a file"
            )
        study = recordings.recorded(options.file, options.variable, layout_of(options), scope.ues)
    else:
        if options.preset or options.axes or options.spacing_hz or options.link:
            raise TapError("--preset, --axes, --spacing-hz and --link describe a channel file: name the file")
        if not options.data:
            run.generate(scope, options.output / "data")
        study = channels.simulated(
            options.data or options.output / "data", scope.environments, scope.profiles, scope.ues
        )
    # Cut delays leave no true channel to precode on, or to add noise to.
    experiments = options.experiments or (("fidelity",) if study.test[0].measured else EXPERIMENTS)
    where = {"methods": options.methods, "scheduler": options.scheduler, "workers": options.workers}
    print(run.evaluate(study, scope, options.output, experiments, codecs=codecs, **where))
    return 0


def _scope(options: argparse.Namespace) -> Scope:
    for name in ("ues", "csinet_steps", "delaynet_steps", "workers"):
        if getattr(options, name) is not None:
            whole_number(f"--{name.replace('_', '-')}", getattr(options, name), 1, 10**8)
    scope = QUICK if options.quick else replace(FULL, ues=CSINET_SAMPLES) if options.preset == "csinet" else FULL
    return replace(
        scope,
        environments=tuple(dict.fromkeys(options.environments or scope.environments)),
        profiles=tuple(dict.fromkeys(options.profiles or scope.profiles)),
        ues=options.ues or scope.ues,
        csinet=replace(scope.csinet, steps=options.csinet_steps or scope.csinet.steps),
        delaynet_steps=options.delaynet_steps or scope.delaynet_steps,
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tap-csi evaluate", description=__doc__)
    parser.add_argument("file", type=Path, nargs="?", help="your own channels, as for encode (default: simulated ones)")
    parser.add_argument("-o", "--output", type=Path, default=Path("evaluation"), help="a folder (default: evaluation)")

    flag = parser.add_argument_group("what to measure").add_argument
    flag("--quick", action="store_true", help="a few UEs and settings, and hardly any training: a first look")
    flag("--experiments", nargs="+", choices=EXPERIMENTS, metavar="NAME", help="any of %(choices)s")
    flag("--methods", nargs="+", default=(), metavar="START", help="those whose names start so, such as tap omp etype")
    add_codec_flag(flag)
    flag("--ues", type=int, metavar="N", help=f"test UEs in each environment (default: {FULL.ues})")
    flag("--csinet-steps", type=int, metavar="N", help=f"of training (default: {FULL.csinet.steps})")
    flag(
        "--delaynet-steps",
        type=int,
        metavar="N",
        help=f"of each training for transfer (default: {FULL.delaynet_steps})",
    )

    flag = parser.add_argument_group("simulated channels").add_argument
    flag("--data", type=Path, metavar="FOLDER", help="from tap-csi dataset (default: generate them in the output)")
    flag("--environments", nargs="+", choices=ENVIRONMENTS, metavar="NAME", help="any of %(choices)s")
    flag("--profiles", nargs="+", choices=PROFILES, metavar="NAME", help="any of %(choices)s")

    add_layout_flags(parser)
    add_worker_flags(parser)
    return parser
