"""A fit's rays as arrays, for the steps that go on from them."""

import math
from typing import NamedTuple

import numpy as np

from tap_core.arrays import Complex, Floats, Ints
from tap_core.format.layout import on_each_panel
from tap_core.format.rebuild import rebuild
from tap_core.link import Link
from tap_core.link.steering import sum_rays


class FoundRays(NamedTuple):
    """Rays that keep their places through one snapshot or several. Energies are shares of all the snapshots'."""

    delays: Floats
    """[tap], in periods."""
    taps: Ints
    """[ray]"""
    u: Floats
    v: Floats
    weights: Complex
    """[ray, panel]"""
    gains: Complex
    """[ray, time, branch]"""
    power: float
    """The snapshots' mean|h|²."""
    residual: float
    noise: float

    def rebuilt(self, link: Link, gains: Complex) -> Complex:
        """The snapshot [rx, port, subcarrier] in which the rays have these gains [ray, branch]."""
        gains = gains.astype(complex) * math.sqrt(self.power * math.prod(self.gains.shape[1:]))
        gains = on_each_panel(gains, self.weights, link.pols)
        amplitudes = sum_rays(link.rows, link.cols, self.u, self.v, gains, self.taps, len(self.delays))
        amplitudes = amplitudes.astype(np.complex64).reshape(len(self.delays), link.rx, link.ports)
        return rebuild(link.positions.astype(float), self.delays, amplitudes)
