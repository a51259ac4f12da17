"""The scratch memory of an encode. Each thread has one, whatever its links."""

from tap_core.format.gains import HABITS
from tap_core.format.scene import SCENE
from tap_core.noise.survey import SURVEY
from tap_core.rays.axes import AXES
from tap_core.rays.fit import FIT
from tap_core.rays.goal import GOAL
from tap_core.rays.pursuit import CANDIDATES
from tap_core.rays.quantise import ROUNDING
from tap_core.simd.records import nest

BENCH = nest(
    goal=GOAL,
    survey=SURVEY,
    resurvey=SURVEY,  # of the residual
    candidates=CANDIDATES,
    axes=AXES,
    rounding=ROUNDING,
    habits=HABITS,
    fit=FIT,
    trial=FIT,  # a copy of the fit, to round or to experiment on
    memory=SCENE,  # what the BS has: before the encode if tracking, and after it
    base=SCENE,  # what this report starts from: cleared, or the memory coasted
    draft=SCENE,
    chosen=SCENE,  # the best draft so far
)
