"""Histograms for Prometheus. A call observes fifteen values, and the client's own would try each bucket in turn."""

import bisect
import itertools
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString


class Series:
    """The observations under one set of labels, from any thread."""

    def __init__(self, bounds: Sequence[float]) -> None:
        self._bounds, self._counts, self._sum, self._lock = bounds, [0] * (len(bounds) + 1), 0.0, threading.Lock()

    def observe(self, value: float) -> None:
        with self._lock:
            self._counts[bisect.bisect_left(self._bounds, value)] += 1
            self._sum += value

    def read(self) -> tuple[list[tuple[str, float]], float]:
        """The count up to each bound, and the sum."""
        names = [*map(floatToGoString, self._bounds), "+Inf"]
        with self._lock:
            return [*zip(names, itertools.accumulate(self._counts), strict=True)], self._sum


class Histogram(Collector):
    def __init__(self, name: str, meaning: str, bounds: Sequence[float], labels: Sequence[str]) -> None:
        self._new_family = partial(HistogramMetricFamily, name, meaning, labels=labels)
        self._series: dict[tuple[str, ...], Series] = defaultdict(partial(Series, bounds))

    def labels(self, *values: str) -> Series:
        return self._series[values]

    def collect(self) -> Iterator[HistogramMetricFamily]:
        family = self._new_family()
        for values, series in self._series.items():
            family.add_metric(values, *series.read())
        yield family
