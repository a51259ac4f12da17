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
from tap_core.format.coder import Coder, CoderState
from tap_core.format.contexts import ROW_COUNTS
from tap_core.format.gains import Habits
from tap_core.format.payload import write_scene
from tap_core.format.priors import SETS, Priors, make_config, shipped_priors
from tap_core.format.scene import Scene, thaw
from tap_core.format.sequence import symbols_in_turn
from tap_core.format.versions import FORMAT, RELEASED
from tap_core.link.profiles import NR, WIDE
from tap_core.paths import PathSet
from tap_core.simd.records import Box, blank

_WIDE_LINKS = {
    WIDE: 5,
    Link(816, 120e3, rows=4, cols=8): 3,
    NR: 6,
    Link(216, 360e3, rx=2, pols=2, rows=4, cols=4): 2,
    Link(273, 360e3, rx=4, pols=2, rows=2, cols=8): 1,
    Link(106, 360e3, rx=2, pols=2, cols=8): 1,
    Link(256, 312.5e3, rx=2, cols=16): 1,
}
_NARROW_LINKS = {
    Link(52, 180e3, rx=4, pols=2, rows=2, cols=8): 4,
    Link(52, 180e3, rx=2, pols=2, rows=2, cols=4): 2,
    Link(51, 360e3, rx=2, pols=2, rows=4, cols=4): 1,
    Link(104, 180e3, rx=4, pols=2, cols=8): 1,
    Link(24, 360e3, rows=2, cols=8): 1,
}
LINKS = dict(
    zip(SETS, (_WIDE_LINKS | {Link(52, 180e3, pols=2, rows=2, cols=4): 1}, _WIDE_LINKS, _NARROW_LINKS), strict=True)
)
"""The links that each set is trained on, and their shares of its reports."""
_KERNEL_SAMPLES = 1500
_STEP_S, _TRACKED_STEPS, _HISTORY = 5e-3, 10, 4


class Sample(NamedTuple):
    link: Link
    scene: bytes


def samples(name: str, sets: list[PathSet], count: int, rng: np.random.Generator) -> Iterator[Sample]:
    """The symbols of reports of all kinds that start from the priors of this name."""
    links, shares = list(LINKS[name]), np.array(list(LINKS[name].values()))
    for _ in tqdm(range(count), name):
        link, paths = links[rng.choice(len(links), p=shares / shares.sum())], sets[rng.integers(len(sets))]
        options = _channel_options(rng) if name == "channel" else _precoder_options(link, rng)
        if "method" not in options:
            options |= {"track": rng.random() < 0.15, "horizon": int(rng.integers(1, 4)) * (rng.random() < 0.04)}
        history = _HISTORY if options.get("horizon") else 1
        window = paths.cfr(
            link,
            int(rng.integers(len(paths))),
            np.arange(history + (_TRACKED_STEPS - 1) * options.get("track", False)) * _STEP_S,
            speed_kmh=float(rng.choice([1, 3, 3, 3, 10, 30])),
            imperfect_timing=True,
        )
        if options.get("track") and rng.random() < 0.3:
            turns = rng.random((len(window), 1)) + np.outer(rng.normal(0, 4e-9, len(window)), link.frequencies_hz)
            window = window * np.exp(2j * np.pi * turns)[:, None, None]
        encoder, noise = Encoder(link, **options), float(np.mean(abs(window) ** 2) * 10 ** rng.uniform(-2, 1.5))
        windows = (window[end - history : end] for end in range(history, len(window) + 1))
        payloads = [bytes(encoder.encode(each, noise_var=0, data_noise_var=noise)) for each in windows]
        yield from (Sample(link, found.scene) for found in symbols_in_turn(link, payloads) if found.scene)


def _channel_options(rng: np.random.Generator) -> dict[str, Any]:
    options: dict[str, Any] = {"target_nmse_db": float(np.clip(rng.normal(-19, 4), -32, -8))}
    if rng.random() < 0.2:
        options = {"max_bits": int(2 ** rng.uniform(5.2, 9))}
    return options | {"method": "taps"} if rng.random() < 0.02 else options


def _precoder_options(link: Link, rng: np.random.Generator) -> dict[str, Any]:
    layers = min(int(rng.choice([1, 2, 4], p=[0.58, 0.38, 0.04])), link.rx)
    return {
        "layers": "auto" if rng.random() < 0.08 else layers,
        "max_bits": int(layers**0.6 * 2 ** rng.uniform(5, 8.2)),
    }


class Counter:
    """Counts the bits of samples under given priors."""

    def __init__(self, name: str, priors: Priors) -> None:
        self.configs = {link: make_config(link, priors) for link in LINKS[name]}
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


def train_weights(name: str, found: list[Sample], priors: Priors, rng: np.random.Generator) -> Priors:
    """The coder learns as it goes through a report. The priors move part of the way to where each report took it."""
    counter, weights, index = Counter(name, priors), priors.weights * 256.0, SETS.index(name)
    for share in tqdm(np.geomspace(2, 0.1, 12), "weights"):
        for place in rng.permutation(len(found)):
            sample = found[place]
            counter.configs[sample.link].weights[min(index, 1)] = start = weights[index].astype(np.int32)
            size = counter.bits(sample)
            weights[index] += share * min(300 / size, 1) * (counter.coder.state.weights - start)
    return priors._replace(weights=np.rint(weights / 256).astype(np.int64))


def train_kernels(name: str, found: list[Sample], priors: Priors) -> Priors:
    """Coordinate search on the angle kernels."""
    kernels, index, best = priors.kernels.copy(), SETS.index(name), Counter(name, priors).score(found)
    for place in tqdm(list(np.ndindex(kernels.shape[1:])), "kernels"):
        for factor in (1.4, 1 / 1.4):
            while True:
                trial = kernels.copy()
                trial[index][place] = min(int((kernels[index][place] + 1) * factor), 1 << 16)
                score = Counter(name, priors._replace(kernels=trial)).score(found)
                if score >= best * (1 - 1e-4):
                    break
                kernels, best = trial, score
    return priors._replace(kernels=kernels)


def as_json(priors: Priors) -> str:
    """One line for each context, so that a change shows as a readable diff."""
    edges, sections = np.cumsum(list(ROW_COUNTS.values()))[:-1], []
    for purpose, weights, kernels in zip(SETS, priors.weights, priors.kernels, strict=True):
        tables = dict(zip(ROW_COUNTS, np.split(weights, edges), strict=True)) | {"KERNELS": kernels}
        lines = (f'"{name}": {json.dumps(table.tolist(), separators=(",", ":"))}' for name, table in tables.items())
        sections.append(f'"{purpose}": {{\n' + ",\n".join(lines) + "\n}")
    return "{\n" + ",\n".join(sections) + "\n}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="path sets from `tap-csi dataset`")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS, help="the priors to train; the others stay")
    parser.add_argument("--ues", type=int, default=3000, help="for each set")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if FORMAT in RELEASED:
        parser.error(f"format {FORMAT} is released, and its reports need its priors: start a new one in versions.py")
    rng, priors = np.random.default_rng(args.seed), shipped_priors()
    sets = [PathSet.load(file) for file in sorted(args.folder.glob("*.npz"))]
    for name in args.sets:
        found = list(samples(name, sets, args.ues, rng))
        held_out, found = found[: len(found) // 10], found[len(found) // 10 :]
        before = Counter(name, priors).score(held_out)
        priors = train_kernels(name, found[:_KERNEL_SAMPLES], train_weights(name, found, priors, rng))
        print(f"held-out {name} reports: {before:.1f} bits before, {Counter(name, priors).score(held_out):.1f} after")
    Path(str(files("tap_core.format.priors") / f"{FORMAT}.json")).write_text(as_json(priors), encoding="utf-8")


if __name__ == "__main__":
    main()
