"""The interface through which any feedback scheme, ours or not, is simulated and evaluated."""

from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any, Protocol

import numpy as np

from tap_core.arrays import Complex
from tap_core.decoder import Decoder
from tap_core.encoder import Encoder
from tap_core.errors import TapError
from tap_core.format.report import Report
from tap_core.link import Link


class Codec(Protocol):
    """A feedback scheme. It is built as `codec(link, **options)`, and raises `TapError` if it cannot serve that link.

    Each UE gets one instance that only encodes and one that only decodes, so both may keep state, and the BS learns
    nothing but the reports. These attributes are optional:

    layers: `decode` gives this many rows, whose conjugates are the beams, and not the channel.
    ordered: False if the beams are the singular vectors of those rows, and not the rows themselves, strongest first.
    track: True if a report builds on the earlier ones.
    horizon: a report also covers this many further intervals. `decode` then takes `later=0`, up to `horizon`,
        and may be given one report several times in a row.
    """

    def encode(self, window: Complex, noise_var: float | None, ahead: float) -> Any:
        """The report for `window` [time, rx, port, subcarrier], oldest first: `bytes`, or anything that has `bits`.

        `noise_var` is the noise power in one entry, if it is known. The report is wanted for `ahead` intervals after
        the newest snapshot. A codec may ignore both.
        """
        ...

    def decode(self, report: Any) -> Complex:
        """The channel [rx, port, subcarrier] at its own scale or, with `layers`, rows [layer, port, subcarrier]."""
        ...


class TapCodec:
    """TAP as a `Codec`, with the options of `Encoder` and its `encode`. The BS gets only a report's counted bits."""

    ordered = False

    def __init__(self, link: Link, measured: Any = None, **options: Any) -> None:
        self._encoder, self._decoder, self._measured = Encoder(link, **options), Decoder(link), measured
        self.layers, self.track = self._encoder.options.layers, self._encoder.options.track
        self.horizon = self._encoder.options.horizon

    def encode(self, window: Complex, noise_var: float | None, ahead: float) -> Report:
        return self._encoder.encode(window, noise_var, ahead, measured=self._measured)

    def decode(self, report: Report, later: float = 0) -> Complex:
        return self._decoder.read(bytes(report)).at(later).rows(self.layers or self._decoder.link.rx)


class Ends:
    """One UE and its BS, which hold a codec to its contract."""

    def __init__(self, codec: Callable[..., Codec], link: Link, **options: Any) -> None:
        self._ue, self._bs = codec(link, **options), codec(link, **options)
        self._name = type(self._ue).__name__
        if not all(callable(getattr(self._ue, method, None)) for method in ("encode", "decode")):
            raise TapError(f"{self._name} is no codec: it needs encode(window, noise_var, ahead) and decode(report)")
        self.layers: int | None = getattr(self._bs, "layers", None)
        self.ordered = bool(self.layers and getattr(self._bs, "ordered", True))
        self.track = bool(getattr(self._bs, "track", False))
        self.horizon: float = getattr(self._bs, "horizon", 0)
        self.shape = (self.layers or link.rx, *link.shape[1:])

    def encode(self, window: Complex, noise_var: float | None = None, ahead: float = 0) -> tuple[Any, float]:
        """The report, and its size in bits. The codec gets a copy of the window, which it may change."""
        report = self._ue.encode(window.copy(), noise_var, ahead)
        bits = 8 * len(report) if isinstance(report, bytes | bytearray) else getattr(report, "bits", None)
        if not isinstance(bits, Real):
            raise TapError(f"{self._name}.encode gave a {type(report).__name__}: give bytes, or an object with `bits`")
        return report, float(bits)

    def decode(self, report: Any) -> Complex:
        return self._checked(self._bs.decode(report))

    def over_time(self, report: Any, laters: Iterable[float]) -> list[Complex]:
        """What the BS has at each of these intervals after the report's own time. Past its horizon, a report ages."""
        times = [min(later, self.horizon) for later in laters]
        decode: Callable[..., Complex] = self._bs.decode
        rows = {t: self._checked(decode(report, later=t) if t else decode(report)) for t in dict.fromkeys(times)}
        return [rows[time] for time in times]

    def _checked(self, decoded: Any) -> Complex:
        rows = np.asarray(decoded, np.complex64)
        if rows.shape != self.shape:
            axes = f"[{'layer' if self.layers else 'rx'}, port, subcarrier]"
            raise TapError(f"{self._name}.decode gave shape {rows.shape}, and {axes} is {self.shape}")
        return rows
