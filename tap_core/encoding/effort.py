"""All that `effort` sets."""

from typing import NamedTuple

from tap_core.format.scene import MAX_RAYS
from tap_core.rays.request import Search
from tap_core.remainder.projection import TapSearch


class Effort(NamedTuple):
    rays: Search
    taps: TapSearch
    remainder_depth: float
    """With no target, no remainder is added below this NMSE."""
    layer_rays: Search
    """For each round of a precoder report."""
    layer_starts: int
    """Combiners that a precoder report is tried from."""
    layer_rounds: int
    """The most times that it alternates between choosing rows and coding them."""
    layer_work: float
    """Under a budget, its rounds go through about this many entries of the channel, times the merit that it lacks."""
    layer_update_rounds: int
    """An update has this many, or under a budget up to twice as many."""


_QUICK = Search(max_rays=256, step_trials=3, update_step_trials=2, worthwhile_bits=6.0, polishes=0)
FAST = Effort(
    rays=_QUICK,
    taps=TapSearch(recounts=0, refined_below=2e-3, most_refined=64, refine_steps=3, exchanges=4),
    remainder_depth=10**-4.5,
    layer_rays=_QUICK._replace(rdoq_steps=1, rdoq_work=6000),
    layer_starts=1,
    layer_rounds=8,
    layer_work=2.5e5,
    layer_update_rounds=2,
)
BEST = Effort(
    rays=Search(
        max_rays=MAX_RAYS - 1,
        step_trials=8,
        update_step_trials=8,
        worthwhile_bits=0.5,
        polishes=8,
        rdoq_steps=4,
        rdoq_work=20_000,
    ),
    taps=TapSearch(recounts=2, refined_below=1.0, most_refined=128, refine_steps=6, exchanges=12),
    remainder_depth=0.0,
    layer_rays=_QUICK._replace(rdoq_steps=3, rdoq_work=12_000),
    layer_starts=3,
    layer_rounds=18,
    layer_work=2e7,
    layer_update_rounds=4,
)
EFFORTS = {"fast": FAST, "best": BEST}
