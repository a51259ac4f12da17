"""The curves of the live page."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tap_core import Link
from tap_core.arrays import Complex, Floats
from tap_core.calibration.flaws import Radio
from tap_core.precoding import Precoder
from tap_services.items import Result

_OVERSAMPLING = 4
_FLOOR_DB = -60
_VISIBLE = 1e-4
_DELAY_STEP_S = 100e-9  # so that the axis keeps still
_SHOWN_BAND_HZ = 16e6  # over the whole band, the fades of a long channel blur together
_BEAM_TONES = 32
_ANGLES_DEG = np.linspace(-90, 90, 181)


class Frame(NamedTuple):
    """One UE's true channel, and what the BS holds of it."""

    link: Link
    radio: Radio
    truth: Complex
    at_bs: Result
    precoder: Precoder
    perfect_precoder: Precoder
    is_precoder_report: bool

    def curves(self) -> dict[str, Any]:
        link, truth, rebuilt = self.link, self.truth, self.at_bs.channel
        if self.is_precoder_report:  # its rows stand for the channel as the UE's combiner sees it
            truth = _strongest_row(truth)[None]
        earliest_s = -link.period_s / 8
        profile = np.roll(_delay_profile(self.truth), _OVERSAMPLING * link.subcarriers // 8)
        delays_s = (np.arange(len(profile)) - len(profile) // 8) * link.period_s / len(profile)
        taps_s = (self.at_bs.delays_s - earliest_s) % link.period_s + earliest_s
        tap_powers = len(rebuilt) * self.at_bs.tap_powers
        visible_s = np.append(delays_s[profile > _VISIBLE * profile.max()], taps_s)
        first, last = np.floor(visible_s.min() / _DELAY_STEP_S), np.ceil(visible_s.max() / _DELAY_STEP_S)
        shown = (first * _DELAY_STEP_S <= delays_s) & (delays_s <= last * _DELAY_STEP_S)
        perfect_beam = self._beam(self.perfect_precoder)
        middle = np.abs(link.frequencies_hz) <= _SHOWN_BAND_HZ / 2
        return {
            "frequency_mhz": (link.frequencies_hz[middle] / 1e6).tolist(),
            "true_db": _decibels(np.abs(truth[0, 0, middle]) ** 2),
            "rebuilt_db": _decibels(np.abs(rebuilt[0, 0, middle]) ** 2),
            "delay_ns": (1e9 * delays_s[shown]).round(1).tolist(),
            "profile_db": _decibels(profile[shown] / profile.max()),
            "tap_ns": (1e9 * taps_s).round(1).tolist(),
            "tap_db": _decibels(tap_powers / profile.max()),
            "angle_deg": _ANGLES_DEG.tolist(),
            "perfect_beam_db": _decibels(perfect_beam / perfect_beam.max()),
            "beam_db": _decibels(self._beam(self.precoder) / perfect_beam.max()),
        }

    def _beam(self, precoder: Precoder) -> Floats:
        """The power that leaves the antennas towards each azimuth, over layers, rows, polarisations and the band."""
        link = self.link
        tones, feeds = _feeds(link, self.radio)
        sent = np.einsum("apt,lpt->lat", feeds, precoder.on_subcarriers(link.subcarriers)[..., tones])
        by_column = sent.reshape(-1, link.cols, sent.shape[-1])
        covariance = np.einsum("iat,ibt->ab", by_column, by_column.conj())
        steering = np.exp(1j * np.pi * np.outer(np.sin(np.radians(_ANGLES_DEG)), np.arange(link.cols)))
        return np.asarray(np.einsum("ta,ab,tb->t", steering, covariance, steering.conj()).real)


def _strongest_row(h: Complex) -> Complex:
    """σ₁v₁ᴴ of each subcarrier's channel: [port, subcarrier]."""
    _, gains, rows = np.linalg.svd(h.transpose(2, 0, 1), full_matrices=False)
    return np.asarray((gains[:, :1] * rows[:, 0]).T)


def _delay_profile(h: Complex) -> Floats:
    """The power of the mean port at all UE antennas, scaled so that a lone tap peaks at its own."""
    taper = np.blackman(h.shape[-1]).astype(np.float32)
    response = np.fft.ifft(h * (taper / taper.sum()), _OVERSAMPLING * len(taper), norm="forward")
    return np.asarray(np.sum(np.abs(response) ** 2, axis=(0, 1)) / h.shape[1], float)


@lru_cache(1)
def _feeds(link: Link, radio: Radio) -> tuple[slice, Complex]:
    """Some tones across the band, and what each antenna sends of each port's signal there: [antenna, port, tone]."""
    tones = slice(0, None, max(link.subcarriers // _BEAM_TONES, 1))
    alone = np.eye(link.ports, dtype=np.complex64)[..., None]
    return tones, np.stack([radio(each.repeat(link.subcarriers, 1))[:, tones].copy() for each in alone])


def _decibels(power: Floats) -> list[float]:
    return [*(10 * np.log10(np.maximum(power, 10 ** (_FLOOR_DB / 10), dtype=float))).round(2).tolist()]
