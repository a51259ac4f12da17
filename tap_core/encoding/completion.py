"""A second look at a report of rays: measuring it, and adding a remainder where it falls short."""

import math

from tap_core.encoding.job import Coded, Job, Snapshot, aim_of, rebuilt
from tap_core.encoding.rays import code_nothing, code_rays
from tap_core.encoding.remainder import with_remainder
from tap_core.link import Link
from tap_core.noise.colour import Colour, noise_colour
from tap_core.simd.power import mean_power

_TRUSTED_ERROR = 5e-4
"""Below this NMSE, the fit's own sums are checked by rebuilding."""
_CROWD, _COLOURED = 24, 1.3
"""More taps than this, over a residual that peaks this far above its mean, are rays fitted to coloured noise."""
_OVERFIT = 1.2
"""Noise is this much more than what a crowd of rays leaves of it."""
_CROWDED_BITS_AN_ENTRY, _CROWDED_BITS_SQUARED = 1.6, 1800
"""For each tap and antenna. Where rays stay under either, a remainder alone seldom beat them on `tap_lab.captures`."""
_HEADROOM = 0.8
"""A remainder that starts tracking takes this share of the aim, so that a still channel needs no more for a while."""
_WORTH_KEEPING = 0.6
"""Rays that leave more than this are no base for a remainder."""


def rays_suffice(rays: Coded, needs_remainder: bool, target: float, noise_estimated: bool) -> bool:
    """Whether the rays need no second look. It also works on arrays, for many reports at once."""
    # Coloured noise shows as a crowd of weak rays that still miss the target.
    crowd = (rays.taps > _CROWD) & (rays.noise > 0) & (rays.error > target) & (target > 0) & noise_estimated
    return ((needs_remainder | crowd) == 0) & (rays.error > _TRUSTED_ERROR)


def crowded(link: Link, length: int, taps: int) -> bool:
    """Whether rays of this many bytes may take more than their taps' amplitudes would. It also works on arrays."""
    bits, entries = 8 * length, taps * link.rx * link.ports
    return (bits > _CROWDED_BITS_AN_ENTRY * entries) & (bits * bits > _CROWDED_BITS_SQUARED * entries)


def code_whole(job: Job, snapshot: Snapshot) -> Coded:
    rays, needs_remainder = code_rays(job, snapshot)
    # A remainder takes the noise to be white, which that of an estimate from history is not.
    plain = not (job.options.layers or job.memory.scene or snapshot.noise_at_paths)
    dense = plain and crowded(job.link, len(rays.payload), rays.taps)
    if not dense and rays_suffice(rays, needs_remainder, job.target, snapshot.noise is None):
        return rays
    aim = aim_of(job, rays)
    room = 8 * len(rays.payload) <= 0.9 * (job.options.max_bits or math.inf)
    choices = [rays]
    # A precoder report leaves out its scale, bulk delay and phase, so its rays are no base to subtract.
    if rays.taps and not job.options.layers:
        left = snapshot.h - rebuilt(job, rays)
        residual = mean_power(left) / snapshot.power
        choices = [rays := rays.measured(residual)]
        colour = noise_colour(left.reshape(-1, left.shape[-1])) if snapshot.noise is None else None
        if colour and (needs_remainder or (rays.taps > _CROWD and colour.peak > _COLOURED)):
            return _code_above(job, snapshot, residual, colour)
        if not (needs_remainder or dense) and rays.error > _TRUSTED_ERROR:
            return rays
        if room and aim < rays.error < _WORTH_KEEPING and rays.taps < (job.options.max_taps or math.inf):
            choices += with_remainder(job, snapshot, rays, left, aim)
    if needs_remainder or dense or (room and rays.error > aim):
        nothing = code_nothing(job, len(snapshot.h), 1 - rays.noise, rays.noise)._replace(noise_std=rays.noise_std)
        first = job.options.track and not job.options.layers and job.target and not job.memory.fresh[0]
        choices += with_remainder(job, snapshot, nothing, snapshot.h, aim * _HEADROOM if first else aim)
    return min(choices, key=lambda each: each.rank(aim))


def _code_above(job: Job, snapshot: Snapshot, residual: float, colour: Colour) -> Coded:
    """What looks like coloured noise gets no bits. It could be channel, so all above its floor counts as error."""
    noise = min(_OVERFIT * residual, 1.0)
    coded = code_rays(
        job._replace(target=0.0), snapshot._replace(noise=noise, noise_at_paths=_OVERFIT * colour.peak * noise)
    )[0]
    return coded._replace(error=coded.error + noise - colour.floor * residual)
