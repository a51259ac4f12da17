"""The bottleneck: a mixture of linear experts, each the principal components of one class of channels.

Which beams and delays matter differs from UE to UE. A dense bottleneck takes very long to learn that, and these are
fitted in closed form. Vectors are complex [batch, subband, pol, row, col], and centred.
"""

import torch
from torch import Tensor, nn

from tap_lab.baselines.transformer import quantiser

MOST_EXPERTS, EXAMPLES_PER_EXPERT = 512, 300
CLUSTERING_ROUNDS = 12
POWER_FLOOR = 0.02
"""Added to each beam and delay, for unit vectors. It is about the error that a code leaves in one."""
_CHUNK = 4096


def expert_bits(examples: int) -> int:
    """For the choice among as many experts as these examples can fit."""
    return min(max(examples // EXAMPLES_PER_EXPERT, 1), MOST_EXPERTS).bit_length() - 1


def mirrored(vectors: Tensor, way: int) -> Tensor:
    """Channels that are as likely: with left and right exchanged (1), every path's phase negated (2), or both."""
    vectors = vectors.flip(4) if way & 1 else vectors
    return vectors.flip(1, 3, 4).conj().resolve_conj() if way & 2 else vectors


def _powers(vectors: Tensor) -> Tensor:
    """[batch, delay and beam]"""
    spectrum = torch.fft.fftn(vectors, dim=(1, 3, 4), norm="ortho").flatten(1)
    return torch.as_tensor(spectrum.real**2 + spectrum.imag**2 + POWER_FLOOR)


class Experts(nn.Module):
    """Codes have one of `sizes` bits. Their entries are the real and imaginary parts of an expert's components."""

    profiles: Tensor
    means: Tensor
    bases: Tensor
    spreads: Tensor
    widths: Tensor

    def __init__(self, count: int, dimensions: int, sizes: list[int]) -> None:
        super().__init__()
        self._sizes, components = sizes, min(dimensions, -(-max(sizes) // 2))
        self.register_buffer("profiles", torch.ones(count, dimensions))
        self.register_buffer("means", torch.zeros(count, dimensions, dtype=torch.cfloat))
        self.register_buffer("bases", torch.zeros(count, components, dimensions, dtype=torch.cfloat))
        self.register_buffer("spreads", torch.ones(count, 2 * components))
        self.register_buffer("widths", torch.zeros(len(sizes), count, 2 * components, dtype=torch.long))

    def fit(self, examples: Tensor) -> None:
        """Classes share a profile of power over beams and delays. Each example also counts in its mirror images."""
        classes = self._cluster(
            torch.cat([_powers(mirrored(c, way)) for way in (0, 1) for c in torch.split(examples, _CHUNK)])
        )
        for expert in range(len(self.means)):
            own, images = (examples[side == expert] for side in classes.chunk(2))
            members = torch.cat([own, mirrored(images, 1), examples[:1]])  # No class stays empty.
            rows = torch.cat([members, mirrored(members, 2)]).flatten(1)
            self.means[expert] = rows.mean(0)
            rows -= self.means[expert]
            variances, basis = torch.linalg.eigh(rows.T @ rows.conj() / len(rows))
            self.bases[expert] = basis.T.flip(0)[: self.bases.shape[1]]
            self.spreads[expert] = (
                (variances.flip(0)[: self.bases.shape[1]] / 2).clamp(1e-12).sqrt().repeat_interleave(2)
            )
        self.widths = torch.stack([quantiser.share(self.spreads**2, bits) for bits in self._sizes])

    def _cluster(self, powers: Tensor) -> Tensor:
        """Lloyd's algorithm, by the likelihood of independent Gaussian entries."""
        count, mean = len(self.profiles), powers.mean(0)
        self.profiles = mean + 0.1 * powers[torch.randint(len(powers), (count,))]
        for _ in range(CLUSTERING_ROUNDS):
            classes = torch.cat([self._misfits(chunk).argmin(1) for chunk in torch.split(powers, _CHUNK)])
            sums = mean.repeat(count, 1).index_add_(0, classes, powers)
            self.profiles = sums / (1 + classes.bincount(minlength=count)[:, None])
        return classes

    def _misfits(self, powers: Tensor) -> Tensor:
        return torch.addmm(self.profiles.log().sum(1), powers, 1 / self.profiles.T)

    def likeliest(self, vectors: Tensor, count: int) -> Tensor:
        """Experts [batch, count]."""
        return self._misfits(_powers(vectors)).topk(min(count, len(self.profiles)), largest=False).indices

    def analyse(self, vectors: Tensor, experts: Tensor) -> Tensor:
        """[batch, entry], each of about unit variance."""
        components = _products((vectors.flatten(1) - self.means[experts]).conj(), self.bases.mT, experts)
        return torch.view_as_real(components.conj().resolve_conj()).flatten(1) / self.spreads[experts]

    def synthesise(self, values: Tensor, experts: Tensor) -> Tensor:
        """[batch, subband and port]"""
        components = torch.view_as_complex((values * self.spreads[experts]).view(len(values), -1, 2))
        return self.means[experts] + _products(components, self.bases, experts)


def _products(rows: Tensor, matrices: Tensor, experts: Tensor) -> Tensor:
    """Each row times its expert's matrix, without a copy of that matrix for each row."""
    order, (used, counts) = experts.argsort(), experts.unique(return_counts=True)  # type: ignore[no-untyped-call]
    groups = torch.split(rows.resolve_conj()[order], counts.tolist())
    return torch.cat([group @ matrices[expert] for group, expert in zip(groups, used.tolist(), strict=True)])[
        order.argsort()
    ]
