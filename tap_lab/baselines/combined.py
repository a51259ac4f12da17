"""Lets a method that reports whole channels spend all its bits on the layers that will be served."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tap_core import Link
from tap_core.arrays import Complex
from tap_lab.baselines.method import Feedback, Method


@dataclass(frozen=True)
class Combined:
    """The UE first combines its antennas into `layers` rows, with the best combiner for the whole band."""

    method: Method
    layers: int = 1

    @property
    def name(self) -> str:
        return self.method.name

    def reports(self, link: Link, window: Complex) -> Iterator[Feedback]:
        if link.rx > self.layers:
            rows = window[-1].reshape(link.rx, -1)
            combiner = np.linalg.eigh(rows @ rows.conj().T)[1][:, -self.layers :].conj().T
            fewer = link.replace(rx=self.layers)
            for report in self.method.reports(fewer, np.einsum("lr,trpn->tlpn", combiner, window)):
                yield report._replace(setting=f"{report.setting}, antennas combined")
