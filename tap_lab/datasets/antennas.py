"""From waves to paths: put antennas at both ends. Angles and orientations follow TR 38.901 §7.1."""

from typing import NamedTuple

import numpy as np
from scipy.constants import speed_of_light
from scipy.spatial.transform import Rotation

from tap_core.arrays import Complex, Floats
from tap_core.link import MAX_RX
from tap_core.paths import Paths

CARRIER_HZ = 3.5e9
WAVELENGTH_M = speed_of_light / CARRIER_HZ
BS_SLANTS = np.radians([-45.0, 45.0])
DYNAMIC_RANGE_DB = 60


class Waves(NamedTuple):
    """The plane waves between a BS and a UE, whatever their antennas."""

    delays_s: Floats  # [path]
    departure: Floats  # [path, (zenith, azimuth)], in the global frame
    arrival: Floats  # [path, (zenith, azimuth)]
    jones: Complex  # [path, arriving (θ, φ) field, departing (θ, φ) field]


class Panel(NamedTuple):
    """A BS panel of ±45° elements, with the sector pattern or an isotropic one."""

    orientation: Floats  # bearing, downtilt, slant
    sector: bool


class Handset(NamedTuple):
    """A UE's isotropic antennas, and the way it moves."""

    orientation: Floats
    positions: Floats  # [rx, xyz] in wavelengths, in its own frame
    slants: Floats  # [rx]
    heading: Floats  # a unit vector in the global frame


def random_panel(rng: np.random.Generator, bearing: float) -> Panel:
    return Panel(np.array([bearing, np.radians(rng.uniform(0, 12)), 0]), sector=rng.random() < 0.6)


def random_handset(rng: np.random.Generator) -> Handset:
    """A row of co-polar antennas or of cross-polar pairs, upright or held any way."""
    antennas = np.arange(MAX_RX)
    per_site = rng.integers(1, 3)
    positions = np.outer(antennas // per_site * rng.uniform(0.4, 1.0), [0, 1, 0])
    tilt = rng.uniform(-np.pi / 2, np.pi / 2, 2) * rng.integers(2)
    bearing, heading = rng.uniform(-np.pi, np.pi, 2)
    return Handset(
        np.array([bearing, *tilt]),
        positions,
        antennas % per_site * np.pi / 2,
        np.array([np.cos(heading), np.sin(heading), 0]),
    )


def receive(waves: Waves, panel: Panel, handset: Handset, wavelength_m: float = WAVELENGTH_M) -> Paths:
    """TR 38.901 equation 7.5-22, a path at a time, with the panel's own phases left to `Paths.taps`."""
    leaving, bs_fields = _fields(waves.departure, panel.orientation, BS_SLANTS)
    arriving, ue_fields = _fields(waves.arrival, handset.orientation, handset.slants)
    gains = ue_fields @ waves.jones @ bs_fields.transpose(0, 2, 1)
    gains *= np.exp(2j * np.pi * arriving @ handset.positions.T)[..., None]
    if panel.sector:
        gains *= sector_amplitude(_angles(leaving))[:, None, None]
    doppler_per_m: Floats = _spherical_frame(waves.arrival)[0] @ handset.heading / wavelength_m
    reals = waves.delays_s - waves.delays_s.min(), leaving[:, 1], leaving[:, 2], doppler_per_m
    order = np.argsort(waves.delays_s, kind="stable")
    delays_s, u, v, doppler_per_m = (values[order].astype(np.float32) for values in reals)
    return Paths(delays_s, u, v, doppler_per_m, gains[order].astype(np.complex64))


def strongest(paths: Paths, count: int) -> Paths:
    """At most `count` paths, none of them too weak to matter."""
    powers = paths.powers
    audible = np.count_nonzero(powers >= powers.max() * 10 ** (-DYNAMIC_RANGE_DB / 10))
    kept = np.sort(np.argsort(-powers)[: min(count, int(audible))])
    chosen = Paths._make(values[kept] for values in paths)
    return chosen._replace(delays_s=chosen.delays_s - chosen.delays_s[0])


def _spherical_frame(angles: Floats) -> tuple[Floats, Floats]:
    """The direction [path, xyz], and the unit vectors θ̂ and φ̂ across it [path, 2, xyz]."""
    (sin_zenith, sin_azimuth), (cos_zenith, cos_azimuth) = np.sin(angles.T), np.cos(angles.T)
    direction = np.stack([sin_zenith * cos_azimuth, sin_zenith * sin_azimuth, cos_zenith], -1)
    phi = np.stack([-sin_azimuth, cos_azimuth, np.zeros(len(angles))], -1)
    return direction, np.stack([np.cross(phi, direction), phi], 1)


def _angles(direction: Floats) -> Floats:
    x, y, z = direction.T
    return np.stack([np.arccos(np.clip(z, -1, 1)), np.arctan2(y, x)], -1)


def _fields(angles: Floats, orientation: Floats, slants: Floats) -> tuple[Floats, Floats]:
    """Directions in a device's frame [path, xyz], and its antennas' global (θ, φ) fields [path, antenna, 2]."""
    to_global = Rotation.from_euler("ZYX", orientation).as_matrix()
    direction, global_basis = _spherical_frame(angles)
    local_direction = direction @ to_global
    local_basis = _spherical_frame(_angles(local_direction))[1]
    local_fields = np.stack([np.cos(slants), np.sin(slants)], -1)  # polarisation model 2, §7.3.2
    return local_direction, local_fields @ local_basis @ to_global.T @ global_basis.transpose(0, 2, 1)


def sector_amplitude(angles: Floats) -> Floats:
    """Table 7.3-1, at [..., (zenith, azimuth)] in the panel's frame: 8 dBi, 65° wide, with a floor 30 dB down."""
    off_axis = np.degrees(angles) - np.array([90, 0], angles.dtype)
    loss_db = np.minimum(12 * np.sum((off_axis / 65) ** 2, axis=-1), 30)
    amplitude: Floats = 10 ** ((8 - loss_db) / 20)
    return amplitude
