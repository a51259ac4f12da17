"""What the study measures on, and what its transformer learns from: TR 38.843's drop, or a user's eigenvectors."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from tap_core import TapError
from tap_core.arrays import Complex
from tap_core.atomic import replacing
from tap_core.files import load_channels
from tap_lab import datasets
from tap_lab.baselines.codebooks.carrier import SPACINGS_HZ, TONES_PER_BLOCK
from tap_lab.baselines.transformer import eigenvectors
from tap_lab.datasets import urban
from tap_lab.evaluation.channels import Channels, RecordedUe, SimulatedUe
from tap_lab.evaluation.sweep import digest_of

MOMENTS = 4
"""Each training UE is seen so many times, a second apart."""
HELD_OUT_SHARE, MOST_HELD_OUT, LEAST_TRAINING_SAMPLES = 0.05, 6000, 1000
SUBBAND_BLOCKS, FEWEST_SUBBANDS, MOST_SUBBANDS = 4, 12, 18
FILE_AXES = {"sample": "ue", "layer": "rx", "subband": "subcarrier", "port": "port", "iq": "iq"}


class Inputs(NamedTuple):
    test: list[Channels]
    examples: Callable[[int], Complex] | None
    """Gives training vectors of so many layers. Those of one UE, and of one drop, stand together."""
    notes: list[str]


def dropped(ues: int, version: str, training_drops: int, cache: Path) -> Inputs:
    drops = (served for number in itertools.count() for served in urban.drop("test", number, version))
    tested = [SimulatedUe(number, *served) for number, served in enumerate(itertools.islice(drops, ues))]
    speeds = sorted({ue.speed_kmh for ue in tested})
    test = [
        Channels(f"{kmh:g} km/h", "urban", urban.LINK, [ue for ue in tested if ue.speed_kmh == kmh]) for kmh in speeds
    ]

    def examples(layers: int) -> Complex:
        folder = cache / f"{version}-{layers}-{digest_of(datasets)[:16]}"
        folder.mkdir(parents=True, exist_ok=True)
        numbers = tqdm(range(training_drops), desc="Dropping UEs to train on", unit=" drops", leave=False)
        return np.concatenate([_drop_vectors(number, version, layers, folder / f"{number}.npy") for number in numbers])

    notes = [urban.description(version), f"{ues} test UEs, with snapshots 5 ms apart."]
    return Inputs(test, examples, notes)


def _drop_vectors(number: int, version: str, layers: int, file: Path) -> Complex:
    if not file.exists():
        ues = [SimulatedUe(ue, *served) for ue, served in enumerate(urban.drop("train", number, version))]
        h = np.concatenate([ue.window(urban.LINK, 1, moment) for ue in ues for moment in range(MOMENTS)])
        with replacing(file) as stream:
            np.save(stream, eigenvectors(urban.LINK, h, layers))
    return np.asarray(np.load(file))


def recorded(file: Path, variable: str | None, axes: str, panel: dict[str, Any], ues: int) -> Inputs:
    """The file's last `ues` samples are tested, and the others train. `panel` holds `describe`'s arguments."""
    names = [name.strip() for name in axes.split(",")]
    if not set(names) <= set(FILE_AXES):
        raise TapError(f"--axes takes {', '.join(FILE_AXES)}, not {axes!r}")
    layout = panel | {"axes": ",".join(FILE_AXES[name] for name in names), "spacing_hz": SPACINGS_HZ[0]}
    link, vectors = load_channels(file, layout, variable=variable)
    if link.span > MOST_SUBBANDS:
        raise TapError(f"{file} has {link.span} subbands, and the study takes {FEWEST_SUBBANDS} to {MOST_SUBBANDS}")
    link = link.replace(subcarriers=link.places * SUBBAND_BLOCKS * TONES_PER_BLOCK)
    rows = _as_rows(vectors[:, 0])
    whole = np.flatnonzero(np.all(rows.any(axis=2), axis=(1, 2)))
    if not len(whole):
        raise TapError(f"every sample of {file} has a vector of zeros or NaN")
    others, tested = whole[:-ues], [RecordedUe(int(sample), rows[sample, None]) for sample in whole[-ues:]]

    def examples(layers: int) -> Complex:
        return eigenvectors(link, rows[others], layers)

    notes = [
        f"The last {len(tested)} of the {len(whole)} whole samples of {file.name} are tested. Each subband counts as "
        f"{SUBBAND_BLOCKS} resource blocks. TAP sees only these vectors here, and not the channel that it is made for."
    ]
    test = Channels(f"file {file.name}", "as recorded", link, tested, snapshots=1)
    return Inputs([test], examples if len(others) >= LEAST_TRAINING_SAMPLES else None, notes)


def _as_rows(vectors: Complex) -> Complex:
    """A channel with these eigenvectors [sample, layer, port, subband]: each layer has half the last one's power.

    A solver leaves any phase on each subband, so each is turned to follow the one before.
    """
    lengths = np.linalg.norm(vectors, axis=2, keepdims=True)
    rows = vectors.conj() / np.where(lengths > 0, lengths, np.inf)
    steps = np.angle(np.sum(rows[..., 1:] * rows[..., :-1].conj(), axis=2, keepdims=True))
    rows[..., 1:] *= np.exp(-1j * steps.cumsum(axis=-1))
    return np.asarray(rows * 0.5 ** (np.arange(rows.shape[1])[:, None, None] / 2), np.complex64)


def split(examples: Complex) -> tuple[Complex, Complex]:
    """Those to train on, and the last ones, which are held out. Layers that a channel lacks are left out."""
    examples = examples[np.all(examples.any(axis=(2, 3, 4)), axis=1)]
    aside = min(int(HELD_OUT_SHARE * len(examples)), MOST_HELD_OUT)
    return examples[:-aside], examples[-aside:]
