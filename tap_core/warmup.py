"""Compiling the kernels, or loading them from the cache, before the first report is due."""

import numpy as np

from tap_core.arrays import Complex
from tap_core.decoder import Decoder
from tap_core.encoder import Encoder
from tap_core.format.chain import Chain
from tap_core.format.distortion import Skews
from tap_core.format.extension import ALONE, Extension, Setting
from tap_core.format.jumps import Jumps
from tap_core.format.reader import Symbols, held_taps, read, tap_update
from tap_core.format.remainder import FLAT, Remainder
from tap_core.format.scene import KEY, Scene, freeze
from tap_core.format.writer import write
from tap_core.link import Link
from tap_core.simd.records import Box

_LINK = Link(32, 1e6, rx=2, cols=2)
_FORMAT_1_REPORT = bytes.fromhex("a9dbd733a0aefae0")
"""Of two layers, with a remainder."""


def warm_up(encoder: bool = True) -> None:
    """The first call on a machine compiles for a minute or two. With `encoder=False`, only a BS's part is loaded."""
    if encoder:
        warm_up_rays()
        warm_up_windows_and_taps()
        warm_up_layers_and_delaynet()
    Decoder(_LINK, report_format=1).decode(_FORMAT_1_REPORT)
    decoder = Decoder(_LINK)
    for payload in _extended_reports():
        decoder.decode(payload)


def warm_up_rays() -> None:
    Encoder(_LINK).encode(np.ones((1, *_LINK.shape), np.complex64), noise_var=0)


def warm_up_windows_and_taps() -> None:
    window = _noise(snapshots=8)
    Encoder(_LINK).encode(np.zeros_like(window))
    Encoder(_LINK, method="taps").encode(window, noise_var=0.1, ahead=1)
    Encoder(_LINK, target_nmse_db=-40).encode(window + 2, noise_var=1)
    two_paths = window[..., :2] @ np.exp(np.outer([0.3j, 1j], _LINK.indices))
    Encoder(_LINK, method="taps").encode(two_paths, noise_var=0)
    for tracked in window, two_paths:
        tracker = Encoder(_LINK, track=True)
        for _ in range(2):
            tracker.encode(tracked, noise_var=0)


def warm_up_layers_and_delaynet() -> None:
    window, tracker = _noise(snapshots=2), Encoder(_LINK, layers=2, track=True, max_bits=64)
    for _ in range(2):
        tracker.encode(window, noise_var=0)
    for writeable in (True, False):  # Numba compiles apart for read-only arrays, such as a message's bytes
        window.flags.writeable = writeable
        Encoder(_LINK, method="paper").encode(window)


def _noise(snapshots: int) -> Complex:
    parts = np.random.default_rng(0).standard_normal((snapshots, *_LINK.shape, 2), np.float32)
    return parts.view(np.complex64)[..., 0]


def _extended_reports() -> tuple[bytes, bytes]:
    """A key and an update of taps, which take a decoder through every part of an extension."""
    scene, zeros = Box(Scene), np.zeros(2, np.int64)
    scene.record.kind, scene.record.branches = KEY, _LINK.rx
    remainder = Remainder(1, 0, zeros[:1], False, FLAT, 0, np.zeros((1, 4, 2), np.int32))
    extension = Extension(((1, 1),), Skews(zeros, zeros), None, remainder)
    key = write(_LINK, Symbols(freeze(scene), Setting(ALONE, _LINK.rx), extension)).payload
    jumps, last = Jumps(1, 0, np.zeros(4, np.int64), np.zeros((9, 2), np.int64)), read(_LINK, key)[1]
    chain = Chain().after_key(key, 0)
    update = tap_update(_LINK, last, held_taps(_LINK, last), chain.counter, Extension(jumps=jumps))
    return key, chain.scrambled(write(_LINK, update).payload)
