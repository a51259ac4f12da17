"""Finding the jumps that best take the BS's channel to the new one."""

import cmath
import math
from typing import NamedTuple

import numpy as np

from tap_core.arrays import Complex, Floats, Ints
from tap_core.format.jumps import (
    FREE,
    LINK,
    MAX_PRECISION,
    PAIRS,
    PORTS,
    QUARTERS,
    SLIGHT,
    STILL,
    STREAMS,
    Jumps,
    circle_points,
    gains_of,
    member_of,
    members,
    shift_points,
)
from tap_core.link import Link
from tap_core.remainder.basis import delay_spectrum, powers_of
from tap_core.simd.jit import allocating, inline, inner, kernel

_SEARCHED_ANTENNAS = 8
_NEWTON_STEPS = 3
_PRECISIONS = 9
"""How many are tried, from the finest that could pay."""
_SETS = tuple(sum(1 << group for group in groups) for groups in ((), (STREAMS,), (PORTS,), (STREAMS, PORTS), (PAIRS,)))
"""The groups that may jump together, beside the link."""


class Match(NamedTuple):
    """How the old channel lines up with the new one, whose energy is 1."""

    shift: float
    """The delay that it lacks, in periods."""
    moments: Complex
    """[3, stream, port]: Σ new·conj(old), once shifted, and its first two derivatives by the shift."""
    energies: Floats
    """The old channel's, [stream, port]."""

    @property
    def captured(self) -> float:
        """The energy that a jump for each stream would explain."""
        return float((powers_of(self.moments[0].sum(axis=1)) / (self.energies.sum(axis=1) + 1e-30)).sum())


class Costs(NamedTuple):
    """A choice costs its bits; and if its error is over `aim`, `overhead` more, and one for each `price` over."""

    aim: float
    price: float
    overhead: float
    max_bits: float


def match(link: Link, new: Complex, old: Complex) -> Match:
    """Both are [stream, port, subcarrier], and `new` has a mean power of 1."""
    products = (new * old.conj()).reshape(-1, link.subcarriers)
    energies = powers_of(old).sum(axis=2, dtype=float) / new.size
    strongest = np.argsort(-energies.ravel(), kind="stable")[:_SEARCHED_ANTENNAS]
    profile = powers_of(delay_spectrum(link, products[strongest], 1)).sum(axis=0)
    shift, moments = _refined(products, link.positions, profile.argmax() / len(profile), 0.25 / link.span)
    return Match((shift + 0.5) % 1 - 0.5, moments.reshape(3, *energies.shape) / new.size, energies)


@kernel
def _refined(products: Complex, positions: Ints, shift: float, longest: float) -> tuple[float, Complex]:
    """Newton's steps to the peak of Σ_antenna |Σ_tone products·exp(j2π·position·shift)|²."""
    moments, turns = np.empty((3, len(products)), np.complex128), np.empty(len(positions), np.complex128)
    for step in range(_NEWTON_STEPS + 1):
        for tone in range(len(positions)):
            turns[tone] = cmath.rect(1.0, 2 * math.pi * positions[tone] * shift)
        slope = bend = 0.0
        for antenna in range(len(products)):
            value = first = second = 0j
            for tone in range(len(positions)):
                term, rate = products[antenna, tone] * turns[tone], 2 * math.pi * positions[tone]
                value, first, second = value + term, first + term * rate, second + term * rate**2
            moments[0, antenna], moments[1, antenna], moments[2, antenna] = value, 1j * first, -second
            slope += (1j * first * value.conjugate()).real
            bend += (second * value.conjugate()).real - first.real**2 - first.imag**2
        if step == _NEWTON_STEPS or bend <= 0 or abs(slope) < 1e-4 * longest * bend:
            break
        shift += min(max(slope / bend, -longest), longest)
    return shift, moments


def choose_jumps(link: Link, found: Match, costs: Costs, last: Jumps, of_ports: bool) -> tuple[Jumps, float]:
    """The cheapest jumps, with or without those `of_ports` and pairs, and about the error that they leave."""
    # The link's phase is fine enough where one more bit would remove less error than its price.
    finest = min(max(round(math.log2(0.3 / costs.price)) + 1, 4), MAX_PRECISION)
    sets = np.array(_SETS if of_ports else _SETS[:2])
    limits = float(costs.aim), float(costs.price), float(costs.overhead), float(costs.max_bits)
    precision, shift, modes, values, error = _cheapest(*found, link.span, sets, finest, last.precision, limits)
    return Jumps(precision, shift, modes, values), error


@kernel
def _cheapest(
    shift: float,
    moments: Complex,
    energies: Floats,
    span: int,
    sets: Ints,
    finest: int,
    last_precision: int,
    costs: tuple[float, float, float, float],
) -> tuple[int, int, Ints, Ints, float]:
    aim, price, overhead, max_bits = costs
    streams, ports = energies.shape
    size = 1 + streams + ports + streams * ports
    best, least = (last_precision, 0, np.zeros(PAIRS + 1, np.int64), np.zeros((size, 2), np.int64), np.inf), np.inf
    for precision in range(finest, max(finest - _PRECISIONS, 1), -1):
        points = shift_points(precision, span)
        count = round(shift * points)
        miss = count / points - shift
        products = moments[0] + miss * moments[1] + miss * miss / 2 * moments[2]
        for groups in sets:
            if _has_empty_group(groups, streams, ports):
                continue
            jumps, weights = _unrounded(products, energies, groups)
            modes, values = np.zeros(PAIRS + 1, np.int64), np.zeros((size, 2), np.int64)
            bits = _small_bits(count) + _small_bits(precision - last_precision)
            for group in range(PAIRS + 1):
                first, number = members(group, streams, ports)
                if group == LINK or groups >> group & 1:
                    own = slice(first, first + number)
                    modes[group], spent = _round_group(jumps[own], weights[own], group, precision, values[own])
                    bits += spent
            gains, error = gains_of(values, precision, streams, ports), 1.0
            for stream, port in np.ndindex(streams, ports):
                gain = gains[stream, port]
                error += abs(gain) ** 2 * energies[stream, port] - 2 * (gain.conjugate() * products[stream, port]).real
            cost = bits + (overhead + (error - aim) / price if error > aim else 0.5 * error / max(aim, 1e-30))
            if bits <= max_bits and cost < least:
                best, least = (precision, count, modes, values, error), cost
    return best


@inline
def _has_empty_group(groups: int, streams: int, ports: int) -> bool:
    return bool((groups >> STREAMS & 1 and streams == 1) or (groups >> PORTS & 1 and ports == 1)) or bool(
        groups >> PAIRS & 1 and min(streams, ports) == 1
    )


@allocating
def _unrounded(products: Complex, energies: Floats, groups: int) -> tuple[Complex, Floats]:
    """Each member's jump, by alternating least squares, and the energy that it moves."""
    streams, ports = energies.shape
    size = 1 + streams + ports + streams * ports
    jumps, weights, sums = np.ones(size, np.complex128), np.zeros(size), np.empty(size, np.complex128)
    gains = np.ones((streams, ports), np.complex128)
    rounds = 3 if groups >> STREAMS & groups >> PORTS & 1 else 1
    for turn in range(rounds * (PAIRS + 1)):
        group = PAIRS - turn % (PAIRS + 1)
        if group != LINK and not groups >> group & 1:
            continue
        first, count = members(group, streams, ports)
        sums[first : first + count], weights[first : first + count] = 0, 1e-30
        for stream, port in np.ndindex(streams, ports):
            member, gain = first + member_of(group, stream, port, ports), gains[stream, port]
            sums[member] += gain.conjugate() * products[stream, port]
            weights[member] += (gain.real**2 + gain.imag**2) * energies[stream, port]
        for member in range(first, first + count):
            sums[member] = sums[member] * (1 / weights[member]) if abs(sums[member]) > 1e-12 else 1
            jumps[member] *= sums[member]
        for stream, port in np.ndindex(streams, ports):
            gains[stream, port] *= sums[first + member_of(group, stream, port, ports)]
    for group in range(STREAMS, PAIRS + 1):
        if groups >> group & 1:
            first, count = members(group, streams, ports)
            common = _common(jumps[first : first + count], weights[first : first + count])
            jumps[first : first + count] *= 1 / common
            jumps[0] *= common
    return jumps, weights


@allocating
def _common(jumps: Complex, weights: Floats) -> complex:
    """The part that the link takes over: the middle gain, and the mean phase or, where phases scatter, the first."""
    total, size = 0j, 0.0
    for member in range(len(jumps)):
        total, size = total + weights[member] * jumps[member], size + weights[member] * abs(jumps[member])
    along = total if abs(total) > 0.97 * size else jumps[0]
    return complex(np.sort(np.abs(jumps))[(len(jumps) - 1) // 2] * along / abs(along))


@inner
def _round_group(jumps: Complex, weights: Floats, group: int, precision: int, values: Ints) -> tuple[int, float]:
    """Fills in `values`, and gives the group's mode and about its bits."""
    points = circle_points(precision, len(jumps))
    quarter, unit = points // 4, 2 * math.pi / points
    gain_bits = slight_bits = quarter_bits = 0.0
    moved, mean_weight = False, weights.sum() / len(weights)
    for member in range(len(jumps)):
        # A weak member's jump is mostly error, and matters little.
        dead_zone = 0.55 * math.sqrt(max(mean_weight / weights[member], 1))
        gain = _rounded(min(max(math.log(abs(jumps[member])) / unit, -2 * points), 2 * points), dead_zone)
        phase = cmath.phase(jumps[member]) / unit
        nearest = quarter * round(phase / quarter)
        rest = _rounded(phase - nearest, dead_zone)
        values[member, 0], values[member, 1] = gain, nearest + rest
        gain_bits, slight_bits = gain_bits + _small_bits(gain), slight_bits + _small_bits(nearest + rest)
        quarter_bits += 2 + _small_bits(rest)
        moved |= gain != 0 or nearest + rest != 0
    if not moved:
        return STILL, 0.0
    bits, mode = slight_bits, SLIGHT
    if group == LINK or values[0, 1] == 0:
        free_bits = (len(jumps) - (group != LINK)) * math.log2(points)
        quarter_bits -= (group != LINK) * (2 + _small_bits(0))
        if min(free_bits, quarter_bits + 1) < bits + 2 * (group == LINK and values[0, 1] != 0):
            bits, mode = (
                (free_bits, FREE) if free_bits < quarter_bits + 1 or group == LINK else (quarter_bits, QUARTERS)
            )
    return mode, 2 + gain_bits + bits


@inline
def _rounded(value: float, dead_zone: float) -> int:
    return round(value) if abs(value) > dead_zone else 0


@inline
def _small_bits(value: int) -> float:
    return 3 + 1.6 * math.log2(abs(value)) if value else 0.5
