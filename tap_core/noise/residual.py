"""Splitting what rays leave of a snapshot into noise and a diffuse part of the channel."""

from collections.abc import Callable
from typing import NamedTuple

from tap_core.arrays import Complex, Floats
from tap_core.link import Link
from tap_core.noise.diffuse import diffuse_part
from tap_core.noise.floor import Floor, Shape
from tap_core.noise.likeness import is_made_by_paths
from tap_core.noise.over_delay import delay_profile
from tap_core.noise.weights import Weights, is_channel

Judge = Callable[[Shape, Complex], tuple[bool, bool]]
"""From a residual and its shape: whether its hump is to be left out as noise, and whether that is beyond doubt."""


class Split(NamedTuple):
    noise: Complex
    floor: Floor
    """Of the weighted residual."""
    is_coloured: bool
    is_white: bool
    """Whether most delays lie on one level, and that is noise."""
    diffuse_error: float
    unsure: float
    """The power that could be either, whichever it was taken for."""
    keeps_hump: bool


def split(link: Link, h: Complex, rays: Complex, peaks: Floats, weights: Weights, onset: int, judge: Judge) -> Split:
    """For a snapshot `h` whose channel begins in the bin `onset`. `peaks` is the profile of its `rays`."""
    residual = h - rays

    def attempt(weighted: Complex, onset: int | None) -> Split:
        shape = Shape(link, delay_profile(link, weighted), peaks, onset)
        hump_is_noise, sure = judge(shape, weighted)
        floor = shape.floor_with_hump if hump_is_noise else shape.floor
        diffuse, error = diffuse_part(link, residual, floor, weights)
        unsure = 0.0 if sure else float((shape.floor_with_hump.noise - shape.floor.noise).mean())
        return Split(
            residual - diffuse,
            floor,
            shape.is_coloured or hump_is_noise,
            shape.is_level and onset is not None,
            error,
            unsure,
            not hump_is_noise,
        )

    found = attempt(weighted := weights.apply(residual), onset)
    if found.diffuse_error and weights.tones.min() < 1:
        # Weights cut notches in a diffuse part, which spread it over all delays until they are filled.
        found = attempt(weighted := residual - found.noise + weights.apply(found.noise), onset)
    is_refuted = found.is_coloured and is_made_by_paths(link, found.floor.profile, found.floor.noise)
    if not is_refuted and (found.is_coloured or found.is_white):
        is_refuted = is_channel(weights.apply(found.noise), h - found.noise, found.floor.noise)
    # That settles nothing about a hump which was kept as channel.
    return attempt(weighted, None)._replace(unsure=found.unsure * found.keeps_hump) if is_refuted else found
