"""Choosing, from the channels given, those to learn from and those to hold out."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tap_core.arrays import Complex, Ints, as_array
from tap_core.calibration.start import delay_spectrum
from tap_core.errors import TapError
from tap_core.link import MIN_TONES, Link

MAX_UES = 256
"""Of more, this many are looked at, evenly spread."""

_MOST_ENTRIES, _ENOUGH_UES = 2**25, 48
"""Fewer UEs are looked at on the largest links."""
_MOST_TONES = 512
_COMPARED_PORTS = 64
_ALIKE = 0.9
"""UEs whose covariances over the ports correlate this well show the radio from one direction."""
_MOST_ALIKE = 3
_HELD_OUT_SHARE, _LEAST_HELD_OUT, _MOST_HELD_OUT = 0.2, 4, 24


class Sample(NamedTuple):
    """Channels are [ue, rx, port, subcarrier], each of unit power."""

    link: Link
    """With no calibration, and on fewer tones if the link has many."""
    training: Complex
    """On those tones."""
    checking: Complex
    """The held-out UEs on those tones."""
    held_out: Complex
    """On all tones. None of them is like a UE of `training`."""
    given: int
    with_paths: int
    """How many of those looked at show a path above their noise."""
    directions: int
    """How many of those differ."""


def take_sample(link: Link, channels: ArrayLike) -> Sample:
    given = as_array("channels", channels)
    if given.shape[1:] != link.shape or given.dtype.kind not in "cfiu":
        wanted = f"[ue, {link.rx} rx, {link.ports} ports, {link.subcarriers} subcarriers]"
        raise TapError(f"channels must be complex {wanted}, one snapshot a UE, not {given.dtype} of {given.shape}")
    tones = _fewer_tones(link)
    small = link.replace(subcarriers=link.indices[tones], calibration=None)
    count = min(len(given), MAX_UES, max(_MOST_ENTRIES // math.prod(small.shape), _ENOUGH_UES))
    alive = (ue for ue in range(len(given)) if given[ue].any())
    looked_at = _spread(np.fromiter(alive, int), count)
    useful = {ue: h for ue in looked_at if _shows_a_path(small, h := _of_unit_power(given, ue)[..., tones])}
    groups = _look_alikes(useful)
    held_out = max(round(_HELD_OUT_SHARE * len(groups)), _LEAST_HELD_OUT)
    # Look-alikes of a held-out UE are lost to training, so it is drawn from the smaller groups.
    small_groups = [index for index, group in enumerate(groups) if len(group) <= np.median([*map(len, groups)])]
    held = _spread(np.array(small_groups, int), min(held_out, _MOST_HELD_OUT))
    training = [ue for index, group in enumerate(groups) if index not in held for ue in group[:_MOST_ALIKE]]
    checking = [groups[index][0] for index in held]
    return Sample(
        small,
        np.array([useful[ue] for ue in training]),
        np.array([useful[ue] for ue in checking]),
        np.array([_of_unit_power(given, ue) for ue in checking]),
        len(given),
        len(useful),
        len(groups),
    )


def _spread(items: Ints, count: int) -> Ints:
    count = min(count, len(items))
    return np.asarray(items[(2 * np.arange(count) + 1) * len(items) // max(2 * count, 1)])


def _fewer_tones(link: Link) -> Ints:
    """An even comb of the tones. A radio varies slowly over them, and rays fit as well where delays alias."""
    stride = -(-link.subcarriers // _MOST_TONES)
    tones = np.flatnonzero(link.places % stride == np.bincount(link.places % stride).argmax())
    return tones if len(tones) >= MIN_TONES else np.arange(link.subcarriers)


def _of_unit_power(channels: Complex, ue: int) -> Complex:
    h = channels[ue].astype(complex)
    if not np.isfinite(h).all():
        raise TapError(f"the channel of UE {ue} has NaN or infinity: leave out that UE, or those subcarriers")
    h /= np.abs(h).max()
    return np.ascontiguousarray(h / np.sqrt(np.mean(np.abs(h) ** 2)), np.complex64)


def _shows_a_path(link: Link, h: Complex) -> bool:
    """Whether the delay profile peaks higher than that of white noise would, which has a gamma tail."""
    profile, antennas = np.sum(np.abs(delay_spectrum(link, h)) ** 2, axis=(0, 1)), link.rx * link.ports
    tail = math.log(len(profile)) + 5
    return bool(profile.max() > profile.mean() * (1 + math.sqrt(2 * tail / antennas) + min(tail / antennas, 2)))


def _look_alikes(channels: dict[int, Complex]) -> list[list[int]]:
    """Groups of UEs, each of which is like the first of its group, whatever its noise, timing and phase."""
    groups: list[list[int]] = []
    firsts: list[Complex] = []
    for ue, h in channels.items():
        rows = h[:, :: -(-h.shape[1] // _COMPARED_PORTS)]
        covariance = np.triu(np.sum(rows @ rows.conj().swapaxes(1, 2), axis=0), 1).ravel()
        covariance /= np.linalg.norm(covariance) or 1
        likeness = [np.vdot(first, covariance).real for first in firsts]
        if max(likeness, default=0) > _ALIKE:
            groups[int(np.argmax(likeness))].append(ue)
        else:
            groups.append([ue])
            firsts.append(covariance)
    return groups
