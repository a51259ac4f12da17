"""What both ends agree on beforehand: the grid, the array and the radio."""

from tap_core.errors import whole_number
from tap_core.link.calibration import Calibration
from tap_core.link.limits import MAX_PANELS, MAX_PORTS, MAX_RX, MAX_SPAN, MAX_TONES, MIN_TONES
from tap_core.link.link import LINK_SIGNATURE, MAX_LINK_BYTES, Link

__all__ = [
    "LINK_SIGNATURE",
    "MAX_LINK_BYTES",
    "MAX_PANELS",
    "MAX_PORTS",
    "MAX_RX",
    "MAX_SPAN",
    "MAX_TONES",
    "MIN_TONES",
    "Calibration",
    "Link",
    "whole_number",
]
