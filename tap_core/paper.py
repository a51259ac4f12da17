"""The paper's method, step by step. See docs/paper-method.md."""

from tap_core.arrays import Complex, Floats
from tap_core.encoding.paper_method import encode, least_squares
from tap_core.format.paper import MAX_TAPS, as_taps, parse, payload_bits
from tap_core.link import Link

__all__ = ["MAX_TAPS", "encode", "least_squares", "parse", "payload_bits", "rebuild"]


def rebuild(link: Link, delays_s: Floats, amplitudes: Complex) -> Complex:
    """Ĥ [rx, port, subcarrier] = A·X̂."""
    return as_taps(link, delays_s, amplitudes).rebuild()
