"""TAP, as shipped or as in the paper, through its public interface."""

from typing import Any

from tap_core import Link, Report
from tap_core.codec import TapCodec
from tap_lab.baselines.swept import Settings, Swept


class Tap(Swept):
    """Each setting holds an `Encoder`'s options."""

    def __init__(self, name: str, settings: Settings) -> None:
        super().__init__(name, TapCodec, settings)

    def details(self, link: Link, options: dict[str, Any], report: Report) -> dict[str, Any]:
        numbers = report.taps * (1 + 2 * link.rx * link.ports)
        return {"taps": options.get("max_taps"), "numbers": numbers, "width": options.get("amplitude_bits")}
