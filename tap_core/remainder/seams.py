"""Finding the seams of a channel whose sub-bands are turned against each other."""

import cmath
import math

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from tap_core.arrays import Complex, Floats, Ints
from tap_core.format.distortion import MAX_SEAMS, SEAM_TURNS, Seams
from tap_core.link import Link
from tap_core.remainder.basis import delay_spectrum, powers_of
from tap_core.simd.jit import allocating, kernel

_WATCHED_ENTRIES = 2048
"""Every snapshot is looked at, so only a few of its antennas are."""
_LEAST_KINK = 0.04
"""1 − cos of the smallest turn that is looked for, 16°."""
_STANDS_OUT = 50
"""Times the usual kink. Noise alone reaches about 30 in 4,096 tones."""
_REACH = 8
"""The tones on each side of a seam that its turn is measured from."""
_MEASURED_ANTENNAS = 32


@kernel
def kinks_of(h: Complex, places: Ints, power: float) -> Floats:
    """How far the phase of h [antenna, subcarrier] breaks its slope before each tone; empty if nowhere much.

    With c = Σ_antenna h[n]·conj(h[n − 1]), turned back by the mean slope, the kink is |c| − Re c.
    `power` is the mean of |h|².
    """
    antennas, tones = h.shape
    real, imag = np.zeros(tones, np.float32), np.zeros(tones, np.float32)
    scale = np.float32(1 / math.sqrt(power)) if power else np.float32(0)
    watched = min(antennas, max(_WATCHED_ENTRIES // tones, 2))
    for turn in range(watched):
        parts = h[(2 * turn + 1) * antennas // (2 * watched)].view(np.float32)
        for tone in range(tones - 1):
            x, y = scale * parts[2 * tone], scale * parts[2 * tone + 1]
            next_x, next_y = scale * parts[2 * tone + 2], scale * parts[2 * tone + 3]
            real[tone + 1] += next_x * x + next_y * y
            imag[tone + 1] += next_y * x - next_x * y
    return _kinks(real, imag, places)


@kernel
def kinked(snapshots: Complex, places: Ints, powers: Floats) -> NDArray[np.bool_]:
    """Whether each of `snapshots` [link, antenna, subcarrier] has any kink."""
    return np.array([len(kinks_of(snapshots[link], places, powers[link])) > 0 for link in range(len(snapshots))])


@allocating
def _kinks(real: Floats, imag: Floats, places: Ints) -> Floats:
    tones, total = len(real), complex(_total(real), _total(imag))
    if abs(total) < 1e-9:
        return real[:0]
    along, across = np.float32(total.real / abs(total) ** 2), np.float32(-total.imag / abs(total) ** 2)
    for tone in range(tones):
        real[tone], imag[tone] = real[tone] * along - imag[tone] * across, real[tone] * across + imag[tone] * along
    if places[-1] >= tones:
        usual = max(round(places[-1] / tones), 1)
        for tone in range(1, tones):
            gap = (places[tone] - places[tone - 1]) / usual
            if gap != 1:
                c = complex(real[tone], imag[tone]) * cmath.rect(1 / max(gap, 1), (1 - gap) * cmath.phase(total))
                real[tone], imag[tone] = c.real, c.imag
    for tone in range(tones):
        real[tone] = math.sqrt(real[tone] * real[tone] + imag[tone] * imag[tone]) - real[tone]
    mean = np.float32(_total(real) / tones)
    for tone in range(tones):
        imag[tone] = min(real[tone], mean)
    least, count = np.float32(max(_STANDS_OUT * _total(imag), _LEAST_KINK) / tones), 0
    for tone in range(tones):
        count += real[tone] > least
        real[tone] *= real[tone] > least
    return real if count else real[:0]


@allocating
def _total(values: Floats) -> float:
    total = np.float32(0)
    for place in range(len(values)):
        total += values[place]
    return float(total)


def find_seams(link: Link, h: Complex, kinks: Floats) -> Seams:
    """Those of the kinks where a turn makes h [antenna, subcarrier] as smooth as it is elsewhere.

    Near each, the turn θ minimises xᴴC⁻¹x, where x is the tones with θ undone and C the channel's own covariance.
    """
    h = h[:: -(-len(h) // _MEASURED_ANTENNAS)].astype(complex)
    power = powers_of(h).mean()
    tones = [tone for tone in np.argsort(-kinks, kind="stable")[: 2 * MAX_SEAMS].tolist() if kinks[tone]]
    seams: list[tuple[int, int]] = []
    for tone in tones:
        lags = scipy.fft.fft(powers_of(delay_spectrum(link, h, 1)).mean(axis=0))
        near = np.arange(max(tone - _REACH, 0), min(tone + _REACH, link.subcarriers))
        covariance = lags[link.places[near, None] - link.places[near]] * (power / lags[0].real)
        x, below = h[:, near].T, near < tone
        inverse = np.linalg.inv(covariance + 1e-6 * power * np.eye(len(near)))
        terms = inverse * (x.conj() @ x.T)
        across = -terms[np.ix_(below, ~below)].sum()
        gain = 2 * (abs(across) - across.real)
        left = terms.sum().real - gain
        if gain < 5 + len(h) or left > 2 * x.size:
            continue
        turn, quarter = cmath.phase(across) / (2 * math.pi) * SEAM_TURNS, SEAM_TURNS // 4
        doubt = math.sqrt(left / x.size / (2 * abs(across))) / (2 * math.pi) * SEAM_TURNS
        nearest = quarter * round(turn / quarter)
        turn = (nearest if abs(turn - nearest) < 3 * doubt else round(turn)) % SEAM_TURNS
        if turn and len(seams) < MAX_SEAMS:
            h[:, tone:] *= cmath.rect(1, -2 * math.pi * turn / SEAM_TURNS)
            seams.append((tone, turn))
    return tuple(sorted(seams))
