"""Telling noise from channel over delay, in what rays leave of a snapshot.

An estimator that interpolates, smooths or truncates leaves its noise on a broad stretch of delays, which begins before
the first path and is flat or symmetric. Paths make narrow peaks, and diffuse scattering begins with the first path and
decays.
"""

import math
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.ndimage

from tap_core.arrays import Complex, Floats
from tap_core.link import Link
from tap_core.noise.likeness import raggedness
from tap_core.noise.over_delay import delay_profile, stretch_levels
from tap_core.noise.symmetry import Mirror

STRONG = 3.0
"""Delays count as channel from this many times the noise. Weaker ones would cost many bits for little."""

# All were set on the project's own path sets, under the noises of `kinds` and beside dense channels.
_SMOOTHED_SAMPLES, _SMOOTHED_SHARE = 48, 1 / 56
"""A profile is smoothed over enough bins for this many samples, and over this share of the period."""
_BROAD_BINS, _BROAD_SHARE = 5, 1 / 22
"""Whatever is narrower than either is channel."""
_WIDE_BINS, _WIDE_SHARE = 20, 1 / 10
"""Noise that is not white spans at least one of these, at half its height."""
_GUARD_BINS = 2
"""How far the taper spreads a path."""
_STEEPEST = 3
"""The most that noise rises over that many bins."""
_ARRIVAL, _LONGEST_LULL = 0.25, 1 / 12
"""The channel begins at its first delay above this share of its peak, unless this share of the period lies between."""
_ROOM = 1.25
"""Noise at the paths may be this much stronger than before them, and more if it is rising."""
_COLOURED = 1.3
_SMOOTH_SHARE = 0.7
"""In most of its bins, noise is broad features for at least this share."""
_BARE = 4
"""Where rays took more than this factor out of a bin, what they left may be their own misfit."""
DOMINANT = 4
"""Unless it begins early, a hump can be noise only under a path that peaks this many times higher."""
_PRECURSOR, _GAP_LEAKAGE = 0.1, 3
"""A hump begins early if it has this share of its height there, plus this many times the share of missing tones."""
_FLAT_QUANTILES, _FLAT_RAGGEDNESS = (0.15, 0.6), 1.8
_HUMP_OVER_WHITE = 2
_EXCESS_SIGMAS = 3
_EDGE_EXCESS, _EDGE_LEAKAGE = 1.4, 2
"""Noise is on the band's edges if the taper hides this much of it, beyond what a channel leaks from that many tones."""


class Hump(Enum):
    """What else is broad in a profile, above the noise that is beyond doubt."""

    NONE = auto()
    PLATEAU = auto()
    """Flat: a channel of equal taps, or the noise of an estimator that keeps just the channel's delays."""
    DECAY = auto()
    """Diffuse scattering, or the noise of an estimator that expects it."""


class Floor(NamedTuple):
    """A residual's profile, and the noise in it. Arrays are [bin]."""

    profile: Floats
    smoothed: Floats
    noise: Floats
    spread: float
    """The relative standard deviation of `smoothed`."""
    beneath: float = 0.0
    """What the delays of the paths hold beyond their mirror images, where that is not `STRONG`."""

    @property
    def excess(self) -> Floats:
        """What stands out from the noise."""
        return np.where(self.smoothed > self.noise * (1 + _EXCESS_SIGMAS * self.spread), self.profile - self.noise, 0)


def onset_of(profile: Floats, antennas: int) -> int:
    """The bin in which a snapshot's channel begins."""
    bins, peak = len(profile), int(profile.argmax())
    least = _ARRIVAL * min(math.sqrt(antennas / _SMOOTHED_SAMPLES), 1) * profile[peak]  # few antennas fade
    earlier = np.sort(np.append((peak - np.flatnonzero(profile >= least)) % bins, 2 * bins))
    return int(peak - earlier[np.argmax(np.diff(earlier) > max(_LONGEST_LULL * bins, 2))]) % bins


def may_be_coloured(link: Link, h: Complex, measured: float, material: float, is_dense: bool) -> bool:
    """A quick look at a snapshot of unit power, with no fit, for noise that is not white and has this much power.

    The noise was `measured` on a few antennas. If rays could not describe the snapshot,
    what they left may be a hump of noise.
    """
    profile, antennas = delay_profile(link, h), link.rx * link.ports
    white, early = stretch_levels(profile)[0], _GUARD_BINS + np.arange(max(round(_BROAD_SHARE * len(profile)), 3))
    before = float(np.median(profile[onset_of(profile, antennas) - early]))
    if _WIDE_SHARE * 2 * (before - _HUMP_OVER_WHITE * white) > material:
        return True
    if is_dense and material + _HUMP_OVER_WHITE * white < broad_level(profile, antennas) < profile.max() / DOMINANT:
        return True
    if white > _EDGE_EXCESS * measured + material:
        return True
    with_edges = stretch_levels(delay_profile(link, h, tapered=False))[0]
    return with_edges > _EDGE_EXCESS * white + max(_EDGE_LEAKAGE / link.subcarriers, material)


class Shape:
    """The broad features of a residual's profile, beside the rays' own, `peaks`.

    The channel begins in the bin `onset`.
    """

    def __init__(self, link: Link, profile: Floats, peaks: Floats, onset: int | None) -> None:
        smoothed, self.broad, spread, width, self._narrowest = _features(profile, link.rx * link.ports)
        broad, whole, self._cliff = self.broad, profile + peaks, width + _GUARD_BINS + 1
        self._is_smooth = broad > _SMOOTH_SHARE * smoothed
        self._is_bare = whole < _BARE * smoothed
        white = float(broad.min()) * (1 + 4 * spread)
        ceiling = white
        if onset is not None:
            ceiling = max(self._shelf(onset - _GUARD_BINS - width // 2, white), self._mound(whole, white), white)
        above = np.maximum(broad - ceiling, 0)
        is_hump = onset is not None and above.max() > ceiling and self._is_smooth[above > above.max() / 2].mean() > 0.5
        self.hump = self._outline(above) if is_hump else Hump.NONE
        if self.hump is Hump.PLATEAU:
            low, high = np.quantile(smoothed[top := above > above.max() / 3], _FLAT_QUANTILES)
            is_flat = high < low * (1 + 4 * spread) and raggedness(link, profile, top) < _FLAT_RAGGEDNESS
            self.hump = Hump.PLATEAU if is_flat else Hump.DECAY
        self.is_level = bool(np.median(broad) <= white)
        self.is_coloured = ceiling > white
        self.floor = Floor(profile, smoothed, np.minimum(broad, ceiling), spread)
        """With the noise that is beyond doubt."""
        if self.is_coloured and self.hump is Hump.NONE:
            self.floor = _made_symmetric(self.floor, Mirror(self.floor.noise, white, peaks))
        early = 0.0 if onset is None or self.hump is Hump.NONE else self._precursor(onset, peaks)
        self.is_early = early > (_PRECURSOR + _GAP_LEAKAGE * (1 - link.subcarriers / link.span)) * broad.max()
        """Whether the hump begins before the first path, as noise does, and as scattering seldom does."""
        with_hump = smoothed if self.hump is Hump.DECAY else broad
        if self.is_early and self.hump is Hump.DECAY:
            with_hump = np.clip(smoothed, self.floor.noise, np.maximum(self.floor.noise, _ROOM * early))
        self.floor_with_hump = self.floor._replace(noise=with_hump)

    def _precursor(self, onset: int, peaks: Floats) -> float:
        """The height that two bins reach, of those free of rays where the hump runs on before the first path."""
        bins, crest = len(self.broad), int(self.broad.argmax())
        if self._narrowest + self._cliff < (onset - crest) % bins < bins // 2 and self._is_smooth[crest]:
            return float(self.broad[crest])  # It has come and gone before the first path.
        backwards = (onset - _GUARD_BINS - 1 - np.arange(bins // 4)) % bins
        levels = np.minimum(self.floor.profile, 2 * self.broad)[backwards]
        is_raised = levels > _HUMP_OVER_WHITE * self.floor.noise[backwards]
        is_hump = np.logical_and.accumulate(is_raised | (np.arange(len(levels)) < self._narrowest)) & is_raised
        return float(np.sort([0, 0, *levels[is_hump & (peaks < self.floor.smoothed)[backwards]]])[-2])

    def _shelf(self, last: int, white: float) -> float:
        """How high the noise may go under the paths, by its level before them: from the `last` bin that they spare."""
        bins = len(self.broad)
        backwards = (last - np.arange(bins)) % bins
        levels, is_smooth = self.broad[backwards], (self._is_smooth & self._is_bare)[backwards]
        # Weak paths may come earlier still, and the channel's own flank is steeper than any noise.
        for start in range(round(_LONGEST_LULL * bins)):
            rise = levels[start] / levels[start + _GUARD_BINS]
            if rise < _STEEPEST and is_smooth[start : start + self._narrowest].mean() > 0.5:
                level = float(levels[start : start + self._narrowest].max())
                is_raised = levels[start + _GUARD_BINS] > _COLOURED * white
                if is_raised and self._outline(np.minimum(self.broad, level) - white) is Hump.PLATEAU:
                    return level * _ROOM * max(float(rise), 1)
                break
        return 0.0

    def _mound(self, whole: Floats, white: float) -> float:
        """The height of what smoothing across tones leaves, wherever the paths are: it falls evenly from delay 0."""
        early, late = self.broad[: len(whole) // 2 : -1], self.broad[1 : len(whole) // 2]
        crest = float(early[: self._narrowest].max())
        half, foot = (int(np.argmax(early - white < level * (crest - white))) for level in (0.5, 0.1))
        is_wide = 2 * half >= min(_WIDE_BINS, _WIDE_SHARE * len(whole)) and foot - half > max(self._cliff / 2, half / 4)
        if not is_wide or not _HUMP_OVER_WHITE * white < crest < whole.max() / DOMINANT:
            return 0.0
        is_even = early[:half].max() < _COLOURED * crest and np.median(early[:half] / late[:half]) < _COLOURED
        return crest * _ROOM if is_even and (self._is_smooth & self._is_bare)[-foot:].mean() > 0.5 else 0.0

    def _outline(self, heights: Floats) -> Hump:
        """Whatever is wide enough counts as a plateau, unless it rises at once and falls slowly."""
        centred = np.roll(heights, len(heights) // 2 - int(heights.argmax())) / heights.max()
        (early, late), (earliest, latest) = _extent(centred, 0.5), _extent(centred, 0.1)
        rise, fall, width = earliest - early, latest - late, early + late
        decays = rise <= self._cliff and fall > max(2 * rise + 2, width / 3)
        return Hump.DECAY if decays or width < min(_WIDE_BINS, _WIDE_SHARE * len(heights)) else Hump.PLATEAU


def _made_symmetric(floor: Floor, mirror: Mirror) -> Floor:
    """A rich channel leaves broad features too, which have no mirror image."""
    noise = np.minimum(floor.noise, _ROOM * mirror.reflected())
    is_left_out = mirror.is_revealed & (floor.smoothed <= STRONG * noise)
    beneath = float((floor.profile - floor.profile[mirror.images])[is_left_out].sum()) / len(noise)
    return floor._replace(noise=noise, beneath=beneath)


def broad_level(profile: Floats, antennas: int) -> float:
    """The height of a profile's broad features, with room for the peak that a narrow lobe loses to them."""
    return _ROOM * float(_features(profile, antennas)[1].max())


def _features(profile: Floats, antennas: int) -> tuple[Floats, Floats, float, int, int]:
    """The profile smoothed, and without its narrow peaks; the first's relative spread; and the width of each."""
    bins = len(profile)
    width = min(max(round(_SMOOTHED_SHARE * bins), math.ceil(_SMOOTHED_SAMPLES / antennas)), bins // 6) | 1
    narrowest = max(_BROAD_BINS, round(_BROAD_SHARE * bins), 2 * width)
    # Under the taper, two neighbouring bins are worth one sample.
    spread = math.sqrt(min(2 / width, 1) / antennas)
    smoothed = scipy.ndimage.convolve1d(profile, np.full(width, 1 / width), mode="wrap") + 1e-30
    # An opening follows the dips of a noisy level, which lie about one standard deviation low.
    eroded = scipy.ndimage.minimum_filter1d(smoothed, narrowest, mode="wrap")
    broad = scipy.ndimage.maximum_filter1d(eroded, narrowest, mode="wrap", origin=narrowest % 2 - 1) * (1 + spread)
    return smoothed, broad, spread, width, narrowest


def _extent(centred: Floats, level: float) -> tuple[int, int]:
    """How many bins a profile stays above this level, before and after its middle."""
    low = np.roll(centred < level, -(len(centred) // 2))
    return (int(low[::-1].argmax()), int(low.argmax())) if low.any() else (0, len(low))
