"""What the ray coder is asked for, and what it answers. Energies are shares of the snapshot's."""

from typing import Any, NamedTuple

from tap_core.format.scene import UPDATE

Packed = tuple[Any, ...]
"""Named tuples and records as plain tuples and arrays of one, which spares Numba microseconds on each of every call."""

NOISE, FIT, REPORT = range(3)
"""How far an encode goes: it only estimates the noise, or only fits rays, or writes a report."""
GAVE_UP = -1
"""An outcome's taps, where the channel proved not to be made of rays."""


class Search(NamedTuple):
    """How hard it tries."""

    max_rays: int
    step_trials: int
    """Steps that are rounded and counted, once one is good."""
    update_step_trials: int
    worthwhile_bits: float
    """A further step is tried only if it promises to save this much."""
    polishes: int
    """Times that rays are added beyond what pays, and pruned again."""
    rdoq_steps: int = 0
    """Steps at which each fit's symbols are optimised by their real bits: see `rdoq`."""
    rdoq_work: int = 0
    """Fewer are tried, or none, where they would exceed this many times rays² · (gains + 3)."""


class Request(NamedTuple):
    search: Search
    stage: int
    target: float
    max_bits: int
    max_taps: int
    kind: int
    layers: int
    counter: int
    horizon: int
    sinr: int
    last_step: float
    last_error: float
    floor_to_noise: float
    """The mean noise over the floor of the delay profile, whose taper sees little of the band's edges."""
    may_give_up: bool
    """Whether a remainder can take the place of all rays."""

    @property
    def polishes(self) -> int | None:
        """None where one search of the step is all there is to do, so that Numba need not compile the rest."""
        return self.search.polishes if self.max_bits or self.search.polishes or self.search.rdoq_steps else None

    def extras(self, panels: int) -> bool | None:
        """Likewise None where the fit is fresh, and on one panel."""
        return self.kind == UPDATE or panels > 1 or None

    def packed(self) -> Packed:
        return self.search[:], self[1:]


class Outcome(NamedTuple):
    length: int
    """0 if nothing fits the budget, or if the stage makes no report."""
    taps: int
    error: float
    """After the FIT stage, the residual."""
    noise: float
    noise_std: float
    absorbed: float
    step: float
    needs_remainder: bool
    """Whether a remainder might help."""
    doubts_noise: bool
    """Whether the noise, which was estimated as white, may not be."""
