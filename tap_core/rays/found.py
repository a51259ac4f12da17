"""A fit's rays as arrays, for the steps that go on from them."""

import math
from typing import NamedTuple

import numpy as np

from tap_core.arrays import Complex, Floats, Ints
from tap_core.format.layout import on_each_panel
from tap_core.format.rebuild import rebuild
from tap_core.format.remainder import conjugate_tones
from tap_core.link import Link
from tap_core.link.steering import steering, sum_rays

_RIDGE = 1e-4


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

    def rebuilt(self, link: Link, gains: Complex, gapless: bool = False) -> Complex:
        """The snapshot [rx, port, subcarrier] in which the rays have these gains [ray, branch].

        If `gapless`, it has all the tones of the link's span.
        """
        gains = gains.astype(complex) * math.sqrt(self.power * math.prod(self.gains.shape[1:]))
        gains = on_each_panel(gains, self.weights, link.pols)
        amplitudes = sum_rays(link.rows, link.cols, self.u, self.v, gains, self.taps, len(self.delays))
        amplitudes = amplitudes.astype(np.complex64).reshape(len(self.delays), link.rx, link.ports)
        positions = np.arange(link.span) - link.span // 2 if gapless else link.positions
        return rebuild(positions.astype(float), self.delays, amplitudes)

    def refitted(self, link: Link, window: Complex, unit: float, power: float) -> "FoundRays":
        """The same rays, with the gains that least squares gives them in each of `window` [time, antenna, subcarrier].

        Its mean|h|² is `power`, in the `unit` that the rays' own `power` has. Its noise is as strong as theirs.
        """
        rays, sites, streams = len(self.taps), link.ports // link.pols, len(window) * link.rx
        tones, entries = conjugate_tones(link.positions, self.delays), sites * link.subcarriers
        patterns = (self.weights[:, :, None] * steering(link.rows, link.cols, self.u, self.v)[:, None]).conj()
        flat, scale = patterns.reshape(rays, sites), (unit * power * streams * link.pols) ** -0.5
        gram = (tones.T @ tones.conj())[self.taps[:, None], self.taps] * (flat @ flat.conj().T) / entries
        at_taps = (tones.T * (scale / entries)).astype(np.complex64) @ window.reshape(-1, link.subcarriers).T
        at_rays = at_taps[self.taps].reshape(rays, streams, link.panels, link.pols, link.rows * link.cols)
        matches = np.einsum("rspqe,rpe->rsq", at_rays, patterns.astype(np.complex64)).reshape(rays, streams * link.pols)
        gains = np.linalg.solve(gram + _RIDGE * np.eye(rays), matches)
        return self._replace(
            gains=gains.reshape(rays, len(window), link.rx * link.pols),
            power=power,
            residual=1 - float(np.vdot(gains, matches + _RIDGE * gains).real),
            noise=min(self.noise * self.power / power, 1.0),
        )
