"""One evaluation, from channels to the report."""

import platform
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from tap_core import TapError
from tap_lab import datasets
from tap_lab.baselines.swept import Swept
from tap_lab.evaluation.channels import Study, pooled
from tap_lab.evaluation.cost import costs
from tap_lab.evaluation.plan import plan
from tap_lab.evaluation.report import write_report
from tap_lab.evaluation.scope import Scope
from tap_lab.evaluation.sweep import Job, Row, Store, run_all

SPARE_TEST_UES = 4
"""Times as many test UEs are generated as are used, so that those come from several drops, in whole groups."""


def generate(scope: Scope, folder: Path) -> None:
    for split, ues in zip(datasets.SPLITS, (scope.training_ues, SPARE_TEST_UES * scope.ues), strict=True):
        for environment in scope.environments:
            datasets.generate(environment, split, ues, folder / split)


def evaluate(
    study: Study,
    scope: Scope,
    folder: Path,
    experiments: Sequence[str],
    *,
    methods: Sequence[str] = (),
    codecs: Sequence[Swept] = (),
    scheduler: str | None = None,
    workers: int | None = None,
) -> Path:
    """Run the jobs that `folder` lacks, and return the report. `methods` holds starts of names; none means all."""
    folder.mkdir(parents=True, exist_ok=True)
    jobs = _chosen(plan(study, scope, experiments, codecs), methods)
    rows = run_all(jobs, Store(folder / "jobs"), scheduler, workers)
    if "cost" in experiments:
        for profile in dict.fromkeys(channels.profile for channels in study.test):
            rows += costs(pooled([channels for channels in study.test if channels.profile == profile]), scope)
    check_measured(rows)
    return write_report(
        rows, scope, [*_notes(study, scope), *study.notes], folder, patches=bool(study.test[0].measured)
    )


def check_measured(rows: Sequence[Row]) -> None:
    """Tell the user which methods could not run, and raise if none could."""
    reasons = dict.fromkeys(f"{row['method']} is left out: {row['left_out']}" for row in rows if "left_out" in row)
    if all("left_out" in row for row in rows):
        raise TapError("\n".join(["these experiments and methods measure nothing on these channels", *reasons]))
    for reason in reasons:
        print(reason, file=sys.stderr)


def software() -> str:
    return f"tap-csi {version('tap-csi')}, on Python {platform.python_version()} and {platform.machine()}."


def _chosen(jobs: list[Job], methods: Sequence[str]) -> list[Job]:
    """A user's codecs always stay, and so does perfect CSI: rates are shown as its share."""
    names = list(dict.fromkeys(job.method for job in jobs))
    starts = tuple(method.lower() for method in methods)
    for start in starts:
        if not any(name.lower().startswith(start) for name in names):
            raise TapError(f"no method here starts with {start!r}: choose from {', '.join(names)}")
    return [job for job in jobs if not (starts and job.stored) or job.method.lower().startswith((*starts, "perfect"))]


def _notes(study: Study, scope: Scope) -> list[str]:
    links = {channels.profile: channels.link for channels in study.test}
    notes = [software()]
    if study.simulated:
        notes += [f"Profile {name}: {link}." for name, link in links.items()]
        notes += [
            f"{scope.ues} test UEs in each environment, walking at 3 km/h, with snapshots 5 ms apart.",
            f"The DelayNets of the transfer experiment train for {scope.delaynet_steps} steps.",
        ]
    return [*notes, f"The CsiNets train with {scope.csinet}."] if study.train else notes
