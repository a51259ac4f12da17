"""Checking a window, and naming what is wrong with it."""

import numpy as np
from numpy.typing import ArrayLike

from tap_core.arrays import Complex, as_array
from tap_core.errors import TapError
from tap_core.link import Link
from tap_core.simd.power import mean_power

MAX_WINDOW = 32
LEAST_RMS, MOST_RMS = 1e-25, 1e25

_NAMED_TONES = 8


def checked_window(link: Link, window: ArrayLike) -> tuple[Complex, float]:
    """The window as contiguous complex64, and the mean power of its newest snapshot."""
    given = as_array("window", window)
    if given.shape[1:] != link.shape or not 1 <= len(given) <= MAX_WINDOW:
        hint = "for one snapshot, pass h[None]" if given.shape == link.shape else "check the axes' order and the link"
        wanted = f"[1 to {MAX_WINDOW} snapshots, {link.rx} rx, {link.ports} ports, {link.subcarriers} subcarriers]"
        raise TapError(f"window has shape {given.shape}, but the link needs {wanted}: {hint}")
    if given.dtype.kind not in "cfiu":
        raise TapError(f"window must hold complex numbers, not {given.dtype}")
    snapshots = given
    if given.dtype != np.complex64 or not given.flags.c_contiguous or not given.flags.aligned:
        with np.errstate(over="ignore"):
            snapshots = given.astype(np.complex64, order="C")
    power = mean_power(snapshots[-1])
    older = mean_power(snapshots[:-1]) if len(snapshots) > 1 else 0.0
    if not (LEAST_RMS**2 <= power <= MOST_RMS**2 and older <= MOST_RMS**2):
        _explain(link, given, older)
    return snapshots, power


def _explain(link: Link, given: Complex, older_power: float) -> None:
    """Raise for anything but a newest snapshot of zeros."""
    tones = link.indices[~np.isfinite(given).all(axis=(0, 1, 2))].tolist()
    if tones:
        named = ", ".join(map(str, tones[:_NAMED_TONES])) + (", …" if len(tones) > _NAMED_TONES else "")
        remedy = "leave them out of the link, or pass measured=np.isfinite(window)"
        raise TapError(f"window has NaN or infinity at {len(tones)} subcarriers ({named}): {remedy}")
    if given[-1].any() or older_power > MOST_RMS**2:
        raise TapError(f"the window's rms is outside {LEAST_RMS:g} to {MOST_RMS:g}, too far for complex64: rescale it")
