"""How the UE chooses a layer of enhanced Type II. The standard leaves that open."""

from typing import Any

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from tap_core.arrays import Complex, Floats, Ints
from tap_lab.baselines.codebooks.codebook import TINY
from tap_lab.baselines.codebooks.combination import nearest, phase_index, unit
from tap_lab.baselines.codebooks.enhanced_pmi import (
    AMPLITUDES,
    PHASES,
    REFERENCE_AMPLITUDES,
    EnhancedLayer,
    Sizes,
    layer_weights,
    on_other_pol,
    reference_amplitudes,
)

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
    shifts, delays = np.indices((sizes.shifts, DELAY_OFFSETS)).reshape(2, -1, 1)
    cycles = shifts / sizes.shifts * intervals / sizes.intervals + delays / DELAY_OFFSETS * subbands / sizes.subbands
    targets, tried, powers = modes * np.exp(2j * np.pi * cycles)[..., None], [], []
    for _ in range(ROUNDS):
        tried.append(_quantise(sizes, targets, starts, count))
        weights = layer_weights(sizes, *tried[-1][1:])
        heard = np.matvec(covariances, unit(weights))
        powers.append(np.vecdot(unit(weights), heard).real.sum(axis=1))
        better = unit(heard)
        targets = better * np.vecdot(better, weights)[..., None]
    turn, best = np.unravel_index(np.argmax(powers), np.shape(powers))
    return EnhancedLayer(sizes, *(field[best] for field in tried[turn]))


def _quantise(sizes: Sizes, targets: Complex, window_starts: range, count: int) -> tuple[Any, ...]:
    """The layers of at most `count` coefficients nearest to `targets`, each up to a common delay, shift and factor.

    Gives the fields of `EnhancedLayer` after its sizes, with a first axis for the targets.
    """
    spectra = scipy.fft.fft2(targets.reshape(len(targets), sizes.intervals, sizes.subbands, -1), axes=(1, 2))
    each = np.arange(len(targets))
    shift, delay, strongest = np.unravel_index(np.abs(spectra).reshape(len(each), -1).argmax(axis=1), spectra.shape[1:])
    spectra /= spectra[each, shift, delay, strongest].reshape(-1, 1, 1, 1) + TINY
    spectra[each, shift, delay, strongest] = 1

    def from_strongest(values: NDArray[Any], n4: Ints, n3: Ints) -> NDArray[Any]:
        shifts, delays = (n4 + shift[:, None]) % sizes.intervals, (n3 + delay[:, None]) % sizes.subbands
        return np.asarray(values[each[:, None, None], shifts[:, :, None], delays[:, None]])

    energy = from_strongest(np.vecdot(spectra, spectra).real, np.arange(sizes.intervals), np.arange(sizes.subbands))
    by_shift = energy.sum(axis=2)
    by_shift[:, 0] = np.inf
    n4 = np.argsort(-by_shift)[:, : sizes.shifts]
    start, n3 = _choose_delays(sizes, energy[each[:, None], n4].sum(axis=1), window_starts)
    kept = from_strongest(spectra, n4, n3)
    size, other = np.abs(kept), on_other_pol(sizes, strongest)
    k1 = 1 + nearest(REFERENCE_AMPLITUDES[1:], np.max(size * other, axis=(1, 2, 3)))
    relative = size / reference_amplitudes(other, k1)
    worth = np.where(relative > AMPLITUDES[0] / 2, size, 0)
    worth[each, 0, 0, strongest] = np.inf
    places = np.argsort(-worth.reshape(len(each), -1)).argsort().reshape(size.shape)
    bitmap = ((places < count) & (worth > 0)).astype(int)
    return start, n3, n4, strongest, k1, bitmap, nearest(AMPLITUDES, relative), phase_index(kept, PHASES)


def _choose_delays(sizes: Sizes, energy: Floats, window_starts: range) -> tuple[Ints, Ints]:
    """For each row of `energy` [target, N3]: the window, and the M delays in it (0 among them) that hold most."""
    span, starts = 2 * sizes.delays if sizes.windowed else sizes.subbands, np.array(window_starts)
    windows = (starts[:, None] + np.arange(span)) % sizes.subbands
    order = np.argsort(np.where(windows == 0, -np.inf, -energy[:, windows]))[..., : sizes.delays]
    each, choices = np.arange(len(energy)), windows[np.arange(len(starts))[:, None], order]
    best = energy[each[:, None, None], choices].sum(axis=2).argmax(axis=1)
    return starts[best], np.sort(choices[each, best])
