"""The true channels, from the ray-traced paths that ship with the package."""

from importlib import resources

import numpy as np

from tap_core import Link
from tap_core.arrays import Complex
from tap_core.paths import PathSet

_ONE_METRE_A_SECOND_KMH = 3.6


class Channels:
    """Channels of unit mean power. UEs past the path set's size reuse its paths, each from a place of its own."""

    def __init__(self, scenario: str, link: Link, ues: int, seed: int) -> None:
        with resources.as_file(resources.files("tap_services") / "data" / f"rt_{scenario}.npz") as file:
            self._paths = PathSet.load(file)
        self._link = link
        self._starts_m = np.random.default_rng(seed).uniform(0, 10, ues)
        self._gains = [
            np.mean(np.abs(self._paths.cfr(link, ue).astype(complex)) ** 2).item() ** -0.5
            for ue in range(min(ues, len(self._paths)))
        ]

    def channel(self, ue: int, travelled_m: float) -> Complex:
        """[rx, port, subcarrier]."""
        drop, position_m = ue % len(self._paths), self._starts_m[ue] + travelled_m
        h = self._paths.cfr(self._link, drop, position_m, _ONE_METRE_A_SECOND_KMH, imperfect_timing=True)
        return np.asarray(h[0] * self._gains[drop])


def measure(h: Complex, noise_var: float, rng: np.random.Generator) -> Complex:
    """A CSI-RS snapshot: `h` with white noise."""
    noise = rng.standard_normal((*h.shape, 2), np.float32).view(np.complex64)[..., 0]
    return h + noise * float(np.sqrt(noise_var / 2))
