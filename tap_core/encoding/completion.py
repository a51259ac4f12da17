"""A second look at a report of rays: measuring it, and adding a remainder where it falls short."""

import math

from tap_core.encoding.job import Coded, Job, Snapshot, aim_of, rebuilt
from tap_core.encoding.rays import code_nothing, code_rays
from tap_core.encoding.remainder import with_remainder
from tap_core.format.scene import UPDATE
from tap_core.format.syntax import OPENINGS
from tap_core.link import Link
from tap_core.simd.power import mean_power

TRUSTED_ERROR = 5e-4
"""Below this NMSE, the fit's own sums are checked by rebuilding."""
_CROWDED_BITS_AN_ENTRY, _CROWDED_BITS_SQUARED = 1.6, 1800
"""For each tap and antenna. Where rays stay under either, a remainder alone seldom beat them on `tap_lab.captures`."""
_NOISY_SHARE = 0.15
_HEADROOM = 0.8
"""A remainder that starts tracking takes this share of the aim, so that a still channel needs no more for a while."""
_MOST_ENTRIES_TWICE = 1 << 19
"""A larger channel has no time to try a remainder in place of the rays, once one beside them has done."""
_WORTH_KEEPING = 0.3
"""Rays that leave more than this are no base for a remainder: they saved 2% at most on `tap_lab.captures`."""


def rays_suffice(rays: Coded, needs_remainder: bool) -> bool:
    """Whether the rays need no second look. It also works on arrays, for many reports at once."""
    return (needs_remainder == 0) & (rays.error > TRUSTED_ERROR)


def crowded(link: Link, length: int, taps: int) -> bool:
    """Whether rays of this many bytes may take more than their taps' amplitudes would. It also works on arrays."""
    bits, entries = 8 * length, taps * link.rx * link.ports
    # With two polarisations, twice as many gains share a ray's delay and angles.
    return (bits > _CROWDED_BITS_AN_ENTRY * entries) & ((bits / link.pols) ** 2 > _CROWDED_BITS_SQUARED * entries)


def code_whole(job: Job, snapshot: Snapshot) -> Coded:
    rays, needs_remainder = code_rays(job, snapshot)
    if job.times > 1:
        return rays  # Only they can move.
    # A remainder takes the noise to be white, which that of an estimate from history is not.
    plain = not (job.options.layers or snapshot.noise_at_paths) and OPENINGS[rays.payload[0]].kind != UPDATE
    dense = plain and crowded(job.link, len(rays.payload), rays.taps) and not _ended_by_noise(job, rays)
    suffice = rays_suffice(rays, needs_remainder)
    if suffice and not dense:
        return rays
    aim = aim_of(job, rays) if job.target else min(aim_of(job, rays), rays.error)
    room = 8 * len(rays.payload) <= 0.9 * (job.options.max_bits or math.inf)
    choices = [rays]
    # A precoder report leaves out its scale, bulk delay and phase, so its rays are no base to subtract.
    if rays.taps and not (suffice or job.options.layers):
        left = snapshot.h - rebuilt(job, rays)
        choices = [rays := rays.measured(mean_power(left) / snapshot.power)]
        if rays_suffice(rays, needs_remainder) and not dense:
            return rays
        if room and aim < rays.error < _WORTH_KEEPING and rays.taps < (job.options.max_taps or math.inf):
            choices += with_remainder(job, snapshot, rays, left, aim)
            if snapshot.h.size > _MOST_ENTRIES_TWICE and choices[-1].error <= aim and not dense:
                return min(choices, key=lambda each: each.rank(aim))
    if needs_remainder or dense or (room and rays.error > aim):
        nothing = code_nothing(job, len(snapshot.h), 1 - rays.noise, rays.noise)._replace(noise_std=rays.noise_std)
        first = job.options.track and not job.options.layers and job.target and not job.memory.fresh[0]
        choices += with_remainder(job, snapshot, nothing, snapshot.h, aim * _HEADROOM if first else aim)
    return min(choices, key=lambda each: each.rank(aim))


def _ended_by_noise(job: Job, rays: Coded) -> bool:
    """A remainder is then no better, and the lesser of two unsure errors would flatter the report."""
    return rays.error > job.target and rays.absorbed > _NOISY_SHARE * rays.error
