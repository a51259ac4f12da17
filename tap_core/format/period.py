"""Which period each delay lies in. The link's own tones cannot tell, and tones between them depend on it."""

import numpy as np

from tap_core.arrays import Floats

# Fitted on the project's path sets at spacings of 0.36 to 1.44 MHz, with timing on the first path, near it, on the
# strongest path, and on the transmitter's clock.
_PULL_TO_ZERO = 1.5
_ALIGNED_BINS, _ALIGNED, _ALIGNED_STRONGEST = 0.05, 1.2, 0.4
"""A tap this near to 0 is likely the first. Less so if it is the strongest, on which receivers set their timing too."""
_LATEST_PEAK = 63 / 64


def placed(delays: Floats, energies: Floats, span: int) -> Floats:
    """Delays in periods, each moved by whole ones so that they follow the likeliest first path.

    That path ends a long gap, has the others close behind it, and lies near delay 0: from −⅛ to ⅞.
    """
    wrapped = (delays + 1 / 8) % 1 - 1 / 8
    order = np.argsort(wrapped)
    starts, count = wrapped[order], len(order)
    gaps = np.diff(starts, prepend=starts[-1] - 1)
    mean_lag = starts.mean() - starts + np.arange(count) / count
    is_aligned = (abs(starts) * span < _ALIGNED_BINS) & (gaps * span > 1)
    aligned = is_aligned * np.where(order == energies.argmax(), _ALIGNED_STRONGEST, _ALIGNED)
    first = starts[np.argmin(mean_lag - gaps + _PULL_TO_ZERO * np.minimum(abs(starts), 1 - starts) - aligned)]
    moved = wrapped + (wrapped < first)
    return np.asarray(moved - (moved[energies.argmax()] > _LATEST_PEAK and first > 1 / 2))
