"""The power delay profile, and the noise floor under it."""

import math

import numpy as np

from tap_core.arrays import Complex, Floats, Ints
from tap_core.delays.spectrum import transform_block
from tap_core.delays.view import Geometry, Intake, View
from tap_core.link.limits import MAX_SPAN
from tap_core.simd.jit import inner
from tap_core.simd.lanes import WIDTH, conj, largest, load, real_product, spread, total
from tap_core.simd.records import Record, array

MAX_ROWS = 2 * MAX_SPAN


class Profile(Record):
    tile: Floats = array(np.float32, WIDTH, WIDTH)
    power: Floats = array(np.float32, MAX_ROWS)  # a lone ray's peak is its energy
    chunks: Floats = array(np.float32, MAX_ROWS)
    antennas: int  # how many the profile averages
    width: float  # what noise of unit energy adds to the profile
    noise: float  # energy
    relative_std: float  # of `noise`
    quiet_share: float  # of the delays that lie on the floor
    uneven: float  # the floor's energy that antennas share, or that sits on some of them or of the tones
    is_broad: bool  # whether the floor is more than a narrow dip
    is_flat: bool  # whether the lowest part of the profile looks like noise


_SAMPLES_A_CHUNK = 24
_QUIET_SIGMAS = 2.5
_SHARED_SIGMAS = 7
_UNEVEN_SIGMAS = 4
_LOUD_ANTENNA = 3
"""An antenna's noise is out of line from this many times the mean."""
_PROBED_CHUNKS = 128
_LEAST_QUIET_SHARE = 0.2
_LEAST_QUIET_CHUNKS = 12
_TAPER_LOSS = 1.3
"""Tapered tones give this many times fewer independent samples."""


@inner
def measure_profile(view: View, intake: Intake, h: Complex, scale: float, tolerance: float, profile: Profile) -> None:
    """Look at a sample of the antennas, and at all of them if the noise is then less sure than `tolerance`.

    It works in the spectrum's first block, so it comes before `fill_spectrum`.
    """
    geometry, taper = view.geometry, intake.placement.taper
    width = 0.0
    for tone in range(len(taper)):
        width += taper[tone] * taper[tone]
    profile.width, profile.uneven = width, 0.0
    if width == 0:
        # Nothing can be told from the profile, so every delay is worth a look.
        profile.power[: geometry.fft_size] = 1
        profile.noise, profile.relative_std, profile.is_flat, profile.antennas = 1.0, 0.0, False, 1
        return
    length, limit = _measure(view, intake, h, scale, intake.sample, profile)
    white = _white_share(geometry, view.spectrum[0], profile, length, limit)
    uneven = _uneven_share(geometry, view.spectrum[0], profile, length, limit, intake.placement.taper_overlap)
    if profile.noise * profile.relative_std > tolerance and geometry.branches * geometry.sites > WIDTH:
        _measure(view, intake, h, scale, intake.antennas, profile)
    profile.uneven = profile.noise * max(1 - white, uneven)
    profile.noise *= white


@inner
def _measure(
    view: View, intake: Intake, h: Complex, scale: float, antennas: Ints, profile: Profile
) -> tuple[int, float]:
    geometry, rows = view.geometry, view.spectrum[0]
    profile.antennas = min(antennas.size, len(h))
    share = geometry.branches / profile.antennas
    profile.power[: geometry.fft_size] = 0
    for block in range(len(antennas)):
        transform_block(h, antennas[block], intake.placement, intake.placement.taper, scale, profile.tile, rows)
        for row in range(geometry.fft_size):
            value = load(rows, row)
            profile.power[row] += share * total(real_product(value, value))
    return find_floor(geometry, profile)


@inner
def find_floor(geometry: Geometry, profile: Profile) -> tuple[int, float]:
    """Climb from the profile's lowest stretch, averaging all that could be the same noise.

    Gives the rows in each of `profile.chunks`, and the highest that counted as quiet.
    """
    rows_a_sample = _TAPER_LOSS * geometry.fft_size / geometry.tones
    length = min(math.ceil(rows_a_sample * max(_SAMPLES_A_CHUNK / profile.antennas, 1)), geometry.fft_size)
    chunks: Floats = profile.chunks[: geometry.fft_size // length]
    floor = math.inf
    for chunk in range(len(chunks)):
        power = 0.0
        for row in range(chunk * length, (chunk + 1) * length):
            power += profile.power[row]
        chunks[chunk] = power / length
        floor = min(floor, chunks[chunk])
    ceiling = 1 + _QUIET_SIGMAS / math.sqrt(profile.antennas * length / rows_a_sample)
    quiet, limit = 1, 0.0
    for _ in range(8):
        quiet, power, limit = 0, 0.0, floor * ceiling
        for chunk in range(len(chunks)):
            quiet += chunks[chunk] <= limit
            power += chunks[chunk] if chunks[chunk] <= limit else 0
        floor = power / quiet
    profile.noise = floor / profile.width
    # The samples are part of the very noise that they estimate, so only the rest is in doubt.
    variance = _TAPER_LOSS * len(chunks) / quiet / profile.antennas - 1 / (geometry.branches * geometry.sites)
    profile.relative_std = math.sqrt(variance / geometry.tones)
    profile.quiet_share = quiet / len(chunks)
    profile.is_broad = profile.quiet_share >= _LEAST_QUIET_SHARE
    profile.is_flat = profile.is_broad and quiet >= _LEAST_QUIET_CHUNKS
    return length, limit


@inner
def _white_share(geometry: Geometry, rows: Floats, profile: Profile, length: int, limit: float) -> float:
    """How much of the floor can be noise, which no two antennas share.

    A bad tone or a step across the band also spreads over every delay, but with one pattern over the antennas.
    """
    chunks, lanes = profile.chunks[: geometry.fft_size // length], profile.antennas
    stride = math.ceil(4 * geometry.fft_size / (geometry.tones * length))
    shared, whole, pairs, last = 0.0, 1e-300, 0, -1
    for chunk in range(0, len(chunks), max(stride, len(chunks) // _PROBED_CHUNKS)):
        if chunks[chunk] <= limit:
            if last >= 0:
                a, b = load(rows, chunk * length), load(rows, last * length)
                products = a * conj(b)
                match = total(products)
                shared += match.real**2 + match.imag**2 - total(real_product(products, products))
                whole += total(real_product(a, a)) * total(real_product(b, b))
                pairs += 1
            last = chunk
    if lanes < 2 or shared < whole * _SHARED_SIGMAS / (lanes * math.sqrt(pairs + 1e-9)):
        return 1.0
    return max(1 - 1.5 * math.sqrt(shared / whole * lanes / (lanes - 1)), 0.0)


@inner
def _uneven_share(
    geometry: Geometry, rows: Floats, profile: Profile, length: int, limit: float, expected: complex
) -> float:
    """About how much of the floor sits on one antenna, or on part of the band.

    Noise on part of the band is more alike from one delay to the next than the taper alone makes it.
    """
    chunks = profile.chunks[: (geometry.fft_size - 2) // length]
    powers, products, count = spread(0.0), spread(0j), 0
    for chunk in range(0, len(chunks), max(len(chunks) // _PROBED_CHUNKS, 1)):
        if chunks[chunk] <= limit:
            this, later = load(rows, chunk * length), load(rows, chunk * length + 2)
            powers += (real_product(this, this) + real_product(later, later)) * 0.5
            products += later * conj(this)
            count += 1
    power, lanes = total(powers), profile.antennas
    if not power > 0:
        return 0.0
    on_antenna = largest(powers) / power - _LOUD_ANTENNA / lanes
    on_tones = abs(total(products) / power - expected) - _UNEVEN_SIGMAS / math.sqrt(count * lanes)
    return float(max(on_antenna, on_tones, 0.0))
