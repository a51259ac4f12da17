"""The true channels, from the ray-traced paths that ship with the package."""

from functools import cache
from importlib import resources

import numpy as np

from tap_core import Link
from tap_core.arrays import Complex, Floats
from tap_core.noise.kinds import NoiseKind, simulated_noise
from tap_core.paths import PathSet, frequency_response, timing_offset_s

_ONE_METRE_A_SECOND_KMH = 3.6
# Of the order of a person who steps into a path.
_BLOCKED_DB = 20
_EDGE_M = 0.2
_BLOCKED_EVERY_M = 2, 8


@cache
def drops(scenario: str) -> PathSet:
    with resources.as_file(resources.files("tap_services") / "data" / f"rt_{scenario}.npz") as file:
        return PathSet.load(file)


class Channels:
    """Channels of unit mean power. UEs past the path set's size reuse its paths, each from a place of its own.

    Each path is blocked for the share `blockage` of a UE's way, again and again, at a period of its own.
    """

    def __init__(self, scenario: str, link: Link, ues: int, seed: int, blockage: float = 0) -> None:
        self._drops, self._link, self._blockage = drops(scenario), link, blockage
        rng = np.random.default_rng(seed)
        self._starts_m = rng.uniform(0, 10, ues)
        most_paths = max(len(paths.delays_s) for paths in self._drops.ues)
        self._periods_m = rng.uniform(*_BLOCKED_EVERY_M, (len(self._drops), most_paths))
        self._phases = rng.random(self._periods_m.shape)
        self._gains = [
            np.mean(np.abs(self._drops.cfr(link, ue).astype(complex)) ** 2).item() ** -0.5
            for ue in range(min(ues, len(self._drops)))
        ]

    def channel(self, ue: int, travelled_m: float) -> Complex:
        """[rx, port, subcarrier]."""
        drop, position_m = ue % len(self._drops), self._starts_m[ue] + travelled_m
        paths = self._drops.ues[drop]
        clear = self._clear(drop, position_m)[: len(paths.delays_s)]
        # The SNR is a setting, so what is left of the paths keeps their power.
        weights = self._gains[drop] * clear / np.sqrt(np.average(clear**2, weights=paths.powers))
        paths = paths._replace(gains=paths.gains * weights.astype(np.float32)[:, None, None])
        delays_s, amplitudes = paths.taps(self._link, position_m, _ONE_METRE_A_SECOND_KMH)
        return frequency_response(self._link, delays_s + timing_offset_s(drop), amplitudes[0])

    def _clear(self, drop: int, position_m: float) -> Floats:
        """The share of each path's amplitude that gets through."""
        periods_m = self._periods_m[drop]
        from_middle = np.abs((position_m / periods_m + self._phases[drop]) % 1 - 0.5)
        inside_m = (self._blockage / 2 - from_middle) * periods_m
        depth = np.sin(np.pi / 2 * np.clip(inside_m / _EDGE_M, 0, 1)) ** 2
        return np.asarray(10 ** (-_BLOCKED_DB * depth / 20))


def measure(h: Complex, noise_var: float, rng: np.random.Generator, kind: NoiseKind = "white") -> Complex:
    """A CSI-RS snapshot: `h` with an estimator's noise."""
    return h + simulated_noise(kind, h.shape, rng) * float(np.sqrt(noise_var))
