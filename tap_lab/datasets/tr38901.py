"""TR 38.901 channels, ray by ray.

Sionna draws the clusters and rays (steps 1 to 9 of §7.5). Its own last steps would add up each cluster's rays for one
fixed array, so they are taken here instead. Sionna has no public call that stops there, hence its private names.
"""

from typing import Any, NamedTuple

import numpy as np
import sionna.phy
import torch
from sionna.phy.channel import gen_single_sector_topology, tr38901

from tap_core.arrays import Floats
from tap_lab.datasets.antennas import CARRIER_HZ, WAVELENGTH_M, Panel, Waves, random_panel

CDL_DELAY_SPREADS_S = (25e-9, 400e-9)
# Table 7.5-5: each ray's extra delay in the two strongest clusters, in cluster delay spreads.
SUBCLUSTER_DELAYS = 1.28 * np.array([0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 1, 1, 0, 0])


class Draw(NamedTuple):
    """What Sionna's `ChannelCoefficientsGenerator` takes."""

    k_factor: torch.Tensor
    rays: tr38901.Rays
    topology: tr38901.Topology
    cluster_spread_s: torch.Tensor | None = None


def cdl_drop(model: str, rng: np.random.Generator, ues: int) -> list[tuple[Waves, Panel]]:
    """CDL fixes the angles and the delays, so each UE gets a bearing and a delay spread of its own."""
    draw = draw_cdl(model, rng, ues)
    return [(waves(draw, ue), random_panel(rng, rng.uniform(-1, 1))) for ue in range(ues)]


def cell_drop(scenario: str, rng: np.random.Generator, ues: int) -> list[tuple[Waves, Panel]]:
    """One BS of a system-level scenario and its UEs, with path loss and shadowing."""
    draw, amplitudes, bearing = draw_cell(scenario, rng, ues)
    panel = random_panel(rng, bearing)
    return [(waves(draw, ue, amplitudes[ue]), panel) for ue in range(ues)]


def draw_cdl(model: str, rng: np.random.Generator, ues: int) -> Draw:
    seed_sionna(rng)
    cdl = tr38901.CDL(model, 1.0, CARRIER_HZ, **any_arrays())
    rays = _with_phases(cdl._create_rays(ues), rng)
    shortest, longest = np.log(CDL_DELAY_SPREADS_S)
    spreads_s = np.exp(rng.uniform(shortest, longest, (ues, 1, 1, 1)))
    rays.delays = rays.delays * _tensor(spreads_s)
    return Draw(cdl._get_k_factor(ues), rays, cdl._create_topology(ues, torch.zeros(ues, 3)))


def draw_cell(scenario: str, rng: np.random.Generator, ues: int) -> tuple[Draw, Floats, float]:
    """The draw, each UE's large-scale amplitude, and the BS's bearing."""
    seed_sionna(rng)
    draw, amplitudes = draw_from(_cell_model(scenario, rng, ues), rng)
    return draw, amplitudes.ravel(), float(draw.topology.tx_orientations[0, 0, 0])


def draw_from(model: tr38901.SystemLevelChannel, rng: np.random.Generator) -> tuple[Draw, Floats]:
    """The draw of a model that has its topology, and the large-scale amplitudes [batch, bs, ue]."""
    cell, large_scale = model._scenario, model._lsp
    topology = tr38901.Topology(
        cell.ut_velocities,
        "rx",
        *map(torch.deg2rad, (cell.los_aoa, cell.los_aod, cell.los_zoa, cell.los_zod)),
        cell.los,
        cell.distance_3d,
        cell.bs_orientations,
        cell.ut_orientations,
    )
    rays = _with_phases(model._ray_sampler(large_scale), rng)
    amplitudes = 10 ** (-large_scale.pathloss / 20) * large_scale.sf.sqrt()
    draw = Draw(large_scale.k_factor, rays, topology, cell.get_param("cDS") * 1e-9)
    return draw, amplitudes.numpy()


def waves(draw: Draw, entry: int, amplitude: float = 1.0, pair: tuple[int, int] = (0, 0)) -> Waves:
    """Equations 7.5-26 to 7.5-30, without the antennas, for one (bs, ue) `pair` of one entry of the batch."""

    def own(values: torch.Tensor) -> Floats:
        return values[entry, *pair].double().numpy()

    def directions(zenith: torch.Tensor, azimuth: torch.Tensor) -> Floats:
        return np.stack([own(zenith), own(azimuth)], -1).reshape(-1, 2)

    rays, topology = draw.rays, draw.topology
    per_cluster = len(SUBCLUSTER_DELAYS)
    delays_s = np.repeat(own(rays.delays)[:, None], per_cluster, axis=1)
    if draw.cluster_spread_s is not None:
        delays_s[own(rays.strongest_cluster_indices).astype(int)] += SUBCLUSTER_DELAYS * own(draw.cluster_spread_s)
    jones = np.exp(1j * own(rays.phases)) * np.sqrt(own(rays.powers) / per_cluster)[:, None, None]
    jones[..., 1:3] /= np.sqrt(own(rays.xpr))[..., None]

    k_factor = own(draw.k_factor) * own(topology.los)
    direct = np.sqrt(k_factor) * np.exp(-2j * np.pi * own(topology.distance_3d) / WAVELENGTH_M) * np.diag([1, -1])
    return Waves(
        np.append(delays_s.min(), delays_s),
        np.vstack([directions(topology.los_zod, topology.los_aod), directions(rays.zod, rays.aod)]),
        np.vstack([directions(topology.los_zoa, topology.los_aoa), directions(rays.zoa, rays.aoa)]),
        np.vstack([direct[None], jones.reshape(-1, 2, 2)]) * amplitude / np.sqrt(k_factor + 1),
    )


def _cell_model(scenario: str, rng: np.random.Generator, ues: int) -> tr38901.SystemLevelChannel:
    common = {"carrier_frequency": CARRIER_HZ, "direction": "downlink", **any_arrays()}
    if scenario in ("uma", "umi"):
        model = {"uma": tr38901.UMa, "umi": tr38901.UMi}[scenario](o2i_model="low", **common)
        model.set_topology(*gen_single_sector_topology(ues, 1, scenario, indoor_probability=0.5, device="cpu"))
        return model
    if scenario == "inh":
        room_m = np.array([rng.uniform(20, 60), 50, 3])
        model = tr38901.InH(indoor_scenario=str(rng.choice(["open", "mixed"])), **common)
    else:
        room_m = rng.uniform([60, 40, 9], [150, 80, 14])
        model = tr38901.InF(factory_scenario=str(rng.choice(["SH", "DH"])), hall_dimensions=tuple(room_m), **common)
    length, width, height = room_m
    ue_positions = _tensor(rng.uniform([3, 0, 1], [length, width, 1.5], (ues, 1, 3)))
    bs_positions = _tensor(np.tile([0, width / 2, min(height, 8)], (ues, 1, 1)))
    level = torch.zeros(ues, 1, 3)
    model.set_topology(ue_positions, bs_positions, level, level, level, torch.ones(ues, 1, dtype=torch.bool))
    return model


def any_arrays() -> dict[str, Any]:
    """Sionna's models ask for arrays, though the rays do not depend on them."""
    antenna = tr38901.Antenna("single", "V", "omni", CARRIER_HZ, device="cpu")
    return {"ut_array": antenna, "bs_array": antenna, "device": "cpu"}


def _with_phases(rays: tr38901.Rays, rng: np.random.Generator) -> tr38901.Rays:
    rays.phases = _tensor(rng.uniform(-np.pi, np.pi, (*rays.aoa.shape, 4)))
    return rays


def seed_sionna(rng: np.random.Generator) -> None:
    sionna.phy.config.seed = int(rng.integers(2**31))


def _tensor(values: Floats) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.float32)
