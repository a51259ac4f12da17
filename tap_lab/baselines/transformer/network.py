"""An encoder and a decoder whose tokens are subbands. One model serves every layer and every size of code."""

import torch
from torch import Tensor, nn

WIDTH, DEPTH, HEADS = 96, 2, 4
CODE_BITS = 2
"""For each entry of the code."""


def _blocks() -> nn.Module:
    layers = (
        nn.TransformerEncoderLayer(WIDTH, HEADS, 2 * WIDTH, 0.0, batch_first=True, norm_first=True)
        for _ in range(DEPTH)
    )
    return nn.Sequential(*layers, nn.LayerNorm(WIDTH))


class Network(nn.Module):
    """Vectors are complex [batch, subband, pol, row, col]. A shorter code is the start of a longer one."""

    def __init__(self, shape: tuple[int, ...], code_size: int) -> None:
        super().__init__()
        self.shape, self.code_size = shape, code_size
        subbands, reals = shape[0], 2 * torch.Size(shape[1:]).numel()
        self.places = nn.Parameter(0.3 * torch.randn(2, subbands, WIDTH))
        self.embed, self.encoder, self.compress = (
            nn.Linear(reals, WIDTH),
            _blocks(),
            nn.Linear(subbands * WIDTH, code_size),
        )
        self.expand, self.decoder, self.project = (
            nn.Linear(code_size, subbands * WIDTH),
            _blocks(),
            nn.Linear(WIDTH, reals),
        )

    def encode(self, vectors: Tensor) -> Tensor:
        """Whole numbers from 0 to 2^CODE_BITS − 1. Gradients pass the rounding as if it were not there."""
        reals = torch.view_as_real(vectors).flatten(2)
        tokens = self.encoder(self.embed(reals * reals.shape[-1] ** 0.5) + self.places[0])
        levels: Tensor = 2**CODE_BITS * torch.sigmoid(2 * self.compress(tokens.flatten(1))) - 0.5
        return levels + (levels.round().clamp(0, 2**CODE_BITS - 1) - levels).detach()

    def decode(self, codes: Tensor, sizes: Tensor | int) -> Tensor:
        """From the first `sizes` entries of each code: one number, or [batch, 1]."""
        codes = nn.functional.pad(codes - (2**CODE_BITS - 1) / 2, (0, self.code_size - codes.shape[1]))
        tokens = self.expand(codes * (torch.arange(self.code_size) < sizes)).unflatten(1, (-1, WIDTH))
        reals = self.project(self.decoder(tokens + self.places[1]))
        return torch.view_as_complex(reals.reshape(-1, *self.shape, 2))

    def similarity(self, vectors: Tensor, sizes: Tensor | int) -> Tensor:
        """The mean SGCS of unit `vectors` through codes of these sizes, in a form that has a gradient."""
        rebuilt = self.decode(self.encode(vectors), sizes).flatten(2)
        overlaps = torch.view_as_real(torch.linalg.vecdot(vectors.flatten(2), rebuilt)).square().sum(-1)
        return torch.mean(overlaps / torch.view_as_real(rebuilt).square().sum((-1, -2)))
