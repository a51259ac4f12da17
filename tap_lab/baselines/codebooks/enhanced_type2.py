"""Enhanced Type II: Rel-16's, and Rel-18's for predicted channels. Rel-19 gives both larger panels, and no more."""

from functools import partial

import numpy as np

from tap_core import Link, TapError
from tap_core.arrays import Complex
from tap_core.encoding.options import non_negative
from tap_core.link import whole_number
from tap_lab.baselines.codebooks.codebook import PANELS, REL19_PANELS, Codebook, Pmi
from tap_lab.baselines.codebooks.combination import Aim, checked_aim, fit_layers
from tap_lab.baselines.codebooks.enhanced_pmi import Combination, EnhancedPmi, Sizes
from tap_lab.baselines.codebooks.enhanced_search import fit_layer
from tap_lab.baselines.codebooks.prediction import predict


class EnhancedType2(Codebook):
    """§5.2.2.2.5 and §5.2.2.2.5a.

    combination: paramCombination.
    subband: the blocks in a CQI subband; by default the smaller of the standard's two sizes.
    r: R, the precoders for each CQI subband.
    """

    panels = PANELS | REL19_PANELS
    most_layers = 4
    intervals = 1
    combinations: tuple[Combination, ...] = (  # Table 5.2.2.2.5-1.
        Combination(2, 1 / 4, 1 / 8, 1 / 4),
        Combination(2, 1 / 4, 1 / 8, 1 / 2),
        Combination(4, 1 / 4, 1 / 8, 1 / 4),
        Combination(4, 1 / 4, 1 / 8, 1 / 2),
        Combination(4, 1 / 4, 1 / 4, 3 / 4),
        Combination(4, 1 / 2, 1 / 4, 1 / 2),
        Combination(6, 1 / 4, 0, 1 / 2),
        Combination(6, 1 / 4, 0, 3 / 4),
    )

    def __init__(
        self,
        link: Link,
        layers: int = 1,
        combination: int = 6,
        subband: int | None = None,
        r: int = 1,
        aim: Aim = "power",
    ) -> None:
        super().__init__(link, layers)
        chosen = self.combinations[whole_number("combination", combination, 1, len(self.combinations)) - 1]
        self.size, self._aim = self.carrier.subband(subband) // whole_number("r", r, 1, 2), checked_aim(aim)
        if chosen.beams == 6 and (link.ports < 32 or r == 2 or layers > 2):
            raise TapError(f"combination {combination} needs 32 ports or more, r=1, and at most 2 layers")
        if chosen.beams > link.ports // 2:
            raise TapError(f"combination {combination} has {chosen.beams} beams, too many for {link.ports} ports")
        self.sizes = Sizes.of(chosen, layers, -(-self.carrier.blocks // self.size), r, self.intervals)
        if 2 * self.sizes.coefficients < layers:
            raise TapError(f"combination {combination} has too few coefficients for {layers} layers on these subbands")

    def search(self, covariances: Complex) -> EnhancedPmi:
        fit = partial(fit_layer, self.sizes, self.layers)
        return EnhancedPmi(*fit_layers(self.panel, covariances, self.sizes.beams, self.layers, self._aim, fit))


class DopplerType2(EnhancedType2):
    """§5.2.2.2.10 and §5.2.2.2.11a. The UE predicts the channel from its window.

    intervals: N4. The report has precoders for so many times, from `ahead` on.
    step: d, from one of those times to the next, in intervals between snapshots.
    """

    combinations = (  # Table 5.2.2.2.10-1.
        Combination(2, 1 / 8, 1 / 16, 1 / 4),
        Combination(2, 1 / 4, 1 / 8, 1 / 2),
        Combination(4, 1 / 4, 1 / 8, 1 / 4),
        Combination(4, 1 / 4, 1 / 4, 1 / 4),
        Combination(4, 1 / 4, 1 / 4, 1 / 2),
        Combination(4, 1 / 4, 1 / 4, 3 / 4),
        Combination(4, 1 / 2, 1 / 4, 1 / 2),
        Combination(6, 1 / 4, 0, 1 / 2),
        Combination(6, 1 / 4, 0, 3 / 4),
    )

    def __init__(
        self,
        link: Link,
        layers: int = 1,
        combination: int = 7,
        subband: int | None = None,
        r: int = 1,
        aim: Aim = "power",
        intervals: int = 4,
        step: float = 1.0,
    ) -> None:
        if intervals not in (1, 2, 4, 8):
            raise TapError(f"intervals must be 1, 2, 4 or 8, not {intervals!r}")
        self._link, self._step, self.intervals = link, non_negative("step", step), int(intervals)
        if not self._step:
            raise TapError("step must be above 0")
        self.horizon = (self.intervals - 1) * self._step
        super().__init__(link, layers, combination, subband, r, aim)

    def encode(self, window: Complex, noise_var: float | None = None, ahead: float = 0) -> EnhancedPmi:
        predicted = predict(self._link, window, ahead + self._step * np.arange(float(self.intervals)))
        return self.search(np.concatenate([self.covariances(snapshot) for snapshot in predicted]))

    def decode(self, report: Pmi, later: float = 0) -> Complex:
        """The precoders of the interval whose time is nearest."""
        interval = min(round(non_negative("later", later) / self._step), self.intervals - 1)
        return self._rows(np.split(report.precoders(), self.intervals)[interval])
