"""Draw test and training UEs from a user's channel file. Its values count as the truth."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tap_core import TapError
from tap_core.arrays import Complex
from tap_core.files import Header, open_channels
from tap_core.files.variables import Variable
from tap_core.link import MIN_TONES
from tap_lab.baselines.csinet import GROUP
from tap_lab.evaluation.channels import LONGEST_WINDOW, SERVED_TOGETHER, Channels, RecordedUe, Study

MIN_TRAINING_UES = 256
MAX_TRAINING_VALUES = 2**26


def recorded(file: Path, variable: str | None, layout: dict[str, Any], ues: int) -> Study:
    """`layout` holds `describe`'s arguments. Only the UEs that are drawn are read."""
    with open_channels(file, layout, variable) as (array, header):
        length, devices = min(header.size("time"), LONGEST_WINDOW), header.snapshots // header.size("time")
        windows = _windows(array, header, length)
        test = list(itertools.islice(windows, ues))
        # Past the file's last device, windows come from the same devices again, which would leak into training.
        room = MAX_TRAINING_VALUES // (min(length, GROUP) * math.prod(header.link.shape))
        seen = {ue.number for ue in test}
        others = itertools.takewhile(lambda ue: ue.number not in seen, windows)
        train = [replace(ue, snapshots=ue.snapshots[-GROUP:].copy()) for ue in itertools.islice(others, room)]
    if not test:
        raise TapError(f"{file} holds only zeros and NaN")
    live = np.any([_measured(ue.snapshots).any(axis=0) for ue in test], axis=0)
    if live.sum() < MIN_TONES:
        raise TapError(f"only {live.sum()} of the tones in {file} were measured, and a link needs {MIN_TONES}")
    tested, trained = (
        [replace(ue, snapshots=ue.snapshots[..., live]) for ue in part if _whole(ue.snapshots[..., live])]
        for part in (test, train)
    )
    if not tested:
        raise TapError(f"every window drawn from {file} has NaN, infinity or an empty tone where others have values")

    link = header.link_on(header.link.indices[live])
    together = SERVED_TOGETHER if len(seen) == len(test) and len(tested) >= SERVED_TOGETHER else 1
    # The prefix keeps a spreadsheet from reading a file's name as a formula.
    channels = Channels(f"file {file.name}", "as recorded", link, tested, length, together, header.measured)
    notes = [
        f"{len(tested)} windows of {length} snapshots were drawn from the {devices} UEs of {file.name}, on {link}."
    ]
    if header.measured:
        notes.append(f"The file holds the first {header.measured.count} delays, and NMSE is taken on those alone.")
    if link.calibration:
        notes.append(
            "Every method is given the link's calibration. It flatters all of them if it was learned from these UEs."
        )
    if not live.all():
        notes.append(f"{np.sum(~live)} tones that are NaN or zero throughout were left out.")
    if len(tested) < len(test):
        notes.append(f"{len(test) - len(tested)} windows with further gaps were left out.")
    if len(trained) < MIN_TRAINING_UES:
        notes.append(f"The CsiNets are left out: training needs {MIN_TRAINING_UES} UEs besides the test UEs.")
        return Study([channels], [], simulated=False, notes=notes)
    return Study([channels], [replace(channels, ues=trained, snapshots=min(length, GROUP))], False, notes)


def _windows(array: Variable, header: Header, length: int) -> Iterator[RecordedUe]:
    """One window of each UE, in a fixed random order, then another. Empty ones are skipped."""
    outer = [axis for axis, name in enumerate(header.axes) if name in ("batch", "ue")]
    sizes = [header.shape[axis] for axis in outer]
    rng = np.random.default_rng(0)
    devices, starts = rng.permutation(math.prod(sizes)), rng.permutation(header.size("time") // length) * length
    for start, device in itertools.product(starts.tolist(), devices.tolist()):
        slab = [
            slice(start, start + length) if name == "time" else slice(0, size)
            for name, size in zip(header.axes, header.shape, strict=True)
        ]
        for axis, index in zip(outer, np.unravel_index(device, sizes), strict=True):
            slab[axis] = slice(int(index), int(index) + 1)
        window = header.snapshots_in(array.read(tuple(slab)))
        if _measured(window).any():
            yield RecordedUe(device, window, start + length - 1)


def _measured(window: Complex) -> Any:
    """[time, subcarrier]"""
    return np.any(np.isfinite(window) & (window != 0), axis=(1, 2))


def _whole(window: Complex) -> bool:
    return bool(np.isfinite(window).all() and _measured(window).all())
