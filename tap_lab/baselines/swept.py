"""Any `Codec`, at a range of its settings, as a method of the evaluation."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tap_core import Link, TapError
from tap_core.arrays import Complex
from tap_core.codec import Codec, Ends
from tap_lab.baselines.method import CannotRun, Feedback

Settings = tuple[dict[str, Any], ...]


def every(**choices: Iterable[Any]) -> Settings:
    """Each way of taking one value for each option."""
    return tuple(dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values()))


def label(options: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in options.items()) or "default"


@dataclass(frozen=True)
class Swept:
    """A codec that tracks reports every snapshot of the window in turn, and its bits are the mean after the first."""

    name: str
    codec: Callable[..., Codec]
    settings: Settings = ({},)

    def ends(self, link: Link) -> Iterator[tuple[dict[str, Any], Ends]]:
        """The settings that the codec accepts on this link. If there are none, its first reason is raised."""
        reasons = []
        for options in self.settings:
            try:
                ends = Ends(self.codec, link, **options)
            except TapError as error:
                reasons.append(str(error))
            else:
                yield options, ends
        if reasons and len(reasons) == len(self.settings):
            raise CannotRun(reasons[0])

    def reports(self, link: Link, window: Complex) -> Iterator[Feedback]:
        for options, ends in self.ends(link):
            sent, sizes = zip(*map(ends.encode, window[:, None] if ends.track else [window]), strict=True)
            for report in sent[:-1]:
                ends.decode(report)
            bits, rebuild = float(np.mean(sizes[1:] or sizes)), partial(ends.decode, sent[-1])
            details = self.details(link, options, sent[-1])
            yield Feedback(label(options), bits, rebuild, is_precoder=ends.ordered, **details)

    def details(self, link: Link, options: dict[str, Any], report: Any) -> dict[str, Any]:
        """Further fields of `Feedback`, for a subclass that knows its codec."""
        return {}
