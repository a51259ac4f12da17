"""The part of a window that can stand for its newest snapshot's past."""

from tap_core.arrays import Complex
from tap_core.history.covariance import covariances
from tap_core.history.jitter import corrections
from tap_core.link import Link

LONGEST_HISTORY = 16

_WIDEST_FADE = 300
"""History ends at a snapshot whose power is further than this factor from the newest's, such as padding."""
_SAMPLED_ANTENNAS = 16
"""Fades and jitter are looked for on about this many. Jitter is then measured on all."""


def recent(link: Link, window: Complex, power: float, noise: float) -> Complex:
    """The newest snapshots as [time, antenna, subcarrier], in line with the last, which has this power and noise."""
    history: Complex = window[-LONGEST_HISTORY:].reshape(-1, window[0].size // link.subcarriers, link.subcarriers)
    antennas = history.shape[1]
    sample = history[:, :: antennas // _SAMPLED_ANTENNAS | 1].copy() if antennas > 2 * _SAMPLED_ANTENNAS else history
    by_tone, count = covariances(sample, power**-0.5, 1), 1
    *older, newest = by_tone.diagonal().real.sum(axis=0).tolist()
    while older and newest / _WIDEST_FADE < older.pop() < newest * _WIDEST_FADE:
        count += 1
    history, factors = history[-count:], corrections(link, by_tone[-count:, -count:], sample.shape[1], noise)
    if factors is not None and sample.shape[1] < antennas:
        factors = corrections(link, covariances(history, power**-0.5, 1), antennas, noise)
    return history if factors is None else history * factors
