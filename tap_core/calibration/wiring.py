"""Which antenna each port feeds, and with what phase, from taps that are nearly plane waves.

Taps are [tap, port], with each port's level divided out. A ramp of phase across the panel, a mirror image of it, and
a gain for each polarisation cannot be told, and need not be: they only move every ray's angles and gains.
"""

from typing import NamedTuple

import numpy as np
import scipy.fft
from scipy.optimize import linear_sum_assignment

from tap_core.arrays import Complex, Floats, Ints
from tap_core.link import Link
from tap_core.simd.phasors import array_phasors

_REFERENCES = 24
_BEAMS_AN_ELEMENT = 4
_LEAST_MISFIT = 0.05
"""No tap is trusted to be nearer to a plane wave than this share of its power."""
_REWIRINGS = 6
_INERTIA = 0.25
"""A port moves to another antenna only if that cuts the logarithm of its misfit by this much."""
_WORTH_SORTING = 1.03
_CLEAR_RAMP = 0.8
_ALIKE = 0.6
"""Two plane waves that correlate this well differ by under half a turn at every antenna."""
_ROTATIONS = 60


class Wiring(NamedTuple):
    planeness: float
    """The mean share of a tap's power that its best plane wave holds."""
    phases: Complex
    """[port], of unit length."""
    antennas: Ints
    """[port]"""


def find_wiring(link: Link, taps: Complex) -> Wiring:
    """From the link's own order, with any swapped cables; or, if that is clearly better, from no order at all."""
    own, found = (_rewired(link, taps, antennas) for antennas in (np.arange(link.ports), _sorted_ports(link, taps)))
    best = found if found.planeness > _WORTH_SORTING * own.planeness else own
    return best._replace(phases=best.phases * _likeliest_ramp(link, taps, best)[best.antennas])


def ramps_between_panels(link: Link, taps: Complex, antennas: Ints) -> Complex:
    """[port]: the ramps of phase that give each panel the angles of the first, if they see the same waves."""
    panels = taps[:, np.argsort(antennas)].reshape(len(taps), link.panels, -1)
    ramps = [_mean_ramp(link, each * panels[:, 0].conj()) for each in panels.swapaxes(0, 1)]
    return np.concatenate([ramp if clarity > _CLEAR_RAMP else np.ones_like(ramp) for ramp, clarity in ramps])[antennas]


def _likeliest_ramp(link: Link, taps: Complex, wiring: Wiring) -> Complex:
    """[antenna]: the one that leaves the ports nearest in phase or, if they are far from it, the UEs at broadside."""
    ports = np.argsort(wiring.antennas)
    ramp, clarity = _mean_ramp(link, wiring.phases[ports].conj())
    return ramp if clarity > _CLEAR_RAMP else _mean_ramp(link, (taps * wiring.phases.conj())[:, ports])[0]


def _mean_ramp(link: Link, values: Complex) -> tuple[Complex, float]:
    """The mean ramp of phase over `values` [..., antenna of one panel], and how well neighbours follow it, up to 1."""
    panels = values.reshape(-1, link.rows, link.cols)
    pairs = (panels[:, :-1], panels[:, 1:]), (panels[..., :-1], panels[..., 1:])
    down, along = (np.vdot(*pair) for pair in pairs)
    clarity = (abs(down) + abs(along)) / (sum(np.abs(one * other).sum() for one, other in pairs) + 1e-30)
    _, row, col = np.indices((link.pols, link.rows, link.cols)).reshape(3, -1)
    return np.exp(1j * (row * np.angle(down) + col * np.angle(along))), float(clarity)


def _rewired(link: Link, taps: Complex, antennas: Ints) -> Wiring:
    """In turn, fit a plane wave to each tap, and give each port the antenna whose part of those waves it follows."""
    references = np.exp(1j * np.angle(taps[np.argsort(-_evenness(taps))[:_REFERENCES]]))
    candidates = [np.ones(link.ports, np.complex64), *references]
    phases = max(candidates, key=lambda phases: _plane_waves(link, taps * phases.conj(), antennas)[1].mean())
    ports = np.arange(link.ports)
    for _ in range(_REWIRINGS):
        waves, shares = _plane_waves(link, taps * phases.conj(), antennas)
        weights = 1 / (1 - shares + _LEAST_MISFIT)
        cross = (taps.T * weights) @ waves.conj()
        powers = np.outer(weights @ np.abs(taps) ** 2, weights @ np.abs(waves) ** 2)
        misfit = np.log(1 + _LEAST_MISFIT - np.abs(cross) ** 2 / (powers + 1e-30))
        misfit[ports, antennas] -= _INERTIA
        antennas = linear_sum_assignment(misfit)[1]
        phases = np.exp(1j * np.angle(cross[ports, antennas]))
    return Wiring(float(shares.mean()), phases, antennas)


def _plane_waves(link: Link, taps: Complex, antennas: Ints) -> tuple[Complex, Floats]:
    """Each tap's best plane wave [tap, antenna], and the share of the tap's power that it holds."""
    sides = link.rows, link.cols
    panels = taps[:, np.argsort(antennas)].reshape(len(taps), -1, *sides).astype(np.complex64)
    grid = [_BEAMS_AN_ELEMENT * side if side > 1 else 1 for side in sides]
    beams = scipy.fft.fft2(panels, grid) / np.prod(sides)
    down, along = np.unravel_index(np.sum(np.abs(beams) ** 2, axis=1).reshape(len(taps), -1).argmax(axis=1), grid)
    row, col = np.indices(sides).reshape(2, -1)
    steering = array_phasors(np.outer(down, row) / grid[0] + np.outer(along, col) / grid[1])
    waves = (beams[np.arange(len(taps)), :, down, along][..., None] * steering[:, None]).reshape(taps.shape)
    return waves, np.sum(np.abs(waves) ** 2, axis=1) / (np.sum(np.abs(taps) ** 2, axis=1) + 1e-30)


def _sorted_ports(link: Link, taps: Complex) -> Ints:
    """The antennas [port], whatever order the ports are in.

    Between two plane waves from nearly one direction, the phase is a plane over the panel, and does not wrap.
    So the principal components of many such differences are the ports' places, up to a linear map.
    """
    sites, sides = link.rows * link.cols, [side for side in (link.rows, link.cols) if side > 1]
    places = np.indices(sides, float).reshape(len(sides), sites).T
    pols = _polarisations(link, taps)
    phases = np.exp(1j * np.angle(taps[:, pols])) * (taps[:, pols] != 0)
    common = np.einsum("ips,jps->ijp", phases, phases.conj(), optimize=True)
    one, other = np.nonzero(np.triu(np.abs(common).min(axis=2) > _ALIKE * sites, 1))
    if not places.size or len(one) < places.shape[1]:
        return np.arange(link.ports)
    differences = np.angle(phases[one] * phases[other].conj() * common[one, other, :, None].conj())
    weights = 1 / (1 - _evenness(taps) + _LEAST_MISFIT)
    differences = differences.reshape(len(one), -1) * np.minimum(weights[one], weights[other])[:, None]
    found = np.linalg.eigh(differences.T @ differences)[1][:, -places.shape[1] :] * np.sqrt(link.ports)
    places = (places - places.mean(axis=0)) / places.std(axis=0)
    angles = np.pi * np.arange(_ROTATIONS if places.shape[1] == 2 else 1) / _ROTATIONS
    turns = np.moveaxis(np.array([[np.cos(angles), np.sin(angles)], [-np.sin(angles), np.cos(angles)]]), 2, 0)
    fits = [
        _placed(found.reshape(len(pols), sites, -1) @ turn[: len(found.T), : len(found.T)], places) for turn in turns
    ]
    return np.asarray(min(fits, key=lambda fit: fit[0])[1][np.argsort(pols.ravel())])


def _placed(found: Floats, places: Floats) -> tuple[float, Ints]:
    """The misfit and the antennas of the best match of each polarisation's ports [pol, port, axis] to the places."""
    misfit, antennas = 0.0, []
    for pol, ports in enumerate(found):
        distances = np.sum((ports[:, None] - places) ** 2, axis=2)
        match = linear_sum_assignment(distances)
        misfit += distances[match].sum()
        antennas.append(pol * len(places) + match[1])
    return misfit, np.concatenate(antennas)


def _polarisations(link: Link, taps: Complex) -> Ints:
    """[pol, site]: ports whose levels rise and fall together."""
    levels = np.abs(taps) - np.abs(taps).mean(axis=0)
    return np.argsort(np.linalg.svd(levels, full_matrices=False)[2][0], kind="stable").reshape(link.pols, -1)


def _evenness(taps: Complex) -> Floats:
    """[tap]: 1 if all ports are as strong, as those of a plane wave are."""
    return np.asarray(np.mean(np.abs(taps), axis=1) ** 2 / (np.mean(np.abs(taps) ** 2, axis=1) + 1e-30))
