"""Learning a BS's radio from its UEs' channels, and deciding whether the link is better for it."""

import itertools
import math
import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tap_core.arrays import Floats
from tap_core.calibration.refining import Part, Refiner
from tap_core.calibration.sample import Sample, take_sample
from tap_core.calibration.trial import error_gain, log_savings
from tap_core.errors import TapError
from tap_core.link import Calibration, Link

Progress = Callable[[float], object]

MIN_UES = 10
"""In different directions."""

_LEAST_PORTS = 3
_RESPONSE_ROUNDS = (0.1, 0.1, 0.05, 0.05, 0.02, 0.02, 0.01)
"""The NMSE to which each round fits rays. A crowd of weak rays can explain a flaw, which is then never corrected, so
the first rounds fit only the strongest."""
_COUPLING_ROUNDS = tuple(np.geomspace(0.1, 0.004, 20).tolist())
_TRIAL_ROUNDS = (0.02, 0.015, 0.01)
_FURTHER_ROUNDS = tuple(np.geomspace(0.05, 0.004, 12).tolist())
_WORTH_A_MATRIX = 0.03
"""A matrix costs time in every report, so it must save this much more."""
_WORTH_A_CHANGE = 0.05
"""A new link has to reach every UE."""
_SURE_ERRORS = 2.5
"""A saving that is this many standard errors from none is not chance."""
_JUDGED_UES = 32


class Verdict(NamedTuple):
    link: Link
    """The calibrated link, or the one that was given."""
    changed: bool
    saving: float
    """The share of the given link's bits that the held-out UEs saved; 0 if nothing changed."""
    held_out: int
    message: str
    """One sentence that gives the saving, or why nothing changed."""


class CalibrationWarning(UserWarning):
    """`calibrate` left the link as it was."""


def calibrate(link: Link, channels: ArrayLike, *, progress: bool | Progress = True) -> Link:
    """`link`, knowing its BS's radio. Both ends must then use the link that this gives.

    channels: [ue, rx, port, subcarrier], as a few dozen UEs in different directions see them, noise and all.
    progress: True shows a bar and the saving on held-out UEs, on stderr. A function gets the share that is done.

    If the held-out UEs save nothing, it warns of the cause and gives `link` itself. `learn` returns that instead.
    """
    if progress is True:
        from tqdm.auto import tqdm  # Slow to import.

        with tqdm(total=1, desc="calibrating", bar_format="{l_bar}{bar}| {elapsed}", leave=False, disable=None) as bar:
            verdict = learn(link, channels, progress=lambda done: bar.update(done - bar.n))
        if verdict.changed:
            print(verdict.message, file=sys.stderr)
    else:
        verdict = learn(link, channels, progress=progress or None)
    if not verdict.changed:
        warnings.warn(verdict.message, CalibrationWarning, stacklevel=2)
    return verdict.link


def learn(link: Link, channels: ArrayLike, progress: Progress | None = None) -> Verdict:
    """As `calibrate`, but it prints nothing. An exception in `progress` cancels it."""
    if not isinstance(link, Link):
        raise TapError(f"link must be a Link, not {type(link).__name__}")
    if progress is not None and not callable(progress):
        raise TapError(f"progress must be a function of the share that is done, not {progress!r}")
    progress = progress or (lambda done: None)
    progress(0.0)
    sample = take_sample(link, channels)
    if lack := _lack(link, sample):
        verdict = _unchanged(link, 0, lack)
    else:
        verdict = _judged(link, _fitted(sample, progress), sample)
    progress(1.0)
    return verdict


def _lack(link: Link, sample: Sample) -> str:
    needed = f"and it takes {MIN_UES} in different directions, or better a few dozen"
    if link.ports < _LEAST_PORTS:
        return f"it takes {_LEAST_PORTS} ports to tell UEs apart by their directions, and the link has {link.ports}"
    if sample.given < MIN_UES:
        return f"there are too few UEs: {sample.given} given, {needed}"
    if sample.with_paths < MIN_UES:
        return f"the channels are noise or zero: {sample.with_paths} of the UEs show a path, {needed}"
    if sample.directions < MIN_UES:
        return f"the channels are too alike, as if repeated: {sample.directions} of the UEs can be told apart, {needed}"
    return ""


def _fitted(sample: Sample, progress: Progress) -> Calibration:
    """The simplest radio that codes about as well as any."""
    refiner = Refiner(sample.link, sample.training)
    most_rounds = len(_RESPONSE_ROUNDS + _COUPLING_ROUNDS + 2 * _TRIAL_ROUNDS + 3 * _FURTHER_ROUNDS)
    shares = iter(np.linspace(0, 1, most_rounds + 2)[1:].tolist())

    def refined(calibration: Calibration, targets: tuple[float, ...], *parts: Part) -> Calibration:
        for target, part in itertools.product(targets, parts):
            progress(next(shares))
            calibration = refiner.refined(calibration, target, part)
        gain = error_gain(sample.link.replace(calibration=calibration), sample.training[:_JUDGED_UES])
        return replace(calibration, error_gain=gain)

    def better(simple: Calibration, richer: Calibration) -> bool:
        old, new = (sample.link.replace(calibration=each) for each in (simple, richer))
        trained, checked = (log_savings(old, new, ues[:_JUDGED_UES]) for ues in (sample.training, sample.checking))
        return bool(checked.mean() > 0) and _surely_over(np.append(trained, checked), _WORTH_A_MATRIX)

    best, coupling = refined(refiner.start, _RESPONSE_ROUNDS, Part.NOTHING), Part.COUPLING
    if better(best, coupled := refined(best, _COUPLING_ROUNDS, coupling)):
        best = coupled
    if sample.link.pols > 1 and better(best, coupled := refined(best, _TRIAL_ROUNDS, Part.ALL_COUPLING)):
        best = refined(coupled, _FURTHER_ROUNDS, coupling := Part.ALL_COUPLING)
    if better(best, crossed := refined(best, _TRIAL_ROUNDS, Part.CROSSTALK)):
        best = refined(crossed, _FURTHER_ROUNDS, Part.CROSSTALK, coupling)
    return best


def _judged(link: Link, calibration: Calibration, sample: Sample) -> Verdict:
    candidate, count = link.replace(calibration=calibration), len(sample.held_out)
    savings = log_savings(link, candidate, sample.held_out)
    if not _surely_over(savings, _WORTH_A_CHANGE):
        known = "the link's calibration still holds" if link.calibration else "the array is near ideal"
        change = f"a new calibration changes the bits of {count} held-out UEs by {math.expm1(-savings.mean()):+.0%}"
        return _unchanged(link, count, f"{change}, which is no sure saving; {known}, or they do not show its flaws")
    overall = log_savings(link.uncalibrated, candidate, sample.held_out) if link.calibration else savings
    calibrated = link.replace(calibration=replace(calibration, saving=-math.expm1(-overall.mean())))
    saving, times = -math.expm1(-savings.mean()), math.exp(savings.mean())
    saved = f"{count} held-out UEs take {saving:.0%} fewer bits ({times:.1f} times fewer)"
    message = f"Calibrated from {len(sample.training)} UEs: {saved}."
    return Verdict(calibrated, True, saving, count, message)


def _surely_over(savings: Floats, least: float) -> bool:
    error = savings.std(ddof=1) / math.sqrt(len(savings))
    return bool(savings.mean() > least and (savings.mean() > _SURE_ERRORS * error or savings.min() > 0))


def _unchanged(link: Link, held_out: int, cause: str) -> Verdict:
    return Verdict(link, False, 0.0, held_out, f"The link is unchanged: {cause}.")
