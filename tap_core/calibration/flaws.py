"""Simulated radios: what lies between a BS's ports and the ideal array that the codec's rays describe.

A port's signal leaks into the chains beside it, passes its own amplifier, filter and cable, and reaches an antenna
that couples to its neighbours. So a UE sees, at each frequency,

    seen[port] = crosstalk · diag(response(f)) · wiring · coupling · h[antenna]
"""

from typing import Literal, NamedTuple

import numpy as np

from tap_core.arrays import Complex, Floats, Ints
from tap_core.errors import TapError
from tap_core.link import Link

RadioName = Literal["ideal", "rough", "raw"]

_ECHO_DELAYS_S = (8e-9, 40e-9)
"""A round trip through one to four metres of cable."""
_ECHOES = 2
_COUPLING_DECAY = 2.0
"""Patches over a ground plane couple with about the inverse square of their distance."""
_COUPLING_SPREAD = 0.2
"""How much one pair of antennas differs from another that is as far apart, rms."""
_CROSS_POLAR = 0.3
"""Coupling between the polarisations, over that within one."""


class Flaws(NamedTuple):
    """How far a radio is from the ideal. Spreads are rms over the ports, and levels are ratios of amplitudes."""

    gain_db: float = 0.0
    phase_deg: float = 0.0
    delay_s: float = 0.0
    ripple: float = 0.0
    """The echoes between the mismatched ends of each port's cable."""
    droop_db: float = 0.0
    """What the filters of all ports lose at the band's edges."""
    coupling: float = 0.0
    """Between antennas half a wavelength apart."""
    crosstalk: float = 0.0
    """Between neighbouring chains, ahead of their filters and cables."""
    miswired_ports: int = 0
    """How many cables lead to another antenna than their own."""
    dead_ports: int = 0


RADIOS: dict[RadioName, Flaws] = {
    "ideal": Flaws(),
    "rough": Flaws(gain_db=1.0, phase_deg=10.0),
    "raw": Flaws(gain_db=1.5, phase_deg=360.0, delay_s=5e-9, ripple=0.1, droop_db=1.0, coupling=0.1),
}
"""`rough` was calibrated at the factory and has drifted since. `raw` never was."""


class Radio:
    """One radio, drawn from `seed`. `radio(h)` is the complex64 channel [..., port, subcarrier] that a UE sees.

    It keeps the power of a channel that has no favourite direction.
    """

    def __init__(self, link: Link, flaws: RadioName | Flaws = "raw", seed: int = 0) -> None:
        if not isinstance(flaws, Flaws):
            if flaws not in RADIOS:
                raise TapError(f"the radio must be one of {', '.join(RADIOS)}, not {flaws!r}")
            flaws = RADIOS[flaws]
        if not 0 <= flaws.dead_ports < link.ports or not 0 <= flaws.miswired_ports <= link.ports:
            raise TapError(f"{flaws} has more faulty ports than the link's {link.ports} allow")
        rng = np.random.default_rng(seed)
        response, coupling = _response(link, flaws, rng), _coupling(link, flaws.coupling, rng)
        crosstalk = np.eye(link.ports) + flaws.crosstalk * _neighbours(link.ports) * _gaussian(rng, *coupling.shape)
        self.antennas = _wiring(link.ports, flaws.miswired_ports, rng)
        """The antenna that each port feeds."""
        self.dead_ports = np.sort(rng.choice(link.ports, flaws.dead_ports, replace=False))
        response[self.dead_ports] = 0
        coupling = coupling[self.antennas]
        power = np.mean(np.abs(crosstalk) ** 2 @ (np.mean(np.abs(response) ** 2, 1) * np.sum(np.abs(coupling) ** 2, 1)))
        self._response = (response / np.sqrt(power)).astype(np.complex64)
        self._coupling = coupling.astype(np.complex64) if flaws.coupling or flaws.miswired_ports else None
        self._crosstalk = crosstalk.astype(np.complex64) if flaws.crosstalk else None

    def __call__(self, h: Complex) -> Complex:
        h = np.asarray(h, np.complex64)
        seen = self._response * (h if self._coupling is None else self._coupling @ h)
        return np.asarray(seen if self._crosstalk is None else self._crosstalk @ seen)


def _response(link: Link, flaws: Flaws, rng: np.random.Generator) -> Complex:
    """[port, subcarrier]"""
    from_centre = (link.indices - link.centre) * link.spacing_hz
    gain_db, phase_deg, delay_s = rng.normal(size=(3, link.ports, 1)) * np.reshape(flaws[:3], (3, 1, 1))
    gain_db = gain_db - flaws.droop_db * (2 * link.positions / link.span) ** 4
    echoes = flaws.ripple * _gaussian(rng, _ECHOES, link.ports, 1) / np.sqrt(_ECHOES)
    ripple = 1 + np.sum(echoes * _delayed(rng.uniform(*_ECHO_DELAYS_S, echoes.shape), from_centre), axis=0)
    return np.asarray(
        10 ** (gain_db / 20) * np.exp(1j * np.radians(phase_deg)) * _delayed(delay_s, from_centre) * ripple
    )


def _coupling(link: Link, level: float, rng: np.random.Generator) -> Complex:
    """[antenna, antenna]: symmetric, as reciprocity demands, with a phase that turns with the distance."""
    panel, pol, row, col = np.unravel_index(np.arange(link.ports), (link.panels, link.pols, link.rows, link.cols))
    half_wavelengths = np.maximum(np.hypot(row[:, None] - row, col[:, None] - col), 1)
    mutual = level * half_wavelengths**-_COUPLING_DECAY * np.exp(2j * np.pi * (rng.random() - half_wavelengths / 2))
    mutual *= np.where(pol[:, None] == pol, 1, _CROSS_POLAR) * (panel[:, None] == panel)
    above = np.triu(mutual * (1 + _COUPLING_SPREAD * _gaussian(rng, *mutual.shape)), 1)
    return np.asarray(np.eye(link.ports) + above + above.T)


def _wiring(ports: int, miswired: int, rng: np.random.Generator) -> Ints:
    antennas, moved = np.arange(ports), rng.choice(ports, miswired, replace=False)
    antennas[moved] = np.roll(moved, 1)
    return antennas


def _neighbours(ports: int) -> Floats:
    return np.asarray(np.eye(ports, k=1) + np.eye(ports, k=-1))


def _delayed(delays_s: Floats, frequencies_hz: Floats) -> Complex:
    return np.exp(-2j * np.pi * delays_s * frequencies_hz)


def _gaussian(rng: np.random.Generator, *shape: int) -> Complex:
    return np.asarray(rng.normal(size=(*shape, 2)) @ [1, 1j] / np.sqrt(2))
