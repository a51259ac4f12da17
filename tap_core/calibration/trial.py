"""What one link saves over another, measured by encoding."""

import math

import numpy as np

from tap_core.arrays import Complex, Floats
from tap_core.encoder import Encoder
from tap_core.encoding.calibrated import Undone
from tap_core.encoding.effort import FAST
from tap_core.encoding.job import Job, Snapshot
from tap_core.encoding.options import DEFAULT_TARGET_DB
from tap_core.encoding.snapshot import code_snapshot
from tap_core.format.radio import correction_of
from tap_core.link import Link
from tap_core.simd.power import mean_power

_ABOVE_THE_NOISE_DB = 1.0
_SHALLOWEST_DB = -3.0
_FIRST_TIME, _WIDEST_MARGIN = 0.8, 1.03
"""The forecast covers this share of the UEs, so that they are coded only once, unless that takes more than this margin
over the median. A wider one costs bits in every report."""
_LOG_BITS_A_DB = 0.1
"""About what a decibel costs: it prices a miss."""


def log_savings(old: Link, new: Link, channels: Complex) -> Floats:
    """[ue]: log(bits on `old` / bits on `new`), at the default target or, under noise, at one that both can reach."""
    return np.array([_log_saving(old, new, h[None]) for h in channels])


def error_gain(link: Link, channels: Complex) -> float:
    """The `Calibration.error_gain` under which the encoder's first aim suits these UEs."""
    job, ratios = Job(link, options := Encoder(link).options, FAST, options.target), []
    for h in channels:
        both = Undone.of(job, Snapshot(h, mean_power(h)))
        coded = code_snapshot(inner := both.ideal_job(job), both.ideal)
        ratios.append(
            both.measured(inner, coded).error / (coded.error * both.weight) if coded.error * both.weight else 1
        )
    return float(
        min(np.quantile(ratios, _FIRST_TIME), _WIDEST_MARGIN * np.median(ratios)) * correction_of(link).error_gain
    )


def _log_saving(old: Link, new: Link, window: Complex) -> float:
    target = DEFAULT_TARGET_DB
    reports = [Encoder(link).encode(window) for link in (old, new)]
    if not all(report.target_met for report in reports):
        target = min(max(report.nmse_db for report in reports) + _ABOVE_THE_NOISE_DB, _SHALLOWEST_DB)
        reports = [Encoder(link, target_nmse_db=target).encode(window) for link in (old, new)]
    before, after = (math.log(each.bits) + _LOG_BITS_A_DB * max(each.nmse_db - target, 0) for each in reports)
    return before - after
