"""A decoded report as delays and amplitudes, and the channel Ĥ = A·X̂ that they make."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np

from tap_core.arrays import Complex, Floats, Ints, as_array
from tap_core.errors import TapError
from tap_core.format.distortion import Seams, Skews, seam_response
from tap_core.format.payload import LOUDEST
from tap_core.format.period import placed
from tap_core.format.radio import Correction, correction_of
from tap_core.format.rebuild import rebuild
from tap_core.format.stand_ins import with_stand_ins
from tap_core.link import Link
from tap_core.precoding.eigenbeams import eigenbeams

MAX_REBUILT_TONES = 65536


class Taps(NamedTuple):
    """h[stream, port, n] = Σ_tap amplitudes[tap, stream, port]·exp(−j2π·f[n]·delays_s[tap])

    where f[n] = (link.indices[n] − centre)·link.spacing_hz. That is then turned at any `seams`, and each chain is
    delayed by its own `skews`. On a calibrated link it is the ideal array's channel, which `rebuild` passes through
    the radio.
    """

    link: Link
    delays_s: Floats
    amplitudes: Complex
    """complex64 [tap, stream, port]. A stream is a UE antenna, or a layer."""
    layers: int
    """0 if the report is of the channel itself."""
    centre: int
    seams: Seams = ()
    skews: Skews | None = None
    horizon: int = 0
    """The report holds for this many snapshot intervals."""
    dopplers: Floats | None = None
    """[tap]: how far each turns in one interval; None if none does. Each ray then has a tap of its own."""
    sinr_db: tuple[float, ...] = ()
    """Each layer's, if the UE chose the rank."""

    def at(self, later: float) -> "Taps":
        """The taps `later` intervals on, from 0 to `horizon`."""
        if checked_later(later) > self.horizon and len(self.delays_s):
            raise TapError(f"later={later} is beyond the report's horizon, {self.horizon}: raise the encoder's horizon")
        if self.dopplers is None or not later:
            return self
        turns = np.exp(2j * np.pi * float(later) * self.dopplers).astype(np.complex64)
        return self._replace(amplitudes=self.amplitudes * turns[:, None, None], horizon=0, dopplers=None)

    def stacked(self, times: int, indices: Floats | None = None) -> Complex:
        """`streams` at the first `times` whole intervals, as [time · stream, port, subcarrier]."""
        if times == 1:
            return self.streams(indices)
        return np.concatenate([self.at(later).streams(indices) for later in range(times)])

    def rebuild(
        self, subcarriers: Sequence[float] | Floats | Ints | None = None, *, earliest_s: float | None = None
    ) -> Complex:
        """complex64 [stream, port, subcarrier], on the link's subcarriers or on any other indices, whole or not.

        Between the link's own, paths are taken to lie within one `link.period_s` after `earliest_s`. By default that
        is where the taps themselves seem to begin.
        """
        if subcarriers is None:
            rows = self.streams()
        else:
            rows = self._replace(delays_s=self._placed_s(earliest_s)).streams(checked_subcarriers(subcarriers))
        if not self.layers or len(rows) == 1:
            return rows
        # A report pins down only the space of its layers, and their gains. These are the eigenbeams in it.
        found = eigenbeams(rows[None], 1, self.layers)
        rows = np.asarray(found.beams[0].conj() * np.sqrt(found.gains[0, :, None]).astype(np.float32))
        return rows if found.gains.all() else with_stand_ins(self.link, rows, self.layers)

    def _placed_s(self, earliest_s: float | None) -> Floats:
        period_s = self.link.period_s
        if earliest_s is not None:
            if not isinstance(earliest_s, Real) or not math.isfinite(earliest_s):
                raise TapError(f"earliest_s must be a finite number of seconds, not {earliest_s!r}")
            return np.asarray(earliest_s + (self.delays_s - earliest_s) % period_s)
        if not len(self.delays_s):
            return self.delays_s
        energies = np.linalg.norm(self.amplitudes.astype(complex), axis=(1, 2))
        return period_s * placed(self.delays_s / period_s, energies, self.link.span)

    def rows(self, count: int) -> Complex:
        """`rebuild`, with stand-ins up to this many rows where the UE chose a lower rank."""
        rows = self.rebuild()
        return rows if len(rows) == count else with_stand_ins(self.link, rows[:count], count)

    def rank(self) -> int:
        """How many layers a precoder report really holds. `rebuild` gives stand-ins for the rest."""
        return eigenbeams(self.streams()[None], 1, self.layers).rank() if self.layers else 0

    def streams(self, indices: Floats | None = None) -> Complex:
        """A·X̂ as it is, before a precoder report's rows are turned into eigenbeams."""
        link, tones = self.link, self.link.indices if indices is None else indices
        frequencies, radio = (tones - self.centre) * link.spacing_hz, None
        if link.calibration:
            radio = correction_of(link) if indices is None else Correction(link.calibration, tones * link.spacing_hz)
        coupled_first = radio is not None and not self.skews
        amplitudes = radio.coupled(self.amplitudes) if radio and coupled_first else self.amplitudes
        rows = rebuild(frequencies, self.delays_s, amplitudes)
        if self.skews:
            rows *= self.skews.response(link, (tones - self.centre) / link.stride)
        if self.seams:
            rows *= seam_response(link, self.seams, tones)
        return rows if radio is None else radio.filtered(rows) if coupled_first else radio.apply(rows)


def no_taps(link: Link) -> Taps:
    return Taps(link, np.zeros(0), np.zeros((0, link.rx, link.ports), np.complex64), 0, link.centre)


def check_loudness(amplitudes: Complex, gain: float = 1.0) -> None:
    """For amplitudes [tap, stream, port] that may yet be multiplied by this much."""
    if not float(np.abs(amplitudes).sum(axis=0).max()) * gain < LOUDEST:
        raise TapError("the report's taps are too loud for complex64: it is altered, or from another link")


def checked_later(later: float) -> float:
    if not (isinstance(later, (int, float, Real)) and 0 <= float(later) < math.inf):
        raise TapError(f"later must be one number of snapshot intervals, 0 or more, not {later!r}")
    return float(later)


def checked_subcarriers(subcarriers: Sequence[float] | Floats | Ints) -> Floats:
    indices = as_array("subcarriers", subcarriers)
    if indices.ndim != 1 or indices.dtype.kind not in "iuf" or not 1 <= len(indices) <= MAX_REBUILT_TONES:
        raise TapError(f"subcarriers must list 1 to {MAX_REBUILT_TONES} indices, on the scale of the link's own")
    if not np.all(np.abs(indices) < 2**48):
        raise TapError("subcarriers must be finite indices below 2^48: divide frequencies by spacing_hz")
    return indices.astype(np.float64)
