"""Parts in; one self-contained page, and its tables as CSV, out."""

import base64
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from tap_lab.evaluation.report import names, plots
from tap_lab.evaluation.report.parts import Part, Plot, Table

MAX_SHOWN_ROWS = 60
"""Longer tables are only linked."""
_NUMBER = re.compile(r"[\d,.−–≤ ]+")


def write_page(title: str, warning: str, parts: Iterable[Part], notes: Sequence[str], folder: Path) -> Path:
    """Write report.html, which needs no other file. `warning`, if there is one, stands above everything."""
    with matplotlib.rc_context(plots.STYLE):
        shown = [_shown(part, folder) for part in parts if not isinstance(part, Plot) or part.panels]
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    text = templates.get_template("report.html.jinja").render(title=title, warning=warning, parts=shown, notes=notes)
    text = re.sub(r"(?<= )-(?=\d+ dB)", "−", text)
    page = folder / "report.html"
    page.write_text(text, encoding="utf-8")
    return page


def _shown(part: Part, folder: Path) -> dict[str, Any]:
    """Write the part's own file, if it has one, and give the template what it shows."""
    if isinstance(part, Plot):
        if part.name:
            plots.in_a_row(part.panels).savefig(folder / f"{part.name}.png", dpi=130)
        figures, key = plots.one_by_one(part.panels)
        images = [(panel.title, _svg(figure)) for panel, figure in zip(part.panels, figures, strict=True)]
        return {"caption": part.caption, "images": images, "key": key}
    if not isinstance(part, Table):
        return part._asdict()
    part.table.to_csv(folder / f"{part.name}.csv", index=False, float_format="%.6g")
    table = part.table if part.shown is None else part.shown
    shown = {"caption": part.caption, "note": part.note, "file": f"{part.name}.csv", "length": len(table)}
    if len(table) > MAX_SHOWN_ROWS:
        return shown
    columns = [_cells(table[name]) for name in table]
    numeric, body = [all(map(_NUMBER.fullmatch, cells)) for cells in columns], list(zip(*columns, strict=True))
    return shown | {"header": [names.label(str(name)) for name in table], "numeric": numeric, "body": body}


def _svg(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None})
    return base64.b64encode(image.getvalue()).decode()


def _cells(column: "pd.Series[Any]") -> list[str]:
    if not pd.api.types.is_numeric_dtype(column):
        return list(column.fillna("–"))
    sizes = column.dropna().abs()
    whole = (sizes % 1 == 0).all() or sizes.median() > 100
    digits = 0 if whole else 1 if sizes.median() > 5 else 2 if sizes.max() > 1 else 3
    return ["–" if pd.isna(value) else f"{value:,.{digits}f}".replace("-", "−") for value in column]
