"""An encoder and a decoder whose tokens are subbands, around a quantised code, for every layer and payload."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from tap_lab.baselines.transformer import quantiser
from tap_lab.baselines.transformer.centring import centre_bits
from tap_lab.baselines.transformer.experts import Experts

WIDTH, HEADS, ENCODER_DEPTH, DECODER_DEPTH = 96, 4, 1, 3
SHORTLIST, PHASE_ROUNDS = 16, 3
"""The UE tries so many experts, and then so many turns of the subbands' phases."""
_CORRECTION_SCALE = 0.02


class Code(NamedTuple):
    experts: Tensor
    """[batch]"""
    entries: Tensor
    """[batch, entry]: whole numbers, of as many bits as the expert gives each entry at this payload."""


def sgcs(vectors: Tensor, rebuilt: Tensor) -> Tensor:
    """[..., batch], for unit `vectors`: the mean over subbands, in a form that has a gradient."""
    vectors, rebuilt = vectors.flatten(-3), rebuilt.flatten(-3)
    overlaps = torch.view_as_real(torch.linalg.vecdot(vectors, rebuilt)).square().sum(-1)
    return torch.mean(overlaps / torch.view_as_real(rebuilt).square().sum((-1, -2)), dim=-1)


class _Blocks(nn.Module):
    """A transformer that adds to its input. It starts by adding nothing, so training starts from the experts' score."""

    def __init__(self, shape: tuple[int, ...], depth: int, experts: int, payloads: int) -> None:
        super().__init__()
        reals = 2 * torch.Size(shape[1:]).numel()
        self.places = nn.Parameter(0.3 * torch.randn(payloads, shape[0], WIDTH))
        self.experts = nn.Parameter(torch.zeros(experts, 1, WIDTH))
        self.embed, self.project = nn.Linear(reals, WIDTH), nn.Linear(WIDTH, reals, bias=False)
        layers = (
            nn.TransformerEncoderLayer(WIDTH, HEADS, 2 * WIDTH, 0.0, batch_first=True, norm_first=True)
            for _ in range(depth)
        )
        self.layers = nn.Sequential(*layers, nn.LayerNorm(WIDTH))
        nn.init.zeros_(self.project.weight)

    def forward(self, vectors: Tensor, experts: Tensor, payloads: Tensor) -> Tensor:
        reals = torch.view_as_real(vectors).flatten(2)
        tokens = self.embed(reals * reals.shape[-1] ** 0.5) + self.places[payloads] + self.experts[experts]
        reals = reals + _CORRECTION_SCALE * self.project(self.layers(tokens))
        return torch.view_as_complex(reals.reshape(*vectors.shape, 2))


class Network(nn.Module):
    """Vectors are centred, of unit norm, and complex [batch, *shape], with `shape` as (subband, pol, row, col).

    Each call's `payloads` [batch] are indices into the bits a layer that the network was built for.
    """

    def __init__(self, shape: tuple[int, ...], payloads: Sequence[int], expert_bits: int) -> None:
        super().__init__()
        self.shape, self.payloads, self.side_bits = shape, list(payloads), centre_bits(shape) + expert_bits
        self.experts = Experts(2**expert_bits, torch.Size(shape).numel(), [bits - self.side_bits for bits in payloads])
        self.encoder, self.decoder = (
            _Blocks(shape, depth, 2**expert_bits, len(payloads)) for depth in (ENCODER_DEPTH, DECODER_DEPTH)
        )

    def loss(self, vectors: Tensor, payloads: Tensor) -> Tensor:
        """−SGCS through the likeliest expert. Gradients pass the quantiser as if it were not there.

        That alone would drive the encoder past the quantiser's range, so it also pays for its distance to the levels.
        """
        experts = self.experts.likeliest(vectors, 1)[:, 0]
        values = self.experts.analyse(self.encoder(vectors, experts, payloads), experts)
        widths = self.experts.widths[payloads, experts]
        levels = quantiser.restore(quantiser.quantise(values.detach(), widths), widths)
        sent = widths > 0
        rebuilt = self.decoder(
            self._synthesised(levels + (values - values.detach()) * sent, experts), experts, payloads
        )
        distance = ((values - levels) * sent * self.experts.spreads[experts]).square().sum(1) / self.shape[0]
        return torch.mean(distance - sgcs(vectors, rebuilt))

    @torch.no_grad()
    def encode(self, vectors: Tensor, payloads: Tensor) -> Code:
        """The nearest code that a short search finds: over the likeliest experts, then over each subband's phase."""
        shortlist = self.experts.likeliest(vectors, SHORTLIST).T
        prepared = self.encoder(vectors, shortlist[0], payloads)
        code, rebuilt = self._nearest(vectors, prepared.expand(len(shortlist), *prepared.shape), shortlist, payloads)
        targets = [prepared]
        for _ in range(PHASE_ROUNDS):
            targets.append(prepared * torch.sum(prepared.conj() * rebuilt, (2, 3, 4), keepdim=True).sgn())
            _, rebuilt = self._nearest(vectors, targets[-1][None], code.experts[None], payloads)
        return self._nearest(vectors, torch.stack(targets), code.experts.expand(len(targets), -1), payloads)[0]

    def _nearest(self, vectors: Tensor, targets: Tensor, experts: Tensor, payloads: Tensor) -> tuple[Code, Tensor]:
        """Of `targets` and `experts` [candidate, batch, ...], the code of most SGCS, and what its expert rebuilds."""
        widths, experts = self.experts.widths[payloads, experts].flatten(0, 1), experts.flatten()
        entries = quantiser.quantise(self.experts.analyse(targets.flatten(0, 1), experts), widths)
        rebuilt = self._synthesised(quantiser.restore(entries, widths), experts)
        best = sgcs(vectors, rebuilt.view(targets.shape)).argmax(0) * len(vectors) + torch.arange(len(vectors))
        return Code(experts[best], entries[best]), rebuilt[best]

    @torch.no_grad()
    def decode(self, code: Code, payloads: Tensor) -> Tensor:
        levels = quantiser.restore(code.entries, self.experts.widths[payloads, code.experts])
        return torch.as_tensor(self.decoder(self._synthesised(levels, code.experts), code.experts, payloads))

    def _synthesised(self, levels: Tensor, experts: Tensor) -> Tensor:
        return self.experts.synthesise(levels, experts).view(-1, *self.shape)
