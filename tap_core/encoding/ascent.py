"""The rows one step up the merit's gradient.

Both of its shares are Σ_layer xₗ·Mₗ·xₗᴴ over the rows' eigenbeams x, so one perturbation formula serves both.
"""

import math

import numpy as np

from tap_core.arrays import Complex, Floats
from tap_core.encoding import tiles
from tap_core.encoding.combining import evening
from tap_core.encoding.merit import SGCS_SHARE, Eigenrows, Judge, Verdict
from tap_core.encoding.tiles import LANES
from tap_core.simd.jit import inner, kernel
from tap_core.simd.lanes import WIDTH, load_reals, store

# Chosen on TR 38.901 drops, at 32 to 256 bits.
_LONGEST_STEP, _STEP_A_LOSS = 1.2, 6.0
"""For a weak layer, the most Newton steps are the first, plus the second times the merit that is lacking."""
_RESTORING = 0.3
"""The share of the way that each step takes the rows' lengths back to the channel's, where rays are fewest."""
_LEAST_SHARE = 0.05
"""The usual strength is a geometric mean, in which no gain counts for less than this share of the plain one."""


def better_rows(judge: Judge, verdict: Verdict, stride: float) -> Complex:
    """`stride` is in Newton steps, for a layer of the usual strength. The verdict's rows must be one for each layer."""
    # A report follows a long step only as far as its few rays can. A fine one follows all of it, and overshoots.
    steps = stride, 1 / max(verdict.merit, 0.3), _LONGEST_STEP + _STEP_A_LOSS * (1 - verdict.merit)
    channel = judge.beams.tiles, judge.beams.tile_gains, judge.ideal
    return _ascended(verdict.rows, *channel, verdict.by_tone, verdict.by_subband, *steps)


@kernel
def _ascended(
    rows: Complex,
    h: Floats,
    h_gains: Floats,
    ideal: Floats,
    by_tone: Eigenrows,
    by_subband: Eigenrows,
    stride: float,
    weight: float,
    longest: float,
) -> Complex:
    """rows·(1 + xᴴe + eᴴx), summed over the beams x of subcarriers and of subbands, with their changes e."""
    (beams, gains, received), (band_beams, band_gains, cosines) = by_tone, by_subband
    (layers, ports, tones), width, better = rows.shape, len(h) // len(ideal), np.empty(rows.shape, np.complex64)
    usual, mean_most, to_natural = _levels(gains, h_gains, width, tones)
    room, reals = np.empty((4, layers, ports, LANES), np.float32), np.empty((3, layers, WIDTH), np.float32)
    tile, moved, change, band_change = room[0], room[1], room[2], room[3]
    strengths, stretches, factors = reals[0], reals[1], reals[2]
    mixing, pulls = np.empty((layers, layers, LANES), np.float32), np.empty((layers, h.shape[1], LANES), np.float32)
    for block in range(len(ideal)):
        tiles.clear(band_change)
        for layer in range(layers):
            tiles.add_product(cosines[block, layer:], ideal[block, layer : layer + 1], band_change[layer : layer + 1])
            store(strengths, layer, load_reals(band_gains, (block, layer)) * (1 / (width * usual * stride)))
        _change(band_beams[block], strengths, SGCS_SHARE * weight, longest, mixing, factors, band_change)
        tiles.add_product(mixing, band_beams[block], band_change)
        for index in range(block * width, (block + 1) * width):
            for lane in range(WIDTH):
                most = _gathered(h_gains, index, layers, lane)
                for layer in range(layers):
                    gain, natural = gains[index, layer, lane], h_gains[index, layer, lane] * to_natural * evening(most)
                    factors[layer, lane] = layers / most
                    strengths[layer, lane] = gain * mean_most / (usual * stride * most)
                    stretches[layer, lane] = _RESTORING * (min(math.sqrt(natural / (gain + 1e-3 * usual)), 2) - 1)
            tiles.scale(received[index], factors, pulls)
            tiles.clear(change)
            tiles.add_product(pulls, h[index], change)
            _change(beams[index], strengths, (1 - SGCS_SHARE) * weight, longest, mixing, factors, change)
            for layer in range(layers):
                store(mixing, (layer, layer), load_reals(mixing, (layer, layer)) + load_reals(stretches, layer) * 0.5)
            tiles.add_product(mixing, beams[index], change)
            tiles.gather(rows, width, index, tile)
            tiles.copy(tile, moved)
            _turn(tile, beams[index], change, mixing, moved)
            _turn(tile, band_beams[block], band_change, mixing, moved)
            tiles.scatter(moved, width, index, better)
    return better


@inner
def _gathered(h_gains: Floats, index: int, layers: int, lane: int) -> float:
    """By perfect beams, on one subcarrier."""
    most = 1e-12
    for layer in range(layers):
        most += h_gains[index, layer, lane]
    return most


@inner
def _levels(gains: Floats, h_gains: Floats, width: int, tones: int) -> tuple[float, float, float]:
    """A layer's usual gain in the rows, the mean that perfect beams gather, and the rows' power over its evened sum."""
    layers, own, most, evened, logs = gains.shape[1], 1e-30, 0.0, 0.0, 0.0
    for index in range(len(gains)):
        for lane in range(WIDTH):
            here = _gathered(h_gains, index, layers, lane)
            most, evened = most + here, evened + here * evening(here)
            for layer in range(layers):
                own += gains[index, layer, lane]
    mean = own / (layers * tones)
    for index in range(len(gains)):
        for layer in range(layers):
            product = 1.0
            for lane in range(tiles.tones_of(index, width, tones)[1]):
                product *= max(gains[index, layer, lane] / mean, _LEAST_SHARE)
            logs += math.log(product)
    return mean * math.exp(logs / (layers * tones)), most / tones, own / evened


@inner
def _change(
    x: Floats, gains: Floats, weight: float, longest: float, mixing: Floats, outward: Floats, pulls: Floats
) -> None:
    """eₗ = weight·(P⊥·tₗ/μₗ + Σₘ ⟨tₗ, xₘ⟩·xₘ/(μₗ − μₘ)), which it leaves as pulls + mixing·x.

    x are the rows' eigenbeams, μ their `gains`, and the `pulls` t come as x·M. No step is over `longest` of Newton's.
    """
    tiles.cross(pulls, x, mixing)
    for layer in range(len(x)):
        for lane in range(WIDTH):
            outward[layer, lane] = weight * min(1 / (gains[layer, lane] + 1e-12), longest)
        for other in range(len(x)):
            for lane in range(WIDTH):
                own, gap = gains[layer, lane] + 1e-12, np.float64(gains[layer, lane] - gains[other, lane])
                turn = gap * min(1 / (gap * gap + 1e-24), longest / (own + gains[other, lane]))
                mixing[layer, other, lane] *= weight * turn - outward[layer, lane]
                mixing[layer, other, WIDTH + lane] *= weight * turn - outward[layer, lane]
    tiles.scale(pulls, outward, pulls)


@inner
def _turn(rows: Floats, x: Floats, e: Floats, mixing: Floats, moved: Floats) -> None:
    """moved += rows·(xᴴe + eᴴx)"""
    tiles.cross(rows, x, mixing)
    tiles.add_product(mixing, e, moved)
    tiles.cross(rows, e, mixing)
    tiles.add_product(mixing, x, moved)
