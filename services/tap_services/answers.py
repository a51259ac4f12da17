"""From decoded reports to the channels and precoders that a caller asked for."""

import math
import time
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tap_core import Link, TapError, Taps, precoding
from tap_core.arrays import Complex
from tap_core.format.taps import MAX_REBUILT_TONES, checked_later
from tap_core.link import MAX_TONES, whole_number
from tap_core.precoding import Precoder
from tap_services import wire
from tap_services.errors import OK
from tap_services.metrics import ServiceMetrics
from tap_services.v1 import types_pb2

_SCHEMES: dict[str, tuple[Callable[..., Precoder], set[str]]] = {
    "mrt": (precoding.mrt, set()),
    "svd": (precoding.svd, {"max_rank", "noise_var", "water_filling"}),
    "zf": (precoding.zf, {"max_rank"}),
    "rzf": (precoding.rzf, {"max_rank", "noise_var"}),
}
"""Each scheme's function, and the options that it takes besides the normalisation and the subband."""


class Channel(NamedTuple):
    """A decoded report."""

    link: Link
    taps: Taps
    slot: int


class Served(NamedTuple):
    answer: types_pb2.Answer
    link: Link
    rebuilt: Complex | None
    """Kept only for a multi-user precoder."""


class Answerer:
    """Serves what one `Outputs` message asks for."""

    def __init__(self, message: types_pb2.Outputs, metrics: ServiceMetrics) -> None:
        whole_number("the count of subcarriers to rebuild on", len(message.subcarriers), 0, MAX_REBUILT_TONES)
        self._metrics = metrics
        self._wants_channel = message.channel
        self._later = checked_later(message.later)
        self._subcarriers = np.array(message.subcarriers) if message.subcarriers else None
        self._earliest_s = message.earliest_s if message.HasField("earliest_s") else None
        self._precode = _precoder_function(message.precoder) if message.HasField("precoder") else None
        self._padding = message.precoder.subband_offset
        self.is_multi_user = message.precoder.scheme in (types_pb2.SCHEME_ZF, types_pb2.SCHEME_RZF)

    def rebuilt_bytes(self, link: Link) -> int:
        """Never less than the link's own channel, because a few bytes may decode to taps of that size."""
        asked = 0 if self._subcarriers is None else len(self._subcarriers)
        return 8 * link.rx * link.ports * (max(link.subcarriers, asked) + self._padding)

    def serve(self, asked: tuple[Channel, types_pb2.Answer]) -> Served:
        """Fill in all of one UE's answer but a multi-user precoder. It lies in the response, which saves a copy."""
        channel, answer = asked
        taps = channel.taps
        answer.status.CopyFrom(OK)
        answer.slot, answer.horizon = channel.slot, taps.horizon
        answer.sinr_db.extend(taps.sinr_db)
        if not (self._wants_channel or self._precode):
            return Served(answer, channel.link, None)
        start = time.perf_counter()
        rebuilt = taps.at(self._later).rebuild(self._subcarriers, earliest_s=self._earliest_s)
        self._metrics.stage["rebuild"].observe(time.perf_counter() - start)
        if self._wants_channel:
            wire.write_tensor(answer.channel, rebuilt)
            answer.delays_s.extend(taps.delays_s.tolist())
            answer.tap_powers.extend(np.square(abs(taps.amplitudes), dtype=float).mean(axis=(1, 2)).tolist())
        if self._precode and not self.is_multi_user:
            wire.write_precoder(answer.precoder, self._timed_precoder(rebuilt))
        return Served(answer, channel.link, rebuilt if self.is_multi_user else None)

    def precode_together(self, group: Sequence[Served]) -> None:
        """Add to each answer its UE's share of one multi-user precoder."""
        if len({_base_station_side(served.link) for served in group}) > 1:
            raise TapError("UEs that are precoded together must share a grid and a panel")
        precoder = self._timed_precoder(stacked([served.rebuilt for served in group if served.rebuilt is not None]))
        for served, weights in zip(group, precoder.weights, strict=True):
            wire.write_precoder(served.answer.precoder, Precoder(weights, precoder.subband))

    def _timed_precoder(self, h: Complex) -> Precoder:
        assert self._precode
        start = time.perf_counter()
        precoder = self._precode(h)
        self._metrics.stage["precode"].observe(time.perf_counter() - start)
        return precoder


def stacked(arrays: Sequence[Complex]) -> Complex:
    """[ue, row, …], with zeros where a UE has fewer rows than another."""
    together = np.zeros((len(arrays), max(map(len, arrays)), *arrays[0].shape[1:]), np.complex64)
    for padded, array in zip(together, arrays, strict=True):
        padded[: len(array)] = array
    return together


def _precoder_function(message: types_pb2.PrecoderOptions) -> Callable[[Complex], Precoder]:
    options = wire.to_arguments(message)
    if not {"scheme", "normalisation"} <= options.keys():
        raise TapError("a precoder needs a scheme and a normalisation")
    scheme, subband = options.pop("scheme"), options.pop("subband", 1)
    offset = whole_number("subband_offset", options.pop("subband_offset", 0), 0, min(max(subband - 1, 0), MAX_TONES))
    function, accepted = _SCHEMES[scheme]
    if unused := options.keys() - accepted - {"normalisation"}:
        raise TapError(f"{scheme} has no use for {' or '.join(sorted(unused))}: leave it out")
    if scheme == "rzf" and "noise_var" not in options:
        raise TapError("rzf needs noise_var")
    precode = partial(function, subband=subband or None, **options)
    return (lambda h: precode(_padded(h, offset, subband))) if offset else precode


def _padded(h: Complex, offset: int, subband: int) -> Complex:
    """`h` after `offset` subcarriers of zeros, with the first subband's mean of Hᴴ·H unchanged."""
    padded: Complex = np.concatenate([np.zeros((*h.shape[:-1], offset), h.dtype), h], axis=-1)
    first = padded[..., :subband]
    first *= math.sqrt(first.shape[-1] / (first.shape[-1] - offset))
    return padded


def _base_station_side(link: Link) -> Hashable:
    return link.indices.tobytes(), link.spacing_hz, *wire.array_of(link).values()
