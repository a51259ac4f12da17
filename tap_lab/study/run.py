"""One study, from channels to the report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import tap_core
import tap_lab.study.measure
from tap_core import TapError
from tap_lab.baselines.codebooks import DopplerType2, EnhancedType2
from tap_lab.baselines.swept import Swept, every
from tap_lab.baselines.tap import Tap
from tap_lab.baselines.transformer import Training, Transformer
from tap_lab.evaluation.plan import BENCH, UES_PER_JOB
from tap_lab.evaluation.run import check_measured, software
from tap_lab.evaluation.sweep import Job, Store, digest_of, run_all
from tap_lab.evaluation.trials import DOPPLER, ETYPE2, SHIPPED, TRACKED, TRANSFORMER
from tap_lab.study.inputs import LEAST_TRAINING_SAMPLES, Inputs, split
from tap_lab.study.measure import Condition, measure
from tap_lab.study.report import write_report


@dataclass(frozen=True)
class Design:
    conditions: Sequence[Condition]
    ranks: Sequence[int]
    payloads: Sequence[int]
    """Bits for each layer."""
    training_s: float
    """The most processor time for the transformer's training; 0 leaves it out."""
    codecs: Sequence[Swept] = ()


def study(inputs: Inputs, design: Design, folder: Path, scheduler: str | None, workers: int | None) -> Path:
    """Run what `folder` lacks, and return the report."""
    link = inputs.test[0].link
    if max(design.ranks) > link.rx:
        raise TapError(f"these channels have {link.rx} layers: lower --ranks")
    folder.mkdir(parents=True, exist_ok=True)
    training, notes = None, [software(), *inputs.notes]
    if design.training_s and inputs.examples:
        training = Training(*split(inputs.examples(max(design.ranks))), design.payloads, folder / "transformer.pt")
        training.run(design.training_s)
    elif design.training_s:
        notes.append(f"The transformer is left out: it needs {LEAST_TRAINING_SAMPLES} samples besides the tested ones.")
    rows = run_all([*_jobs(inputs, design, training)], Store(folder / "jobs"), scheduler, workers)
    check_measured(rows)
    return write_report(rows, design.conditions, design.payloads, training, notes, folder)


def _jobs(inputs: Inputs, design: Design, training: Training | None) -> Iterator[Job]:
    parts, bench = [part for test in inputs.test for part in test.parts(UES_PER_JOB)], (*BENCH, tap_lab.study.measure)
    for condition in design.conditions:
        for rank in design.ranks:
            stored, fresh = _methods(condition, rank, design.payloads, inputs), list(design.codecs)
            if training:
                learned = partial(Transformer, network=training.network)
                fresh.append(Swept(TRANSFORMER, learned, every(layers=[rank], bits=design.payloads)))
            for method in *stored, *fresh:
                code = digest_of(*bench, tap_core) if isinstance(method, Tap) else digest_of(*bench)
                for part in parts:
                    yield Job(method.name, measure, part, (condition, rank, method), code=code, stored=method in stored)


def _methods(condition: Condition, rank: int, payloads: Sequence[int], inputs: Inputs) -> list[Swept]:
    budgets = every(layers=[rank], max_bits=[rank * bits for bits in payloads], horizon=[condition.period - 1])
    # Both give a precoder for every 4 blocks, and the second has half as many delays.
    subbands = {"subband": 4, "r": 1}, {"subband": 8, "r": 2}

    def codebook(name: str, kind: type[EnhancedType2], **options: Sequence[int]) -> Swept:
        chosen = every(layers=[rank], combination=range(1, len(kind.combinations) + 1), aim=["sgcs"], **options)
        return Swept(name, kind, tuple(setting | sizes for setting in chosen for sizes in subbands))

    methods = [Tap(SHIPPED, budgets), codebook(ETYPE2, EnhancedType2)]
    if condition.window > 1:
        # For slow UEs, one precoder for the middle of the period can be the better use of the bits.
        methods.append(codebook(DOPPLER, DopplerType2, intervals=sorted({1, condition.period})))
    if inputs.test[0].snapshots > 1:
        methods.append(Tap(TRACKED, tuple(budget | {"track": True} for budget in budgets)))
    return methods
