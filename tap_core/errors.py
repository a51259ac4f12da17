"""The errors that TAP raises."""

from numbers import Integral


class TapError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class TrackingError(TapError):
    """A tracked report does not follow the last one decoded. `Encoder.reset()` starts afresh."""


def whole_number(name: str, value: object, lowest: int, highest: int) -> int:
    """`value` as an int, or a `TapError` that states the range."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not lowest <= int(value) <= highest:
        raise TapError(f"{name} must be a whole number from {lowest} to {highest}, not {value!r}")
    return int(value)
