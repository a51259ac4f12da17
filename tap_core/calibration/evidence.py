"""What rays leave of the UEs' channels under a calibration, summed up for the fits that correct it.

Each tap counts by the inverse of what is left at its delay, so clean ones, such as a line of sight, count most.
"""

from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from tap_core.arrays import Complex, Floats, Ints
from tap_core.calibration.mixing import Regression
from tap_core.encoder import Encoder
from tap_core.encoding.calibrated import on_ideal_array, undone
from tap_core.encoding.effort import FAST
from tap_core.encoding.job import Job, Snapshot
from tap_core.encoding.rays import code_rays
from tap_core.format.radio import correction_of
from tap_core.format.reader import read
from tap_core.link import Link
from tap_core.simd.phasors import array_phasors
from tap_core.simd.power import mean_power

_BASE_BITS, _BITS_A_BRANCH = 600, 100
"""Rays get no more, so that a dense channel costs little time."""
_SPREAD_MISFIT = 0.03
"""This share of all that a UE's rays leave also counts against each of its taps."""
_LEAST_MISFIT = 1e-5


class Evidence(NamedTuple):
    deviation: Complex
    """[port, subcarrier]: Σ residual·conj(model), with the ports' responses undone."""
    strength: Floats
    """[port]: Σ |model|²."""
    taps: list[Complex]
    """[observation, antenna]: the ideal array's channel at each tap's delay and UE antenna."""
    tap_residuals: list[Complex]
    """[observation, port]"""
    chain_sums: Complex
    """[2, port, port]: the gram and cross of the crosstalk, if asked for. They sum over tones, since it mixes ports
    that their delays have parted."""

    def coupling_regression(self, link: Link, coupling: Complex, ports: Ints) -> Regression:
        """`ports` gives each antenna's. What only scales a tap's polarisation is no evidence: rays would follow it."""
        taps = np.vstack(self.taps)
        shape, conjugates = (len(taps), link.panels * link.pols, link.rows * link.cols), taps.conj()
        along = (taps @ coupling.T).reshape(shape)
        along /= np.linalg.norm(along, axis=-1, keepdims=True) + 1e-20

        def cross(errors: Complex) -> Complex:
            absorbed = along * np.vecdot(along, errors.reshape(shape))[..., None]
            return np.asarray((errors - absorbed.reshape(taps.shape)).T @ conjugates)

        residuals = np.vstack(self.tap_residuals)[:, ports]
        return Regression(
            taps.T @ conjugates, cross(residuals), lambda change: cross(taps @ change.T.astype(np.complex64))
        )

    def crosstalk_regression(self, ports: Ints) -> Regression:
        gram, cross = self.chain_sums[:, ports[:, None], ports]
        gram = (gram + gram.conj().T) / 2
        return Regression(gram, cross, lambda change: change @ gram)


def gather(link: Link, channels: Complex, target: float, of_crosstalk: bool) -> Evidence:
    """From `channels` [ue, rx, port, subcarrier] of unit power, with rays fitted to an NMSE of `target`."""
    options = Encoder(link, max_bits=_BASE_BITS + _BITS_A_BRANCH * link.rx * link.pols).options
    return reduce(joined, (_of_one_ue(Job(link, options, FAST, target), h, of_crosstalk) for h in channels))


def joined(one: Evidence, other: Evidence) -> Evidence:
    return Evidence._make(map(add, one, other))


def _of_one_ue(job: Job, h: Complex, of_crosstalk: bool) -> Evidence:
    link, radio, ideal = job.link.uncalibrated, correction_of(job.link), undone(job, h)
    coded = code_rays(on_ideal_array(job), Snapshot(ideal, mean_power(ideal) or 1.0))[0]
    taps = read(link, coded.payload)[0]
    atoms = array_phasors(-np.outer(taps.delays_s, (link.indices - taps.centre) * link.spacing_hz))
    probes = atoms.conj().T / np.float32(link.subcarriers)
    amplitudes = taps.amplitudes.transpose(1, 2, 0)
    coupled = radio.coupling(amplitudes)
    model = coupled @ atoms
    residual = radio.unfiltered(h) - (1 - radio.unseen) * model
    at_taps = residual @ probes
    weights = 1 / (np.mean(np.abs(at_taps) ** 2, axis=(0, 1)) + _SPREAD_MISFIT * mean_power(residual) + _LEAST_MISFIT)
    weighted = ((coupled * weights) @ atoms).conj()
    deviation, strength = np.sum(residual * weighted, axis=0), np.mean(np.sum(model * weighted, axis=0).real, axis=1)
    observed = (
        (each * weights**0.5).swapaxes(1, 2).reshape(-1, link.ports)
        for each in (amplitudes @ (atoms @ probes), at_taps)
    )
    chain_sums = np.zeros(0, np.complex64)
    if of_crosstalk:
        chains, weighted = model * radio.response, (weighted * radio.response.conj()).swapaxes(1, 2) / link.subcarriers
        chain_sums = np.sum(np.array([chains, h - radio.crosstalk(chains)]) @ weighted, axis=1)
    return Evidence(deviation, strength, [next(observed)], [next(observed)], chain_sums)
