"""The few kinds of plot that the report needs. A method has one colour throughout."""

import itertools
import zlib
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter

from tap_lab.evaluation.report.names import label
from tap_lab.evaluation.report.parts import Panel
from tap_lab.evaluation.trials import (
    BEST,
    DOPPLER,
    ETYPE2,
    FLOOR_DB,
    PAPER,
    SHIPPED,
    TRACKED,
    TRANSFORMER,
    TYPE1,
    TYPE2,
)

STYLE: dict[Any, Any] = {
    "font.size": 10.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e6e6e6",
    "axes.axisbelow": True,
    # Fixed margins: fitting them to each panel takes as long as drawing it.
    **{f"figure.subplot.{side}": at for side, at in {"left": 0.23, "right": 0.95, "bottom": 0.15, "top": 0.91}.items()},
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "tap-csi",
    "text.parse_math": False,
}
LOOKS: dict[str, dict[str, Any]] = {
    SHIPPED: {"color": "#0b4fd6", "linewidth": 2.6, "zorder": 5},
    BEST: {"color": "#0b4fd6", "linestyle": ":", "zorder": 4},
    TRACKED: {"color": "#0b4fd6", "linestyle": "--", "zorder": 4},
    PAPER: {"color": "#35b6e8", "marker": "o"},
    "OMP off grid": {"color": "#e07b00", "marker": "s"},
    "OMP on grid": {"color": "#e07b00", "marker": "s", "linestyle": ":", "markerfacecolor": "white"},
    "IFFT peaks": {"color": "#8c6d31", "marker": "x"},
    "LASSO": {"color": "#d1242f", "marker": "D"},
    "TVAL3": {"color": "#777777", "marker": "+"},
    "CsiNet-UPA": {"color": "#9a4fd0", "marker": "^"},
    "CsiNet-LSTM-UPA": {"color": "#9a4fd0", "marker": "v", "linestyle": ":", "markerfacecolor": "white"},
    TYPE1: {"color": "#9bb500", "marker": "P"},
    TYPE2: {"color": "#00a396", "marker": "X"},
    ETYPE2: {"color": "#12702b", "marker": "*", "markersize": 6},
    DOPPLER: {"color": "#00a396", "marker": "*", "markersize": 6, "linestyle": ":"},
    TRANSFORMER: {"color": "#9a4fd0", "marker": "D"},
    "Perfect CSI": {"color": "black", "linestyle": "--"},
    "1 − sinc²(BΔτ)": {"color": "black"},
    "measured": {"color": "#0b4fd6", "marker": "o", "linestyle": "", "markersize": 6},
}
OTHER_COLOURS, OTHER_MARKERS = ("#e0218a", "#5c2e00", "#3b0f70"), "ovs^D"
PANEL_INCHES = (4.2, 3.5)
LOGARITHMIC = {"bits", "compression_ratio", "offset_ns", "taps", "snapshots"}
LOWEST_SHARE = 50
EDGES_DB = range(int(FLOOR_DB), 1, 2)
DASHES = {"--": "6 3", ":": "1.5 2.5"}
GLYPHS = {"o": "●", "s": "■", "x": "×", "D": "◆", "+": "+", "^": "▲", "v": "▼", "P": "✚", "X": "✖", "*": "★"}


class Swatch(NamedTuple):
    """One entry of a plot's key, which the page sets as text."""

    label: str
    colour: str
    width: float
    dashes: str
    glyph: str

    @classmethod
    def of(cls, line: Line2D) -> "Swatch":
        style, glyph = str(line.get_linestyle()), GLYPHS.get(str(line.get_marker()), "")
        width = 0 if style == "None" else 1.3 * line.get_linewidth()
        return cls(str(line.get_label()), to_hex(line.get_color()), width, DASHES.get(style, "none"), glyph)


def _look(method: str, **changes: Any) -> dict[str, Any]:
    """A user's codec gets a look from its name."""
    pick = zlib.crc32(method.encode())
    other = {"color": OTHER_COLOURS[pick % len(OTHER_COLOURS)], "marker": OTHER_MARKERS[pick % len(OTHER_MARKERS)]}
    return {"markersize": 3.5, "linewidth": 1.3, **LOOKS.get(method, other | {"linewidth": 2.2}), **changes}


def in_method_order(table: pd.DataFrame) -> pd.DataFrame:
    order = {name: place for place, name in enumerate(LOOKS)}
    return table.sort_values("method", key=lambda names: names.map(order), kind="stable")


def _draw_curves(points: pd.DataFrame, x: str, y: str, axes: Axes) -> None:
    """One curve for each method. Rows with the same method and another `variant` get a dashed curve of their own."""
    points = in_method_order(points if "variant" in points else points.assign(variant=""))
    for method, variants in points.groupby("method", sort=False):
        for dashed, (variant, curve) in enumerate(variants.sort_values(x).groupby("variant")):
            look = _look(str(method), **({"linestyle": "--"} if dashed else {}))
            axes.plot(curve[x], curve[y], label=f"{method}, {variant}" if variant else method, **look)
    axes.set(xlabel=label(x), ylabel=label(y))
    if y.endswith("_share") and points[y].max() > LOWEST_SHARE:
        axes.set_ylim(max(axes.get_ylim()[0], LOWEST_SHARE), 101)
    if x in LOGARITHMIC:
        axes.set_xscale("log", base=10 if points[x].max() > 100 * points[x].min() else 2)
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
        axes.minorticks_off()


def _draw_histograms(rows: pd.DataFrame, axes: Axes) -> None:
    for method, ues in in_method_order(rows).groupby("method", sort=False):
        counts, edges = np.histogram(ues.nmse_db.clip(EDGES_DB[0], EDGES_DB[-1]), EDGES_DB)
        look = _look(str(method), marker="")
        axes.plot(edges, np.append(counts, counts[-1]), drawstyle="steps-post", label=method, **look)
    axes.set(xlabel="NMSE (dB)", ylabel="UEs")


def _draw_heatmap(table: pd.DataFrame, axes: Axes) -> None:
    values = table.iloc[:, 1:].to_numpy(float)
    image = axes.imshow(values - values.min(axis=0), cmap="Oranges", vmin=0, vmax=6, aspect="auto")
    assert isinstance(axes.figure, Figure)
    axes.figure.set_layout_engine("constrained")
    axes.figure.colorbar(image, label="Loss to the column's best (dB)")
    axes.set_xticks(range(values.shape[1]), table.columns[1:], rotation=30)
    axes.set_yticks(range(len(table)), table.iloc[:, 0])
    axes.set(xlabel="Tested on", ylabel="Trained on")
    axes.grid(False)
    for row, column in itertools.product(*map(range, values.shape)):
        axes.text(column, row, f"{values[row, column]:.1f}", ha="center", va="center", size="small")


def curves(points: pd.DataFrame, x: str, y: str, panels: str = "profile") -> list[Panel]:
    return [Panel(str(name), partial(_draw_curves, group, x, y)) for name, group in points.groupby(panels, sort=False)]


def histograms(rows: pd.DataFrame) -> list[Panel]:
    return [Panel(str(name), partial(_draw_histograms, group)) for name, group in rows.groupby("profile", sort=False)]


def heatmap(table: pd.DataFrame) -> Panel:
    """The first column names the rows."""
    return Panel("Mean NMSE (dB)", partial(_draw_heatmap, table))


def one_by_one(panels: list[Panel]) -> tuple[list[Figure], list[Swatch]]:
    """A figure for each panel, and their common key."""
    figures = [Figure(figsize=PANEL_INCHES) for _ in panels]
    for figure, panel in zip(figures, panels, strict=True):
        panel.draw(figure.add_subplot(title=panel.title))
    return figures, [Swatch.of(line) for line in _labelled_lines(figures)]


def in_a_row(panels: list[Panel]) -> Figure:
    figure = Figure(figsize=(PANEL_INCHES[0] * len(panels) + 2.6, PANEL_INCHES[1] + 0.7), layout="constrained")
    for place, panel in enumerate(panels, 1):
        panel.draw(figure.add_subplot(1, len(panels), place, title=panel.title))
    figure.legend(handles=_labelled_lines([figure]), loc="outside right center")
    return figure


def _labelled_lines(figures: list[Figure]) -> list[Line2D]:
    return list({line.get_label(): line for figure in figures for axes in figure.axes for line in axes.lines}.values())
