"""Whether reports still reach the BS, and if not, why, in words that stay the same while the cause does."""

import time

from tap_services.emulator.calls import Fault
from tap_services.errors import Reason

_QUIET_S = 2.5
# A call to the UE waits for the BS too, so silence does not tell which of them it is.
_SILENT = "The UE or the BS service is not answering."


class Watch:
    """`pause_s` is the time that the emulator leaves between cells."""

    def __init__(self, pause_s: float) -> None:
        self._patience_s = _QUIET_S + pause_s
        self._delivered_at = self._played_at = time.monotonic()
        self._fault: Fault | None = None

    def note_cell(self, delivered: int, fault: Fault | None) -> None:
        now = time.monotonic()
        if delivered:
            self._delivered_at = now
        self._played_at, self._fault = now, fault

    def why_stale(self) -> str | None:
        now = time.monotonic()
        if now - self._delivered_at < self._patience_s:
            return None
        if now - self._played_at >= self._patience_s:
            return _SILENT
        return _explain(self._fault) if self._fault else "The reports are being lost on their way to the BS."


def _explain(fault: Fault) -> str:
    reason = fault.refusal.reason
    if fault.waited_s > _QUIET_S:
        return _SILENT
    if reason is Reason.UNAVAILABLE and fault.is_whole_call:
        return f"The {fault.service} service cannot be reached."
    if reason is Reason.UNAVAILABLE:
        return "The UE service cannot reach the BS."
    return f"The services refuse the reports ({reason.replace('_', ' ')}). The emulator's log says more."
