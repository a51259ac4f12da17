"""What `encode` and `inspect` print about a file."""

import math

import numpy as np

from tap_core import Link
from tap_core.files import Header, Summary
from tap_core.files.describe import swap_remedy
from tap_core.files.tone_lists import format_tones

_USUAL_RX = 3
"""Wi-Fi cards with this many antennas often hear fewer."""


def print_header(header: Header) -> None:
    axes = ", ".join(f"{name} {size}" for name, size in zip(header.axes, header.shape, strict=True))
    offset = f", offset by {header.offset:g}" if header.offset else ""
    cut = f"; the file has their first {header.measured.count} delays" if header.measured else ""
    print(f"array     {header.variable!r}, {header.dtype} [{axes}]{offset}")
    print(f"tones     {format_tones(header.link.indices)}, in steps of {header.spacing_hz:.10g} Hz{cut}")
    each = f"pols {header.pols}, rows {header.rows}, cols {header.cols}, in the order {header.port_order}"
    print(f"panel     {each}" if header.panels == 1 else f"panels    {header.panels}, each of {each}")
    if header.link.calibration:
        print(radio_line(header.link))
    if header.link.rx > _USUAL_RX and (swap := swap_remedy(header.axes, header.link.rx, header.link.ports)):
        print(f"uplink?   {swap}")
    if header.skipped:
        print(f"skipped   {len(header.skipped)} tones, which become zero: {format_tones(header.skipped)}")
    if header.junk:
        print(
            f"junk?     {len(header.junk)} tones are far louder than their neighbours. If they hold no channel, "
            f"give --skip-subcarriers {format_tones(sorted(header.junk + header.skipped))}"
        )


def radio_line(link: Link) -> str:
    if link.calibration is None:
        return "radio     not calibrated"
    return f"radio     calibrated, which saved {link.calibration.saving:.0%} of the bits of held-out UEs"


def print_summary(summary: Summary) -> None:
    header, live = summary.header, summary.live
    print_header(header)
    _print_gaps(summary)
    if not live.all():
        print(f"empty     {np.count_nonzero(~live):,} snapshots hold nothing, and are in none of the figures below")
    if live.any():
        bits, taps, worst_db = summary.bits[live].mean(), summary.taps[live].mean(), summary.nmse_db[live].max()
        against = "the estimated clean channel" if header.options.get("denoise") else "the file's values"
        print(f"reports   {np.count_nonzero(live):,}, of {bits:,.0f} bits and {taps:.1f} taps on average")
        print(f"NMSE      {summary.mean_nmse_db:.1f} dB on average and {worst_db:.1f} dB at worst, against {against}")
    if summary.missed:
        print(f"missed    {summary.missed:,} reports do not meet the target")
    original = math.prod(header.shape) * np.dtype(header.dtype).itemsize * max(len(header.places), 1)
    print(
        f"size      {summary.file_bytes:,} bytes, where the array takes {original / summary.file_bytes:,.1f} times that"
    )


def _print_gaps(summary: Summary) -> None:
    indices, empty_in = summary.header.link.indices, summary.empty_in
    unasked = (empty_in > 0) & ~np.isin(indices, summary.header.skipped)
    always = empty_in >= np.count_nonzero(summary.live)
    for tones, when in (unasked & always, "throughout"), (unasked & ~always, "in some snapshots"):
        if tones.any():
            print(f"left out  {tones.sum()} tones that are NaN or zero {when}: {format_tones(indices[tones])}")
    if summary.nans:
        print(f"NaN       {summary.nans:,} values, which decode restores")
