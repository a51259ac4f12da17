"""What was measured of a snapshot: some of its entries, or its first delays. `refill.py` codes it."""

from typing import NamedTuple

import numpy as np
import scipy.fft
from numpy.typing import ArrayLike, NDArray

from tap_core.arrays import Complex, as_array
from tap_core.errors import TapError
from tap_core.link import Link, whole_number

_SHARPENINGS = 4
_EARLIEST_DELAY, _DELAY_DECAY = -1 / 32, 4.0
"""Of delays that a comb cannot tell apart, the earliest from here on is likeliest. In periods, and e-folds a period."""


class FirstDelays(NamedTuple):
    """Only the first `count` entries of the inverse DFT over subcarriers were measured, as in CsiNet's files."""

    count: int

    def part(self, h: Complex) -> Complex:
        """`h` [..., subcarrier] with its other delays set to zero."""
        return np.asarray(scipy.fft.fft(scipy.fft.ifft(h)[..., : self.count], h.shape[-1]))

    def share(self, link: Link) -> float:
        return self.count / link.subcarriers

    def guess_rest(self, link: Link, part: Complex) -> Complex | float:
        return 0.0


class Mask(NamedTuple):
    entries: NDArray[np.bool_]
    """[rx, port, subcarrier]: true where measured."""

    def part(self, h: Complex) -> Complex:
        return np.where(self.entries, h, 0)

    def share(self, link: Link) -> float:
        return np.count_nonzero(self.entries) / self.entries.size

    def guess_rest(self, link: Link, part: Complex) -> Complex | float:
        """Wiener interpolation over frequency, under a delay profile q that all antennas share.

        A mask smears q by its own profile W, so the gain at each delay is q / (q ∗ W + floor). The profile of what that
        gain passes is the next q, in which the likelier of two aliases has grown.
        """
        rows = self.entries.any(axis=-1) & ~self.entries.all(axis=-1)
        if not rows.any() or not part[rows].any():
            return 0.0
        size = scipy.fft.next_fast_len(2 * link.span)
        grid = np.zeros((2, np.count_nonzero(rows), size), np.complex64)
        scale = np.abs(part).max()
        grid[0][:, link.places], grid[1][:, link.places] = part[rows] / scale, self.entries[rows]
        spectra, windows = scipy.fft.ifft(grid)
        power, smearing = np.abs(spectra) ** 2, scipy.fft.rfft(np.abs(windows) ** 2)
        profile = power.mean(axis=0)
        floor = np.median(profile) + 1e-6 * profile.max()
        profile *= (
            np.exp(-_DELAY_DECAY * ((np.arange(size) / size - _EARLIEST_DELAY) % 1)) / windows[:, 0].real.mean() ** 2
        )
        for _ in range(_SHARPENINGS):
            gain = windows[:, :1].real * profile / (scipy.fft.irfft(scipy.fft.rfft(profile) * smearing, size) + floor)
            profile = (gain**2 * power).mean(axis=0)
        rest = np.zeros_like(part)
        rest[rows] = scale * scipy.fft.fft(gain * spectra)[:, link.places]
        return np.where(self.entries, 0, rest)


Measured = FirstDelays | Mask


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
        return measured.part(given), [measured] * len(given)
    masks = broadcast_mask(measured, given.shape)
    return (given, []) if masks.all() else (Mask(masks).part(given), [Mask(mask) for mask in masks])


def broadcast_mask(measured: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    mask = as_array("measured", measured)
    if mask.dtype != bool:
        raise TapError(f"measured must hold booleans, true where an entry was measured, not {mask.dtype}")
    try:
        return np.broadcast_to(mask, shape)
    except ValueError:
        raise TapError(f"measured has shape {mask.shape}, which does not broadcast to the window's {shape}") from None
