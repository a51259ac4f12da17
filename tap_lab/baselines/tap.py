"""TAP, as shipped or as in the paper, through its public interface."""

from functools import partial
from typing import Any

from tap_core import Link, Report
from tap_core.codec import TapCodec
from tap_core.encoding.measured import FirstDelays
from tap_lab.baselines.swept import Settings, Swept


class Tap(Swept):
    """Each setting holds an `Encoder`'s options. `measured` is as for `Encoder.encode`."""

    def __init__(self, name: str, settings: Settings, measured: FirstDelays | None = None) -> None:
        super().__init__(name, partial(TapCodec, measured=measured), settings)

    @property
    def as_in_the_paper(self) -> bool:
        return any(options.get("method") == "paper" for options in self.settings)

    def details(self, link: Link, options: dict[str, Any], report: Report) -> dict[str, Any]:
        numbers = report.taps * (1 + 2 * link.rx * link.ports)
        return {"taps": options.get("max_taps"), "numbers": numbers, "width": options.get("amplitude_bits")}
