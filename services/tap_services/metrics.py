"""What a service counts. No label takes a value that a caller chose."""

from collections.abc import Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, disable_created_metrics

from tap_core import Report
from tap_services.errors import Reason
from tap_services.histograms import Histogram, Series

disable_created_metrics()  # type: ignore[no-untyped-call]

SECONDS = [float(f"{digit}e{exponent}") for exponent in range(-5, 1) for digit in (1, 1.5, 2, 3, 5, 7)]
BITS = [round(2 ** (half / 2)) for half in range(10, 35)]
TAPS = [0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128]
# Ratios, not decibels: a histogram with negative bounds loses its sum in OpenMetrics.
NMSE_RATIOS = [10 ** (db / 10) for db in (-60, -50, -40, -35, *range(-30, 4))]
SNR_RATIOS = [10 ** (db / 10) for db in (*range(-20, 40, 2), 40, 50, 60)]
_MAX_DB = 150


class Metrics:
    """The metrics of one process, all named `tap_<role>_…`, with every series there from the start."""

    def __init__(self, role: str) -> None:
        self.role = role
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        errors = self.counter(
            "errors", "Calls and items that were refused, and calls that their callers gave up.", "reason"
        )
        self._errors = {reason: errors.labels(reason) for reason in Reason}
        self._abandoned = errors.labels("abandoned")

    def counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"tap_{self.role}_{name}", meaning, labels, registry=self.registry)

    def gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"tap_{self.role}_{name}", meaning, labels, registry=self.registry)

    def histogram(self, name: str, meaning: str, buckets: Sequence[float]) -> Series:
        return self.histograms(name, meaning, buckets).labels()

    def histograms(self, name: str, meaning: str, buckets: Sequence[float], *labels: str) -> Histogram:
        self.registry.register(histogram := Histogram(f"tap_{self.role}_{name}", meaning, buckets, labels))
        return histogram

    def count_refusal(self, reason: Reason) -> None:
        self._errors[reason].inc()

    def count_abandoned(self) -> None:
        """A call in progress passed its deadline, or its caller hung up."""
        self._abandoned.inc()


class ServiceMetrics(Metrics):
    def __init__(self, role: str, stages: Sequence[str]) -> None:
        super().__init__(role)
        seconds = self.histograms("stage_seconds", "Time in each stage. The stage `call` spans all.", SECONDS, "stage")
        self.stage = {stage: seconds.labels(stage) for stage in ("call", "queue", *stages)}
        self.resyncs = self.counter("resyncs", "Times that a UE's tracking broke and had to start afresh.")
        self.active_ues = self.gauge("active_ues", "UEs with state here that was used in the last minute.")
        self.held = self.gauge("held", "Pieces of state that are held.", "kind")
        self.held_bytes = self.gauge("held_bytes", "Their size.", "kind")
        self.evictions = self.counter("evictions", "Idle state that was dropped to make room.", "kind")
        self._bits = self.histogram("report_bits", "The size of reports on the air.", BITS)
        self._taps = self.histogram("report_taps", "Delays in each report.", TAPS)
        self._nmse = self.histogram("estimated_nmse_ratio", "The encoder's estimate of its error.", NMSE_RATIOS)
        self._snr = self.histogram("estimated_snr_ratio", "The encoder's estimate of its input's SNR.", SNR_RATIOS)
        self._last = self.gauge("last_report_timestamp_seconds", "When the last report passed; 0 before the first.")

    def count_report(self, report: Report | bytes, taps: int) -> None:
        self._bits.observe(8 * len(bytes(report)))
        self._taps.observe(taps)
        if isinstance(report, Report):
            self._nmse.observe(_ratio(report.nmse_db))
            self._snr.observe(_ratio(report.snr_db))
        self._last.set_to_current_time()


def _ratio(db: float) -> float:
    """An envelope may hold any number, and one NaN or infinity would spoil a histogram's sum for good."""
    return 10 ** (db / 10) if db < _MAX_DB else 10 ** (_MAX_DB / 10)
