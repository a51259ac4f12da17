"""Quantising a remainder: how many taps, on which axes, and with what step.

The constants were chosen on `tap_lab.captures`, where the bits are within 1% for a third more or less of each.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.fft

from tap_core.arrays import Complex, Floats
from tap_core.format.coefficients import MAX_INDEX, UNIT
from tap_core.format.remainder import FLAT, LOW_RANK, RANK, STACKED, Remainder, step_points
from tap_core.format.writer import Written
from tap_core.link import Link
from tap_core.rays.goal import SELECTION
from tap_core.remainder.basis import Basis, Needs, Rows, powers_of
from tap_core.remainder.trellis import round_rows

Write = Callable[[Remainder], Written]
"""Gives the whole report with this remainder."""

_ROUNDING = 0.6
"""The error in one complex entry, in steps²."""
_PRICE = 0.38
"""The error that a nat must remove, in steps²."""
_USUAL_SLOPE = 0.5
_LEAST_MEAN_INDEX = 0.05
_FINEST_STEP = 0.4
"""The least step², in the noise of one entry. Entries of noise alone then round to 0."""
_WORTH_AN_ENTRY, _WORTH_A_DELAY = 1.7, 5.0
"""What a tap must remove to be sent, in the rounding errors of one entry."""
_LEAST_ROUNDING = 0.05
"""The share of the error that quantisation gets where the taps alone miss the aim."""
_CLOSE_ENOUGH = 0.01
_SAMPLED_ROWS, _SAMPLED_ENTRIES = 2 * RANK, 1 << 14
"""The axes of a large remainder are chosen on a sample of its taps, with at least this many of both."""


class Rounded(NamedTuple):
    remainder: Remainder
    error: float
    """Against the clean channel."""
    used: int
    """The entries that are not 0."""
    written: Written


class Axes(NamedTuple):
    beams: bool
    form: int


def quantised(link: Link, basis: Basis, needs: Needs, scale: float, write: Write, recounts: int) -> Rounded | None:
    """The best remainder of some of the basis's taps. Their number is put right up to `recounts` times.

    The snapshot was divided by `scale`.
    """
    antennas, gains = basis.spectrum.shape[1], basis.gains[: needs.max_taps]
    worth = _WORTH_AN_ENTRY * antennas + _WORTH_A_DELAY
    counts, spare = np.arange(1, len(gains) + 1), needs.aim + needs.noise - basis.energy + np.cumsum(gains)
    # Reverse water-filling: what the taps leave of the aim is spread over their entries.
    enough = np.append(gains[1:], 0) * counts * antennas <= 0.8 * worth * np.maximum(spare, 0)
    falling = np.log2(np.minimum.accumulate(gains) + 1e-30)
    too_many = antennas * (np.cumsum(falling) - counts * (falling - 1)) / 2 + 6 * counts > needs.max_bits - needs.spent
    count = max(int((enough | too_many).argmax()) + 1 - int(too_many[(enough | too_many).argmax()]), 1)
    limited = not enough[count - 1]
    level = gains[count - 1] / worth if limited else 0.0
    found: list[Rounded] = []
    tried: set[int] = set()
    axes = None
    while count not in tried and len(tried) <= recounts + 2 * limited:
        tried.add(count)
        quantiser = _Quantiser(link, basis.rows(link, count), needs, scale, write, level)
        rounded = quantiser.search(axes)
        if rounded is None:
            count, limited = max(count // 2, 1), True
            continue
        found.append(rounded)
        axes, level = Axes(rounded.remainder.beams, rounded.remainder.form), quantiser.level(rounded)
        merits = np.cumsum(gains - level * worth)
        count = int((merits if rounded.error > needs.aim else np.where(spare > 0, merits, -np.inf)).argmax()) + 1
    return min(found, key=lambda each: (max(each.error, needs.aim), each.written.bits), default=None)


class _Quantiser:
    """Rounds some rows. Steps go by their index in the format."""

    def __init__(self, link: Link, rows: Rows, needs: Needs, scale: float, write: Write, level: float) -> None:
        self._link, self._rows, self._needs, self._scale, self._write = link, rows, needs, scale, write
        taps, antennas = rows.coefficients.shape
        self._points = step_points(taps * antennas)
        self._entry_noise = needs.noise / (antennas * link.subcarriers)
        self._floor = rows.residual - needs.noise
        self._allowed = max(needs.aim - self._floor, _LEAST_ROUNDING * max(self._floor, needs.aim / 10))
        # A turn of the axes can put all of a row in one entry.
        largest = float(powers_of(rows.coefficients).sum(axis=1).max()) + 1e-24
        even = self._allowed / (taps * antennas * _ROUNDING)
        finest = max(even / 3, _FINEST_STEP * self._entry_noise, largest / MAX_INDEX**2)
        self._finest, self._coarsest = self._index_of(finest), self._index_of(max(largest, finest)) + 1
        self._start = max(self._index_of(max(1.4 * even, level / _ROUNDING)), self._finest)
        self._slopes: Floats = np.empty((0, 0), np.float32)
        self._axes, self._coefficients = Axes(False, FLAT), rows.coefficients

    def level(self, rounded: Rounded) -> float:
        """The water level: the error in an entry that is coded."""
        return _ROUNDING * self._step_of(rounded.remainder.step_index) ** 2

    def search(self, axes: Axes | None) -> Rounded | None:
        """The coarsest remainder that meets the aim, or else the finest that fits."""
        self._choose_axes(axes)
        tried: dict[int, tuple[Remainder, float, int]] = {}
        written: dict[int, Written] = {}

        def rounded(index: int) -> tuple[Remainder, float, int]:
            return tried.get(index) or tried.setdefault(index, self._round(index))

        def size(index: int) -> float:
            if index not in written:
                written[index] = self._write(rounded(index)[0])
            return written[index].bits / self._needs.max_bits

        def error(index: int) -> float:
            return (rounded(index)[1] - self._floor) / self._allowed + 1e-30

        index = _last_under(error, self._finest, self._start, self._coarsest, self._points)
        if size(index) > 1:
            start = max(self._start, index + self._points // 4)
            index = -_last_under(lambda negated: size(-negated), -self._coarsest, -start, -index, 3 * self._points)
        return Rounded(*tried[index], written[index]) if size(index) <= 1 and tried[index][2] else None

    def _choose_axes(self, given: Axes | None) -> None:
        """Whichever cost least at about the right step. The sizes that the coder expected there guide the rounding."""
        link, (taps, antennas) = self._link, self._rows.coefficients.shape
        price = _PRICE * math.log(2) * self._step_of(self._start) ** 2
        turned = LOW_RANK if taps > 1 and antennas > 1 else FLAT
        tried: dict[Axes, tuple[float, Complex, Written]] = {}

        def attempt(axes: Axes, sample: Rows) -> None:
            rows = sample.coefficients
            if axes.beams:
                rows = scipy.fft.fft2(rows.reshape(-1, link.rows, link.cols), norm="ortho").reshape(rows.shape)
            rows = rows.reshape(-1, link.ports) if axes.form == STACKED else rows
            self._axes, self._coefficients = axes, rows
            self._slopes = np.full(rows.shape, _USUAL_SLOPE, np.float32)
            remainder, error, _ = self._round(self._start)
            written = self._write(remainder._replace(offsets=sample.offsets))
            tried[axes] = written.bits + error / price, rows, written

        def best() -> Axes:
            return min(tried, key=lambda axes: tried[axes][0])

        if given:
            attempt(given._replace(form=turned) if given.form == LOW_RANK else given, self._rows)
        else:
            sample = self._rows.every(max(taps // max(_SAMPLED_ROWS, _SAMPLED_ENTRIES // antennas), 1))
            for beams in (False, True)[: 1 + (link.rows * link.cols > 1)]:
                attempt(Axes(beams, turned), sample)
            beams = best().beams
            if antennas > link.ports > 1:
                attempt(Axes(beams, STACKED), sample)
            if best().form == LOW_RANK:
                attempt(Axes(beams, FLAT), sample)
            if len(sample.offsets) < taps:
                return self._choose_axes(best())
        self._axes = best()
        _, self._coefficients, written = tried[self._axes]
        mean_index = np.asarray(written.expected, np.float32) / (4 * UNIT) + _LEAST_MEAN_INDEX
        self._slopes = np.log1p(1 / mean_index)  # of a geometric law with that mean

    def _round(self, index: int) -> tuple[Remainder, float, int]:
        step, (fineness, first, offsets, _, _) = self._step_of(index), self._rows
        values, error, used = round_rows(
            self._coefficients, step, RANK * (self._axes.form != FLAT), self._slopes, _PRICE
        )
        error = self._floor + error * step**2 + 2 * SELECTION * self._entry_noise * used
        return Remainder(fineness, first, offsets, *self._axes, index, values), error, used

    def _index_of(self, squared_step: float) -> int:
        return round(math.log2(math.sqrt(squared_step) * self._scale) * self._points)

    def _step_of(self, index: int) -> float:
        return float(2 ** (index / self._points) / self._scale)


def _last_under(ratio: Callable[[int], float], low: int, index: int, high: int, points: int) -> int:
    """About the last index at which a rising `ratio` is at most 1; `low` if there is none.

    The search starts at `index`, and expects the ratio to double in ⅔ of `points`.
    """
    below = above = None
    index = min(max(index, low + 1), high - 1)
    while high - low > 1:
        excess = math.log2(ratio(index)) + _CLOSE_ENOUGH / 2
        if abs(excess) <= _CLOSE_ENOUGH / 2:
            return index
        low, below, high, above = (index, excess, high, above) if excess < 0 else (low, below, index, excess)
        if below is None or above is None:
            guess, margin = index - excess * points / 1.5, 1
            points += points // 2  # in case the ratio is much flatter than expected
        else:
            guess, margin = low - below * (high - low) / (above - below), max((high - low) // 8, 1)
        index = min(max(round(guess), low + margin), high - margin)
    return low
