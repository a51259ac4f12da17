"""The BS's end: reports in, channels out."""

from collections.abc import Sequence

import numpy as np

from tap_core.arrays import Complex, Floats, Ints
from tap_core.errors import TapError
from tap_core.format import paper
from tap_core.format.radio import MOST_RADIO_GAIN
from tap_core.format.reader import read
from tap_core.format.report import Report
from tap_core.format.scene import PIECE, PLAIN
from tap_core.format.seal import unsealed
from tap_core.format.sequence import Receiver
from tap_core.format.syntax import PAPER_BYTE, openings
from tap_core.format.taps import Taps, check_loudness, checked_later, checked_subcarriers
from tap_core.format.tracked import UNTRACKED
from tap_core.format.versions import FORMAT, FORMATS
from tap_core.link import Link, whole_number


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
        self._tracked = Receiver(self.link)
        self._in_use: tuple[Report | bytes, Taps] | None = None

    def decode(
        self, report: Report | bytes, subcarriers: Sequence[float] | Floats | Ints | None = None, later: float = 0
    ) -> Complex:
        """complex64 [rx, port, subcarrier]; for a precoder report [layer, port, subcarrier], the beams' conjugates.

        `subcarriers` asks for other indices than the link's: see `Taps.rebuild`. `later` asks for that many snapshot
        intervals after the report's time, up to its horizon. A report with one may be decoded several times in a row.
        """
        # Checked first, so that a call that is refused has not advanced tracking.
        indices = None if subcarriers is None else checked_subcarriers(subcarriers)
        later, taps = checked_later(later), self.read(report)
        return (taps.at(later) if later else taps).rebuild(indices)

    def read(self, report: Report | bytes) -> Taps:
        """Parse a report and advance tracking, but leave the rebuilding for later."""
        envelope = report if isinstance(report, Report) else None
        taps, level = self._parse(self._open(report), envelope), envelope.level if envelope else 1
        if level != 1 or self.link.calibration:
            check_loudness(taps.amplitudes, level * (MOST_RADIO_GAIN if self.link.calibration else 1))
        return taps if level == 1 else taps._replace(amplitudes=taps.amplitudes * np.float32(level))

    def _parse(self, payload: bytes, envelope: Report | None) -> Taps:
        if payload[0] == PAPER_BYTE:
            return paper.as_taps(self.link, *paper.parse(payload, self.link))
        report_format = envelope.version if envelope else self._format
        if (kind := openings(report_format)[payload[0]].kind) == PLAIN:
            taps = read(self.link, payload, UNTRACKED, report_format)[0]
        elif self._in_use and self._in_use[0] == (envelope or payload):
            taps = self._in_use[1]
        else:
            self._in_use = None
            taps = self._tracked.read(payload, report_format, envelope)
            # A piece cannot say whether its key has a horizon.
            self._in_use = (envelope or payload, taps) if taps.horizon or kind == PIECE else None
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
