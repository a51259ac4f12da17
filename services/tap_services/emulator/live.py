"""A run in real time, which rides out the services' restarts, and what its page shows of it."""

import logging
import time
from collections import deque
from contextlib import suppress
from typing import Any, NamedTuple

from tap_services.emulator.calls import STOP_GRACE_S, Fault, Stopped
from tap_services.emulator.channels import drops
from tap_services.emulator.curves import Frame
from tap_services.emulator.loop import Emulator
from tap_services.emulator.rival import Rival
from tap_services.emulator.scores import Summary
from tap_services.emulator.watch import Watch
from tap_services.errors import Reason, Refusal

_POINT_S = 0.5
_POINTS = 120


class Point(NamedTuple):
    """The rounds of half a second or more, in the page's history. Without figures, it is a break in the curves."""

    at_s: float
    bits: float | None = None
    paper_bits: float | None = None
    nmse_db: float | None = None
    target_db: float | None = None
    calibrated: bool | None = None


class Live:
    """`play` sends up to `rate` reports a second on one thread. Others may `stop` it, and take a `view`."""

    def __init__(self, emulator: Emulator, rate: float) -> None:
        scene = emulator.scene
        self.emulator = emulator
        self._rate = rate
        self._rival = Rival(emulator.link, min(scene.ues, len(drops(scene.scenario))))
        self._watch = Watch(min(scene.cell_size, scene.ues) / rate)
        self._history: deque[Point] = deque(maxlen=_POINTS)
        self._recent: Summary | None = None
        self._frame: Frame | None = None
        self._logged: Reason | None = None

    def play(self) -> Summary:
        emulator, due = self.emulator, time.monotonic()
        with suppress(Stopped):
            while True:
                for cell in emulator.cells(emulator.scene.ues):
                    self._play_cell(cell)
                    due = max(due + len(cell) / self._rate, time.monotonic())
                    emulator.calls.pause(due - time.monotonic())
                self._end_round()
        return emulator.summary()

    def stop(self) -> None:
        self.emulator.calls.stop()

    def is_ready(self) -> bool:
        return self.emulator.scores.run.nmse.count > 0

    def view(self) -> dict[str, Any]:
        now, history, frame, run = time.monotonic(), self._history.copy(), self._frame, self.emulator.scores.run
        series = {name: [getattr(point, name) for point in history] for name in Point._fields[1:]}
        return {
            "controls": self.emulator.next_scene.controls,
            "stale": self._watch.why_stale(),
            "calibration": outcome.summary if (outcome := self.emulator.calibrator.outcome) else None,
            "counts": {"reports": run.reports, "lost": run.lost, "refused": run.refused.copy().total()},
            "recent": self._recent.model_dump() if self._recent else None,
            "history": {"time_s": [round(point.at_s - now, 2) for point in history], **series},
            "curves": frame.curves() if frame else None,
        }

    def _play_cell(self, ues: range) -> None:
        emulator, scene = self.emulator, self.emulator.scene
        errors, fault, frame = emulator.play_cell(ues)
        if errors and self._watch.why_stale():
            self._history.append(Point(time.monotonic()))
        self._watch.note_cell(len(errors), fault)
        self._log(fault)
        if 0 in ues:
            self._frame = frame
        for ue, error in errors.items():
            if not scene.layers and self._rival.wants(ue):  # the paper has no precoder report
                self._rival.compete(ue, emulator.channel_to_code(ue), max(error, scene.target))

    def _end_round(self) -> None:
        emulator, scene, now = self.emulator, self.emulator.scene, time.monotonic()
        calibrated = emulator.calibrator.is_in_force
        emulator.end_round()
        try:
            emulator.calibrator.advance(emulator.scene, emulator.scores.run.reports, patient=False)
        except Refusal as refusal:
            emulator.calls.pause(STOP_GRACE_S)
            logging.getLogger(__name__).warning("calibration will be tried again: %s", refusal)
        is_changed = emulator.scene is not scene or emulator.calibrator.is_in_force != calibrated
        if is_changed or not self._history or now - self._history[-1].at_s >= _POINT_S:
            self._recent = recent = emulator.scores.take_recent()
            paper_bits = None if recent.nmse_db is None else self._rival.bits
            self._history.append(Point(now, recent.bits, paper_bits, recent.nmse_db, scene.target_db, calibrated))
        if is_changed:
            self._rival.restart()

    def _log(self, fault: Fault | None) -> None:
        reason = fault.refusal.reason if fault else None
        if reason != self._logged:
            logging.getLogger(__name__).warning("%s", fault.refusal if fault else "the link is back")
        self._logged = reason
