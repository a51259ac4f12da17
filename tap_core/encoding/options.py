"""An encoder's settings, checked once."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np

from tap_core.delays.tables import tables
from tap_core.delays.view import MAX_BLOCKS
from tap_core.errors import TapError
from tap_core.format.lattices import MAX_HORIZON
from tap_core.format.paper import payload_bits
from tap_core.format.seal import mark_bits
from tap_core.format.syntax import MAX_LAYERS
from tap_core.link import MAX_SPAN, Link, whole_number
from tap_core.rays.fit import FIT_BRANCHES

EffortName = Literal["fast", "best"]
Finder = Literal["pursuit", "delaynet"]
Method = Literal["rays", "taps", "paper"]

DEFAULT_TARGET_DB = -20.0
DEEPEST_TARGET_DB = -90.0
LEAST_BITS = 32
_LONGEST_OPENING_BITS = 64


@dataclass(frozen=True)
class Options:
    """See `Encoder`."""

    target_nmse_db: float | None
    max_bits: int | None
    max_taps: int | None
    layers: int | None
    track: bool
    effort: EffortName
    finder: Finder
    method: Method
    amplitude_bits: int | None
    max_doppler: float | None = None
    horizon: int = 0
    chooses_rank: bool = False
    """Whether `layers` is only the most."""

    @property
    def target(self) -> float:
        """The target NMSE as a ratio; 0 if only a budget or a tap count limits the report."""
        if self.target_nmse_db is None:
            return 0.0 if self.max_bits or self.max_taps else 10 ** (DEFAULT_TARGET_DB / 10)
        return float(10 ** (self.target_nmse_db / 10))

    def paper_size(self, link: Link) -> tuple[int, int]:
        """The taps and amplitude bits of the paper's method."""
        return self.max_taps or min(20, link.subcarriers), self.amplitude_bits or 8

    def unsealed(self, link: Link) -> "Options":
        """With the budget that a calibrated link's mark leaves."""
        return replace(self, max_bits=self.max_bits - mark_bits(link)) if self.max_bits and link.calibration else self

    def checked(self, link: Link) -> "Options":
        if not isinstance(link, Link):
            raise TapError(f"link must be a Link, not {type(link).__name__}")
        target = self.target_nmse_db
        if target is not None and not (isinstance(target, Real) and DEEPEST_TARGET_DB <= float(target) < 0):
            raise TapError(f"target_nmse_db must be below 0 and at least {DEEPEST_TARGET_DB:g}, not {target!r}")
        for name, lowest, highest in (
            ("max_bits", LEAST_BITS, 2**40),
            ("max_taps", 1, MAX_SPAN),
            ("layers", 1, MAX_LAYERS),
            ("amplitude_bits", 1, 16),
        ):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name), lowest, highest)
        if self.max_doppler is not None:
            non_negative("max_doppler", self.max_doppler)
        for name, choices in (("effort", EffortName), ("finder", Finder), ("method", Method)):
            if getattr(self, name) not in get_args(choices):
                raise TapError(f"{name} must be one of {', '.join(get_args(choices))}, not {getattr(self, name)!r}")
        if self.chooses_rank and self.layers != (most := min(link.rx, link.ports, MAX_LAYERS)):
            return replace(self, layers=most).checked(link)
        if self.horizon and self.horizon > (longest := longest_horizon(link)):
            raise TapError(f"horizon is at most {longest} intervals on a link with this many antennas")
        if self.layers and self.layers > min(link.rx, link.ports):
            raise TapError(
                f"{self.layers} layers need as many antennas at each end, but the link has rx={link.rx} and "
                f"{link.ports} ports: ask for at most {min(link.rx, link.ports)}"
            )
        if self.max_bits and self.max_bits < _LONGEST_OPENING_BITS and self._opens_at_length(link):
            raise TapError(f"with these options an empty report can take {_LONGEST_OPENING_BITS} bits: raise max_bits")
        if self.method != "paper" and self.amplitude_bits:
            raise TapError('amplitude_bits is for method="paper"; otherwise set target_nmse_db or max_bits')
        if self.method != "rays" and self.track:
            raise TapError(f'method="{self.method}" cannot track: use method="rays"')
        if self.method != "rays" and self.horizon:
            raise TapError(f'method="{self.method}" has no horizon: use method="rays"')
        if self.method == "paper" and self.layers:
            raise TapError('method="paper" reports the channel: leave layers out')
        needed = payload_bits(link, *self.paper_size(link)) if self.method == "paper" else 0
        if needed > (self.max_bits or needed):
            raise TapError(f"the paper's method needs {needed} bits, over max_bits: lower max_taps or amplitude_bits")
        # Kernels are compiled for Python's own integers, not for each of NumPy's.
        plain: dict[str, Any] = {
            name: int(value) for name, value in vars(self).items() if isinstance(value, np.integer)
        }
        return replace(self, **plain)

    def _opens_at_length(self, link: Link) -> bool:
        """Whether the fields that every report carries can exceed `LEAST_BITS`."""
        return bool((self.horizon and (self.layers or link.calibration)) or (self.chooses_rank and self.track))


def longest_horizon(link: Link) -> int:
    """All of a horizon's snapshots are fitted at once."""
    geometry = tables(link, link.rx)[0]
    return int(min(MAX_HORIZON + 1, FIT_BRANCHES // geometry.branches, MAX_BLOCKS // geometry.blocks)) - 1


def non_negative(name: str, value: Any) -> float:
    """`value` may be any one real number: Python's, NumPy's or PyTorch's."""
    try:
        real = not isinstance(value, (str, np.complexfloating)) and getattr(value, "ndim", 0) == 0
        number = float(value) if real else math.nan
    except (TypeError, ValueError, RuntimeError):
        number = math.nan
    if not 0 <= number < math.inf:
        raise TapError(f"{name} must be one finite number, 0 or more, not {value!r}")
    return number
