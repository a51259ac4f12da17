"""Train the transformer until its held-out curve is flat. The training is kept on disk, and can be continued."""

import hashlib
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from tqdm import tqdm

from tap_core.arrays import Complex
from tap_core.atomic import replacing
from tap_lab.baselines.transformer.centring import Centres
from tap_lab.baselines.transformer.codec import code_size
from tap_lab.baselines.transformer.muon import Muon
from tap_lab.baselines.transformer.network import Network

BATCH, STEPS_PER_CHECK = 128, 250
RATE, WEIGHT_DECAY = 3e-3, 0.05
AVERAGING = 0.99
"""The weights that are checked and used are a running mean, which hides the noise of the last steps."""
LEAST_GAIN, PATIENCE, HALVINGS = 1e-3, 4, 5
"""The rate is halved when so many checks have not added so much SGCS. After so many halvings, the curve is flat."""
_CHUNK = 1024


class Training:
    """`examples` and `held_out` are unit eigenvectors [example, subband, pol, row, col], and `payloads` bits a layer.

    `file` is taken up if it holds a training on the same examples and payloads.
    """

    def __init__(self, examples: Complex, held_out: Complex, payloads: Sequence[int], file: Path) -> None:
        self._examples, self._held_out = _centred(examples), _centred(held_out)
        self._sizes = torch.tensor([code_size(examples.shape, bits) for bits in payloads])
        self._file, self._task = file, f"{hashlib.sha256(examples.tobytes()).hexdigest()} {sorted(payloads)}"
        torch.manual_seed(0)
        self._network = Network(examples.shape[1:], int(self._sizes.max()))
        self._mean = AveragedModel(self._network, multi_avg_fn=get_ema_multi_avg_fn(AVERAGING))  # type: ignore[no-untyped-call]
        matrices, others = ([p for p in self._network.parameters() if (p.ndim == 2) == flat] for flat in (True, False))
        self._optimisers = [
            Muon(matrices, RATE, WEIGHT_DECAY),
            torch.optim.Adam(others, RATE),
        ]
        self.curve: list[dict[str, float]] = []
        """At each check: the step, the seconds and halvings so far, and the SGCS on seen and on held-out examples."""
        if file.exists() and (saved := torch.load(file))["task"] == self._task:
            self.curve = saved["curve"]
            for part, state in zip(self._parts, saved["states"], strict=True):
                part.load_state_dict(state)

    @property
    def network(self) -> Network:
        assert isinstance(self._mean.module, Network)
        return self._mean.module.eval()

    @property
    def flat(self) -> bool:
        return bool(self.curve) and self.curve[-1]["halvings"] >= HALVINGS

    @property
    def _parts(self) -> list[Any]:
        return [self._network, self._mean, *self._optimisers]

    def run(self, most_s: float = math.inf) -> None:
        """Until the curve is flat, or the training has had `most_s` seconds of processor time in all its runs."""
        last = self.curve[-1] if self.curve else {"step": 0, "cpu_s": 0.0, "halvings": 0}
        with tqdm(desc="Training the transformer", unit=" steps", initial=last["step"], leave=False) as bar:
            while not self.curve or not (self.flat or last["cpu_s"] >= most_s):
                start = time.process_time()
                self._steps(int(last["step"]), RATE / 2 ** last["halvings"])
                scores = {"train_sgcs": self._score(self._examples), "held_out_sgcs": self._score(self._held_out)}
                last = scores | {
                    "step": last["step"] + STEPS_PER_CHECK,
                    "cpu_s": last["cpu_s"] + time.process_time() - start,
                    "halvings": last["halvings"] + self._stalled(scores["held_out_sgcs"]),
                }
                self.curve.append(last)
                with replacing(self._file) as file:
                    states = [part.state_dict() for part in self._parts]
                    torch.save({"task": self._task, "curve": self.curve, "states": states}, file)
                bar.set_postfix_str(
                    f"held-out SGCS {last['held_out_sgcs']:.3f}, {last['halvings']}/{HALVINGS} halvings"
                )
                bar.update(STEPS_PER_CHECK)

    def _steps(self, done: int, rate: float) -> None:
        torch.manual_seed(done)
        for group in (group for optimiser in self._optimisers for group in optimiser.param_groups):
            group["lr"] = rate
        for step in range(STEPS_PER_CHECK):
            batch = _mirrored(self._examples[torch.randint(len(self._examples), (BATCH,))], step)
            sizes = self._sizes[torch.randint(len(self._sizes), (BATCH, 1))]
            self._network.zero_grad()
            (-self._network.similarity(batch, sizes)).backward()  # type: ignore[no-untyped-call]
            for optimiser in self._optimisers:
                optimiser.step()
            self._mean.update_parameters(self._network)

    @torch.no_grad()
    def _score(self, vectors: torch.Tensor) -> float:
        """The mean over the payloads, each on its share of as many vectors as are held out."""
        shares = vectors[: len(self._held_out)].tensor_split(len(self._sizes))
        return float(np.mean([self.network.similarity(*both) for both in zip(shares, self._sizes, strict=True)]))

    def _stalled(self, newest: float) -> bool:
        scores = [point["held_out_sgcs"] for point in self.curve if point["halvings"] == self.curve[-1]["halvings"]]
        return len(scores) >= PATIENCE and newest < scores[-PATIENCE] + LEAST_GAIN


def _centred(vectors: Complex) -> torch.Tensor:
    chunks = np.array_split(vectors, -(-len(vectors) // _CHUNK))
    return torch.from_numpy(np.concatenate([Centres.of(chunk).centre(chunk) for chunk in chunks]))


def _mirrored(vectors: torch.Tensor, way: int) -> torch.Tensor:
    """Channels that are as likely: with left and right exchanged, and with every path's phase negated."""
    vectors = vectors.flip(4) if way & 1 else vectors
    return vectors.flip(1, 3, 4).conj().resolve_conj() if way & 2 else vectors
