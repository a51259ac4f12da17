"""The two networks. Images are [batch, 2·slot, beam row, beam column, bin]: a patch's real and imaginary parts.

They differ from the originals in ways that help on a small training budget. Both start as the best linear coder
rather than at random, so they have no batch normalisation and no final sigmoid. Every prefix of the code is a code,
so one model serves every compression ratio.
"""

import math
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from tap_core import Link
from tap_core.arrays import Complex
from tap_lab.baselines.delay_axis import DelayAxis
from tap_lab.baselines.method import Weights

SLOPE = 0.3
SHORTEST_CODE = 16


def to_images(patches: Complex) -> Tensor:
    return torch.from_numpy(np.concatenate([patches.real, patches.imag], axis=-4).astype(np.float32))


def to_patches(images: Tensor) -> Complex:
    return torch.complex(*images.chunk(2, dim=-4)).numpy()


def _convolution(inputs: int, outputs: int, along_rows: bool) -> nn.Conv3d:
    """3 × 3 over delay and one axis of the panel. Layers alternate between the axes."""
    return nn.Conv3d(inputs, outputs, (1, 3, 3) if along_rows else (3, 1, 3), padding="same", bias=False)


class RefineNet(nn.Sequential):
    def __init__(self, channels: int) -> None:
        last = _convolution(16, channels, along_rows=True)
        nn.init.zeros_(last.weight)
        first, second = _convolution(channels, 8, along_rows=True), _convolution(8, 16, along_rows=False)
        super().__init__(first, nn.LeakyReLU(SLOPE), second, nn.LeakyReLU(SLOPE), last)

    def forward(self, images: Tensor) -> Tensor:
        change: Tensor = super().forward(images)  # type: ignore[no-untyped-call]
        return images + change


class CsiNet(nn.Module):
    """Encoder: a convolution and a dense layer. Decoder: a dense layer and two RefineNets."""

    def __init__(self, shape: tuple[int, ...], code_size: int) -> None:
        super().__init__()
        self.shape = shape
        mixing = _convolution(shape[0], shape[0], along_rows=True)
        nn.init.dirac_(mixing.weight)
        self.features = nn.Sequential(mixing, nn.PReLU(shape[0], init=1.0))
        self.compress = nn.Linear(math.prod(shape), code_size)
        self.expand = nn.Linear(code_size, math.prod(shape))
        self.refine = nn.Sequential(RefineNet(shape[0]), RefineNet(shape[0]))

    @torch.no_grad()
    def start_from_principal_components(self, images: Tensor) -> None:
        mean = images.flatten(1).mean(dim=0)
        components = torch.svd_lowrank(images.flatten(1) - mean, q=self.compress.out_features, niter=2)[2]
        self.compress.weight.copy_(components.T)
        self.compress.bias.copy_(-mean @ components)
        self.expand.weight.copy_(components)
        self.expand.bias.copy_(mean)

    def encode(self, images: Tensor) -> Tensor:
        codes: Tensor = self.compress(self.features(images).flatten(1))
        return codes

    def decode(self, codes: Tensor) -> Tensor:
        """`codes` [batch, any length up to the code size]."""
        rough = nn.functional.linear(codes, self.expand.weight[:, : codes.shape[1]], self.expand.bias)
        images: Tensor = self.refine(rough.view(-1, *self.shape).contiguous(memory_format=torch.channels_last_3d))
        return images


class CodeLstm(nn.Module):
    """The BS's memory in CsiNet-LSTM. A group's first report has a whole code, and the others a prefix.

    From both it estimates the whole code of each later report. The original's LSTM is as wide as the image,
    which at 64 antennas takes over a billion weights; this one works on codes.
    """

    def __init__(self, code_size: int, width: int = 256) -> None:
        super().__init__()
        self.lstm = nn.LSTM(2 * code_size, width, num_layers=3, batch_first=True)
        self.correction = nn.Linear(width, code_size, bias=False)
        self.persistence = nn.Linear(width, code_size)
        for parameter in (self.correction.weight, self.persistence.weight):
            nn.init.zeros_(parameter)
        nn.init.ones_(self.persistence.bias)

    def forward(self, first: Tensor, prefixes: Tensor) -> Tensor:
        """`first` [batch, code] and `prefixes` [batch, time, prefix] give codes [batch, time, code]."""
        sent = prefixes.shape[2]
        held = first[:, None].expand(-1, prefixes.shape[1], -1)
        changes = nn.functional.pad(prefixes - held[..., :sent], (0, first.shape[1] - sent))
        # Square roots bring the code's large first entries and its small tail to one order of size.
        inputs = torch.cat([held, changes], dim=2)
        state = self.lstm(4 * inputs.sign() * inputs.abs().sqrt())[0]
        rest = held * self.persistence(state) + self.correction(state) / 16
        return torch.cat([prefixes, rest[..., sent:]], dim=2)


class CsiNets(nn.Module):
    """Both networks for one link. The code is shortened, if need be, to half of a patch."""

    def __init__(self, link: Link, depth: int, code_size: int) -> None:
        super().__init__()
        self.depth = min(depth, DelayAxis(link).bins)
        shape = (2 * link.rx * link.panels * link.pols, link.rows, link.cols, self.depth)
        longest = max(min(code_size, math.prod(shape) // 2), SHORTEST_CODE)
        self.code_sizes = [SHORTEST_CODE << step for step in range((longest // SHORTEST_CODE).bit_length())]
        self.csinet = CsiNet(shape, self.code_sizes[-1])
        self.lstm = CodeLstm(self.code_sizes[-1])

    @classmethod
    def restore(cls, link: Link, depth: int, code_size: int, weights: Weights) -> Self:
        with torch.device("meta"):
            networks = cls(link, depth, code_size)
        networks.load_state_dict({name: torch.tensor(values) for name, values in weights.items()}, assign=True)
        return networks
