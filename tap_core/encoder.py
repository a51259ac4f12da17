"""The UE's end: channel windows in, reports out."""

import math
import secrets
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from tap_core.arrays import Complex, Floats
from tap_core.delays import delaynet
from tap_core.encoding.effort import EFFORTS
from tap_core.encoding.inputs import checked_window
from tap_core.encoding.job import NO_MEMORY, NO_PROPOSALS, Coded, Job, Snapshot
from tap_core.encoding.layers import code_layers
from tap_core.encoding.measured import FirstDelays, measured_parts
from tap_core.encoding.options import EffortName, Finder, Method, Options, non_negative
from tap_core.encoding.paper_method import code_as_the_paper
from tap_core.encoding.refill import code_measured
from tap_core.encoding.seams import code_with_seams, seams_of
from tap_core.encoding.window import code_window
from tap_core.errors import TapError
from tap_core.format.report import Report
from tap_core.format.seal import sealed
from tap_core.link import Link

MAX_AHEAD = 64
_PROPOSALS = 20
_DECIBEL_LIMIT = 150


class Encoder:
    """Makes one UE's reports. It is for one thread at a time, and without `track`, equal input gives equal bytes.

    Limits: with none, the target is −20 dB. With several, the first one reached ends the report.
        target_nmse_db: against the clean channel, as far as the input reveals it. No bits go to noise.
        max_bits: never exceeded; 32 or more.
        max_taps: the distinct delays of the whole report.
    layers: report only what precoding this many layers needs. The target then bounds the power that the beams lose.
    track: code each report against what the BS has decoded.
    effort: "best" spends many times longer for fewer bits.
    finder: where the first delays come from, "pursuit" or "delaynet". Either way they are refined and topped up.
    method: "rays"; "taps" for delays with transform-coded amplitudes only; or "paper" for the TAP paper's own,
        with `max_taps` taps (20) of `amplitude_bits` bits (8).
    """

    def __init__(
        self,
        link: Link,
        *,
        target_nmse_db: float | None = None,
        max_bits: int | None = None,
        max_taps: int | None = None,
        layers: int | None = None,
        track: bool = False,
        effort: EffortName = "fast",
        finder: Finder = "pursuit",
        method: Method = "rays",
        amplitude_bits: int | None = None,
    ) -> None:
        self.link = link
        self.options = Options(
            target_nmse_db, max_bits, max_taps, layers, bool(track), effort, finder, method, amplitude_bits
        ).checked(link)
        self._target, self._counter = self.options.target, 0
        self.reset()

    def reset(self) -> None:
        """Start tracking afresh: the next report stands alone."""
        self._memory, self._first, self._epoch = NO_MEMORY, self._counter, 0

    def set_limits(
        self, *, target_nmse_db: float | None = None, max_bits: int | None = None, max_taps: int | None = None
    ) -> None:
        """Replace all three limits, from the next report on. Tracking goes on, unless `max_taps` falls."""
        options = replace(self.options, target_nmse_db=target_nmse_db, max_bits=max_bits, max_taps=max_taps)
        if options == self.options:
            return
        before, self.options, self._target = self.options, options.checked(self.link), options.target
        if (max_taps or math.inf) < (before.max_taps or math.inf):
            self.reset()  # an update need not drop the taps that the BS holds

    def encode(
        self,
        window: ArrayLike,
        noise_var: float | None = None,
        ahead: float = 0,
        *,
        measured: ArrayLike | FirstDelays | None = None,
    ) -> Report:
        """Report the channel `ahead` snapshot intervals after the newest of `window` [time, rx, port, subcarrier].

        Snapshots run oldest first. `noise_var` is the noise power in one entry: estimated if None; 0 keeps everything.
        `measured` broadcasts to the window, and is false where it holds no measurement: only the rest counts.
        """
        options = self.options
        window, parts = measured_parts(self.link, window, measured)
        snapshots, power = checked_window(self.link, window)
        ahead = non_negative("ahead", ahead)
        if ahead and (ahead > MAX_AHEAD or len(snapshots) < 2 or options.method == "paper"):
            raise TapError(f'ahead needs two snapshots or more and a method but "paper", and is at most {MAX_AHEAD}')
        share = parts[-1].share if parts else 1
        noise = None if noise_var is None else min(share * non_negative("noise_var", noise_var) / (power or 1), 1.0)
        newest = Snapshot(snapshots[-1], power, noise)
        proposals = self._proposals(snapshots, power)
        job = Job(
            self.link,
            options.unsealed(self.link),
            EFFORTS[options.effort],
            self._target,
            proposals,
            self._memory,
            self._counter,
        )
        code = partial(code_measured, parts=parts, code=_code) if parts else _code
        # Beams do not mind seams, and cut delays would not stay cut without them.
        seamless = options.layers or options.method == "paper" or isinstance(measured, FirstDelays)
        seams = () if seamless else seams_of(self.link, newest, self._memory.seams)
        if seams or self._memory.seams:
            return self._send(*code_with_seams(job, snapshots, newest, ahead, seams, code), silent=not power)
        return self._send(*code(job, snapshots, newest, ahead), silent=not power)

    def _send(self, coded: Coded, level: float, silent: bool) -> Report:
        counter = self._counter - self._first
        if self.options.track:
            # Drawn only now, so that copies of a new encoder do not share it.
            self._epoch = self._epoch or 1 + secrets.randbits(63)
            self._memory, self._counter = coded.memory, self._counter + 1
        nmse = _ratio(coded.error, 1 - coded.noise) if coded.taps else float(not silent)
        met = not self._target or (coded.meets(self._target) if coded.taps else silent)
        envelope = self.link.fingerprint, self._epoch, counter, level
        snr = _ratio(1 - coded.noise, coded.noise)
        payload = sealed(self.link, coded.payload)
        return Report(payload, *envelope, coded.taps, _decibels(nmse), bool(met), _decibels(snr), layers=coded.layers)

    def _proposals(self, window: Complex, power: float) -> Floats:
        if self.options.finder == "pursuit" or self.options.method == "paper" or self._memory.scene or not power:
            return NO_PROPOSALS
        count = min(self.options.max_taps or _PROPOSALS, _PROPOSALS)
        return np.asarray(delaynet.propose(window, self.link, count) / self.link.period_s % 1, np.float64)


def _code(job: Job, window: Complex, newest: Snapshot, ahead: float) -> tuple[Coded, float]:
    """The report, and the factor that restores its level."""
    if job.options.layers:
        return code_layers(job, window, newest, ahead)
    if job.options.method == "paper":
        return code_as_the_paper(job, window, newest), 1.0
    return code_window(job, window, newest, ahead), 1.0


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole > 0 else math.inf


def _decibels(ratio: float) -> float:
    return min(max(10 * math.log10(ratio), -_DECIBEL_LIMIT), _DECIBEL_LIMIT) if ratio > 0 else -_DECIBEL_LIMIT
