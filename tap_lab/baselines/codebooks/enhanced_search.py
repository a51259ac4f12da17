"""How the UE chooses a layer of enhanced Type II. The standard leaves that open."""

import itertools

import numpy as np

from tap_core.arrays import Complex, Floats, Ints
from tap_lab.baselines.codebooks.codebook import TINY
from tap_lab.baselines.codebooks.combination import nearest, phase_index, received_power, unit
from tap_lab.baselines.codebooks.enhanced_pmi import AMPLITUDES, PHASES, REFERENCE_AMPLITUDES, EnhancedLayer, Sizes

DELAY_OFFSETS = 4
ROUNDS = 6


def fit_layer(sizes: Sizes, rank: int, covariances: Complex, earlier: list[EnhancedLayer]) -> EnhancedLayer:
    """Each subband's gain and phase are free, and the right ones make the layer far sparser in delay.

    So start from eigenvectors in phase on the strongest beam, at several fractions of a delay step and of a Doppler
    step, and alternate between quantising and a power iteration, which keeps the quantised layer's phases.
    """
    starts = range(1 - 2 * sizes.delays, 1) if sizes.windowed else range(1)
    if earlier:
        starts = range(earlier[0].window_start, earlier[0].window_start + 1)
    unspent = 2 * sizes.coefficients - sum(int(layer.bitmap.sum()) for layer in earlier)
    count = min(sizes.coefficients, -(-unspent // (rank - len(earlier))))
    modes = np.linalg.eigh(covariances)[1][..., -1]
    modes = modes * np.exp(-1j * np.angle(modes[:, [np.sum(np.abs(modes) ** 2, axis=0).argmax()]]))
    intervals, subbands = np.divmod(np.arange(len(modes)), sizes.subbands)
    tried = []
    for shift, delay in itertools.product(range(sizes.shifts), range(DELAY_OFFSETS)):
        cycles = shift / sizes.shifts * intervals / sizes.intervals + delay / DELAY_OFFSETS * subbands / sizes.subbands
        target = modes * np.exp(2j * np.pi * cycles)[:, None]
        for turn in range(ROUNDS):
            tried.append(_quantise(sizes, target, starts, count))
            weights = tried[-1].weights
            if turn and np.array_equal(weights, tried[-2].weights):
                break
            better = unit(np.matvec(covariances, weights))
            target = better * np.vecdot(better, weights)[:, None]
    return tried[int(received_power(covariances, np.array([layer.weights for layer in tried])).sum(axis=1).argmax())]


def _quantise(sizes: Sizes, target: Complex, window_starts: range, count: int) -> EnhancedLayer:
    """The layer of at most `count` coefficients nearest to `target`, up to a common delay, shift and factor."""
    spectrum = np.fft.fft2(target.reshape(sizes.intervals, sizes.subbands, -1), axes=(0, 1))
    shift, delay, strongest = map(int, np.unravel_index(np.abs(spectrum).argmax(), spectrum.shape))
    spectrum = np.roll(spectrum, (-shift, -delay), axis=(0, 1)) / (spectrum[shift, delay, strongest] + TINY)
    spectrum[0, 0, strongest] = 1
    energy = np.sum(np.abs(spectrum) ** 2, axis=2)
    n4 = np.append(0, 1 + np.argsort(-energy[1:].sum(axis=1)))[: sizes.shifts]
    start, n3 = _choose_delays(sizes, energy[n4].sum(axis=0), window_starts)
    kept = spectrum[n4[:, None], n3]
    size = np.abs(kept)
    other = np.arange(2 * sizes.beams) // sizes.beams != strongest // sizes.beams
    k1 = 1 + int(nearest(REFERENCE_AMPLITUDES[1:], size[..., other].max()))
    relative = size / np.where(other, REFERENCE_AMPLITUDES[k1], 1)
    worth = np.where(relative > AMPLITUDES[0] / 2, size, 0)
    worth[0, 0, strongest] = np.inf
    bitmap = np.zeros(size.shape, int)
    bitmap.flat[np.argsort(-worth, axis=None)[: min(count, np.count_nonzero(worth))]] = 1
    k2, c = nearest(AMPLITUDES, relative), phase_index(kept, PHASES)
    return EnhancedLayer(sizes, start, n3, n4, strongest, k1, bitmap, k2, c)


def _choose_delays(sizes: Sizes, energy: Floats, window_starts: range) -> tuple[int, Ints]:
    """The window, and the M delays in it (0 among them) that hold most of `energy` [N3]."""
    span = 2 * sizes.delays if sizes.windowed else sizes.subbands
    windows = (np.array(window_starts)[:, None] + np.arange(span)) % sizes.subbands
    order = np.argsort(np.where(windows == 0, -np.inf, -energy[windows]))[:, : sizes.delays]
    choices = np.take_along_axis(windows, order, axis=1)
    best = int(energy[choices].sum(axis=1).argmax())
    return window_starts[best], np.sort(choices[best])
