"""A link's grid as TS 38.214 sees it: resource blocks, and subbands of them."""

import math
from dataclasses import dataclass

import numpy as np

from tap_core import Link, TapError
from tap_core.arrays import Complex, Ints

SPACINGS_HZ = (15e3, 30e3, 60e3, 120e3)
TONES_PER_BLOCK = 12
MIN_BLOCKS, MAX_BLOCKS = 24, 275


@dataclass(frozen=True)
class Carrier:
    spacing_hz: float
    blocks: int
    block_of_tone: Ints

    @classmethod
    def of(cls, link: Link) -> "Carrier":
        """Tones are subcarriers if they have one of NR's spacings, and stand for a block each if they are that far
        apart. Any other grid takes the numerology whose blocks are nearest to its step, of those that can carry it.
        """
        step_hz = link.stride * link.spacing_hz

        def with_spacing(spacing_hz: float) -> "Carrier":
            blocks = np.round(np.append(link.places, link.span) * step_hz / (TONES_PER_BLOCK * spacing_hz), 6)
            return cls(spacing_hz, max(math.ceil(blocks[-1]), 1), blocks[:-1].astype(int))

        def misfit(carrier: "Carrier") -> tuple[bool, bool, float]:
            distance = abs(math.log(step_hz / (TONES_PER_BLOCK * carrier.spacing_hz)))
            return distance > 1e-6, not MIN_BLOCKS <= carrier.blocks <= MAX_BLOCKS, distance

        if link.spacing_hz in SPACINGS_HZ:
            return with_spacing(link.spacing_hz)
        return min(map(with_spacing, SPACINGS_HZ), key=misfit)

    def __str__(self) -> str:
        return f"{self.blocks} resource blocks of 12 × {self.spacing_hz / 1e3:g} kHz"

    @property
    def subband_sizes(self) -> tuple[int, int]:
        """In blocks: table 5.2.1.4-2."""
        return (4, 8) if self.blocks <= 72 else (8, 16) if self.blocks <= 144 else (16, 32)

    def subband(self, size: int | None) -> int:
        """`size` if the standard allows such subbands here; for None, the smaller of its two sizes."""
        if not MIN_BLOCKS <= self.blocks <= MAX_BLOCKS:
            raise TapError(f"the link spans {self}, and TS 38.214 has subbands only for {MIN_BLOCKS} to {MAX_BLOCKS}")
        smaller, larger = self.subband_sizes
        if size not in (None, smaller, larger):
            raise TapError(f"on {self}, a subband has {smaller} or {larger} blocks, not {size!r}")
        return int(size or smaller)

    def by_subband(self, h: Complex, size: int) -> Complex:
        """[..., subcarrier] as [..., subband, tone within it], for subbands of `size` blocks. Zeros fill the gaps."""
        subbands = self.block_of_tone // size
        within = np.arange(len(subbands)) - np.searchsorted(subbands, subbands)
        folded = np.zeros((*h.shape[:-1], -(-self.blocks // size), within.max() + 1), h.dtype)
        folded[..., subbands, within] = h
        return folded

    def evenly(self, h: Complex) -> tuple[Complex, int]:
        """`h` with tones of zero added, so that each of the smaller subbands has as many; and that number."""
        folded = self.by_subband(h, self.subband_sizes[0])
        return folded.reshape(*h.shape[:-1], -1), folded.shape[-1]
