"""The sections on noise, on what each part adds, on transfer, on cost and on training."""

import numpy as np
import pandas as pd

from tap_lab.evaluation.report import plots
from tap_lab.evaluation.report.averages import CURVE, UE, apart, least, mean_error, pool_of, side_by_side
from tap_lab.evaluation.report.fidelity import TAILS, by_taps
from tap_lab.evaluation.report.parts import Heading, Parts, Plot, Table
from tap_lab.evaluation.trials import NOISY_WINDOW, PAPER, PAPER_TAPS, TARGET_DB

SLACK_DB = 0.3


def noise(rows: pd.DataFrame) -> Parts:
    yield Heading(
        "Noise and the window",
        "Errors are against the clean channel, and no method is told the noise or limited in bits. TAP chooses its "
        "own size. Every other method is given, for each UE, whichever of its sizes turns out best.",
    )
    conditions = [*CURVE, "snr_db", "snapshots"]
    points = mean_error(least(rows, "nmse_db", [*conditions, *UE]), conditions).astype({"snapshots": int})
    shown = pool_of(points[points.snapshots.isin([1, NOISY_WINDOW])])
    shown = shown.assign(variant=np.where(shown.snapshots > 1, f"window of {NOISY_WINDOW}", ""))
    yield Plot("Against SNR", plots.curves(shown, "snr_db", "nmse_db"))
    windows = pool_of(points[points.snr_db == 0])
    windows = windows[windows.groupby(CURVE).snapshots.transform("size") > 1]
    if len(windows):
        yield Plot("Against the window's length, at 0 dB", plots.curves(windows, "snapshots", "nmse_db"))
    yield Table("Mean and tails", points, "noise")


def ablation(rows: pd.DataFrame, fidelity: pd.DataFrame) -> Parts:
    yield Heading(
        "What each part adds",
        f"Bits are the geometric mean, over the UEs that reach {TARGET_DB:.0f} dB (within {SLACK_DB} dB), of the "
        "smallest report that does. IFFT peaks against TAP paper shows DelayNet's part. “Refined” moves the delays "
        "jointly, adds more from the residual, and entropy-codes the amplitudes. The window's part is under Noise.",
    )
    rows = pd.concat([fidelity[fidelity.method == name] for name in ("IFFT peaks", PAPER)] + [rows], ignore_index=True)
    each_ue = ["profile", "method", "environment", *UE]
    fixed_size = rows[rows.width.notna() | rows.taps.isna()]
    smallest = fixed_size.bits.where(fixed_size.nmse_db <= TARGET_DB + SLACK_DB)
    logs = np.log(smallest.groupby([fixed_size[key] for key in each_ue], sort=False).min())
    groups = logs.groupby(["profile", "method"], sort=False)
    table = pd.DataFrame(
        {"geometric_bits": np.exp(groups.mean()).round(), "reach_percent": 100 * groups.count() / groups.size()}
    )
    tapped = by_taps(rows)
    errors = pool_of(mean_error(tapped[tapped.taps == PAPER_TAPS], CURVE)).set_index(["profile", "method"]).nmse_db
    table = table.assign(nmse_db_at_20_taps=errors).reset_index().sort_values("profile", kind="stable")
    yield Table("All test UEs", table, "ablation")


def transfer(environments: pd.DataFrame, arrays: pd.DataFrame, linear: pd.DataFrame) -> Parts:
    yield Heading(
        "Transfer",
        f"The paper's method with {PAPER_TAPS} taps, unquantised and unrefined, so that only DelayNet's delays count. "
        "Each row is a DelayNet trained from nothing, briefly, on that environment or array alone; the shipped one "
        "has had far longer. Cells hold the mean NMSE in dB, and are shaded by the loss to the best of their column.",
    )
    for name, rows, tested_on in ("environments", environments, "environment"), ("arrays", arrays, "profile"):
        if len(rows):
            means = mean_error(rows, CURVE)
            means = pool_of(means) if name == "arrays" else apart(means)
            table = side_by_side(means, ["method"], tested_on, "nmse_db").rename(columns={"method": "trained on"})
            yield Plot(f"Between {name}", [plots.heatmap(table)])
            yield Table(f"Between {name}", table, f"transfer-{name}")
    if len(linear):
        means = mean_error(linear, [*CURVE, "setting"])
        best = least(means, "nmse_db", CURVE)[["environment", "method", "setting", *TAILS]]
        caption = f"On the {linear.profile.iloc[0]} array, where the paper's CsiNet reaches −15.5 dB on its own data"
        yield Table(caption, best, "linear-array")


def cost(rows: pd.DataFrame) -> Parts:
    yield Heading(
        "Time, size and arithmetic",
        "Medians on one thread, taken side by side on the machine that wrote this report. TAP is compiled and its "
        "rivals are NumPy, PyLops and PyTorch, so times compare these builds, not the algorithms. MFLOPs count "
        "leading terms where there is a closed form. “At most” is what a matrix product gets through in the "
        "UE's time.",
    )
    columns = ["profile", "method", "setting", "bits", "ue_ms", "bs_ms", "model_mb", "ue_mflops"]
    yield Table("One report", rows[[*columns, "ue_mflops_at_most"]], "cost")


def training(rows: pd.DataFrame) -> Parts:
    yield Heading(
        "Learning curves",
        "Read the CsiNets' results with these. Step 0 is the best linear coder of the training patches. The curves "
        "give the NMSE within the patch, averaged over code sizes. A curve that hardly falls shows the limit of "
        "this training budget, not of the architecture.",
    )
    both = [
        rows.assign(nmse_db=rows[column], variant=name)
        for name, column in (("held out", "held_out_db"), ("seen", "train_db"))
    ]
    yield Plot("CsiNets", plots.curves(pd.concat(both), "step", "nmse_db"), "learning-curves")
    groups = rows.groupby(["profile", "method"], sort=False)
    table = groups.agg(
        parameters=("parameters", "max"),
        steps=("step", "max"),
        cpu_s=("cpu_s", "max"),
        first_db=("held_out_db", "first"),
        best_db=("held_out_db", "min"),
    )
    yield Table("Size and budget", table.reset_index(), "training")
