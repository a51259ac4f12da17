"""The UE's end: channel windows in, reports out."""

import math
from dataclasses import replace
from functools import partial
from typing import Literal, cast

import numpy as np
from numpy.typing import ArrayLike

from tap_core.arrays import Complex, Floats
from tap_core.delays import delaynet
from tap_core.encoding.effort import EFFORTS
from tap_core.encoding.inputs import checked_window
from tap_core.encoding.job import NO_PROPOSALS, Coded, Job, Snapshot
from tap_core.encoding.measured import FirstDelays, measured_parts
from tap_core.encoding.options import EffortName, Finder, Method, Options, non_negative
from tap_core.encoding.pipeline import code_report
from tap_core.encoding.sequence import Sender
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
        With "auto" the UE chooses the rank, and the report carries each layer's SINR.
    horizon: each report also covers this many further snapshot intervals: see `Decoder.decode`'s `later`.
    track: code each report against what the BS has decoded.
    effort: "best" spends many times longer for fewer bits.
    finder: where the first delays come from, "pursuit" or "delaynet". Either way they are refined and topped up.
    method: "rays"; "taps" for delays with transform-coded amplitudes only; or "paper" for the TAP paper's own,
        with `max_taps` taps (20) of `amplitude_bits` bits (8).
    max_doppler: the largest Doppler shift, in turns a snapshot interval. Faster paths than ½ look like slow ones,
        so a fractional `ahead` meets no target unless this is ½ or less, and a horizon none if it is more.
    """

    def __init__(
        self,
        link: Link,
        *,
        target_nmse_db: float | None = None,
        max_bits: int | None = None,
        max_taps: int | None = None,
        layers: int | Literal["auto"] | None = None,
        track: bool = False,
        effort: EffortName = "fast",
        finder: Finder = "pursuit",
        method: Method = "rays",
        amplitude_bits: int | None = None,
        max_doppler: float | None = None,
        horizon: float = 0,
    ) -> None:
        self.link = link
        auto = isinstance(layers, str) and layers == "auto"
        self.options = Options(
            *(target_nmse_db, max_bits, max_taps, 1 if auto else cast(int | None, layers), bool(track)),
            *(effort, finder, method, amplitude_bits, max_doppler),
            horizon=math.ceil(non_negative("horizon", horizon)),
            chooses_rank=auto,
        ).checked(link)
        self._target, self._tracked = self.options.target, Sender()

    def reset(self) -> None:
        """Start tracking afresh: the next report stands alone."""
        self._tracked.reset()

    def set_limits(
        self, *, target_nmse_db: float | None = None, max_bits: int | None = None, max_taps: int | None = None
    ) -> None:
        """Replace all three limits, from the next report on. Tracking goes on, unless `max_taps` falls."""
        options = replace(self.options, target_nmse_db=target_nmse_db, max_bits=max_bits, max_taps=max_taps)
        if options == self.options:
            return
        before, self.options, self._target = self.options, options.checked(self.link), options.target
        # An update need not drop the taps that the BS holds, and a key's pieces were cut for the old budget.
        if (max_taps or math.inf) < (before.max_taps or math.inf) or self._tracked.has_pieces:
            self.reset()

    def encode(
        self,
        window: ArrayLike,
        noise_var: float | None = None,
        ahead: float = 0,
        *,
        measured: ArrayLike | FirstDelays | None = None,
        data_noise_var: float | None = None,
    ) -> Report:
        """Report the channel `ahead` snapshot intervals after the newest of `window` [time, rx, port, subcarrier].

        Snapshots run oldest first. `noise_var` is the noise power in one entry: estimated if None; 0 keeps everything.
        `measured` broadcasts to the window, and is false where it holds no measurement: only the rest counts.
        `data_noise_var` is the noise and interference that `layers="auto"` reckons with, if not the window's own.
        """
        options = self.options
        window, parts = measured_parts(self.link, window, measured)
        snapshots, power = checked_window(self.link, window)
        ahead = non_negative("ahead", ahead)
        if ahead and (ahead > MAX_AHEAD or len(snapshots) < 2 or options.method == "paper"):
            raise TapError(f'ahead needs two snapshots or more and a method but "paper", and is at most {MAX_AHEAD}')
        share = parts[-1].share if parts else 1
        noise = None if noise_var is None else min(share * non_negative("noise_var", noise_var) / (power or 1), 1.0)
        newest = Snapshot(snapshots[-1], power, None if noise else noise)
        effort, proposals = EFFORTS[options.effort], self._proposals(snapshots, power)
        job = Job(self.link, options.unsealed(self.link), effort, self._target, proposals, noise_hint=noise or 0.0)
        if options.chooses_rank and (given := noise_var if data_noise_var is None else data_noise_var) is not None:
            job = job._replace(data_noise_var=non_negative("data_noise_var", given))
        code = partial(code_report, window=snapshots, newest=newest, ahead=ahead, parts=parts)
        coded, epoch, counter = self._tracked.next_report(job, newest, code) if options.track else (code(job), 0, 0)
        return self._report(coded, epoch, counter, silent=not power)

    def _report(self, coded: Coded, epoch: int, counter: int, silent: bool) -> Report:
        nmse = _ratio(coded.error + coded.unsure, 1 - coded.noise) if coded.taps else float(not silent)
        met = (not self._target or coded.meets(self._target)) if coded.taps else silent
        envelope = self.link.fingerprint, epoch, counter, coded.level
        snr = _ratio(1 - coded.noise, coded.noise)
        payload = sealed(self.link, coded.payload)
        return Report(payload, *envelope, coded.taps, _decibels(nmse), bool(met), _decibels(snr), layers=coded.layers)

    def _proposals(self, window: Complex, power: float) -> Floats:
        if self.options.finder == "pursuit" or self.options.method == "paper" or self._tracked.is_tracking or not power:
            return NO_PROPOSALS
        count = min(self.options.max_taps or _PROPOSALS, _PROPOSALS)
        return np.asarray(delaynet.propose(window, self.link, count) / self.link.period_s % 1, np.float64)


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole > 0 else math.inf


def _decibels(ratio: float) -> float:
    return min(max(10 * math.log10(ratio), -_DECIBEL_LIMIT), _DECIBEL_LIMIT) if ratio > 0 else -_DECIBEL_LIMIT
