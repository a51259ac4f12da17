"""Turn a study and a scope into jobs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import tap_core
import tap_core.codec
import tap_lab.evaluation.channels
from tap_core import link, paths, precoding, quality
from tap_core.delays import front_end
from tap_core.format import radio
from tap_lab import baselines, delaynet
from tap_lab.baselines.codebooks import EnhancedType2
from tap_lab.baselines.combined import Combined
from tap_lab.baselines.csinet import GROUP, CsiNetUpa
from tap_lab.baselines.swept import Swept
from tap_lab.baselines.tap import Tap
from tap_lab.evaluation import learning, measures, physics, similarity, trials
from tap_lab.evaluation.channels import SERVED_TOGETHER, Channels, Study, pooled
from tap_lab.evaluation.measures import Learned, Trial, left_out, measure
from tap_lab.evaluation.scope import PAPER_ENVIRONMENTS, Scope
from tap_lab.evaluation.sweep import Job, digest_of

UES_PER_JOB = 8 * SERVED_TOGETHER
BENCH = (
    *(baselines, delaynet, tap_lab.evaluation.channels, learning, measures, physics, similarity),
    *(tap_core.codec, radio, link, paths, precoding, quality),
)
"""What every outcome depends on. TAP's also depend on the rest of `tap_core`, so its rivals' outlive a change there."""


def plan(study: Study, scope: Scope, experiments: Sequence[str], codecs: Sequence[Swept] = ()) -> list[Job]:
    jobs: list[Job] = []
    for profile in dict.fromkeys(channels.profile for channels in study.test):
        test, train = ([c for c in split if c.profile == profile] for split in (study.test, study.train))
        training = _csinet_training(pooled(train), scope, train[0].snapshots >= GROUP) if train else None
        halves = [replace(channels, ues=channels.ues[: (scope.ues + 1) // 2]) for channels in test]
        theirs = [trial for codec in codecs for trial in trials.plugged_in(codec, scope, test[0].link)]
        for experiment, sets, ours in (
            ("fidelity", test, trials.fidelity(scope)),
            ("noise", halves, trials.noise(scope)),
            ("precoding", [] if profile == "wide" else test, trials.precoding(scope, test[0].link)),
            ("ablation", test, trials.ablation(scope)),
        ):
            if experiment in experiments:
                jobs += _measure(sets, [*ours], training)
                own = _measure(sets, [trial for trial in theirs if trial.experiment == experiment])
                jobs += [replace(job, stored=False) for job in own]
        if "precoding" in experiments and profile == "wide":
            trial = Trial("precoding", Swept(trials.ETYPE2, EnhancedType2))
            reason = "the wide profile's array has no codebook, so no precoders are compared on it"
            jobs.append(Job(trials.ETYPE2, left_out, test[0], (trial, reason), stored=False))
    first = [channels for channels in study.test if channels.profile == study.test[0].profile]
    if "physics" in experiments:
        physical = partial(Job, "physics", code=digest_of(*BENCH))
        jobs.append(physical(physics.delay_offsets, first[0]))
        jobs += [physical(physics.path_counts, channels) for channels in first if study.simulated]
    if "transfer" in experiments and study.simulated:
        jobs += _transfer(first, study.train[: len(first)], scope)
    return jobs


def _csinet_training(channels: Channels, scope: Scope, with_lstm: bool) -> Job:
    arguments = scope.csinet, with_lstm
    return Job("CsiNet training", learning.train_csinets, channels, arguments, code=digest_of(*BENCH), trains=True)


def _measure(test: Sequence[Channels], chosen: Sequence[Trial], training: Job | None = None) -> Iterator[Job]:
    for part in (part for channels in test for part in channels.parts(UES_PER_JOB)):
        for trial in chosen:
            method = trial.method.method if isinstance(trial.method, Combined) else trial.method
            if trial.tracked and part.snapshots > 1:
                trial = replace(trial, snapshots=min(trial.snapshots, part.snapshots))
            if isinstance(method, Learned) and not training:
                yield Job(method.name, left_out, part, (trial, "there are too few other UEs to train it on"))
            elif trial.snapshots > part.snapshots:
                reason = f"it needs {trial.snapshots} snapshots of a UE, and these channels have {part.snapshots}"
                yield Job(method.name, left_out, part, (trial, reason))
            else:
                code = digest_of(*BENCH, tap_core) if isinstance(method, Tap) else digest_of(*BENCH)
                yield Job(method.name, measure, part, (trial,), training if isinstance(method, Learned) else None, code)


def _transfer(test: Sequence[Channels], train: Sequence[Channels], scope: Scope) -> Iterator[Job]:
    """One DelayNet for each of the paper's environments, and one for each array, each tested on them all."""
    test, train = ([c for c in split if c.environment in PAPER_ENVIRONMENTS] for split in (test, train))
    if not test:
        return
    panels = [channels.with_panel(*array) for array in scope.arrays for channels in test]
    runs = [("environments", source.environment, source, test) for source in train]
    runs += [
        ("arrays", source.profile, source, panels) for source in (pooled(train).with_panel(*a) for a in scope.arrays)
    ]
    code = digest_of(*BENCH, front_end)
    for experiment, name, source, targets in runs:
        training = Job(
            "DelayNet training", learning.train_delaynet, source, (scope.delaynet_steps,), code=code, trains=True
        )
        method = Learned(name, learning.trained_delaynet, (name, trials.PAPER_TAPS))
        for channels in targets:
            yield Job("DelayNet transfer", measure, channels, (Trial(experiment, method),), training, code)

    linear = scope.arrays[-1]
    training = _csinet_training(pooled(train).with_panel(*linear), scope, with_lstm=False)
    rival = Trial("linear array", trials.csinet(scope, CsiNetUpa, (trials.EXACT_WIDTH,)))
    ours = Trial("linear array", trials.paper((trials.PAPER_TAPS, max(scope.taps)), (trials.EXACT_WIDTH,)))
    yield from _measure([channels.with_panel(*linear) for channels in test], [rival, ours], training)
