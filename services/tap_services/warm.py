"""Compile or load everything that a call may need. `python -m tap_services.warm` fills Numba's cache for both ends."""

from tap_core import precoding, warmup
from tap_core.interpreter import start_python


def warm_up_bs() -> None:
    warmup.warm_up(encoder=False)
    precoding.warm_up()


def main() -> None:
    """Once the rays are compiled, which all need, a second process takes half of the rest."""
    warmup.warm_up_rays()
    with start_python("tap_core.warmup", "warm_up_layers_and_delaynet"):
        warmup.warm_up_windows_and_taps()
        warm_up_bs()
    warmup.warm_up()  # Should the second process have failed, this compiles its part, or raises its error.


if __name__ == "__main__":
    main()
