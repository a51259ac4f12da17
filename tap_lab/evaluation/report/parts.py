"""What a section of the report is made of."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import pandas as pd
from matplotlib.axes import Axes


class Heading(NamedTuple):
    title: str
    text: str


class Panel(NamedTuple):
    """One pair of axes. Each is an image of its own, so that a phone shows it at full width."""

    title: str
    draw: Callable[[Axes], None]


class Plot(NamedTuple):
    caption: str
    panels: list[Panel]
    name: str | None = None
    """If given, the panels are also written side by side as NAME.png."""


class Table(NamedTuple):
    caption: str
    table: pd.DataFrame
    name: str
    """It is also written as NAME.csv."""
    shown: pd.DataFrame | None = None
    """What the page shows, if not the table as it is."""
    note: str = ""


class Terms(NamedTuple):
    meanings: dict[str, str]


Part = Heading | Plot | Table | Terms
Parts = Iterator[Part]
