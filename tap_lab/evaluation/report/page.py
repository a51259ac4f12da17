"""Put the evaluation's sections together."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from tap_lab.evaluation.report import fidelity, names, plots, precoders, studies, summary
from tap_lab.evaluation.report.averages import ALL, pool_of
from tap_lab.evaluation.report.parts import Heading, Parts, Plot, Table
from tap_lab.evaluation.report.writing import write_page
from tap_lab.evaluation.scope import Scope
from tap_lab.evaluation.sweep import Row

NAMES = ["experiment", "profile", "environment", "method", "setting"]
COUNTS = ["ue", "time", "rank"]
MEASURES = ["bits", "nmse_db", "taps", "width"]
QUICK_WARNING = (
    "This is a quick run: few UEs, few settings for each method, and learned rivals that are hardly trained. "
    "It shows what the report holds. Leave --quick out before you quote a figure."
)


def write_report(rows: Sequence[Row], scope: Scope, notes: Sequence[str], folder: Path, patches: bool) -> Path:
    """Write report.html, with rows.csv and each table's CSV beside it. `patches` is for CsiNet's kind of file."""
    table, left_out = write_rows(rows, folder)
    parts = [*_sections(table, scope, patches), *reasons(left_out)]
    parts += names.glossary(["NMSE", ALL, *table.method, *table.profile, *table.environment])
    return write_page("TAP beside its baselines", QUICK_WARNING if scope.quick else "", parts, notes, folder)


def write_rows(rows: Sequence[Row], folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Write rows.csv. Gives the measurements, and the rows that say why a method was left out."""
    table = pd.DataFrame([row for row in rows if "left_out" not in row])
    table = table.reindex(columns=list(dict.fromkeys([*NAMES, *COUNTS, *MEASURES, *table.columns])))
    table = table.astype(dict.fromkeys([*COUNTS, *MEASURES], float))
    table.astype(dict.fromkeys(COUNTS, "Int64")).to_csv(folder / "rows.csv", index=False, float_format="%.7g")
    return table, pd.DataFrame([row for row in rows if "left_out" in row])


def reasons(left_out: pd.DataFrame) -> Parts:
    if len(left_out):
        yield Heading("Left out", "These methods could not run, in some or all of these experiments' conditions.")
        table = left_out[["experiment", "profile", "method", "left_out"]].drop_duplicates()
        yield Table("And why", table, "left-out")


def _sections(table: pd.DataFrame, scope: Scope, patches: bool) -> Parts:
    def of(experiment: str) -> pd.DataFrame:
        return table[table.experiment == experiment]

    channel, served = of("fidelity"), of("precoding")
    if patches and len(channel):
        yield from fidelity.as_csinet(channel, scope.budgets)
    yield from summary.who_wins(channel, served)
    yield from _headline(channel, served)
    if len(channel):
        yield from fidelity.against_bits(channel, scope.budgets)
        yield from fidelity.against_the_paper(channel)
        yield from fidelity.against_size(channel)
    yield from fidelity.energy(channel, of("paths"))
    for experiment, section in (
        ("offset", fidelity.delay_error),
        ("noise", studies.noise),
        ("precoding", precoders.against_bits),
        ("link snr", precoders.against_snr),
        ("ablation", lambda rows: studies.ablation(rows, channel)),
        ("cost", studies.cost),
        ("training", studies.training),
    ):
        if len(of(experiment)):
            yield from section(of(experiment))
    transfers = [of(experiment) for experiment in ("environments", "arrays", "linear array")]
    if any(map(len, transfers)):
        yield from studies.transfer(*transfers)


def _headline(channel: pd.DataFrame, served: pd.DataFrame) -> Parts:
    panels = []
    if len(channel):
        profile = channel.profile.iloc[0]
        errors = pool_of(fidelity.curves(channel[channel.profile == profile]))
        panels += plots.curves(errors.assign(panel=f"Rebuilding the channel ({profile})"), "bits", "nmse_db", "panel")
    if len(served) and len(rates := pool_of(precoders.best_for(precoders.settings(served), "sum_rate_share"))):
        title = f"Serving 4 UEs at 10 dB ({rates.profile.iloc[0]})"
        panels += plots.curves(rates.assign(panel=title), "bits", "sum_rate_share", "panel")
    if panels:
        yield Heading("Quality against bits", "All test UEs together. The sections below say how each is measured.")
        yield Plot("Lower is better for NMSE, and higher for the sum rate", panels, "quality-against-bits")
