"""What the emulator measures, for Prometheus, for the live page and for the summary."""

import itertools
import math
from collections import Counter, deque
from dataclasses import dataclass, field

import numpy as np
from pydantic import BaseModel

from tap_services.errors import Reason
from tap_services.items import Result
from tap_services.metrics import NMSE_RATIOS, SECONDS, Metrics

_RECENT = 100_000
_USERS, _CSI = ("single_user", "multi_user"), ("feedback", "perfect")
_RATES = list(itertools.product(_USERS, _CSI))


class Summary(BaseModel):
    reports: int
    lost: int
    refused: dict[Reason, int]
    nmse_db: float | None
    """Of the delivered reports' mean error against the true channel; of the power lost, for precoder reports."""
    bits: float | None
    calibrated_bits: float | None
    """Of the reports that were sent with a calibration."""
    calibration: str | None
    """What the BS said when it calibrated."""
    latency_ms: float | None
    """The median, from a snapshot in to its precoder out."""
    latency_p99_ms: float | None
    spectral_efficiency: dict[str, dict[str, float | None]]
    """Bit/s/Hz for a UE alone ("single_user") and for a cell ("multi_user"), by "feedback" and "perfect" CSI."""

    def __str__(self) -> str:
        def shown(value: float | None, digits: int) -> str:
            return "n/a" if value is None else f"{value:.{digits}f}"

        refused = ", ".join(f"{count} {reason}" for reason, count in self.refused.items()) or "none"
        rows = {
            "Reports": f"{self.reports} ({self.lost} lost; refused: {refused})",
            "True NMSE": f"{shown(self.nmse_db, 1)} dB",
            "Bits a report": shown(self.bits, 0)
            + (f" ({self.calibrated_bits:.0f} once calibrated)" if self.calibrated_bits else ""),
            "Latency": f"{shown(self.latency_ms, 2)} ms, snapshot to precoder (p99 {shown(self.latency_p99_ms, 2)} ms)",
        }
        for users, rates in self.spectral_efficiency.items():
            compared = f"{shown(rates['feedback'], 2)} bit/s/Hz, against {shown(rates['perfect'], 2)} with perfect CSI"
            rows[f"{users.replace('_', '-').capitalize()} rate"] = compared
        if self.calibration:
            rows["Calibration"] = self.calibration
        return "\n".join(f"{name:<17} {value}" for name, value in rows.items())


@dataclass
class Mean:
    total: float = 0
    count: int = 0

    def add(self, value: float) -> None:
        self.total += value
        self.count += 1

    @property
    def value(self) -> float | None:
        return self.total / self.count if self.count else None


@dataclass
class Tally:
    """Scores over some stretch of a run, in bounded memory."""

    reports: int = 0
    lost: int = 0
    refused: Counter[Reason] = field(default_factory=Counter)
    nmse: Mean = field(default_factory=Mean)
    bits: Mean = field(default_factory=Mean)
    calibrated_bits: Mean = field(default_factory=Mean)
    latencies_s: deque[float] = field(default_factory=lambda: deque(maxlen=_RECENT))
    rates: dict[tuple[str, str], Mean] = field(default_factory=lambda: {key: Mean() for key in _RATES})

    def summary(self, calibration: str | None = None) -> Summary:
        median, p99 = 1e3 * np.percentile(self.latencies_s, [50, 99]) if self.latencies_s else (None, None)
        return Summary(
            reports=self.reports,
            lost=self.lost,
            refused=self.refused,
            nmse_db=10 * math.log10(self.nmse.value) if self.nmse.value else None,
            bits=self.bits.value,
            calibrated_bits=self.calibrated_bits.value,
            calibration=calibration,
            latency_ms=median,
            latency_p99_ms=p99,
            spectral_efficiency={users: {csi: self.rates[users, csi].value for csi in _CSI} for users in _USERS},
        )


class Scores:
    """Adds each measurement to the metrics, to the whole run's tally and to the recent one."""

    def __init__(self) -> None:
        self.run, self._recent = Tally(), Tally()
        self.metrics = metrics = Metrics("emulator")
        self._sent = metrics.counter("reports", "Snapshots sent to the UE.")
        self._lost = metrics.counter("lost_reports", "Reports that the emulator kept from the BS.")
        self._nmse = metrics.histogram("true_nmse_ratio", "The BS's channel against the true one.", NMSE_RATIOS)
        self._latency = metrics.histogram("latency_seconds", "From a snapshot in to its precoder out.", SECONDS)
        self._uses = metrics.counter("precoder_uses", "Precoders applied to the true channel.", "users")
        self._rates = metrics.counter("spectral_efficiency", "Bit/s/Hz, summed over those uses.", "users", "csi")
        for users, csi in _RATES:
            self._uses.labels(users)
            self._rates.labels(users, csi)

    def take_recent(self) -> Summary:
        """The scores since this was last asked."""
        ended, self._recent = self._recent, Tally()
        return ended.summary()

    def add_report(self, result: Result, is_lost: bool, latency_s: float, is_calibrated: bool) -> None:
        self._sent.inc()
        if result.refusal:
            self.metrics.count_refusal(result.refusal.reason)
        elif is_lost:
            self._lost.inc()
        else:
            self._latency.observe(latency_s)
        for tally in (self.run, self._recent):
            tally.reports += 1
            if result.has_report:
                tally.bits.add(result.report.bits)
                if is_calibrated:
                    tally.calibrated_bits.add(result.report.bits)
            if result.refusal:
                tally.refused[result.refusal.reason] += 1
            elif is_lost:
                tally.lost += 1
            else:
                tally.latencies_s.append(latency_s)

    def add_error(self, nmse: float) -> None:
        self._nmse.observe(nmse)
        for tally in (self.run, self._recent):
            tally.nmse.add(nmse)

    def add_rates(self, users: str, feedback: float, perfect: float) -> None:
        self._uses.labels(users).inc()
        for csi, rate in zip(_CSI, (feedback, perfect), strict=True):
            self._rates.labels(users, csi).inc(rate)
            for tally in (self.run, self._recent):
                tally.rates[users, csi].add(rate)
