"""Learning what a BS's radio does to its channels. `flaws` simulates radios to learn from."""

from tap_core.calibration.learning import MIN_UES, CalibrationWarning, Verdict, calibrate, learn

__all__ = ["MIN_UES", "CalibrationWarning", "Verdict", "calibrate", "learn"]
