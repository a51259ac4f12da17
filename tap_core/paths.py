"""Channels stored as propagation paths: a few KB a UE, and valid for any grid, panel and speed."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tap_core.arrays import Complex, Floats, as_array
from tap_core.atomic import replacing
from tap_core.errors import TapError
from tap_core.link import Link, whole_number
from tap_core.link.steering import steering
from tap_core.simd.phasors import array_phasors

WALKING_KMH = 3.0
# Where a receiver's timing loop leaves the first path.
FIRST_PATH_RANGE_S = (-50e-9, 200e-9)
_PANEL_GAP_WAVELENGTHS = 1.0


class Paths(NamedTuple):
    """One UE's paths, in order of delay. Paths of one cluster may share a delay."""

    delays_s: Floats  # [path], after the first arrival
    u: Floats  # [path], direction cosine at the BS along a row of the panel
    v: Floats  # [path], direction cosine at the BS along a column
    doppler_per_m: Floats  # [path], Doppler shift in Hz for each m/s of the UE's speed
    gains: Complex  # [path, rx, pol], with path loss and both antenna patterns

    @property
    def powers(self) -> Floats:
        powers: Floats = np.sum(np.abs(self.gains.astype(complex)) ** 2, axis=(1, 2))
        return powers

    def taps(
        self, link: Link, times_s: ArrayLike, speed_kmh: float, panel_places: ArrayLike | None = None
    ) -> tuple[Floats, Complex]:
        """The distinct delays [tap] and their amplitudes [time, rx, port, tap] on half-wavelength panels.

        A path gives gain[rx, pol] · exp(jπ(row·v + col·u)) · exp(j2π(x·u + y·v)) · exp(j2π·doppler·t),
        for the panel at (x, y): see `PathSet.cfr`.
        """
        if link.rx > self.gains.shape[1]:
            raise TapError(f"these paths describe {self.gains.shape[1]} UE antennas, and the link has rx={link.rx}")
        travelled_m = np.atleast_1d(np.asarray(times_s, float)) * speed_kmh / 3.6
        motion = array_phasors(np.outer(travelled_m, self.doppler_per_m))
        from_centre = steering(link.rows, link.cols, self.u / 2, self.v / 2).T
        pattern = (from_centre / from_centre[0]).astype(np.complex64)
        on_panels = array_phasors(_places(link, panel_places) @ np.array([self.u, self.v]))
        gains = self.gains[:, : link.rx, : link.pols].transpose(1, 2, 0)
        each_path = (motion[:, None, None, None] * gains[:, None])[..., None, :] * (on_panels[:, None, None] * pattern)
        delays_s, first = np.unique(self.delays_s, return_index=True)
        amplitudes = np.add.reduceat(each_path, first, axis=-1)
        return delays_s.astype(float), amplitudes.reshape(len(motion), link.rx, link.ports, -1)


@dataclass(frozen=True)
class PathSet:
    """The UEs of one environment. UEs with equal `cells` share a BS, so they can be served together."""

    ues: Sequence[Paths]
    cells: Sequence[int]
    credit: str = ""

    def __len__(self) -> int:
        return len(self.ues)

    def cfr(
        self,
        link: Link,
        ue: int,
        times_s: ArrayLike = 0.0,
        speed_kmh: float = WALKING_KMH,
        *,
        imperfect_timing: bool = False,
        panel_places: ArrayLike | None = None,
    ) -> Complex:
        """The noise-free complex64 channel [time, rx, port, subcarrier], path loss included.

        The first path is at delay 0 or, with `imperfect_timing`, at `timing_offset_s(ue)`.
        `panel_places` [panel, 2] gives each panel's place along a row and along a column, in wavelengths. By default
        they stand side by side, with a gap of one wavelength. For separate sites, join the ports of several UEs.
        """
        ue = whole_number("ue", ue, 0, len(self) - 1)
        delays_s, amplitudes = self.ues[ue].taps(link, times_s, speed_kmh, panel_places)
        if imperfect_timing:
            delays_s = delays_s + timing_offset_s(ue)
        return frequency_response(link, delays_s, amplitudes)

    def save(self, file: str | Path) -> None:
        """Write an .npz file that holds every UE's paths end to end. A reader never sees half a file."""
        columns: dict[str, Any] = dict(
            zip(Paths._fields, map(np.concatenate, zip(*self.ues, strict=True)), strict=True)
        )
        counts = [len(paths.delays_s) for paths in self.ues]
        with replacing(Path(file)) as stream:
            np.savez_compressed(stream, counts=counts, cells=self.cells, credit=self.credit, **columns)

    @classmethod
    def load(cls, file: str | Path) -> "PathSet":
        try:
            with np.load(file, allow_pickle=False) as stored:
                starts = np.cumsum(stored["counts"])[:-1]
                columns = [np.split(stored[name], starts) for name in Paths._fields]
                ues = [Paths(*fields) for fields in zip(*columns, strict=True)]
                return cls(ues, stored["cells"].tolist(), str(stored["credit"]))
        except (KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise TapError(f"{file} is not a path set; make one with `tap-csi dataset`") from error


def _places(link: Link, panel_places: ArrayLike | None) -> Floats:
    if panel_places is None:
        return np.outer(np.arange(link.panels), [link.cols / 2 + _PANEL_GAP_WAVELENGTHS, 0])
    places = as_array("panel_places", panel_places)
    if places.shape != (link.panels, 2) or places.dtype.kind not in "iuf" or not np.isfinite(places).all():
        raise TapError(f"panel_places must hold two finite numbers for each of the link's {link.panels} panels")
    return places.astype(float)


def timing_offset_s(ue: int) -> float:
    """The delay at which this UE sees its first path. It is the same on every call."""
    return float(np.random.default_rng(ue).uniform(*FIRST_PATH_RANGE_S))


def frequency_response(link: Link, delays_s: Floats, amplitudes: Complex) -> Complex:
    """H[…, n] = Σₖ amplitudes[…, k] · exp(−j2π·f_n·delays_s[k]), in complex64."""
    h = amplitudes.reshape(-1, len(delays_s)) @ array_phasors(-np.outer(delays_s, link.frequencies_hz))
    return h.reshape(*amplitudes.shape[:-1], -1).astype(np.complex64, copy=False)
