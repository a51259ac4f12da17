"""Refining a calibration in rounds: fit rays to each UE's corrected channel, then the radio to what they leave."""

from enum import Enum, auto

import numpy as np

from tap_core.arrays import Complex
from tap_core.calibration.evidence import Evidence, gather, joined
from tap_core.calibration.mixing import MixingFit
from tap_core.calibration.responses import knot_fitter, place_knots, smoothed, without_slope
from tap_core.calibration.start import first_guess
from tap_core.link import Calibration, Link
from tap_core.link.calibration import MAX_GAIN, MAX_MIXING_ENTRIES


class Part(Enum):
    """What a round fits, besides the ports' responses."""

    NOTHING = auto()
    COUPLING = auto()
    """Within each polarisation, which takes half the time to undo."""
    ALL_COUPLING = auto()
    CROSSTALK = auto()


class Refiner:
    """For `channels` [ue, rx, port, subcarrier] of unit power, on a link with no calibration."""

    def __init__(self, link: Link, channels: Complex) -> None:
        self._link, self._channels = link, channels
        delays_s, gains, self._antennas = first_guess(link, channels)
        self._ports, self._identity = np.argsort(self._antennas), np.eye(link.ports, dtype=np.complex64)
        knots_hz = place_knots(link)
        self._to_knots = knot_fitter(link, knots_hz)
        self._fits = {part: MixingFit(link, part is not Part.COUPLING) for part in Part if part is not Part.NOTHING}
        off_centre_hz = (knots_hz[0] + knots_hz[-1]) / 2 - link.centre * link.spacing_hz
        gains = np.outer(gains * np.exp(-2j * np.pi * delays_s * off_centre_hz), np.ones(len(knots_hz)))
        wiring = None if np.all(np.diff(self._antennas) > 0) else self._identity[self._antennas]
        self.start = Calibration(knots_hz, delays_s, self._levelled(gains), wiring)

    def refined(self, old: Calibration, target: float, part: Part) -> Calibration:
        """One round, with rays fitted to an NMSE of `target`."""
        link = self._link.replace(calibration=old)
        one, other = (gather(link, self._channels[half::2], target, part is Part.CROSSTALK) for half in (0, 1))
        whole = joined(one, other)
        change, coupling, crosstalk = 1 + self._change(whole), old.coupling, old.crosstalk
        # A matrix's diagonal belongs in the gains, and then stands for their mean change.
        if part in (Part.COUPLING, Part.ALL_COUPLING):
            coupling, own = self._fitted_coupling(self._fits[part], coupling, whole)
            change += own[:, None] - change.mean(axis=1, keepdims=True)
        elif part is Part.CROSSTALK:
            crosstalk, own = self._fitted_crosstalk(crosstalk, whole)
            change += own[:, None] - change.mean(axis=1, keepdims=True)
        gains, more_s = without_slope(old.knots_hz, old.gains * change)
        delays_s = old.delays_s + more_s
        # The difference between two halves of the UEs is a sample of the noise in their sum.
        balance = np.sqrt(np.abs(one.strength * other.strength)) / (whole.strength + 1e-30)
        gains = smoothed(gains, (self._change(one) - self._change(other)) * balance[:, None])
        return Calibration(
            old.knots_hz, delays_s - np.median(delays_s), self._levelled(gains), *_pruned(coupling, crosstalk)
        )

    def _change(self, evidence: Evidence) -> Complex:
        """[port, knot]: by what share of itself each gain is off."""
        return np.asarray(evidence.deviation @ self._to_knots / (evidence.strength[:, None] + 1e-30))

    def _fitted_coupling(self, fit: MixingFit, old: Complex | None, evidence: Evidence) -> tuple[Complex, Complex]:
        """The matrix with a diagonal of ones, and the diagonal [port] that it had."""
        old = self._identity if old is None else old[self._ports]
        new = fit.fitted(old, evidence.coupling_regression(self._link, old, self._ports))
        return (new / new.diagonal()[:, None])[self._antennas], new.diagonal()[self._antennas]

    def _fitted_crosstalk(self, old: Complex | None, evidence: Evidence) -> tuple[Complex, Complex]:
        old = self._identity if old is None else old[np.ix_(self._ports, self._ports)]
        new = self._fits[Part.CROSSTALK].fitted(old, evidence.crosstalk_regression(self._ports))
        new = new[np.ix_(self._antennas, self._antennas)]
        return new / new.diagonal(), new.diagonal()

    def _levelled(self, gains: Complex) -> Complex:
        """Rays have a gain for each polarisation, so each is left as strong as it is seen, with as much noise."""
        power, groups = np.mean(np.abs(gains) ** 2, axis=1), self._antennas // (self._link.rows * self._link.cols)
        means = np.bincount(groups, power) / np.maximum(np.bincount(groups, power > 0), 1)
        gains = gains / np.sqrt(means[groups, None] + 1e-30)
        return np.asarray(gains / np.maximum(2 * np.abs(gains) / MAX_GAIN, 1))


def _pruned(coupling: Complex | None, crosstalk: Complex | None) -> tuple[Complex | None, Complex | None]:
    """Only as many of the largest entries as a saved link has room for."""
    sizes = np.sort(np.ravel([np.abs(matrix) for matrix in (coupling, crosstalk) if matrix is not None]))
    least = sizes[-MAX_MIXING_ENTRIES - 1] if len(sizes) > MAX_MIXING_ENTRIES else 0
    coupling, crosstalk = (None if each is None else each * (np.abs(each) > least) for each in (coupling, crosstalk))
    return coupling, crosstalk
