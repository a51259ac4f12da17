"""The paper's method, step by step. See docs/paper-method.md."""

from pathlib import Path

from tap_core.arrays import Complex, Floats
from tap_core.delays.delaynet import SHIPPED_MODEL
from tap_core.encoding import paper_method
from tap_core.encoding.paper_method import least_squares
from tap_core.format import paper
from tap_core.format.paper import MAX_TAPS, as_taps, payload_bits
from tap_core.format.seal import sealed, unsealed
from tap_core.link import Link

__all__ = ["MAX_TAPS", "encode", "least_squares", "parse", "payload_bits", "rebuild"]


def encode(window: Complex, link: Link, taps: int, amplitude_bits: int, model: Path = SHIPPED_MODEL) -> bytes:
    """Report the newest snapshot of `window` [time, rx, port, subcarrier]. `model` replaces the shipped DelayNet."""
    return sealed(link, paper_method.encode(window, link, taps, amplitude_bits, model))


def parse(payload: bytes, link: Link) -> tuple[Floats, Complex]:
    """The delays in seconds [tap], within half a period of 0, and the amplitudes [tap, rx, port]."""
    return paper.parse(unsealed(link, payload), link)


def rebuild(link: Link, delays_s: Floats, amplitudes: Complex) -> Complex:
    """Ĥ [rx, port, subcarrier] = A·X̂."""
    return as_taps(link, delays_s, amplitudes).rebuild()
