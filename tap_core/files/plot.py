"""A picture of one snapshot, and of a `.tap` file's reports."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import scipy.fft
from matplotlib.figure import Figure

from tap_core.arrays import Complex, Floats
from tap_core.atomic import replacing
from tap_core.errors import TapError
from tap_core.files.summary import Summary
from tap_core.link import Link

_FORMATS = ("png", "pdf", "svg")
_RANGE_DB = 40
_MOST_POINTS = 5000


def save_plot(path: Path, name: str, link: Link, snapshots: Iterator[Complex], summary: Summary | None = None) -> None:
    """Draw the first snapshot that holds something, over frequency and over delay and angle, and each report."""
    image_format = path.suffix[1:].lower()
    if image_format not in _FORMATS:
        raise TapError(f"the plot's name must end in one of {', '.join(_FORMATS)}, which {path} does not")
    finite = (np.where(np.isfinite(snapshot), snapshot, 0).astype(np.complex128) for snapshot in snapshots)
    index, measured = next(((i, h) for i, h in enumerate(finite) if h.any()), (0, np.zeros(link.shape, np.complex128)))
    figure = Figure(figsize=(11, 7.5 if summary else 4), layout="constrained")
    figure.suptitle(f"{name}, snapshot {index}", parse_math=False)
    panels = figure.subplots(2 if summary else 1, 2, squeeze=False)
    spectrum, paths = panels[0]

    power = (np.abs(measured) ** 2).mean(axis=(0, 1))
    spectrum.plot(link.frequencies_hz / 1e6, 10 * np.log10(np.where(power > 0, power, np.nan)), ".-", markersize=3)
    spectrum.set(title="Mean power over antennas", xlabel="Frequency, MHz", ylabel="dB")

    delays_ns, power_db = _delay_angle_power(link, measured)
    steps = np.linspace(-0.5, 0.5, len(power_db), endpoint=False)
    image = paths.pcolormesh(delays_ns, steps, power_db, vmin=-_RANGE_DB, vmax=0, rasterized=True)
    paths.set(title="Power by delay and angle", xlabel="Delay, ns", ylabel="Phase from column to column, turns")
    figure.colorbar(image, label="dB from the peak")

    if summary:
        live = np.flatnonzero(summary.live)
        shown = live[:: len(live) // _MOST_POINTS + 1]
        for panel, values, name in zip(panels[1], (summary.bits, summary.nmse_db), ("Bits", "NMSE, dB"), strict=True):
            panel.plot(shown, values[shown], ".")
            panel.set(title=f"{name}, of each report", xlabel="Report")
    with replacing(path) as file:
        figure.savefig(file, format=image_format)


def _delay_angle_power(link: Link, snapshot: Complex) -> tuple[Floats, Floats]:
    """Delays in ns, and power in dB [angle, delay], over the delays that hold something."""
    places = link.places
    bins, angles = scipy.fft.next_fast_len(2 * link.span), max(2 * link.cols, 64)
    taper = np.hanning(link.span + 2)[1:-1][places]
    power = np.zeros((angles, bins))
    for line in snapshot.reshape(-1, link.cols, link.subcarriers):
        grid = np.zeros((link.cols, bins), np.complex128)
        grid[:, places] = line * taper
        power += np.abs(scipy.fft.fft(scipy.fft.ifft(grid), angles, axis=0)) ** 2
    power_db = 10 * np.log10(np.fft.fftshift(power) / (power.max() or 1) + 1e-12)
    delays_ns = 1e9 * link.period_s * np.fft.fftshift(np.fft.fftfreq(bins))
    lit = np.flatnonzero(power_db.max(axis=0) > -_RANGE_DB)
    shown = np.s_[max(lit[0] - 8, 0) : lit[-1] + 9] if len(lit) else np.s_[:]
    return delays_ns[shown], power_db[:, shown]
