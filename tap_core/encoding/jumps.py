"""Updates that follow the radio's jumps: of all the taps that the BS holds, or of its rays."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tap_core.encoding.job import Coded, Job, Snapshot, aim_of, decoded
from tap_core.encoding.rays import code_rays
from tap_core.encoding.remainder import with_remainder
from tap_core.format.extension import Extension
from tap_core.format.jumps import LINK, NO_JUMPS, SLIGHT, STILL, Jumps
from tap_core.format.reader import held_taps, jumped_scene, symbols, tap_update
from tap_core.format.scene import CIRCLE, UPDATE
from tap_core.format.syntax import OPENINGS
from tap_core.format.tracked import Held
from tap_core.format.writer import write
from tap_core.remainder.jumps import Costs, Match, choose_jumps, match
from tap_core.simd.power import mean_power

_WIDEST_FADE = 1e6
_PRICE = 2.5
"""A bit is worth this many times a fresh report's error over its bits."""
_OPENING_BITS, _REMAINDER_BITS = 12, 25
"""About what an update costs before its jumps, and a remainder before its entries."""
_JUMP_BITS = 8
"""What a budget sets aside for each stream's jump. Announcing them takes as much as three."""
_MANY_JUMPS = 12
_UNRELATED = 0.6
"""Taps that leave more than this after their jumps are of another channel."""
# Chosen on `tap_lab.captures`, and on the packaged paths at walking speed.
_STILL, _SLOW = 0.1, 0.3
"""The shares of the aim that a report adds to the error of a channel that is still, and of one that is slow."""
_REPORTS_AHEAD, _LEAST_HEADROOM = 3, 0.1
"""On a slow channel, a remainder goes below the aim by enough for that many more reports, and at least this share."""
INVESTMENT = 0.6
"""For that, it may take this share of a fresh report's bytes."""


class Followed(NamedTuple):
    held: Held
    match: Match
    still: bool
    """Whether the jumps of the streams are nearly all that has changed."""
    costs: Costs


def follow(job: Job, snapshot: Snapshot, noise: float) -> Followed | None:
    """How the BS's channel lines up with the snapshot; None if their levels are too far apart."""
    link, scale, budget = job.link, np.float32(snapshot.power**-0.5), job.options.max_bits or math.inf
    held, new = held_taps(link, job.memory.tracked), snapshot.h * scale
    old = held.taps(link).streams()
    if not 1 / _WIDEST_FADE < mean_power(old) / snapshot.power < _WIDEST_FADE:
        return None
    found = match(link, new, old * scale)
    reachable = max(job.target, job.memory.error if budget < math.inf or not job.target else 0, 1e-12)
    price = _PRICE * reachable / (8 * job.memory.fresh[0])
    costs = Costs(job.target * (1 - noise) + noise, price, _REMAINDER_BITS, budget - _OPENING_BITS)
    still = 1 - found.captured - noise - job.memory.error < _STILL * job.target
    return Followed(held, found, still, costs)


def update_taps(job: Job, snapshot: Snapshot, followed: Followed, noisy: Coded, refine: bool) -> Coded | None:
    """Jumps, and with `refine` a remainder where they miss the aim. `noisy` tells of the snapshot's noise."""
    (held, found, _, costs), aim = followed, aim_of(job, noisy)
    costs, choices = costs._replace(aim=aim + noisy.noise), []
    for of_ports in (True, False):
        jumps, error = choose_jumps(job.link, found, costs, held.jumps, of_ports)
        if error - noisy.noise <= (_UNRELATED * (1 - noisy.noise) if refine else aim):
            choices += _updates(job, snapshot, held, jumps, noisy, refine)
        # Many small jumps are more likely the UE's motion, which a remainder describes better.
        if not refine or np.count_nonzero(jumps.values[1 + job.link.rx :]) < _MANY_JUMPS:
            break
    if not choices:
        return None
    best = min(choices, key=lambda each: each.rank(aim))
    # What the taps took in of earlier snapshots' noise is no smaller for being hard to see under this one's.
    return best._replace(error=max(best.error, min(job.memory.error, 2 * noisy.noise_std)))


def _updates(job: Job, snapshot: Snapshot, held: Held, jumps: Jumps, noisy: Coded, refine: bool) -> list[Coded]:
    link, aim = job.link, aim_of(job, noisy)
    update = tap_update(link, job.memory.tracked, held, job.counter, Extension(jumps=jumps))
    payload = write(link, update).payload
    if 8 * len(payload) > (job.options.max_bits or math.inf):
        return []
    base, left = decoded(job, snapshot, Coded(payload, 0, 1.0, noisy.noise, noise_std=noisy.noise_std))
    if base.error <= aim or not refine or not base.memory.held:
        return [base]
    left *= np.exp(2j * np.pi / CIRCLE * base.memory.held.origin * link.positions).astype(np.complex64)
    if held.skews:
        left *= held.skews.response(link, link.positions).conj()
    growth = base.error - job.memory.error
    if job.target and growth < _SLOW * aim:
        headroom = min(max(_REPORTS_AHEAD * growth, _LEAST_HEADROOM * aim), _SLOW * aim)
        for deeper in (aim - headroom, aim - headroom / 3):
            found = with_remainder(job, snapshot, base, left, deeper)
            if any(each.rank(aim) <= (aim, INVESTMENT * job.memory.fresh[0]) for each in found):
                return found
    return [base, *with_remainder(job, snapshot, base, left, aim)]


def update_jumped_rays(job: Job, snapshot: Snapshot, followed: Followed) -> Coded | None:
    """An update of the rays, once each stream's jump is applied to them; None if there are no such jumps."""
    link, budget = job.link, job.options.max_bits
    costs = followed.costs._replace(aim=0.0, max_bits=followed.costs.max_bits / 2)
    jumps = choose_jumps(link, followed.match, costs, NO_JUMPS, of_ports=False)[0]
    # The rays' own update finds the link's timing and phase.
    jumps.values[0, 1], jumps.modes[LINK] = 0, SLIGHT if jumps.values[0, 0] else STILL
    if not jumps.modes.any():
        return None
    jumped = job._replace(memory=job.memory._replace(scene=jumped_scene(link, job.memory.scene, jumps), held=None))
    if budget:
        jumped = jumped._replace(options=replace(job.options, max_bits=max(budget - _JUMP_BITS * (link.rx + 3), 16)))
    rays = code_rays(jumped, snapshot)[0]
    if OPENINGS[rays.payload[0]].kind != UPDATE:
        return None
    payload = write(link, symbols(link, rays.payload, job.memory.tracked)._replace(extension=Extension(jumps=jumps)))[0]
    return (
        decoded(job, snapshot, rays._replace(payload=payload))[0] if 8 * len(payload) <= (budget or math.inf) else None
    )
