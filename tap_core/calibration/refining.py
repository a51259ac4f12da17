"""Refining a calibration in rounds: fit rays to each UE's corrected channel, then the radio to what they leave.

Rays can also explain a radio's flaws, by a crowd of weak ones, and a flaw that they explain is never corrected.
So the first rounds fit only the strongest.
"""

from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from tap_core.arrays import Complex, Floats
from tap_core.calibration.mixing import MixingFit
from tap_core.calibration.responses import knot_fitter, place_knots, smoothed, without_slope
from tap_core.calibration.start import first_guess
from tap_core.encoder import Encoder
from tap_core.encoding.calibrated import undone
from tap_core.encoding.effort import FAST
from tap_core.encoding.job import Job, Snapshot
from tap_core.encoding.rays import code_rays
from tap_core.format.radio import Correction, correction_of, mixed
from tap_core.format.reader import read
from tap_core.link import Calibration, Link
from tap_core.link.calibration import MAX_GAIN, MAX_MIXING_ENTRIES
from tap_core.simd.phasors import array_phasors
from tap_core.simd.power import mean_power

_BITS_A_BRANCH, _BASE_BITS = 60, 300
"""Rays get no more, so that a dense channel costs little time."""
_SPREAD_MISFIT = 0.3 / 4
"""This share of all that a UE's rays leave counts against each of its taps."""
_LEAST_MISFIT = 1e-5


class Part(Enum):
    """What a round fits, besides the ports' responses."""

    NOTHING = auto()
    COUPLING = auto()
    CROSSTALK = auto()


class _Evidence(NamedTuple):
    """Sums over taps, each weighted by the inverse of its misfit."""

    deviation: Complex
    """[port, subcarrier]: Σ residual·conj(model)."""
    strength: Floats
    """[port]: Σ |model|²."""
    gram: Complex
    """Σ x·xᴴ, over the inputs x of the matrix that is fitted."""
    cross: Complex
    """Σ residual·xᴴ."""


class Refiner:
    """For `channels` [ue, rx, port, subcarrier] of unit power, on a link with no calibration."""

    def __init__(self, link: Link, channels: Complex) -> None:
        self._link, self._channels = link, channels
        delays_s, gains, antennas = first_guess(link, channels)
        knots_hz, in_order = place_knots(link), np.arange(link.ports)
        self._to_knots, self._groups = knot_fitter(link, knots_hz), antennas // (link.rows * link.cols)
        self._coupling, self._crosstalk = MixingFit(link, antennas, in_order), MixingFit(link, antennas, antennas)
        gains = gains * np.exp(
            -2j * np.pi * delays_s * ((knots_hz[0] + knots_hz[-1]) / 2 - link.centre * link.spacing_hz)
        )
        wiring = None if np.array_equal(antennas, in_order) else self._coupling.identity
        self.start = Calibration(knots_hz, delays_s, self._levelled(np.outer(gains, np.ones(len(knots_hz)))), wiring)

    def refined(self, calibration: Calibration, target: float, part: Part) -> Calibration:
        """One round, with rays fitted to an NMSE of `target`."""
        link = self._link.replace(calibration=calibration)
        options = Encoder(link, max_bits=_BASE_BITS + _BITS_A_BRANCH * link.rx * link.pols).options
        job = Job(link, options, FAST, target)
        # The difference between two halves of the UEs is a sample of the noise in their sum.
        one, other = (_summed([_evidence(job, h, part) for h in self._channels[half::2]]) for half in (0, 1))
        whole = _summed([one, other])
        change, change_one, change_other = (
            each.deviation @ self._to_knots / (each.strength[:, None] + 1e-30) for each in (whole, one, other)
        )
        noise = (change_one - change_other) * (np.sqrt(one.strength * other.strength) / (whole.strength + 1e-30))[
            :, None
        ]
        coupling, crosstalk, own = calibration.coupling, calibration.crosstalk, change.mean(axis=1) + 1
        # A matrix's diagonal belongs in the gains.
        if part is Part.COUPLING:
            coupling = self._coupling.fitted(coupling, whole.gram, whole.cross)
            own = np.sum(coupling * self._coupling.identity, axis=1)
            coupling = coupling / own[:, None]
        elif part is Part.CROSSTALK:
            crosstalk = self._crosstalk.fitted(crosstalk, whole.gram, whole.cross)
            own = crosstalk.diagonal()
            crosstalk = crosstalk / own
        gains = calibration.gains * (change - change.mean(axis=1, keepdims=True) + own[:, None])
        gains, more_s = without_slope(calibration.knots_hz, gains)
        delays_s = calibration.delays_s + more_s
        coupling, crosstalk = _pruned(coupling, crosstalk)
        gains = self._levelled(smoothed(gains, noise))
        return replace(
            calibration, delays_s=delays_s - np.median(delays_s), gains=gains, coupling=coupling, crosstalk=crosstalk
        )

    def _levelled(self, gains: Complex) -> Complex:
        """Rays have a gain for each polarisation, so each is left as strong as it is seen, with as much noise."""
        power = np.mean(np.abs(gains) ** 2, axis=1)
        means = np.bincount(self._groups, power) / np.maximum(np.bincount(self._groups, power > 0), 1)
        gains = gains / np.sqrt(means[self._groups, None] + 1e-30)
        return np.asarray(gains / np.maximum(2 * np.abs(gains) / MAX_GAIN, 1))


def _evidence(job: Job, h: Complex, part: Part) -> _Evidence:
    link, radio = job.link.uncalibrated, correction_of(job.link)
    ideal = undone(job, h)
    coded = code_rays(job._replace(link=link), Snapshot(ideal, mean_power(ideal) or 1.0))[0]
    taps = read(link, coded.payload)[0]
    atoms = array_phasors(-np.outer(taps.delays_s, (link.indices - taps.centre) * link.spacing_hz))
    probes = atoms.conj().T / np.float32(link.subcarriers)
    amplitudes = taps.amplitudes.transpose(1, 2, 0)
    coupled = mixed(radio.coupling, amplitudes)
    model = coupled @ atoms
    residual = radio.unfiltered(h) - (1 - radio.unseen) * model
    at_taps = residual @ probes
    weights = 1 / (
        np.mean(np.abs(at_taps) ** 2, axis=(0, 1))
        + _SPREAD_MISFIT * mean_power(residual) * min(4 / max(len(atoms), 1), 1)
        + _LEAST_MISFIT
    )
    weighted = ((coupled * weights) @ atoms).conj()
    deviation, strength = np.sum(residual * weighted, axis=0), np.mean(np.sum(model * weighted, axis=0).real, axis=1)
    if part is Part.CROSSTALK:
        gram, cross = _crosstalk_sums(radio, h, model, weighted)
    else:
        inputs = amplitudes @ (atoms @ probes)
        gram, cross = (np.sum((each * weights) @ inputs.conj().swapaxes(1, 2), axis=0) for each in (inputs, at_taps))
    return _Evidence(deviation, strength, gram, cross)


def _crosstalk_sums(radio: Correction, h: Complex, model: Complex, weighted: Complex) -> tuple[Complex, Complex]:
    """Crosstalk mixes ports after their delays have parted them, so its sums run over tones instead of taps."""
    inputs, weighted = model * radio.response, (weighted * radio.response.conj()).swapaxes(1, 2) / h.shape[-1]
    gram, cross = (np.sum(each @ weighted, axis=0) for each in (inputs, h - mixed(radio.crosstalk, inputs)))
    return (gram + gram.conj().T) / 2, cross


def _summed(evidence: list[_Evidence]) -> _Evidence:
    return _Evidence._make(map(sum, zip(*evidence, strict=True)))


def _pruned(*matrices: Complex | None) -> list[Complex | None]:
    """Only as many of the largest entries as a saved link has room for."""
    sizes = np.sort(np.ravel([np.abs(matrix) for matrix in matrices if matrix is not None]))
    if len(sizes) <= MAX_MIXING_ENTRIES:
        return list(matrices)
    return [None if each is None else each * (np.abs(each) > sizes[-MAX_MIXING_ENTRIES - 1]) for each in matrices]
