"""Gives a rival what TAP gets from a calibrated link: the ideal array's channel."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from tap_core import Link
from tap_core.arrays import Complex
from tap_core.format.radio import correction_of
from tap_lab.baselines.method import Feedback, Method


def ideal(link: Link, window: Complex) -> Complex:
    """`window` with the link's radio undone, if it has one."""
    return window if link.calibration is None else correction_of(link).undo(window)


@dataclass(frozen=True)
class Corrected:
    """The UE undoes the radio before `method` reports, and the BS applies it to what it rebuilds."""

    method: Method

    @property
    def name(self) -> str:
        return self.method.name

    def reports(self, link: Link, window: Complex) -> Iterator[Feedback]:
        for report in self.method.reports(link.uncalibrated, ideal(link, window)):
            yield report._replace(rebuild=partial(_as_seen, link, report.rebuild))


def _as_seen(link: Link, rebuild: Callable[[], Complex]) -> Complex:
    return correction_of(link).apply(rebuild())
