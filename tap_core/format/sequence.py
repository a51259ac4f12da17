"""The BS's end of one UE's tracked reports: what it holds, and whether a report follows from that."""

from collections.abc import Iterable, Iterator

from tap_core.errors import TapError, TrackingError
from tap_core.format.chain import Chain
from tap_core.format.pieces import FIRST, LAST, MOST_PIECES
from tap_core.format.reader import Symbols, read, symbols
from tap_core.format.report import Report
from tap_core.format.scene import KEY, PIECE, UPDATE
from tap_core.format.syntax import OPENINGS, PAPER_BYTE, openings, short_counter
from tap_core.format.taps import Taps, no_taps
from tap_core.format.tracked import UNTRACKED
from tap_core.link import Link

_START_AFRESH = "reset() the encoder, and decode its next report"
_SAME_CALIBRATION = "If that is refused too, the ends differ in their calibration: give both the same Link"


class Receiver:
    def __init__(self, link: Link) -> None:
        self._link, self._memory, self._last_key = link, UNTRACKED, b""
        self._chain: Chain | None = None
        self._pieces: list[bytes] = []
        self._last: Report | None = None
        self._past_epoch = -1

    def read(self, payload: bytes, report_format: int, envelope: Report | None) -> Taps:
        # Whatever goes wrong from here on, no later report may build on what came before.
        chain, pieces, self._chain, self._pieces = self._chain, self._pieces, None, []
        kind, last = openings(report_format)[payload[0]].kind, self._last
        if envelope and last:
            self._check_envelope(envelope, last, starts=kind == KEY or (kind == PIECE and payload[0] == FIRST))
        if kind == KEY:
            if payload == self._last_key and not (envelope and last):
                raise _broken("the tracked report is repeated or out of order")
            taps = self._read_key(payload, report_format)
        elif kind == PIECE:
            taps = self._read_piece(payload, report_format, pieces)
        else:
            taps = self._read_update(payload, report_format, chain, envelope)
        if envelope and last and envelope.epoch != last.epoch:
            self._past_epoch = last.epoch
        self._last, self._last_key = envelope, payload if kind == KEY else b""
        return taps

    def _check_envelope(self, report: Report, last: Report, starts: bool) -> None:
        if report.epoch != last.epoch and not starts:
            raise _broken("the encoder started afresh, and its first report was lost")
        if report.epoch == self._past_epoch:
            raise _broken("the tracked report is from before the encoder started afresh")
        if report.epoch == last.epoch and report.counter <= last.counter:
            raise _broken("the tracked report is repeated or out of order")
        if not starts and report.counter > last.counter + 1:
            raise _broken("a tracked report before this one was lost or is out of order")

    def _read_key(self, payload: bytes, report_format: int) -> Taps:
        taps, self._memory = read(self._link, payload, UNTRACKED, report_format)
        counter = short_counter(payload, openings(report_format)[payload[0]])
        self._chain = Chain(report_format).after_key(payload, counter)
        return taps

    def _read_piece(self, payload: bytes, report_format: int, pieces: list[bytes]) -> Taps:
        """The channel is still zero after the last piece, since the key is as old as the first."""
        if payload[0] != FIRST and not 0 < len(pieces) < MOST_PIECES:
            raise _broken("a piece of a key was lost or is out of order")
        pieces = [payload[1:]] if payload[0] == FIRST else [*pieces, payload[1:]]
        if payload[0] != LAST:
            self._pieces = pieces
            return no_taps(self._link)
        key = b"".join(pieces)
        if not key or key[0] == PAPER_BYTE or openings(report_format)[key[0]].kind != KEY:
            raise _broken("the pieces of a key do not make one")
        try:
            self._read_key(key, report_format)
        except TapError as error:
            raise _broken("a piece of a key was lost, repeated or altered") from error
        return no_taps(self._link)

    def _read_update(self, payload: bytes, report_format: int, chain: Chain | None, envelope: Report | None) -> Taps:
        if chain is None or chain.format != report_format:
            error = _broken("the report updates one that this decoder does not have")
            raise error if envelope else TrackingError(f"{error}. {_SAME_CALIBRATION}")
        if short_counter(payload, openings(report_format)[payload[0]]) != chain.counter:
            raise _broken("a tracked report before this one was lost, or this one is repeated or out of order")
        payload = chain.scrambled(payload)
        try:
            taps, self._memory = read(self._link, payload, self._memory, report_format)
        except TapError as error:
            raise _broken("tracked reports before this one were lost, or this one is altered") from error
        self._chain = chain.after(payload)
        return taps


def symbols_in_turn(link: Link, payloads: Iterable[bytes]) -> Iterator[Symbols]:
    """The symbols of an encoder's reports, for training priors. It ends at a key that is sent in pieces."""
    chain, last = Chain(), UNTRACKED
    for payload in payloads:
        opening = OPENINGS[payload[0]]
        if opening.kind == PIECE:
            return
        if opening.kind == UPDATE:
            chain = chain.after(payload := chain.scrambled(payload))
        else:
            chain = chain.after_key(payload, short_counter(payload, opening))
        yield symbols(link, payload, last)
        last = read(link, payload, last)[1]


def _broken(cause: str) -> TrackingError:
    return TrackingError(f"{cause}: {_START_AFRESH}")
