"""What both uses of a window's history give."""

from typing import NamedTuple

from tap_core.arrays import Complex


class Estimate(NamedTuple):
    """A snapshot made from a window. It and its powers are relative to the window's newest snapshot."""

    h: Complex
    missed: float
    """The error that coding cannot remove."""
    noise: float = 0.0
    """The noise that is still in `h`, and that rays will leave behind."""
    noise_at_paths: float = 0.0
    """What `noise` would be if every delay had as much as those where most of it lies."""
    shared: float = 0.0
    """The covariance of its error with the newest snapshot's noise."""
