"""How good the beams of some rows are, and the nearby rows whose beams are better.

The merit is the mean of two shares: the power that the beams gather on each subcarrier, and their SGCS on subbands.
Each is Σ_layer xₗ·Mₗ·xₗᴴ over the rows' eigenbeams x, so one perturbation formula gives the gradient of both.
"""

from typing import NamedTuple

import numpy as np

from tap_core.arrays import Complex, Floats
from tap_core.encoding.combining import EVENNESS, Beams, combine, cross, row_power
from tap_core.link import Link
from tap_core.precoding.eigenbeams import Eigenbeams, eigenbeams
from tap_core.simd.jit import kernel

_SGCS_SHARE = 0.5
_SUBBAND_HZ, _WIDEST_SUBBAND = 720e3, 4
"""5G's narrowest subband is four resource blocks. On finer grids, SGCS is taken on each subcarrier."""
# Chosen on TR 38.901 drops, at 32 to 256 bits.
_STRIDE = 1.4
"""In Newton steps, for a layer of the usual strength."""
_LONGEST_STEP, _STEP_A_LOSS = 1.2, 6.0
"""For a weak layer, the most Newton steps are the first, plus the second times the merit that is lacking."""
_RESTORING = 0.3
"""The share of the way that each step takes the rows' lengths back to the channel's, where rays are fewest."""


class Verdict(NamedTuple):
    loss: float
    """The share of the power that the beams lose, at the worst time."""
    merit: float
    level: float
    """The factor that gives the reported layers the channel's power."""
    rows: Complex
    by_tone: Eigenbeams
    by_subband: Eigenbeams
    received: Complex
    """[layer, rx, subcarrier]: the conjugate of what each beam brings each UE antenna."""
    cosines: Complex
    """[layer, subband]: between each beam and the channel's."""

    @property
    def layers(self) -> int:
        return min(self.by_tone.rank(), len(self.received))


class Judge:
    def __init__(self, link: Link, beams: Beams, times: int) -> None:
        width = round(_SUBBAND_HZ * link.period_s)
        divides = times == 1 or link.subcarriers % max(width, 1) == 0
        self.beams, self._times, self._width = beams, times, width if 1 < width <= _WIDEST_SUBBAND and divides else 1
        self._ideal = eigenbeams(beams.h[None], self._width, beams.layers).beams[0].conj()
        self._natural = beams.layer_gains * beams.gains**-EVENNESS

    def verdict(self, rows: Complex) -> Verdict:
        layers = self.beams.layers
        by_tone = eigenbeams(rows[None], 1, None)
        by_subband = eigenbeams(rows[None], self._width, None) if self._width > 1 else by_tone
        received = cross(by_tone.beams[0, :layers].conj(), self.beams.h)
        cosines = (by_subband.beams[0, :layers] * self._ideal).sum(axis=1).conj()
        gathered, most = (
            power.reshape(self._times, -1).sum(axis=1) for power in (row_power(received), self.beams.gains)
        )
        sgcs, own = float(np.vdot(cosines, cosines).real) / cosines.size, float(by_tone.gains[0, :layers].sum())
        merit = (1 - _SGCS_SHARE) * float(gathered.sum() / most.sum()) + _SGCS_SHARE * sgcs
        loss, level = max(1 - float((gathered / most).min()), 0.0), float(most.sum() / own) ** 0.5 if own else 1.0
        return Verdict(loss, merit, level, rows, by_tone, by_subband, received, cosines)

    def better_rows(self, verdict: Verdict) -> Complex:
        """The rows one step up the merit's gradient, and some of the way to the channel's own gains."""
        beams, rows = self.beams, verdict.rows
        gains = verdict.by_tone.gains[0, : beams.layers]
        usual = float(np.exp(np.log(np.maximum(gains, 0.05 * gains.mean())).mean()))
        # A report follows a long step only as far as its few rays can. A fine one follows all of it, and overshoots.
        longest = _LONGEST_STEP + _STEP_A_LOSS * (1 - verdict.merit)
        natural = self._natural * (gains.sum() / self._natural.sum())
        stretches = _RESTORING * (np.minimum(np.sqrt(natural / (gains + 1e-3 * usual)), 2) - 1)
        by_power = combine(verdict.received, beams.h) * (beams.layers / beams.gains).astype(np.float32)
        by_sgcs = self._ideal * verdict.cosines[:, None]
        better = rows.copy()
        for found, pulls, share, worth, stretch in (
            (verdict.by_tone, by_power, 1 - _SGCS_SHARE, beams.gains / beams.gains.mean(), stretches),
            (verdict.by_subband, by_sgcs, _SGCS_SHARE, 1.0, np.zeros(verdict.cosines.shape)),
        ):
            strengths = found.gains[0] / (usual * _STRIDE * worth)
            steps = share / max(verdict.merit, 0.3), longest
            _ascend(rows, found.beams[0].conj(), strengths, pulls, stretch, steps, better, found.subband)
        return better


@kernel
def _ascend(
    rows: Complex,
    x: Complex,
    gains: Floats,
    pulls: Complex,
    stretches: Floats,
    steps: tuple[float, float],
    into: Complex,
    width: int,
) -> None:
    """Add rows·(xᴴe + eᴴx) to `into`, where eₗ = weight·(P⊥·tₗ/μₗ + Σₘ ⟨tₗ, xₘ⟩·xₘ/(μₗ − μₘ)) + stretchesₗ·xₗ/2.

    x [stream, port, subband] are the rows' eigenbeams, μ their `gains`, and t = `pulls` [layer, port, subband] is x·M.
    `steps` are the weight, and the most Newton steps.
    """
    (layers, ports, subbands), (weight, longest) = pulls.shape, steps
    mixing, outward = cross(pulls, x), np.empty((layers, subbands), np.float32)
    for layer, band in np.ndindex(layers, subbands):
        own = gains[layer, band] + 1e-12
        outward[layer, band] = weight * min(1 / own, longest)
        for other in range(len(x)):
            gap = gains[layer, band] - gains[other, band]
            turn = gap * min(1 / (gap * gap + 1e-24), longest / (own + gains[other, band]))
            mixing[layer, other, band] *= weight * turn - outward[layer, band]
        mixing[layer, layer, band] += stretches[layer, band] / 2
    inward = combine(mixing, x)
    sides = np.empty((2, layers, ports, rows.shape[2]), np.complex64)
    for layer, port in np.ndindex(layers, ports):
        for tone in range(rows.shape[2]):
            band = tone // width
            sides[0, layer, port, tone] = x[layer, port, band]
            sides[1, layer, port, tone] = inward[layer, port, band] + outward[layer, band] * pulls[layer, port, band]
    for side in range(2):
        added = combine(cross(rows, sides[side]), sides[1 - side])
        for row, port in np.ndindex(rows.shape[:2]):
            for tone in range(rows.shape[2]):
                into[row, port, tone] += added[row, port, tone]
