"""Train the transformer until its held-out curve is flat. The training is kept on disk, and can be continued."""

import hashlib
import math
import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from tap_core.arrays import Complex
from tap_core.atomic import replacing
from tap_lab.baselines.transformer.centring import Centres
from tap_lab.baselines.transformer.experts import expert_bits, mirrored
from tap_lab.baselines.transformer.muon import Muon
from tap_lab.baselines.transformer.network import Network, sgcs

BATCH, STEPS_PER_CHECK = 128, 500
RATE, WEIGHT_DECAY = 3e-3, 0.05
LEAST_GAIN, HALVINGS = 3e-4, 4
"""The rate is halved when a check has not added so much SGCS. After so many halvings, the curve is flat."""
_CHUNK = 128


class Training:
    """`examples` and `held_out` are unit eigenvectors [example, subband, pol, row, col], and `payloads` bits a layer.

    `file` is taken up if it holds a training of the same network on the same examples.
    """

    def __init__(self, examples: Complex, held_out: Complex, payloads: Sequence[int], file: Path) -> None:
        self._given, self._file = (examples, held_out), file
        torch.manual_seed(0)
        self.network = Network(examples.shape[1:], payloads, expert_bits(len(examples)))
        self._task = f"{hashlib.sha256(np.ascontiguousarray(examples).data).hexdigest()} {[*payloads]} {self.network}"
        matrices, others = ([p for p in self.network.parameters() if (p.ndim == 2) == flat] for flat in (True, False))
        self._optimisers = [Muon(matrices, RATE, WEIGHT_DECAY), torch.optim.Adam(others, RATE)]
        self.curve: list[dict[str, float]] = []
        """At each check: the step, the seconds and halvings so far, and the held-out SGCS, over all payloads."""
        if file.exists() and (saved := torch.load(file))["task"] == self._task:
            self.curve = saved["curve"]
            for part, state in zip(self._parts, saved["states"], strict=True):
                part.load_state_dict(state)

    @property
    def flat(self) -> bool:
        return bool(self.curve) and self.curve[-1]["halvings"] >= HALVINGS

    @property
    def _parts(self) -> list[Any]:
        return [self.network, *self._optimisers]

    @cached_property
    def _examples(self) -> torch.Tensor:
        return _centred(self._given[0])

    @cached_property
    def _held_out(self) -> torch.Tensor:
        return _centred(self._given[1])

    def run(self, most_s: float = math.inf) -> None:
        """Until the curve is flat, or the training has had `most_s` seconds of processor time in all its runs.

        The experts are always fitted. That is step 0.
        """
        with tqdm(desc="Training the transformer", unit=" steps", leave=False) as bar:
            if not self.curve:
                began = time.process_time()
                self.network.experts.fit(self._examples)
                self._check(0, began, 0)
            while not self.flat and (last := self.curve[-1])["cpu_s"] < most_s:
                bar.set_postfix_str(
                    f"held-out SGCS {last['held_out_sgcs']:.4f}, {last['halvings']}/{HALVINGS} halvings"
                )
                bar.update(last["step"] - bar.n)
                began = time.process_time() - last["cpu_s"]
                self._steps(int(last["step"]), RATE / 2 ** last["halvings"])
                self._check(last["step"] + STEPS_PER_CHECK, began, last["halvings"])

    def _steps(self, done: int, rate: float) -> None:
        torch.manual_seed(done)
        for group in (group for optimiser in self._optimisers for group in optimiser.param_groups):
            group["lr"] = rate
        for step in range(STEPS_PER_CHECK):
            batch = mirrored(self._examples[torch.randint(len(self._examples), (BATCH,))], step)
            self.network.zero_grad()
            torch.autograd.backward(self.network.loss(batch, torch.randint(len(self.network.payloads), (BATCH,))))
            for optimiser in self._optimisers:
                optimiser.step()

    def _check(self, step: float, began: float, halvings: float) -> None:
        payloads = torch.arange(len(self._held_out)) % len(self.network.payloads)
        rebuilt = self.network.decode(self.network.encode(self._held_out, payloads), payloads)
        score = float(sgcs(self._held_out, rebuilt).mean())
        stalled = bool(self.curve) and score < self.curve[-1]["held_out_sgcs"] + LEAST_GAIN
        progress = {"step": step, "cpu_s": time.process_time() - began, "halvings": halvings + stalled}
        self.curve.append(progress | {"held_out_sgcs": score})
        with replacing(self._file) as file:
            states = [part.state_dict() for part in self._parts]
            torch.save({"task": self._task, "curve": self.curve, "states": states}, file)


def _centred(vectors: Complex) -> torch.Tensor:
    chunks = np.array_split(vectors, -(-len(vectors) // _CHUNK))
    return torch.from_numpy(np.concatenate([Centres.of(chunk).centre(chunk) for chunk in chunks]))
