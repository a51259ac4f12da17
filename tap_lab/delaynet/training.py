"""Train DelayNet with the paper's two losses, through the interpolation and the solver."""

import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import trange

from tap_core.atomic import replacing
from tap_core.errors import TapError
from tap_core.link import whole_number
from tap_core.paths import PathSet
from tap_lab.delaynet import solver
from tap_lab.delaynet.examples import Array, Batch, random_batch
from tap_lab.delaynet.export import export
from tap_lab.delaynet.network import DelayNet

BATCH_SIZE = 32
LEARNING_RATE = 8e-3
NMSE_FLOOR = 1e-4
MAX_DELAY_GRADIENT = 20 / BATCH_SIZE
CHECKPOINT_STEPS = 200


@dataclass(frozen=True)
class Recipe:
    """The defaults made the shipped weights."""

    steps: int = 24_000
    reuse: int = 12  # how often each batch is seen; making one costs two steps, and keeping it 1.3 MB
    cfr_weight: float = 0.1
    seed: int = 0
    array: Array | None = None  # one panel, in place of a mix

    def __post_init__(self) -> None:
        whole_number("steps", self.steps, 1, 10**8)
        whole_number("reuse", self.reuse, 1, 10**8)
        whole_number("seed", self.seed, 0, 2**32 - 1)
        if not 0 <= self.cfr_weight < np.inf:
            raise TapError(f"cfr_weight must be 0 or more, not {self.cfr_weight}")


def train(sets: Mapping[str, PathSet], folder: Path, recipe: Recipe) -> Path:
    """Train, or resume what `folder` holds, and return the ONNX model.

    Beside it go delaynet.npz, for `DelayNet.load`, and losses.csv.
    """
    network = fit(sets, folder, recipe)
    network.save(folder / "delaynet.npz")
    export(network, model := folder / "delaynet.onnx")
    return model


def fit(sets: Mapping[str, PathSet], folder: Path, recipe: Recipe, *, quiet: bool = False) -> DelayNet:
    """The training itself, with its checkpoint and losses in `folder`. A resumed run ends as an unbroken one would."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        network = DelayNet()
    optimiser = torch.optim.AdamW(network.parameters(), betas=(0.9, 0.98), fused=True)
    run = {**asdict(recipe), "sets": {name: _checksum(paths) for name, paths in sets.items()}}
    checkpoint = folder / "checkpoint.pt"
    history = _resume(checkpoint, run, network, optimiser)
    folder.mkdir(parents=True, exist_ok=True)

    @cache
    def batch(number: int) -> Batch:
        return random_batch(sets, np.random.default_rng([recipe.seed, number]), BATCH_SIZE, network, recipe.array)

    order = np.random.default_rng(recipe.seed).permutation(recipe.steps) // recipe.reuse
    done = len(history)
    with trange(done, recipe.steps, initial=done, total=recipe.steps, desc="DelayNet", disable=quiet) as progress:
        for step in progress:
            optimiser.param_groups[0]["lr"] = _learning_rate((step + 0.5) / recipe.steps)
            heatmap_loss, cfr_loss = losses(network, batch(int(order[step])))
            optimiser.zero_grad()
            torch.autograd.backward(heatmap_loss + recipe.cfr_weight * cfr_loss)
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
            history.append((heatmap_loss.item(), cfr_loss.item() * 10 / float(np.log(10))))
            if len(history) % CHECKPOINT_STEPS == 0 or len(history) == recipe.steps:
                state = {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
                with replacing(checkpoint) as file:
                    torch.save({"run": run, "history": history, **state}, file)
                heatmap, nmse_db = np.mean(history[-CHECKPOINT_STEPS:], axis=0)
                progress.set_postfix_str(f"heatmap loss {heatmap:.3f}, NMSE {nmse_db:.1f} dB")

    np.savetxt(folder / "losses.csv", history, "%.4f", ",", header="heatmap_loss,nmse_db", comments="")
    return network


def losses(network: DelayNet, batch: Batch) -> tuple[Tensor, Tensor]:
    """The heatmap's squared error, and the log of the CFR's NMSE, so that every channel counts alike."""
    heatmap = network.heatmap(batch.statistics)
    peaks = solver.highest_peaks(heatmap, batch.kept, batch.taps)
    # The CFR's gradient cannot see that a peak pulled up its neighbour's slope will vanish, and it is largest for the
    # flat peaks that vanish first. So it reaches each peak in proportion to its curvature.
    firmness = peaks.curvatures.detach()
    peaks.delays.register_hook(lambda slope: slope.clamp(-MAX_DELAY_GRADIENT, MAX_DELAY_GRADIENT) * firmness)  # type: ignore[no-untyped-call]
    atoms = solver.atoms(peaks.delays, batch.cycles_per_bin)
    nmse = solver.nmse(batch.clean, solver.amplitudes(batch.clean, atoms) @ atoms)
    return (heatmap - batch.target).square().sum(1).mean(), (nmse + NMSE_FLOOR).log().mean()


def _learning_rate(done: float) -> float:
    """A short ramp up, a plateau, and a long ramp down."""
    return LEARNING_RATE * min(done / 0.02, 1, (1 - done) / 0.7)


def _checksum(paths: PathSet) -> int:
    return zlib.crc32(b"".join(ue.gains.tobytes() for ue in paths.ues))


def _resume(
    checkpoint: Path, run: dict[str, Any], network: DelayNet, optimiser: torch.optim.Optimizer
) -> list[tuple[float, float]]:
    """Restore the weights and the optimiser, and return the losses so far."""
    if not checkpoint.exists():
        return []
    saved = torch.load(checkpoint, weights_only=True)
    if changed := [name for name in run if saved["run"][name] != run[name]]:
        raise TapError(f"{checkpoint.parent} holds a run with other {', '.join(changed)}: choose another folder")
    network.load_state_dict(saved["network"])
    optimiser.load_state_dict(saved["optimiser"])
    return list(saved["history"])
