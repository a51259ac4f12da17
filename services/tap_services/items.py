"""What the client sends and gets, one item of a batch at a time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from tap_core import Link, Report, TapError
from tap_core.arrays import Complex, Floats
from tap_core.format.versions import FORMAT
from tap_core.precoding import Precoder
from tap_services import wire
from tap_services.errors import Refusal
from tap_services.options import PrecoderOptions
from tap_services.v1 import types_pb2


@dataclass(frozen=True, slots=True)
class Window:
    """One UE's measurement."""

    samples: ArrayLike
    """[time, rx, port, subcarrier], oldest first. In a stream, only the new snapshots."""
    ue: str = ""
    """The BS keeps the newest channel of a named UE. Tracking and streams need a name."""
    noise_var: float | None = None
    ahead: float = 0
    slot: int | None = None
    """The caller's clock, never decreasing. Left out, the client reads its own."""
    withhold: bool = False
    """Do not forward the report: the caller delivers it, or loses it."""
    restart: bool = False
    """Start tracking afresh, after the BS has refused a report that the caller delivered."""
    data_noise_var: float | None = None


@dataclass(frozen=True, slots=True)
class Delivery:
    """A report that the caller carries to the BS."""

    report: Report | bytes
    """Bare bytes do not say their link, so a wrong one may go unnoticed."""
    ue: str = ""
    slot: int | None = None
    report_format: int = FORMAT
    """That of bare bytes: 1 for those of release 0.1."""


@dataclass(frozen=True)
class Outputs:
    """What the BS should answer with."""

    channel: bool = False
    precoder: PrecoderOptions | None = None
    subcarriers: ArrayLike | None = None
    """Other indices to rebuild on, which may be fractional."""
    later: float = 0
    """Answer for this many snapshot intervals after the report's time, up to its horizon."""
    earliest_s: float | None = None
    """The earliest path's delay, if it is known. See `Taps.rebuild`."""

    @cached_property
    def message(self) -> types_pb2.Outputs:
        return types_pb2.Outputs(
            channel=self.channel,
            later=self.later,
            earliest_s=self.earliest_s,
            precoder=self.precoder.precoder_message if self.precoder else None,
            subcarriers=None if self.subcarriers is None else np.ravel(self.subcarriers).tolist(),
        )


NO_OUTPUTS = Outputs()


@dataclass(frozen=True, slots=True)
class Calibrated:
    """What came of calibrating."""

    link: Link
    """The link to use from now on. It is the client's own if nothing changed."""
    changed: bool
    saving: float
    """The share of bits saved on UEs that were held out."""
    ues: int
    summary: str
    """The saving, or why nothing changed, as a sentence."""


class Result:
    """One item's outcome. Reading a part that a refusal kept from coming raises that refusal."""

    def __init__(self, answer: types_pb2.Answer, packed_report: bytes = b"") -> None:
        self._answer = answer
        self._packed_report = packed_report
        self.refusal = Refusal.from_status(answer.status)
        """None if all went well."""

    @property
    def has_report(self) -> bool:
        """True if the window was encoded, even if the BS then refused the report."""
        return bool(self._packed_report)

    @cached_property
    def report(self) -> Report:
        self._require(self.has_report, "report")
        return Report.unpack(self._packed_report)

    @property
    def slot(self) -> int:
        """The slot of the report that the outputs come from."""
        self._require(self.refusal is None, "slot")
        return self._answer.slot

    @property
    def sinr_db(self) -> tuple[float, ...]:
        """Each layer's, as the BS read it, if the UE chose the rank."""
        self._require(self.refusal is None, "sinr_db")
        return tuple(self._answer.sinr_db)

    @property
    def horizon(self) -> int:
        """The most that `Outputs.later` may be for this report, as the BS read it."""
        self._require(self.refusal is None, "horizon")
        return self._answer.horizon

    @cached_property
    def channel(self) -> Complex:
        """[rx or layer, port, subcarrier]."""
        self._require(self._answer.HasField("channel"), "channel")
        return wire.read_tensor(self._answer.channel).copy()

    @property
    def delays_s(self) -> Floats:
        self._require(self._answer.HasField("channel"), "channel")
        return np.array(self._answer.delays_s)

    @property
    def tap_powers(self) -> Floats:
        """For each of `delays_s`, the mean of |amplitude|² over all antennas, before any calibrated radio."""
        self._require(self._answer.HasField("channel"), "channel")
        return np.array(self._answer.tap_powers)

    @cached_property
    def precoder(self) -> Precoder:
        self._require(self._answer.HasField("precoder"), "precoder")
        return wire.read_precoder(self._answer.precoder)

    def _require(self, is_there: bool, part: str) -> None:
        if not is_there:
            raise self.refusal or TapError(f"this result has no {part}: the call did not ask for one, or withheld it")
