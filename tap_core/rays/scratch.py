"""The scratch memory of an encode. Nothing in it outlasts the call that fills it."""

from tap_core.format.gains import Habits
from tap_core.format.scene import Ray, Scene
from tap_core.noise.profile import Profile
from tap_core.rays.axes import Axes
from tap_core.rays.fit import Fit, FitRay
from tap_core.rays.goal import Goal
from tap_core.rays.ordering import Rounding
from tap_core.rays.pursuit import Candidates
from tap_core.rays.survey import Survey
from tap_core.simd.records import Items, Record, array


class Ledger(Record):
    """The terms and the state of `rdoq`. One of the two limits is infinite."""

    max_bits: float
    max_residual: float
    price: float
    upkeep_bits: float  # what each ray is charged for the reports to come
    steepness: float
    bits: float
    residual: float
    tap_error: float
    symbols: Items[Ray] = array(Ray, 1)  # as they were before the change on trial
    ray: Items[FitRay] = array(FitRay, 1)


class Scratch(Record):
    goal: Goal
    profile: Profile
    residual_profile: Profile
    candidates: Candidates
    survey: Survey
    axes: Axes
    rounding: Rounding
    ledger: Ledger
    habits: Habits
    fit: Fit
    trial: Fit  # a copy of the fit, to round or to experiment on
    memory: Scene  # what the BS has: before the encode if tracking, and after it
    base: Scene  # what this report starts from: cleared, or the memory coasted
    draft: Scene
    chosen: Scene  # the best draft so far
