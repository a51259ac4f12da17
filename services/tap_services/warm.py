"""Compile or load everything that a call may need. `python -m tap_services.warm` fills Numba's cache for both ends."""

from contextlib import ExitStack

from tap_core import precoding, warmup
from tap_core.interpreter import start_python


def warm_up_bs() -> None:
    warmup.warm_up(encoder=False)
    precoding.warm_up()


def main() -> None:
    """Other processes compile the parts that stand alone, and this one then finds them in the cache."""
    with ExitStack() as helpers:
        helpers.enter_context(start_python("tap_services.warm", "warm_up_bs"))
        warmup.warm_up_rays()
        helpers.enter_context(start_python("tap_core.warmup", "warm_up_layers_and_delaynet"))
        warmup.warm_up()
    warm_up_bs()


if __name__ == "__main__":
    main()
