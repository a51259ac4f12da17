"""Two experiments on the channels themselves, with no method involved."""

import numpy as np

from tap_core import quality
from tap_core.paths import frequency_response
from tap_lab.evaluation.channels import Channels, SimulatedUe
from tap_lab.evaluation.measures import labels
from tap_lab.evaluation.sweep import Outcome

ENERGY_SHARE = 0.95
OFFSETS_IN_BINS = np.geomspace(1e-3, 0.9, 16)


def path_counts(channels: Channels) -> Outcome:
    """How many of a UE's true delays, strongest first, hold 95% of its power."""
    rows = []
    for ue in channels.ues:
        assert isinstance(ue, SimulatedUe)
        powers = np.bincount(np.unique(ue.paths.delays_s, return_inverse=True)[1], ue.paths.powers)
        held = np.cumsum(np.sort(powers)[::-1])
        taps = 1 + int(np.searchsorted(held, ENERGY_SHARE * held[-1]))
        rows.append(labels(channels, "paths") | {"method": "True paths", "ue": ue.number, "time": 0, "taps": taps})
    return Outcome(rows)


def delay_offsets(channels: Channels) -> Outcome:
    """One path, rebuilt by least squares from a delay that is off by Δτ. On a band B the error is 1 − sinc²(BΔτ)."""
    link, rows = channels.link, []
    bandwidth_hz = float(np.ptp(link.frequencies_hz)) + 1 / link.period_s
    for offset in OFFSETS_IN_BINS.tolist():
        truth, atom = frequency_response(link, np.array([0, offset / bandwidth_hz]), np.eye(2, dtype=complex))
        fitted = atom * np.linalg.lstsq(atom[:, None], truth)[0]
        errors = {"measured": quality.nmse_db(truth, fitted), "1 − sinc²(BΔτ)": 10 * np.log10(1 - np.sinc(offset) ** 2)}
        offset_ns = 1e9 * offset / bandwidth_hz
        rows += [
            labels(channels, "offset") | {"method": source, "offset_ns": offset_ns, "nmse_db": error}
            for source, error in errors.items()
        ]
    return Outcome(rows)
