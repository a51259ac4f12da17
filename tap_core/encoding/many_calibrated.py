"""Many plain reports on a calibrated link: the radio is undone, and applied again, for all of them at once."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tap_core.arrays import Complex, Floats
from tap_core.encoding.calibrated import Undone, floor_to_noise, power_of
from tap_core.encoding.inputs import LEAST_RMS, MOST_RMS
from tap_core.encoding.job import Coded, Snapshot
from tap_core.encoding.many import code_many
from tap_core.encoding.options import Options
from tap_core.format.radio import correction_of
from tap_core.format.seal import mark_bits
from tap_core.link import Link
from tap_core.rays.request import Outcome


def code_many_calibrated(
    link: Link, options: Options, snapshots: Complex, noise_vars: Floats | None, rebuilt: Complex
) -> tuple[Outcome, NDArray[np.bool_]]:
    """As `code_many`. Reports that need a second try, or a faint port filled, are left to `Encoder`."""
    radio, powers = correction_of(link), power_of(snapshots)
    found, final = np.zeros((len(snapshots), len(Outcome._fields))), np.zeros(len(snapshots), bool)
    usable = (powers >= LEAST_RMS**2) & (powers <= MOST_RMS**2) & (not radio.unseen_power)
    # Those without noise are measured on all tones. No link's way may depend on which others come with it.
    exact = np.zeros(len(snapshots), bool) if noise_vars is None else noise_vars == 0
    for places, noise in (np.flatnonzero(usable & exact), 0.0), (np.flatnonzero(usable & ~exact), None):
        if len(places):
            seen = Snapshot(snapshots if len(places) == len(snapshots) else snapshots[places], powers[places], noise)
            given = None if noise_vars is None else noise_vars[places]
            found[places], final[places], rebuilt[places] = _code_alike(link, options, seen, given)
    return Outcome._make(found.T), final


def _code_alike(
    link: Link, options: Options, seen: Snapshot, noise_vars: Floats | None
) -> tuple[Floats, NDArray[np.bool_], Complex]:
    """The outcomes [link, field], where they are final, and the rebuilt channels."""
    radio = correction_of(link)
    ideal = radio.undo(seen.h)
    both = Undone(link, seen, Snapshot(ideal, power_of(ideal)))
    found, final = np.zeros((len(ideal), len(Outcome._fields))), np.zeros(len(ideal), bool)
    aims, rows = both.aim(options.target), np.zeros_like(ideal)
    for aim in np.unique(aims):
        alike = np.flatnonzero(aims == aim)
        limits = replace(options.unsealed(link), target_nmse_db=10 * math.log10(aim) if aim else None)
        noises = None if noise_vars is None else noise_vars[alike] * radio.noise_gain
        part = rows[alike]
        outcome, final[alike] = code_many(link.uncalibrated, limits, ideal[alike], noises, part, floor_to_noise(link))
        found[alike], rows[alike] = np.transpose(outcome), part
    outcome = Outcome._make(found.T)
    inner = Coded(b"", outcome.taps, outcome.error, outcome.noise, outcome.absorbed, outcome.noise_std)
    coded = both.as_seen(inner, rows[..., both.checked_tones])
    final &= np.logical_or(coded.meets(options.target), np.logical_not(inner.meets(aims)))
    errors = {name: getattr(coded, name) for name in ("error", "noise", "absorbed", "noise_std")}
    found = np.transpose(outcome._replace(length=outcome.length + mark_bits(link) // 8, **errors))
    return found, final, radio.filtered(radio.coupling(rows))
