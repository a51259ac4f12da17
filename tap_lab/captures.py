"""Channels as real radios measure them: paths behind filters, cables and chains, with noise and few bits."""

from collections.abc import Sequence

import numpy as np

from tap_core import Link
from tap_core.arrays import Complex, Floats
from tap_core.paths import PathSet

_VHT80 = [tone for tone in range(-122, 123) if abs(tone) not in (0, 1, 11, 39, 75, 103)]
_HT20 = [tone for tone in range(-28, 29) if tone]
_HT40 = [tone for tone in range(-58, 59) if abs(tone) > 1]
LINKS = (
    Link(_HT20, 312.5e3, rx=2, cols=3),
    Link(_HT40, 312.5e3, rx=3, cols=3),
    Link(_HT40[::4], 312.5e3, rx=3, cols=1),
    Link(_VHT80, 312.5e3, rx=2, cols=2),
    Link(_VHT80, 312.5e3, rx=1, cols=1),
    Link(_VHT80, 312.5e3, rx=4, cols=4),
    Link(484, 78.125e3, rx=2, cols=1),
    Link(52, 360e3, rx=2, pols=2, rows=2, cols=4),
    Link(100, 180e3, rows=4, cols=8),
    Link(200, 240e3, cols=24),
    Link(273, 360e3, rx=2, pols=2, rows=2, cols=8),
)


def gaussian(rng: np.random.Generator, *shape: int) -> Complex:
    return np.asarray((rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2))


def capture(link: Link, sets: Sequence[PathSet], rng: np.random.Generator, packets: int = 1) -> Complex:
    """complex64 [packet, rx, port, subcarrier] from one UE and one radio, both drawn at random."""
    paths, speed_kmh = sets[int(rng.integers(len(sets)))], rng.choice([0, 0, 0.3, 1])
    times_s = np.arange(packets) * 5e-3
    h = paths.cfr(link, int(rng.integers(len(paths))), times_s, speed_kmh, imperfect_timing=True).astype(complex)
    h = h / np.sqrt(np.mean(np.abs(h) ** 2))
    h = h + 10 ** rng.uniform(-1.2, 0.2) * _diffuse(link, rng, times_s * speed_kmh)
    h = h * _chains(link, rng) * _jumps(link, rng, packets)
    h = h + 10 ** (-rng.uniform(27, 40) / 20) * np.sqrt(np.mean(np.abs(h) ** 2)) * gaussian(rng, *h.shape)
    return np.asarray(np.round(h * (100 / np.abs(h).max())), np.complex64)


def _delayed(link: Link, delays_s: Floats) -> Complex:
    return np.asarray(np.exp(-2j * np.pi * delays_s[..., None] * link.frequencies_hz))


def _diffuse(link: Link, rng: np.random.Generator, travelled: Floats) -> Complex:
    """Clusters of many weak paths, of unit power in all."""
    clusters, each = rng.integers(1, 6), 40
    decay_s, spread = 10 ** rng.uniform(-8.2, -7), 10 ** rng.uniform(-1.3, 0)
    starts_s = rng.exponential(2 * decay_s, (clusters, 1)) + rng.uniform(-50e-9, 200e-9)
    delays_s = (starts_s + rng.exponential(decay_s, (clusters, each))).ravel()
    u, v = (rng.uniform(-1, 1, (2, clusters, 1)) + rng.laplace(0, spread, (2, clusters, each))).reshape(2, -1)
    sites = np.exp(1j * np.pi * (np.arange(link.rows)[:, None, None] * v + np.arange(link.cols)[:, None] * u))
    gains = gaussian(rng, link.rx, link.pols, 1, 1, len(u)) * np.repeat(rng.lognormal(0, 0.7, clusters), each)
    motion = np.exp(2j * np.pi * np.outer(travelled, rng.uniform(-3, 3, len(u))))[:, None, None]
    h = (motion * (gains * sites).reshape(link.rx, link.ports, -1)) @ _delayed(link, delays_s)
    return np.asarray(h / np.sqrt(np.mean(np.abs(h) ** 2)))


def _chains(link: Link, rng: np.random.Generator) -> Complex:
    """[rx, port, subcarrier]: a filter that all share, and each chain's gain, cable and ripple."""
    band = np.linspace(-1, 1, link.span)[link.places]
    response = np.exp(rng.uniform(0, 0.4) * (gaussian(rng, 4) @ band ** np.arange(1, 5)[:, None]))
    spread_db, cable_s = rng.choice([0.5, 3]), rng.choice([0, 0, 1e-9, 5e-9])
    for shape in ((link.rx, 1), (1, link.ports)):
        gains = 10 ** (rng.normal(0, spread_db, shape) / 20) * np.exp(2j * np.pi * rng.random(shape) * (spread_db > 1))
        ripple = 1 + 0.01 * spread_db * gaussian(rng, *shape, 1) * _delayed(link, rng.uniform(0, 60e-9, shape))
        response = response * gains[..., None] * ripple * _delayed(link, rng.normal(0, cable_s, shape))
    if link.ports <= 8 and rng.random() < 0.2:
        response = response * _delayed(link, -50e-9 * rng.permutation(8)[: link.ports])  # cyclic shifts
    if rng.random() < 0.15:
        turn = rng.choice([0.25, 0.5, rng.random()])
        response = response * np.exp(2j * np.pi * turn * (band > rng.choice([-0.5, 0])))
    return np.asarray(response)


def _jumps(link: Link, rng: np.random.Generator, packets: int) -> Complex:
    """[packet, rx, 1, subcarrier]: timing, phase and gain control, and each UE chain's own oscillator."""
    coherent, shape = rng.random() < 0.2, (packets, link.rx, 1)
    timing_s = rng.normal(0, 0 if coherent else 10 ** rng.uniform(-8.7, -7.5), (packets, 1, 1))
    own = [np.zeros(shape), np.zeros(shape), rng.integers(4, size=shape) / 4, rng.random(shape)][rng.integers(4)]
    turns = 0 if coherent else own + rng.random((packets, 1, 1))
    gains_db = rng.normal(0, 0.2, (packets, 1, 1)) + rng.normal(0, 3, shape) * (rng.random(shape) < 0.05)
    return np.asarray((10 ** (gains_db / 20) * np.exp(2j * np.pi * turns))[..., None] * _delayed(link, timing_s))
