"""The links and channels of floors.py, and its cells."""

import numpy as np
import scipy.fft
from common import median_seconds, noisy, path_set

from tap_core import Link
from tap_core.link.profiles import NR

HALL = path_set("rt_inf")
UNEVEN = np.sort(np.random.default_rng(0).choice(300, 120, replace=False))
LINKS = {
    "24 × 2": Link(24, 360e3, cols=2),
    "51 × 16 × 2": Link(51, 360e3, rx=2, pols=2, rows=2, cols=4),
    "1021 × 35 (primes)": Link(1021, 60e3, rows=5, cols=7),
    "120 uneven × 32": Link(UNEVEN, 312.5e3, rows=4, cols=8),
    "3276 × 256 × 4": Link(3276, 30e3, rx=4, pols=2, rows=8, cols=16),
}


def traced(link, steps=1, ue=5):
    return HALL.cfr(link, ue, np.arange(steps) * 5e-3, imperfect_timing=True)


def white_noise():
    return noisy(np.ones((1, *NR.shape), np.complex64), -200) * np.float32(1e-10)


def dense_channel():
    return scipy.fft.fft(white_noise() * np.exp(-np.arange(NR.subcarriers) / 30)).astype(np.complex64)


def cell(call, floor):
    taken = median_seconds(call)
    return f"{1e3 * taken:.3g} ({taken / median_seconds(floor, 0.03):.1f})"
