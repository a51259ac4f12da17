"""CSI feedback that sends delays, angles and gains."""

from tap_core.batch import Batch, Feedback
from tap_core.calibration import calibrate
from tap_core.decoder import Decoder
from tap_core.encoder import Encoder
from tap_core.encoding.measured import FirstDelays
from tap_core.errors import TapError, TrackingError
from tap_core.format.report import Report
from tap_core.format.taps import Taps
from tap_core.link import Link
from tap_core.simd.compiling import show_progress
from tap_core.warmup import warm_up

show_progress()

__all__ = [
    "Batch",
    "Decoder",
    "Encoder",
    "Feedback",
    "FirstDelays",
    "Link",
    "Report",
    "TapError",
    "Taps",
    "TrackingError",
    "calibrate",
    "warm_up",
]
