"""The power delay profile, and the noise floor under it."""

import math

from tap_core.arrays import Complex, Floats, Ints
from tap_core.delays.spectrum import transform_block
from tap_core.delays.view import Intake, View
from tap_core.link import MAX_SPAN
from tap_core.simd.jit import Record, inner
from tap_core.simd.lanes import WIDTH, conj, load, real_product, total
from tap_core.simd.records import layout

MAX_ROWS = 2 * MAX_SPAN
SURVEY = layout(
    tile=("f4", (WIDTH, WIDTH)),
    profile=("f4", MAX_ROWS),  # a lone ray's peak is its energy
    chunks=("f4", MAX_ROWS),
    antennas="i8",  # how many the profile averages
    width="f8",  # what noise of unit energy adds to the profile
    noise="f8",  # energy
    doubt="f8",  # the standard deviation of `noise`, relative to it
    broad="?",  # whether the floor is more than a narrow dip
    flat="?",  # whether the lowest part of the profile looks like noise
)

_SAMPLES_A_CHUNK = 24
_QUIET_SIGMAS = 2.5
_SHARED_SIGMAS = 7
_LEAST_QUIET_SHARE = 0.2
_LEAST_QUIET_CHUNKS = 12
_TAPER_LOSS = 1.3
"""Tapered tones give this many times fewer independent samples."""


@inner
def take_survey(view: View, intake: Intake, h: Complex, scale: float, tolerance: float, survey: Record) -> None:
    """Look at a sample of the antennas, and at all of them if the noise is then less sure than `tolerance`.

    It works in the spectrum's first block, so it comes before `fill_spectrum`.
    """
    geometry, taper = view.geometry, intake.placement.taper
    width = 0.0
    for tone in range(len(taper)):
        width += taper[tone] * taper[tone]
    survey.width = width
    if width == 0:
        # Nothing can be told from the profile, so every delay is worth a look.
        survey.profile[: geometry.size] = 1
        survey.noise, survey.doubt, survey.flat, survey.antennas = 1.0, 0.0, False, 1
        return
    length, limit = _measure(view, intake, h, scale, intake.sample, survey)
    white = _white_share(geometry, view.spectrum[0], survey, length, limit)
    if survey.noise * survey.doubt > tolerance and geometry.slots * geometry.sites > WIDTH:
        _measure(view, intake, h, scale, intake.antennas, survey)
    survey.noise *= white


@inner
def _measure(view: View, intake: Intake, h: Complex, scale: float, antennas: Ints, survey: Record) -> tuple[int, float]:
    geometry, rows = view.geometry, view.spectrum[0]
    survey.antennas = min(antennas.size, len(h))
    share = geometry.slots / survey.antennas
    survey.profile[: geometry.size] = 0
    for block in range(len(antennas)):
        transform_block(h, antennas[block], intake.placement, intake.placement.taper, scale, survey.tile, rows)
        for row in range(geometry.size):
            value = load(rows, row)
            survey.profile[row] += share * total(real_product(value, value))
    return find_floor(geometry, survey)


@inner
def find_floor(geometry: Record, survey: Record) -> tuple[int, float]:
    """Climb from the profile's lowest stretch, averaging all that could be the same noise.

    Gives the rows in each of `survey.chunks`, and the highest that counted as quiet.
    """
    rows_a_sample = _TAPER_LOSS * geometry.size / geometry.tones
    length = min(math.ceil(rows_a_sample * max(_SAMPLES_A_CHUNK / survey.antennas, 1)), geometry.size)
    chunks: Floats = survey.chunks[: geometry.size // length]
    floor = math.inf
    for chunk in range(len(chunks)):
        power = 0.0
        for row in range(chunk * length, (chunk + 1) * length):
            power += survey.profile[row]
        chunks[chunk] = power / length
        floor = min(floor, chunks[chunk])
    ceiling = 1 + _QUIET_SIGMAS / math.sqrt(survey.antennas * length / rows_a_sample)
    quiet, limit = 1, 0.0
    for _ in range(8):
        quiet, power, limit = 0, 0.0, floor * ceiling
        for chunk in range(len(chunks)):
            quiet += chunks[chunk] <= limit
            power += chunks[chunk] if chunks[chunk] <= limit else 0
        floor = power / quiet
    survey.noise = floor / survey.width
    # The samples are part of the very noise that they estimate, so only the rest is in doubt.
    variance = _TAPER_LOSS * len(chunks) / quiet / survey.antennas - 1 / (geometry.slots * geometry.sites)
    survey.doubt = math.sqrt(variance / geometry.tones)
    survey.broad = quiet >= _LEAST_QUIET_SHARE * len(chunks)
    survey.flat = survey.broad and quiet >= _LEAST_QUIET_CHUNKS
    return length, limit


@inner
def _white_share(geometry: Record, rows: Floats, survey: Record, length: int, limit: float) -> float:
    """How much of the floor can be noise, which no two antennas share.

    A bad tone or a step across the band also spreads over every delay, but with one pattern over the antennas.
    """
    chunks, lanes = survey.chunks[: geometry.size // length], survey.antennas
    stride = math.ceil(4 * geometry.size / (geometry.tones * length))
    shared, whole, pairs, last = 0.0, 1e-300, 0, -1
    for chunk in range(0, len(chunks), max(stride, len(chunks) // 128)):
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
