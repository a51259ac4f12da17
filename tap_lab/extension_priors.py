"""Training the priors of a report's extension, on simulated captures.

    python -m tap_lab.extension_priors services/tap_services/data

The priors are part of the format: reports made under the old ones no longer decode.
"""

import argparse
import json
import math
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from tap_core import Encoder, Link
from tap_core.arrays import Floats
from tap_core.format import priors, reader
from tap_core.format.coder import Coder, CoderState
from tap_core.format.extension_contexts import ROW_COUNTS, ROWS
from tap_core.format.sequence import symbols_in_turn
from tap_core.format.writer import write
from tap_core.paths import PathSet
from tap_core.simd.records import blank
from tap_lab.captures import LINKS, capture

Sample = tuple[Link, reader.Symbols]
_PACKETS = 12
_IDEAL_SHARE = 0.3
"""Of the untracked channels, this many are an ideal radio's, coded without rays."""


def samples(sets: list[PathSet], count: int, rng: np.random.Generator) -> Iterator[Sample]:
    """The reports that have an extension, of captures that are tracked or not."""
    for _ in tqdm(range(count), "captures"):
        link, track = LINKS[rng.integers(len(LINKS))], rng.random() < 0.3
        limits: dict[str, Any] = {"target_nmse_db": float(np.clip(rng.normal(-19, 3), -26, -8))}
        if rng.random() < 0.15:
            limits = {"max_bits": int(2 ** rng.uniform(7, 10))} if rng.random() < 0.7 else {"max_taps": 8}
        packets = capture(link, sets, rng, _PACKETS if track else 1)
        if not track and rng.random() < _IDEAL_SHARE:
            paths, limits["method"] = sets[rng.integers(len(sets))], "taps"
            packets = paths.cfr(link, int(rng.integers(len(paths))), imperfect_timing=True)
        encoder = Encoder(link, track=track, **limits)
        for symbols in symbols_in_turn(link, (bytes(encoder.encode(h[None], noise_var=0)) for h in packets)):
            if symbols.extension.present:
                yield link, symbols


def score(found: list[Sample], weights: Floats) -> float:
    """The geometric mean of the bits, so that small reports count as much as large ones."""
    return math.exp(np.mean([math.log(write(*sample, weights.astype(np.int32)).bits) for sample in found]))


def train(found: list[Sample], weights: Floats, rng: np.random.Generator) -> Floats:
    """The coder learns as it goes through a report. The priors move part of the way to where each report took it."""
    coder = Coder(blank(CoderState), np.zeros(1 << 20, np.uint8))
    for share in tqdm(np.geomspace(2, 0.1, 8), "weights"):
        for index in rng.permutation(len(found)):
            (link, symbols), start = found[int(index)], weights.astype(np.int32)
            bits = write(link, symbols, start, coder).bits
            weights = weights + share * min(300 / bits, 1) * (coder.state.weights[:ROWS] - start)
    return weights


def as_json(weights: Floats) -> str:
    """One line for each context, so that a change shows as a readable diff."""
    tables = np.split(np.rint(weights / 256).astype(int), np.cumsum(list(ROW_COUNTS.values()))[:-1])
    lines = (
        f'"{name}": {json.dumps(table.tolist(), separators=(",", ":"))}'
        for name, table in zip(ROW_COUNTS, tables, strict=True)
    )
    return "{\n" + ",\n".join(lines) + "\n}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="path sets")
    parser.add_argument("--captures", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng, shipped = np.random.default_rng(args.seed), priors.extension_priors().astype(float)
    found = list(samples([PathSet.load(file) for file in sorted(args.folder.glob("*.npz"))], args.captures, rng))
    held_out, weights = found[: len(found) // 10], train(found[len(found) // 10 :], shipped, rng)
    Path(str(files(priors) / "extension.json")).write_text(as_json(weights), encoding="utf-8")
    print(f"held-out reports: {score(held_out, shipped):.1f} bits before, {score(held_out, weights):.1f} after")


if __name__ == "__main__":
    main()
