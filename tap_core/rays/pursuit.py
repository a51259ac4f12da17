"""Greedy pursuit: add the ray that removes most error, while it is worth its bits.

Each candidate delay has a score, a bound on the energy of a ray there. Scores only fall as rays are added,
so just the leader needs a fresh look each time.
"""

import math

import numpy as np

from tap_core.arrays import Floats, Ints
from tap_core.delays.spectrum import overlap
from tap_core.delays.view import Geometry, View
from tap_core.noise.profile import MAX_ROWS, Profile
from tap_core.rays.fit import (
    NEW,
    Fit,
    add_tap,
    energy_of,
    inner_product,
    merge_taps,
    mix_in,
    project,
    remove_ray,
    residual_at,
    residual_energy,
    steer_ray,
)
from tap_core.rays.goal import (
    DELAY_BITS,
    MOST_PARAMETERS,
    Goal,
    aim_of,
    clean_error,
    estimated_bits,
    noise_peak,
    parameter_count,
    price_of,
    ray_bits,
    step_for_budget,
    step_for_target,
)
from tap_core.rays.panel import strongest_beam
from tap_core.rays.refine import OVER_RELAXATION, refine_tap, sweep
from tap_core.rays.weights import start_weights
from tap_core.simd.jit import inline, inner, stage
from tap_core.simd.lanes import WIDTH, largest, load_reals
from tap_core.simd.records import Record, array


class Candidates(Record):
    scores: Floats = array(np.float32, MAX_ROWS + WIDTH)
    delays: Floats = array(float, MAX_ROWS)
    faint: Ints = array(np.int8, MAX_ROWS)
    count: int


BINS_A_CROWDED_TAP = 8
SHARING_BITS = 8.0
"""What a ray saves by sharing a tap: the delay, and some of its angles."""

_PROFILE_ROOM = 1.5
"""A ray may be this much stronger than the profile of a few antennas shows."""
_GRID_SHARE = 0.5
"""On the search grid, a ray may show only this share of its energy."""
_CLOSE_ENOUGH = 0.7
"""A ray with this share of the best other score is taken without looking further."""
_FORESEEN_SHARE = 0.3
"""While the fit is far from the target, the final price is guessed from this share of the aim."""
_DIP_SIGMAS, _CLUSTER_BINS = 0.7, 1.5
"""A delay is faint if noise would have to dip this far to hide a ray there. Paths cluster, so it is searched only
this near to a tap."""
_TELLING_RAYS, _TELLING_SITES, _CROWDED_BEAMS, _LEADING_SHARE = 24, 8, 0.45, 0.36
"""Among this many rays, on this many sites, a delay is not made of plane waves if it has rays in this share of the
beams, and its strongest has under this share of their energy. That is over 0.45 on ideal arrays, 0.2 if scrambled."""
_GROWTH = 1.25
"""All rays are refined each time that their count has grown by this factor."""


@inner
def list_profile(geometry: Geometry, profile: Profile, goal: Goal, least: float, candidates: Candidates) -> None:
    """The candidates are the delays where the profile could hide a ray of `least` energy."""
    floor = goal.noise * profile.width * (1 - 1 / math.sqrt(profile.antennas))
    quiet = min(goal.noise, profile.noise) * profile.width * (1 - _DIP_SIGMAS / math.sqrt(profile.antennas))
    # A sample of the antennas could hide more.
    count, telling = 0, (profile.antennas == geometry.branches * geometry.sites) * (quiet + goal.noise_on_tap)
    for row in range(geometry.fft_size):
        score = _PROFILE_ROOM * (profile.power[row] - floor)
        if score > least:
            candidates.scores[count], candidates.delays[count] = score, row / geometry.fft_size
            candidates.faint[count] = profile.power[row] < telling
            count += 1
    _close_list(candidates, count)


@inner
def list_proposals(proposals: Floats, candidates: Candidates) -> None:
    for index in range(len(proposals)):
        candidates.scores[index], candidates.delays[index], candidates.faint[index] = 1, proposals[index], 0
    _close_list(candidates, len(proposals))


@inline
def _close_list(candidates: Candidates, count: int) -> None:
    candidates.count = count
    for index in range(count, count + WIDTH):
        candidates.scores[index] = 0


@inner
def _leader(candidates: Candidates) -> int:
    best, index = np.float32(-1), 0
    for start in range(0, candidates.count, WIDTH):
        peak = largest(load_reals(candidates.scores, start))
        if peak > best:
            best, index = peak, start
    while candidates.scores[index] < best:
        index += 1
    return index


@stage
def _find_ray(view: View, fit: Fit, candidates: Candidates, goal: Goal, least: float) -> int:
    """Append the best ray, on a tap of its own. Gives its candidate, or −1 if none could reach `least` energy."""
    geometry, scores = view.geometry, candidates.scores
    noise = (
        goal.gain_noise * geometry.branches * (geometry.sites - 1 - 2 * math.sqrt(geometry.sites / geometry.branches))
    )
    rival = _leader(candidates)
    while scores[rival] > least:
        index, scores[rival] = rival, 0
        rival = _leader(candidates)
        if candidates.faint[index] and _is_remote(geometry, fit, candidates.delays[index]):
            continue
        bar = max(_CLOSE_ENOUGH * scores[rival], least)
        residual_at(view, fit, candidates.delays[index], fit.tap_count)
        bound = inner_product(geometry, fit.residual, fit.residual) - max(noise, 0)
        u, v, leader = 0.0, 0.0, 0
        if bound > bar:
            bound, u, v, leader = strongest_beam(view, fit.layout, fit.residual, fit.row_sums, fit.power)
        scores[index] = max(bound, 0)
        if bound > bar:
            ray = fit.rays[fit.ray_count]
            ray.u, ray.v, ray.origin, ray.tap = u, v, NEW, add_tap(geometry, fit, candidates.delays[index], NEW)
            fit.ray_count += 1
            if geometry.panels > 1:
                start_weights(geometry, fit, ray, leader)
            steer_ray(geometry, ray, fit.pattern)
            project(geometry, fit.residual, fit.pattern, ray.gain)
            mix_in(geometry, fit, ray, 1.0)
            return index
    return -1


@inner
def nearest_tap(fit: Fit, tap: int) -> tuple[int, float]:
    """The closest other tap and how much later it lies, or −1."""
    return _nearest(fit, fit.delays[tap], tap)


@inline
def _is_remote(geometry: Geometry, fit: Fit, delay: float) -> bool:
    """No delay is remote from a crowd of taps, which may be chasing noise that the profile does not show."""
    is_crowd = fit.tap_count * BINS_A_CROWDED_TAP >= geometry.span
    return bool(not is_crowd and abs(_nearest(fit, delay, -1)[1]) * geometry.span > _CLUSTER_BINS)


@inner
def _nearest(fit: Fit, delay: float, but: int) -> tuple[int, float]:
    nearest, distance = -1, 1.0
    for other in range(fit.tap_count):
        apart = fit.delays[other] - delay
        apart -= np.rint(apart)
        if other != but and abs(apart) < abs(distance):
            nearest, distance = other, apart
    return nearest, distance


@inline
def misfit(view: View, apart: float) -> float:
    """The share of a ray's energy that is lost when its delay is this far off."""
    value = overlap(view, apart)[0]
    return 1 - value.real**2 - value.imag**2


@inner
def add_ray(view: View, fit: Fit, candidates: Candidates, goal: Goal, price: float, foreseen: float) -> float:
    """Add a ray that is worth its bits at `price`, and give its energy; 0 if there is none.

    It shares a tap if a delay of its own would not be worth its bits at the `foreseen` final price.
    """
    geometry = view.geometry
    bits, on_tap = ray_bits(geometry), goal.noise_on_tap
    while True:
        candidate = _find_ray(view, fit, candidates, goal, _GRID_SHARE * max(price * bits, on_tap))
        if candidate < 0:
            return 0.0
        index, tap = fit.ray_count - 1, fit.tap_count - 1
        for _ in range(2):
            refine_tap(view, fit, tap, 1.0)
        energy = energy_of(fit.rays[index].gain, geometry.branches)
        host, apart = nearest_tap(fit, tap)
        loss = energy * misfit(view, apart) if host >= 0 else math.inf
        forced = fit.tap_count > goal.max_taps
        goal.out_of_rays |= forced
        if forced or loss < max(foreseen * SHARING_BITS, 2 * goal.gain_noise):
            if energy - loss > max(price * bits, on_tap):
                merge_taps(geometry, fit, host, tap)
                refine_tap(view, fit, host, 1.0)
                return energy - loss
        elif energy > max(price * (bits + DELAY_BITS), noise_peak(geometry, goal, apart)):
            return energy
        remove_ray(geometry, fit, index)
        candidates.scores[candidate] = 0


@inner
def choose_step(geometry: Geometry, fit: Fit, goal: Goal, residual: float) -> float:
    parameters = parameter_count(geometry, fit.tap_count, fit.ray_count)
    step = step_for_target(goal, clean_error(goal, residual, parameters), parameters)
    return step_for_budget(geometry, fit, goal, step)


@inline
def _hopeless(fit: Fit, goal: Goal, error: float, energy: float) -> bool:
    """Whether rays that each take this share of the error would run out long before the aim."""
    if not energy or goal.max_bits or fit.ray_count < 8 or error < 1000 * goal.gain_noise:
        return False
    return bool(error / energy * math.log(error / aim_of(goal)) > 3 * (goal.max_rays - fit.ray_count) + 64)


@inner
def _is_diffuse(geometry: Geometry, fit: Fit) -> bool:
    """Whether the rays near the strongest one only serve as a basis, which a remainder does better."""
    strongest, delay, near, count = 0.0, 0.0, 0.0, 0
    for ray in fit.rays[: fit.ray_count]:
        energy = energy_of(ray.gain, geometry.branches)
        if energy > strongest:
            strongest, delay = energy, fit.delays[ray.tap]
    for ray in fit.rays[: fit.ray_count]:
        if abs(fit.delays[ray.tap] - delay) * geometry.span < 0.5:
            near, count = near + energy_of(ray.gain, geometry.branches), count + 1
    is_telling = fit.ray_count >= _TELLING_RAYS and geometry.sites >= _TELLING_SITES
    return bool(is_telling and count > _CROWDED_BEAMS * geometry.sites and strongest < _LEADING_SHARE * near)


@inner
def grow(view: View, fit: Fit, candidates: Candidates, goal: Goal, residual: float) -> float:
    """Add rays, refining all of them now and then, until the next is not worth it. Gives the residual energy."""
    geometry, weak = view.geometry, ray_bits(view.geometry) + DELAY_BITS
    refined_at, energy, lately = fit.ray_count, 1.0, 0.0
    while fit.ray_count < goal.max_rays and goal.rays_left:
        parameters = parameter_count(geometry, fit.tap_count, fit.ray_count)
        error = clean_error(goal, residual, parameters)
        if _hopeless(fit, goal, error, lately):
            goal.rays_left = 0
            break
        price = price_of(goal, step_for_target(goal, error, parameters))
        foreseen = max(price, _FORESEEN_SHARE * aim_of(goal) / (parameters + 40))
        if error > aim_of(goal):
            # More rays must follow, however weak, so the few that it has say nothing of the final price.
            price = price_of(goal, step_for_target(goal, error, max(parameters, MOST_PARAMETERS)))
            foreseen = max(min(foreseen, energy / weak), price)
        if goal.max_bits:
            # The share of the budget that would be spent if the last ray were the weakest.
            spent = estimated_bits(geometry, fit, math.sqrt(energy / (price_of(goal, 1.0) * weak)))
            spent *= goal.price_factor**0.3 / goal.max_bits
            if spent > 1 and fit.ray_count:
                break
            foreseen = max(foreseen, energy / weak * spent**2)
        energy = add_ray(view, fit, candidates, goal, price, foreseen)
        if not energy:
            break
        residual, lately = residual - energy, max(energy, 0.9 * lately)
        goal.rays_left -= 1
        if fit.ray_count > _GROWTH * refined_at + 1:
            if goal.may_give_up and _is_diffuse(geometry, fit):
                goal.gave_up, goal.rays_left = True, 0
                break
            sweep(view, fit, 2, OVER_RELAXATION if fit.ray_count > 4 else 1.0)
            refined_at, residual = fit.ray_count, residual_energy(view, fit)
    goal.out_of_rays |= fit.ray_count >= goal.max_rays or not goal.rays_left
    return residual
