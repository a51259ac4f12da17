"""A calibration at work: between the channel that a UE sees, and the ideal array's, which reports describe."""

from functools import cached_property, lru_cache

import numpy as np

from tap_core.arrays import Complex, Floats
from tap_core.errors import TapError
from tap_core.link import Calibration, Link
from tap_core.simd.phasors import array_phasors

FAINT_GAIN = 0.3
"""A weaker gain than this is not wholly undone, since that would mostly amplify the port's noise."""

MOST_RADIO_GAIN = 1e8
"""No calibration makes an amplitude larger by more than about this."""
_LEAST_BLOCK = 4


class Mixer:
    """A matrix over the ports, or None for the identity. Polarisations or panels that it keeps apart cost less."""

    def __init__(self, matrix: Complex | None) -> None:
        self.matrix = matrix
        self._blocks = None if matrix is None else _diagonal_blocks(matrix)

    def __call__(self, h: Complex) -> Complex:
        """matrix·h, for h [..., port, subcarrier or tap]."""
        if self._blocks is None:
            return h
        return (self._blocks @ h.reshape(*h.shape[:-2], *self._blocks.shape[:2], h.shape[-1])).reshape(h.shape)

    @cached_property
    def inverse(self) -> "Mixer":
        return self if self.matrix is None else Mixer(np.linalg.inv(self.matrix.astype(complex)).astype(np.complex64))


class Correction:
    """One calibration on one grid. Channels are complex64 [..., port or antenna, subcarrier]."""

    def __init__(self, calibration: Calibration, frequencies_hz: Floats) -> None:
        self.coupling, self.crosstalk = Mixer(calibration.coupling), Mixer(calibration.crosstalk)
        self.error_gain = calibration.error_gain
        self.response = _response(calibration, frequencies_hz)
        """[port, subcarrier]"""

    def apply(self, ideal: Complex) -> Complex:
        """What a UE sees of the ideal array's channel."""
        return self.crosstalk(self.response * self.coupling(ideal))

    def coupled(self, amplitudes: Complex) -> Complex:
        """The first step of `apply`, on [..., antenna]. It is the same at all frequencies, so taps can take it."""
        matrix = self.coupling.matrix
        return (
            amplitudes if matrix is None else (amplitudes.reshape(-1, len(matrix)) @ matrix.T).reshape(amplitudes.shape)
        )

    def filtered(self, coupled: Complex) -> Complex:
        """The rest of `apply`. It overwrites `coupled`."""
        coupled *= self.response
        return self.crosstalk(coupled)

    def undo(self, seen: Complex, guess: Complex | None = None) -> Complex:
        """The ideal array's channel. What faint ports do not show is taken from a `guess` of it, or else left out."""
        coupled = self.unfiltered(seen)
        if guess is not None:
            coupled += self.unseen * self.coupling(guess)
        return self.coupling.inverse(coupled)

    def unfiltered(self, seen: Complex) -> Complex:
        """With the crosstalk and the responses undone, but not the coupling."""
        return self.crosstalk.inverse(seen) * self._inverse_response

    @cached_property
    def unseen(self) -> Floats:
        """[port, subcarrier]: the share of each amplitude that `unfiltered` does not restore."""
        return np.asarray(np.maximum(1 - np.abs(self.response / FAINT_GAIN) ** 2, 0), np.float32)

    @cached_property
    def unseen_power(self) -> float:
        """The share of a channel's power that `undo` leaves out."""
        return float(np.mean(self.unseen**2))

    @cached_property
    def power_gain(self) -> float:
        """What `apply` does to the power of white noise."""
        return float(_white_gains(self.crosstalk, self.response, self.coupling).mean())

    @cached_property
    def noise_gain(self) -> float:
        """What `undo` does to it."""
        return float(self.noise_gains.mean())

    @cached_property
    def noise_gains(self) -> Floats:
        """[subcarrier]"""
        return _white_gains(self.coupling.inverse, self._inverse_response, self.crosstalk.inverse)

    @cached_property
    def _inverse_response(self) -> Complex:
        return np.asarray(self.response.conj() / np.maximum(np.abs(self.response), FAINT_GAIN) ** 2, np.complex64)


@lru_cache(maxsize=64)
def correction_of(link: Link, stride: int = 1) -> Correction:
    """For a calibrated link's subcarriers, or for every `stride`th."""
    assert link.calibration is not None
    correction = Correction(link.calibration, link.frequencies_hz[stride // 2 :: stride])
    if not correction.response.any():
        raise TapError(f"by its calibration, every port of {link} is dead: calibrate again on these subcarriers")
    return correction


def _response(calibration: Calibration, frequencies_hz: Floats) -> Complex:
    knots_hz, gains = calibration.knots_hz, calibration.gains
    place = np.interp(frequencies_hz, knots_hz, np.arange(len(knots_hz)))
    below = place.astype(int)
    low, high = gains[:, below], gains[:, np.minimum(below + 1, len(knots_hz) - 1)]
    turns = np.outer(calibration.delays_s, (knots_hz[0] + knots_hz[-1]) / 2 - frequencies_hz)
    return np.ascontiguousarray((low + (high - low) * (place - below).astype(np.float32)) * array_phasors(turns))


def _diagonal_blocks(matrix: Complex) -> Complex:
    """[block, row, column]: the smallest equal blocks that hold all of the matrix."""
    rows, columns = np.nonzero(matrix)
    sizes = (size for size in range(_LEAST_BLOCK, len(matrix)) if len(matrix) % size == 0)
    size = next((size for size in sizes if np.array_equal(rows // size, columns // size)), len(matrix))
    return np.array([matrix[first : first + size, first : first + size] for first in range(0, len(matrix), size)])


def _white_gains(outer: Mixer, response: Complex, inner: Mixer) -> Floats:
    """[subcarrier]: ‖outer·diag(response)·inner‖² a port."""
    left, right = (mixer(np.eye(len(response), dtype=complex)) for mixer in (outer, inner))
    products = (left.T @ left.conj()) * (right @ right.conj().T)
    return np.asarray(np.mean(response * (products @ response.conj()), axis=0).real)
