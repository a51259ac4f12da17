"""The way between Sionna's 7-axis channel and a batch of links."""

import math
import mmap
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tap_core.arrays import Complex, Floats, Ints
from tap_core.batch import to_numpy
from tap_core.errors import TapError
from tap_core.link import MAX_PANELS, Link
from tap_core.link.ports import COLUMN_BY_COLUMN, port_positions
from tap_core.simd.threads import share

AXES = "[batch, num_rx, num_rx_ant, num_tx, num_tx_ant, num_time_steps, fft_size]"

_VALUES_A_THREAD, _VALUES_A_PART = 2**16, 2**18


class ServingLinks:
    """The (batch, rx, tx) triples that report, listed in `where`."""

    def __init__(self, shape: tuple[int, ...], grid: Any, array: Any, serving: Any, threads: int = 1) -> None:
        batch, receivers, rx, transmitters, ports, _, tones = shape
        self.sizes = shape[:5] + shape[6:]
        self._pairs = (batch, receivers, transmitters)
        self.where = np.nonzero(self._for_each_pair("serving", serving))
        self.count = len(self.where[0])
        self.cells = self.where[0] * transmitters + self.where[2]

        sizes, self._ports = _panels(array, ports)
        self._threads = min(threads, self.count * rx * ports * tones // _VALUES_A_THREAD + 1)
        effective = np.asarray(grid.effective_subcarrier_ind)
        if tones not in (grid.fft_size, len(effective)):
            raise TapError(f"h has {tones} subcarriers but the resource grid {grid.fft_size}: its axes must be {AXES}")
        panels, pols, rows, cols = sizes
        spacing_hz = float(grid.subcarrier_spacing)
        self.link = Link(effective - grid.dc_ind, spacing_hz, rx=rx, panels=panels, pols=pols, rows=rows, cols=cols)
        self._tones = effective if tones > len(effective) else None
        # Sionna's precoders invert h_hat on nulled subcarriers too, where zeros would be singular.
        self._nearest_tones = np.searchsorted(effective, np.arange(tones)).clip(max=len(effective) - 1)

    def measure(self, h: Complex, time: int) -> Complex:
        """[link, rx, port, subcarrier] at one time."""
        measured = np.empty((self.count, *self.link.shape), h.dtype)

        def copy(links: slice) -> None:
            rows = h[self._rows(links, time)]
            measured[links] = rows if self._tones is None else rows.take(self._tones, axis=-1)

        self._in_parts(copy)
        return measured

    def zeros_like(self, h: Complex) -> Complex:
        """Where few links report, most of it is never written. NumPy would ask for huge pages, and so clear it all."""
        if not h.size or 8 * self.count > math.prod(self._pairs):
            return np.zeros(h.shape, h.dtype)
        return np.frombuffer(mmap.mmap(-1, h.nbytes, access=mmap.ACCESS_COPY), h.dtype).reshape(h.shape)

    def place(self, rebuilt: Complex, h_hat: Complex, times: slice) -> None:
        """Write `rebuilt` [link, rx, port, subcarrier] on all of `h_hat`'s subcarriers, at these times."""

        def copy(links: slice) -> None:
            rows = rebuilt[links] if self._tones is None else rebuilt[links].take(self._nearest_tones, axis=-1)
            h_hat[self._rows(links, times)] = rows[..., None, :]

        self._in_parts(copy)

    def select(self, name: str, values: Any) -> Any:
        return self._for_each_pair(name, values)[self.where]

    def spread(self, values: Any, absent: float | None = None) -> Any:
        """[link, ...] as [batch, rx, tx, ...], with `absent`, or else zero or "", for those that do not report."""
        everywhere = np.zeros(self._pairs + values.shape[1:], values.dtype)
        if absent is not None:
            everywhere[...] = absent
        everywhere[self.where] = values
        return everywhere

    def _rows(self, links: slice, times: int | slice) -> tuple[Any, ...]:
        batch, receiver, transmitter = (axis[links, None, None] for axis in self.where)
        return batch, receiver, np.arange(self.link.rx)[:, None], transmitter, self._ports, times

    def _in_parts(self, copy: Callable[[slice], None]) -> None:
        """Copies hold no GIL, and would otherwise leave all cores but one idle."""

        def work(starts: Iterator[int]) -> None:
            for start in starts:
                copy(slice(start, start + size))

        size = max(min(-(-self.count // self._threads), _VALUES_A_PART // math.prod(self.link.shape)), 1)
        share(work, iter(range(0, self.count, size)), self._threads)

    def _for_each_pair(self, name: str, values: Any) -> Any:
        try:
            return np.broadcast_to(to_numpy(values), self._pairs)
        except ValueError:
            raise TapError(f"{name} must broadcast to h's [batch, num_rx, num_tx], which is {self._pairs}") from None


def _panels(array: Any, ports: int) -> tuple[tuple[int, ...], Ints]:
    """(panels, pols, rows, cols), and Sionna's index of each of a `Link`'s ports."""
    if hasattr(array, "ant_pos"):
        sizes, positions = _panel_array(array)
    elif array is None or (isinstance(array, tuple | list) and len(array) in (3, 4)):
        sizes = panels, pols, rows, cols = (1, *(array or (1, 1, ports)))[-4:]
        positions = port_positions(pols, rows, cols, COLUMN_BY_COLUMN, panels)
    else:
        raise TapError(f"bs_array must be a PanelArray or ([panels,] pols, rows, cols), not {type(array).__name__}")
    if len(positions) != ports:
        raise TapError(f"bs_array has {len(positions)} antennas but h has {ports}: is h the downlink channel?")
    return sizes, positions


def _panel_array(array: Any) -> tuple[tuple[int, ...], Ints]:
    """Panels with no gap between them are one larger panel, which takes fewer bits. So are more than a link allows."""
    _, across, up = to_numpy(array.ant_pos).T
    (row, rows), (col, cols) = _on_axis(-up, array.num_rows_per_panel), _on_axis(across, array.num_cols_per_panel)
    pols = 2 if array.polarization == "dual" else 1
    if array.num_ant > MAX_PANELS * pols * rows * cols:
        rows, cols = int(row.max()) + 1, int(col.max()) + 1
    second_pol = ~np.isin(np.arange(array.num_ant), to_numpy(array.ant_ind_pol1))
    positions: Ints = np.lexsort((col, row, second_pol, row // rows, col // cols))
    return (array.num_ant // (pols * rows * cols), pols, rows, cols), positions


def _on_axis(coordinates: Floats, on_a_panel: int) -> tuple[Ints, int]:
    """Each antenna's rank along one axis, and how many in a row are evenly spaced."""
    distinct, ranks = np.unique(coordinates, return_inverse=True)
    gaps = np.diff(distinct)
    return ranks, len(distinct) if np.allclose(gaps, gaps[:1], rtol=1e-3, atol=0) else on_a_panel
