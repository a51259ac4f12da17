"""Compiling the kernels, or loading them from the cache, before the first report is due."""

import numpy as np

from tap_core.decoder import Decoder
from tap_core.encoder import Encoder
from tap_core.format.coder import Coder, CoderState
from tap_core.format.gains import Habits
from tap_core.format.payload import write
from tap_core.format.priors import config_of
from tap_core.format.remainder import Remainder
from tap_core.format.scene import PLAIN, Scene
from tap_core.link import Link
from tap_core.simd.records import blank

_LINK = Link(32, 1e6, rx=2, cols=2)


def warm_up(encoder: bool = True) -> None:
    """The first call on a machine compiles for about a minute. With `encoder=False`, only what a BS needs is loaded."""
    Decoder(_LINK).decode(_sample_payload())
    if not encoder:
        return
    rng = np.random.default_rng(0)
    window = rng.standard_normal((2, *_LINK.shape, 2), np.float32).view(np.complex64)[..., 0]
    Encoder(_LINK).encode(np.zeros_like(window))
    Encoder(_LINK, method="taps").encode(window, noise_var=0.1, ahead=1)
    Encoder(_LINK, target_nmse_db=-40).encode(window + 2, noise_var=1)
    Encoder(_LINK, method="paper").encode(window)
    tracker = Encoder(_LINK, layers=2, track=True, max_bits=64)
    for _ in range(2):
        tracker.encode(window, noise_var=0)


def _sample_payload() -> bytes:
    """A two-layer report with a remainder, which takes a decoder through every one of its kernels."""
    coder, zero = Coder(blank(CoderState), np.zeros(64, np.uint8)), np.zeros(1, np.int64)
    ones = np.ones((1, 2, 1, 2), np.int32)
    scene, remainder = blank(Scene, kind=PLAIN, layers=2, branches=2), Remainder(1.0, 0, zero, zero, ones, ones.copy())
    return coder.data[: write(coder, config_of(_LINK), blank(Habits), scene, remainder)].tobytes()
