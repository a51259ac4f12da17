"""What was measured of a snapshot: some of its entries, or its first delays. `refill.py` codes it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.fft
from numpy.typing import ArrayLike, NDArray

from tap_core.arrays import Complex, Floats, as_array
from tap_core.errors import TapError
from tap_core.link import Link, whole_number

_SHARPENINGS = 3
_LEAST_FLOOR = 1e-5
"""Of the profile's peak: above the rounding of its convolution."""
_EARLIEST_DELAY, _DELAY_DECAY = -1 / 32, 4.0
"""Of delays that a comb cannot tell apart, the earliest from here on is likeliest. In periods, and e-folds a period."""


@dataclass(frozen=True)
class FirstDelays:
    """Only the first `count` entries of the inverse DFT over subcarriers were measured, as in CsiNet's files."""

    count: int

    def part(self, h: Complex) -> Complex:
        """`h` [..., subcarrier] with its other delays set to zero."""
        return np.asarray(scipy.fft.fft(scipy.fft.ifft(h)[..., : self.count], h.shape[-1]))


@dataclass
class CutDelays:
    link: Link
    first: FirstDelays

    @property
    def share(self) -> float:
        return self.first.count / self.link.subcarriers

    def part(self, h: Complex) -> Complex:
        return self.first.part(h)

    def guess_rest(self, part: Complex) -> Complex | float:
        return 0.0


@dataclass
class MaskedEntries:
    link: Link
    mask: NDArray[np.bool_]
    """[rx, port, subcarrier]"""

    @cached_property
    def share(self) -> float:
        return np.count_nonzero(self.mask) / self.mask.size

    def part(self, h: Complex) -> Complex:
        return np.where(self.mask, h, 0)

    def guess_rest(self, part: Complex) -> Complex | float:
        """Wiener interpolation over frequency, under a delay profile q that all antennas share.

        A mask with a share f of the tones smears q by its own profile W, so the gain at each delay is
        f·q / (q ∗ W + floor). The profile of what that gain passes is the next q, in which the likelier of two
        aliases has grown.
        """
        gapped = part[self._gapped]
        if not (scale := np.abs(gapped).max(initial=0)):
            return 0.0
        spectra, (shares, smearing) = self._over_delays(gapped / scale), self._windows
        power, size = np.mean(np.abs(spectra) ** 2, axis=0), spectra.shape[-1]
        floor = np.median(power) + _LEAST_FLOOR * power.max()

        def gain(profile: Floats, share: Floats, smearing: Complex) -> Floats:
            return np.asarray(share * profile / (scipy.fft.irfft(scipy.fft.rfft(profile) * smearing, size) + floor))

        mean_window, lateness = (shares.mean(), smearing.mean(axis=0)), (np.arange(size) / size - _EARLIEST_DELAY) % 1
        profile = (power * np.exp(-_DELAY_DECAY * lateness) / shares.mean() ** 2).astype(np.float32)
        for _ in range(_SHARPENINGS):
            profile = gain(profile, *mean_window) ** 2 * power
        rest = np.zeros_like(part)
        rest[self._gapped] = scale * scipy.fft.fft(gain(profile, shares, smearing) * spectra)[:, self.link.places]
        return np.where(self.mask, 0, rest)

    @cached_property
    def _gapped(self) -> NDArray[np.bool_]:
        """[rx, port]: the antennas with some tones, but not all."""
        return np.asarray(self.mask.any(axis=-1) & ~self.mask.all(axis=-1))

    @cached_property
    def _windows(self) -> tuple[Floats, Complex]:
        """For each of those antennas, f and the transform of W."""
        windows = self._over_delays(self.mask[self._gapped])
        return windows[:, :1].real, scipy.fft.rfft(np.abs(windows) ** 2)

    def _over_delays(self, rows: NDArray[Any]) -> Complex:
        grid = np.zeros((len(rows), scipy.fft.next_fast_len(2 * self.link.span)), np.complex64)
        grid[:, self.link.places] = rows
        return np.asarray(scipy.fft.ifft(grid, overwrite_x=True))


Measured = CutDelays | MaskedEntries
"""It gives its `share` of a snapshot's dimensions, a snapshot's measured `part`, and from that a guess at the rest."""


def measured_parts(
    link: Link, window: ArrayLike, measured: ArrayLike | FirstDelays | None
) -> tuple[ArrayLike, list[Measured]]:
    """The window with zero where it was not measured, and what was of each snapshot; nothing if all of it was."""
    if measured is None:
        return window, []
    given = as_array("window", window)
    if given.shape[1:] != link.shape or given.dtype.kind not in "cfiu":
        return given, []  # `checked_window` says what is wrong.
    if isinstance(measured, FirstDelays):
        whole_number("the count of first delays", measured.count, 1, link.subcarriers)
        if link.span != link.subcarriers:
            raise TapError("FirstDelays needs evenly spaced subcarriers")
        return measured.part(given), [CutDelays(link, measured)] * len(given)
    masks = broadcast_mask(measured, given.shape)
    return (given, []) if masks.all() else (np.where(masks, given, 0), [MaskedEntries(link, mask) for mask in masks])


def broadcast_mask(measured: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    mask = as_array("measured", measured)
    if mask.dtype != bool:
        raise TapError(f"measured must hold booleans, true where an entry was measured, not {mask.dtype}")
    try:
        return np.broadcast_to(mask, shape)
    except ValueError:
        raise TapError(f"measured has shape {mask.shape}, which does not broadcast to the window's {shape}") from None
