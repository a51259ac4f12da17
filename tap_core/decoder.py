"""The BS's end: reports in, channels out."""

from collections.abc import Sequence

import numpy as np

from tap_core.arrays import Complex, Floats, Ints
from tap_core.errors import TapError, TrackingError
from tap_core.format import paper
from tap_core.format.reader import read
from tap_core.format.report import Report
from tap_core.format.scene import KEY, PLAIN, UPDATE
from tap_core.format.seal import unsealed
from tap_core.format.syntax import COUNTER_PERIOD, OPENINGS, PAPER_BYTE, short_counter
from tap_core.format.taps import Taps, checked_subcarriers
from tap_core.format.tracked import UNTRACKED
from tap_core.format.versions import FORMAT, FORMATS
from tap_core.link import Link, whole_number

_START_AFRESH = "reset() the encoder, and decode its next report"
_SAME_CALIBRATION = ". If that is refused too, the ends differ in their calibration: give both the same Link"


class Decoder:
    """Rebuilds one UE's reports. It keeps state only for tracked ones, and is for one thread at a time.

    `report_format` is that of bare bytes. A `Report` says which format it has.
    """

    def __init__(self, link: Link, *, report_format: int = FORMAT) -> None:
        if not isinstance(link, Link):
            raise TapError(f"link must be a Link, not {type(link).__name__}")
        self.link = link
        self._format = whole_number("report_format", report_format, FORMATS[0], FORMAT)
        self.reset()

    def reset(self) -> None:
        """Forget what tracking has built up."""
        self._memory, self._past_epoch = UNTRACKED, -1
        self._last: Report | bytes = b""

    def decode(self, report: Report | bytes, subcarriers: Sequence[float] | Floats | Ints | None = None) -> Complex:
        """complex64 [rx, port, subcarrier]; for a precoder report [layer, port, subcarrier], the beams' conjugates.

        `subcarriers` asks for other indices than the link's: see `Taps.rebuild`.
        """
        # Checked first, so that a call that is refused has not advanced tracking.
        indices = None if subcarriers is None else checked_subcarriers(subcarriers)
        return self.read(report).rebuild(indices)

    def read(self, report: Report | bytes) -> Taps:
        """Parse a report and advance tracking, but leave the rebuilding for later."""
        payload = self._open(report)
        if payload[0] == PAPER_BYTE:
            return paper.as_taps(self.link, *paper.parse(payload, self.link))
        kind = OPENINGS[payload[0]].kind
        report_format = report.version if isinstance(report, Report) else self._format
        if kind == PLAIN:
            taps = read(self.link, payload, UNTRACKED, report_format)[0]
        else:
            # Whatever goes wrong from here on, no later update may build on what came before.
            memory, self._memory = self._memory, UNTRACKED
            self._check_order(report, payload, kind, bool(memory.scene or memory.held))
            taps, self._memory = read(self.link, payload, memory, report_format)
            if isinstance(report, Report) and isinstance(self._last, Report) and report.epoch != self._last.epoch:
                self._past_epoch = self._last.epoch
            self._last = report._replace(payload=payload) if isinstance(report, Report) else payload
        if isinstance(report, Report) and report.level != 1:
            return taps._replace(amplitudes=taps.amplitudes * np.float32(report.level))
        return taps

    def _open(self, report: Report | bytes) -> bytes:
        if isinstance(report, Report):
            if report.version not in FORMATS:
                raise TapError(
                    f"the report has format {report.version}, and this tap-csi reads 1 to {FORMAT}: update it"
                )
            if report.fingerprint != self.link.fingerprint:
                raise TapError(f"the report was made for another link than {self.link}: give both ends the same Link")
            if not 0 <= report.level < 1e33:
                raise TapError(f"the report's level is {report.level}, which no channel has: it was altered")
        elif not isinstance(report, bytes | bytearray | memoryview):
            raise TapError(f"report must be a Report or its bytes, not {type(report).__name__}")
        payload = bytes(report)
        if not payload:
            raise TapError("the report is empty: even a channel of zeros takes a byte")
        return unsealed(self.link, payload)

    def _check_order(self, report: Report | bytes, payload: bytes, kind: int, tracking: bool) -> None:
        last = self._last
        if isinstance(report, Report) and isinstance(last, Report):
            if report.epoch != last.epoch and kind == UPDATE:
                raise TrackingError(f"the encoder started afresh, and its first report was lost: {_START_AFRESH}")
            if report.epoch == self._past_epoch:
                raise TrackingError(f"the tracked report is from before the encoder started afresh: {_START_AFRESH}")
            if report.epoch != last.epoch:
                return
            advance = report.counter - last.counter
        elif kind == KEY:
            advance = int(payload != bytes(last))
        else:
            advance = (short_counter(payload) - short_counter(bytes(last))) % COUNTER_PERIOD if last else 1
        if advance <= 0:
            raise TrackingError(f"the tracked report is repeated or out of order: {_START_AFRESH}")
        if kind == UPDATE and advance > 1:
            raise TrackingError(f"a tracked report before this one was lost or is out of order: {_START_AFRESH}")
        if kind == UPDATE and not tracking:
            cause = "the report updates one that this decoder does not have"
            raise TrackingError(f"{cause}: {_START_AFRESH}{'' if isinstance(report, Report) else _SAME_CALIBRATION}")
