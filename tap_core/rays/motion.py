"""Rays that move. A fit to several times treats each as further branches, whose gains a ray's Doppler ties together:

gain[time · gains + branch] = at_rest[branch] · exp(j2π·doppler·(time − the middle time)) / √times
"""

import cmath
import math

from tap_core.arrays import Complex
from tap_core.delays.view import Geometry
from tap_core.simd.jit import inline, inner

_NEWTON_STEPS = 3


@inline
def _phasors(geometry: Geometry, doppler: float) -> tuple[complex, complex]:
    """The factor at the first time, and that from each time to the next."""
    first = cmath.rect(geometry.times**-0.5, -math.pi * doppler * (geometry.times - 1))
    return first, cmath.rect(1.0, 2 * math.pi * doppler)


@inner
def bring_to_rest(geometry: Geometry, gain: Complex, doppler: float, at_rest: Complex) -> None:
    """The gains at rest that best give `gain`. The two may be one array."""
    first, turn = _phasors(geometry, doppler)
    for branch in range(geometry.gains):
        phasor, total = first, 0j
        for time in range(geometry.times):
            total += gain[time * geometry.gains + branch] * phasor.conjugate()
            phasor *= turn
        at_rest[branch] = total


@inner
def set_in_motion(geometry: Geometry, doppler: float, gain: Complex) -> None:
    """`gain` starts with the gains at rest, and gets those of all times."""
    first, turn = _phasors(geometry, doppler)
    for branch in range(geometry.gains):
        moving = gain[branch] * first
        for time in range(geometry.times):
            gain[time * geometry.gains + branch] = moving
            moving *= turn


@inner
def _energy_and_step(geometry: Geometry, gain: Complex, doppler: float) -> tuple[float, float]:
    """The energy that a ray of this Doppler takes of `gain`, and Newton's step towards more."""
    (first, turn), times = _phasors(geometry, doppler), geometry.times
    energy, slope = 1e-30, 0.0
    for branch in range(geometry.gains):
        phasor, total, moment = first, 0j, 0j
        for time in range(times):
            term = gain[time * geometry.gains + branch] * phasor.conjugate()
            total, moment, phasor = total + term, moment + term * (time - (times - 1) / 2), phasor * turn
        energy, slope = energy + total.real**2 + total.imag**2, slope + (moment * total.conjugate()).imag
    step = slope * 6 / (math.pi * (times * times - 1) * energy)
    return energy, min(max(step, -0.25 / times), 0.25 / times)


@inner
def tie_to_doppler(geometry: Geometry, gain: Complex) -> float:
    """Replace `gain` by the nearest that one Doppler gives, and give that, from −½ to ½ turns an interval."""
    most = doppler = 0.0
    for half_bin in range(2 * geometry.times):
        energy, step = _energy_and_step(geometry, gain, half_bin / (2 * geometry.times))
        if energy > most:
            most, doppler = energy, half_bin / (2 * geometry.times) + step
    for _ in range(_NEWTON_STEPS):
        doppler += _energy_and_step(geometry, gain, doppler)[1]
    doppler -= round(doppler)
    bring_to_rest(geometry, gain, doppler, gain)
    set_in_motion(geometry, doppler, gain)
    return doppler
