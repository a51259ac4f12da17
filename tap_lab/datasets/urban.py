"""TR 38.843's dense urban drop, in which every UE is served by the cell that it hears best."""

import numpy as np
import torch
from scipy.constants import speed_of_light
from sionna.phy.channel import tr38901 as models
from sionna.sys import gen_tr38901_multicell_topology

from tap_core import Link
from tap_core.arrays import Complex, Floats
from tap_core.paths import WALKING_KMH, Paths
from tap_lab.datasets import antennas, tr38901
from tap_lab.datasets.generation import MAX_PATHS, SPLITS

LINK = Link(52, 180e3, rx=4, pols=2, rows=2, cols=8)
CARRIER_HZ = 4e9
SITES_APART_M = 200
RINGS, UES_PER_SECTOR = 1, 10
INDOOR_SHARE, DRIVING_KMH = 0.8, 30.0
ELEMENTS_PER_PORT, ROW_PITCH = 4, 0.8
"""A port drives so many elements of a column, which lie so many wavelengths apart."""
TILT_DEG = 102


def description(version: str) -> str:
    return (
        f"Sionna's TR 38.901 v{version} UMa at 4 GHz, with 52 resource blocks of 12 × 15 kHz. Seven three-sector "
        f"sites stand {SITES_APART_M} m apart, with wraparound, and each UE joins the cell of highest RSRP. The BS has "
        f"32 ports as (8,8,2,1,1,2,8), with (dH, dV) = (0.5, {ROW_PITCH})λ and a tilt of {TILT_DEG}°, and the UE four "
        f"antennas as (1,2,2,1,1,1,2). {INDOOR_SHARE:.0%} of UEs are indoors at {WALKING_KMH:g} km/h, and the others "
        f"outdoors at {DRIVING_KMH:g} km/h."
    )


def drop(split: str, number: int, version: str) -> list[tuple[Paths, float]]:
    """The serving link of each of 210 UEs, in random order, with its speed in km/h. The splits share no drop."""
    rng = np.random.default_rng([SPLITS.index(split), number])
    tr38901.seed_sionna(rng)
    model = models.UMa(CARRIER_HZ, "low", direction="downlink", spec_version=version, **tr38901.any_arrays())
    layout = {"num_rings": RINGS, "isd": SITES_APART_M, "indoor_probability": INDOOR_SHARE, "device": "cpu"}
    topology = gen_tr38901_multicell_topology("uma", 1, UES_PER_SECTOR, CARRIER_HZ, **layout)
    model.set_topology(*topology)
    bearings, indoors = topology[3][0, :, 0].numpy(), topology[5][0].numpy()
    draw, (amplitudes,) = tr38901.draw_from(model, rng)
    serving = np.argmax(amplitudes**2 * _port_gains(draw, bearings), axis=0)
    served = []
    for ue in rng.permutation(len(serving)).tolist():
        cell = int(serving[ue])
        waves = tr38901.waves(draw, 0, amplitudes[cell, ue], pair=(cell, ue))
        panel = antennas.Panel(np.array([bearings[cell], 0, 0]), sector=True)
        paths = _at_ports(antennas.receive(waves, panel, _handset(rng), speed_of_light / CARRIER_HZ))
        served.append((antennas.strongest(paths, MAX_PATHS), WALKING_KMH if indoors[ue] else DRIVING_KMH))
    return served


def _port_response(upwards: Floats) -> Complex:
    """Of one port's elements, to a wave with this vertical direction cosine."""
    radians = 2 * np.pi * ROW_PITCH * (upwards - np.cos(np.radians(TILT_DEG), dtype=np.float32))
    return np.asarray(
        np.polyval(np.ones(ELEMENTS_PER_PORT, np.float32), np.cos(radians) + 1j * np.sin(radians))
        / ELEMENTS_PER_PORT**0.5
    )


def _port_gains(draw: tr38901.Draw, bearings: Floats) -> Floats:
    """[cell, ue]: the mean power of all rays through one port's pattern, as RSRP has it."""

    def gains(zenith: torch.Tensor, azimuth: torch.Tensor) -> Floats:
        down, across = zenith[0].numpy(), azimuth[0].numpy() - bearings.reshape(-1, *[1] * (azimuth.ndim - 2))
        local = np.stack([down, (across + np.pi) % (2 * np.pi) - np.pi], axis=-1)
        return np.asarray((antennas.sector_amplitude(local) * np.abs(_port_response(np.cos(down)))) ** 2)

    scattered = np.vecdot(draw.rays.powers[0].numpy(), gains(draw.rays.zod, draw.rays.aod).mean(axis=-1))
    k_factor = (draw.k_factor * draw.topology.los)[0].numpy()
    return np.asarray((scattered + k_factor * gains(draw.topology.los_zod, draw.topology.los_aod)) / (k_factor + 1))


def _at_ports(paths: Paths) -> Paths:
    """`Paths` are for rows half a wavelength apart, so `v` becomes the direction that gives these ports' phases."""
    v = (2 * ELEMENTS_PER_PORT * ROW_PITCH * paths.v + 1) % 2 - 1
    return paths._replace(v=v, gains=paths.gains * _port_response(paths.v)[:, None, None])


def _handset(rng: np.random.Generator) -> antennas.Handset:
    """Two upright cross-polar pairs, half a wavelength apart."""
    bearing, heading = rng.uniform(-np.pi, np.pi, 2)
    positions, slants = np.outer([0, 0, 0.5, 0.5], [0, 1, 0]), np.radians([0, 90, 0, 90])
    return antennas.Handset(
        np.array([bearing, 0, 0]), positions, slants, np.array([np.cos(heading), np.sin(heading), 0])
    )
