"""What both ends agree on beforehand: the grid and the array."""

from tap_core.link.link import MAX_PORTS, MAX_RX, MAX_SPAN, MAX_TONES, MIN_TONES, Link, whole_number

__all__ = ["MAX_PORTS", "MAX_RX", "MAX_SPAN", "MAX_TONES", "MIN_TONES", "Link", "whole_number"]
