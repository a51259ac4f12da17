"""Training the priors that the range coder starts each report from.

    python -m tap_lab.priors data/train

Priors are part of a format. This writes the newest format's, and refuses if that format has been released.
"""

import argparse
import json
import math
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from tap_core import Encoder, Link
from tap_core.arrays import Floats
from tap_core.format.coder import Coder, CoderState
from tap_core.format.config import PURPOSES
from tap_core.format.contexts import ROW_COUNTS
from tap_core.format.gains import Habits
from tap_core.format.payload import write_scene
from tap_core.format.priors import Priors, make_config, shipped_priors
from tap_core.format.scene import Scene, thaw
from tap_core.format.sequence import symbols_in_turn
from tap_core.format.versions import FORMAT, RELEASED
from tap_core.link.profiles import NR, WIDE
from tap_core.paths import PathSet
from tap_core.simd.records import Box, blank

LINKS = (
    WIDE,
    Link(816, 120e3, rows=4, cols=8),
    NR,
    Link(216, 360e3, rx=2, pols=2, rows=4, cols=4),
    Link(273, 360e3, rx=4, pols=2, rows=2, cols=8),
    Link(106, 360e3, rx=2, pols=2, cols=8),
    Link(256, 312.5e3, rx=2, cols=16),
    Link(52, 180e3, pols=2, rows=2, cols=4),
)
_LINK_SHARES = np.array([5, 3, 6, 2, 1, 1, 1, 1]) / 20
_STEP_S = 5e-3


class Sample(NamedTuple):
    link: Link
    purpose: int
    scene: bytes


def samples(sets: list[PathSet], count: int, rng: np.random.Generator) -> Iterator[Sample]:
    """The symbols of reports of all kinds: plain and tracked, of channels and of precoders."""
    for _ in tqdm(range(count), "reports"):
        link, paths = LINKS[rng.choice(len(LINKS), p=_LINK_SHARES)], sets[rng.integers(len(sets))]
        options: dict[str, Any] = {"target_nmse_db": float(np.clip(rng.normal(-19, 4), -32, -8))}
        if rng.random() < 0.3:
            layers = 1 if rng.random() < 0.8 else min(link.rx, 2)
            options = {"layers": layers, "max_bits": int(layers * 2 ** rng.uniform(5.3, 8.3))}
        elif rng.random() < 0.2:
            options = {"max_bits": int(2 ** rng.uniform(5.2, 9))}
        if rng.random() < 0.02:
            options["method"] = "taps"
        track = "method" not in options and rng.random() < 0.15
        window = paths.cfr(
            link,
            int(rng.integers(len(paths))),
            np.arange(10 if track else 1) * _STEP_S,
            speed_kmh=float(rng.choice([1, 3, 3, 3, 10, 30])),
            imperfect_timing=True,
        )
        if track and rng.random() < 0.3:
            turns = rng.random((len(window), 1)) + np.outer(rng.normal(0, 4e-9, len(window)), link.frequencies_hz)
            window = window * np.exp(2j * np.pi * turns)[:, None, None]
        encoder = Encoder(link, track=track, **options)
        for symbols in symbols_in_turn(link, (bytes(encoder.encode(h[None], noise_var=0)) for h in window)):
            if symbols.scene:
                yield Sample(link, "layers" in options, symbols.scene)


class Counter:
    """Counts the bits of samples under given priors."""

    def __init__(self, priors: Priors) -> None:
        self.configs = {link: make_config(link, priors) for link in LINKS}
        self.coder = Coder(blank(CoderState), np.zeros(0, np.uint8))
        self._habits, self._scene = Box(Habits), Box(Scene)

    def bits(self, sample: Sample) -> float:
        thaw(sample.scene, self._scene)
        extended = bool(self._scene.record.extended)
        write_scene(self.coder, self.configs[sample.link], self._habits.items, self._scene.items, extended)
        return 8 * int(self.coder.state.position) + 32 - math.log2(self.coder.state.range)

    def score(self, found: list[Sample]) -> float:
        """The geometric mean, so that small reports count as much as large ones."""
        return math.exp(np.mean([math.log(self.bits(sample)) for sample in found]))


def train_weights(found: list[Sample], priors: Priors, rng: np.random.Generator) -> Priors:
    """The coder learns as it goes through a report. The priors move part of the way to where each report took it."""
    counter, weights = Counter(priors), priors.weights * 256.0
    for share in tqdm(np.geomspace(2, 0.1, 12), "weights"):
        for index in rng.permutation(len(found)):
            sample = found[index]
            before: Floats = weights[int(sample.purpose)]
            counter.configs[sample.link].weights[int(sample.purpose)] = start = before.astype(np.int32)
            size = counter.bits(sample)
            before += share * min(300 / size, 1) * (counter.coder.state.weights - start)
    return priors._replace(weights=np.rint(weights / 256).astype(np.int64))


def train_kernels(found: list[Sample], priors: Priors) -> Priors:
    """Coordinate search on each purpose's angle kernels."""
    kernels = priors.kernels.copy()
    for purpose in range(len(PURPOSES)):
        own = [sample for sample in found if sample.purpose == purpose][:1500]
        best = Counter(priors._replace(kernels=kernels)).score(own)
        for place in tqdm(list(np.ndindex(kernels.shape[1:])), "kernels"):
            for factor in (1.4, 1 / 1.4):
                while True:
                    trial = kernels.copy()
                    trial[purpose][place] = min(int((kernels[purpose][place] + 1) * factor), 1 << 16)
                    score = Counter(priors._replace(kernels=trial)).score(own)
                    if score >= best * (1 - 1e-5):
                        break
                    kernels, best = trial, score
    return priors._replace(kernels=kernels)


def as_json(priors: Priors) -> str:
    """One line for each context, so that a change shows as a readable diff."""
    edges, sections = np.cumsum(list(ROW_COUNTS.values()))[:-1], []
    for purpose, weights, kernels in zip(PURPOSES, priors.weights, priors.kernels, strict=True):
        tables = dict(zip(ROW_COUNTS, np.split(weights, edges), strict=True)) | {"KERNELS": kernels}
        lines = (f'"{name}": {json.dumps(table.tolist(), separators=(",", ":"))}' for name, table in tables.items())
        sections.append(f'"{purpose}": {{\n' + ",\n".join(lines) + "\n}")
    return "{\n" + ",\n".join(sections) + "\n}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="path sets from `tap-csi dataset`")
    parser.add_argument("--ues", type=int, default=6000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if FORMAT in RELEASED:
        parser.error(f"format {FORMAT} is released, and its reports need its priors: start a new one in versions.py")
    rng, priors = np.random.default_rng(args.seed), shipped_priors()
    found = list(samples([PathSet.load(file) for file in sorted(args.folder.glob("*.npz"))], args.ues, rng))
    held_out, found = found[: len(found) // 10], found[len(found) // 10 :]
    before = Counter(priors).score(held_out)
    priors = train_kernels(found, train_weights(found, priors, rng))
    Path(str(files("tap_core.format.priors") / f"{FORMAT}.json")).write_text(as_json(priors), encoding="utf-8")
    print(f"held-out reports: {before:.1f} bits before, {Counter(priors).score(held_out):.1f} after")


if __name__ == "__main__":
    main()
