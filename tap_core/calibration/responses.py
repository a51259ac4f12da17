"""Each port's response over frequency, as a delay and gains at knots, kept as smooth as the evidence asks."""

import numpy as np
import scipy.fft
import scipy.ndimage

from tap_core.arrays import Complex, Floats
from tap_core.link import Link
from tap_core.link.calibration import MAX_GAINS

_KNOTS = 64
"""Over 100 MHz, they follow echoes of up to about 100 ns."""
_NEIGHBOURING_COSINES = 5


def place_knots(link: Link) -> Floats:
    """On tones, so that none lies in a gap."""
    count = min(_KNOTS, MAX_GAINS // link.ports, link.subcarriers)
    return np.asarray(link.frequencies_hz[np.linspace(0, link.subcarriers - 1, count).round().astype(int)])


def knot_fitter(link: Link, knots_hz: Floats) -> Complex:
    """[subcarrier, knot]: from values on the tones, to those at the knots whose straight lines fit them best."""
    hats = [np.interp(link.frequencies_hz, knots_hz, knot) for knot in np.eye(len(knots_hz))]
    return np.linalg.pinv(hats).astype(np.complex64)


def without_slope(knots_hz: Floats, gains: Complex) -> tuple[Complex, Floats]:
    """`gains` [port, knot] less the delays [port] that their phases show, and those delays."""
    spread = knots_hz - knots_hz.mean()
    delays_s = np.unwrap(np.angle(gains)) @ spread / (-2 * np.pi * spread @ spread)
    from_middle = knots_hz - (knots_hz[0] + knots_hz[-1]) / 2
    return gains * np.exp(2j * np.pi * np.outer(delays_s, from_middle)), delays_s


def smoothed(gains: Complex, noise: Complex) -> Complex:
    """Wiener-filter the ripple of `gains` [port, knot] cosine by cosine, given a sample of its relative `noise`.

    What all ports share, such as a filter's droop, is weighed apart from each port's own.
    """
    levels = gains.mean(axis=1, keepdims=True)
    alive = np.abs(levels) ** 2 / np.sum(np.abs(levels) ** 2)
    ripple, noise = (scipy.fft.dct(each, norm="ortho") for each in (gains / np.where(levels, levels, 1), noise))
    shared, shared_noise = (np.sum(alive * each, axis=0) for each in (ripple, noise))
    own_power, own_noise = (np.sum(alive * np.abs(each) ** 2, 0) for each in (ripple - shared, noise - shared_noise))
    shared_noise = scipy.ndimage.uniform_filter1d(np.abs(shared_noise) ** 2, _NEIGHBOURING_COSINES)
    shared_noise[0] = 0
    kept = (ripple - shared) * _wiener(own_power, own_noise) + shared * _wiener(np.abs(shared) ** 2, shared_noise)
    return np.asarray(levels * scipy.fft.idct(kept, norm="ortho"))


def _wiener(power: Floats, noise: Floats) -> Floats:
    return np.asarray(np.maximum(1 - noise / (power + 1e-30), 0))
