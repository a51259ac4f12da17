"""A codec of your own: a small PyTorch autoencoder of the strongest beam in each subband.

    python examples/autoencoder.py [DATA/train]     # trains for the `nr` profile, and writes autoencoder.pt
    tap-csi evaluate --quick --profiles nr --experiments precoding --codec examples/autoencoder.py:Autoencoder

It shows the interface. By default it learns from only the 72 UEs that come with the package, so expect little of it.
"""

import sys
from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np
import torch
from torch import nn

from tap_core import TapError, precoding
from tap_core.link.profiles import NR
from tap_core.paths import PathSet

SUBBAND, SUBBANDS, BITS, HIDDEN, STEPS = 16, 18, 128, 192, 500
REALS = 2 * NR.ports * SUBBANDS


class Autoencoder:
    layers = 1  # decode() gives one row, whose conjugate is the beam. Leave this out to give the channel.

    def __init__(self, link, weights="autoencoder.pt"):
        if link != NR:
            raise TapError("it was trained for the nr profile only")
        self.network = trained(weights)

    @torch.no_grad()
    def encode(self, window, noise_var, ahead):
        return np.packbits(self.network.encoder(strongest_beams(window[-1:])).numpy() > 0).tobytes()

    @torch.no_grad()
    def decode(self, report):
        signs = 2.0 * torch.from_numpy(np.unpackbits(np.frombuffer(report, np.uint8))) - 1
        beams = torch.view_as_complex(self.network.decoder(signs[None])).numpy()
        return beams.conj().repeat(SUBBAND, axis=-1)[..., : NR.subcarriers]


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Flatten(), nn.Linear(REALS, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, BITS))
        self.decoder = nn.Sequential(
            nn.Linear(BITS, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, REALS), nn.Unflatten(1, (NR.ports, SUBBANDS, 2))
        )

    def forward(self, beams):
        soft = torch.tanh(self.encoder(beams))
        return self.decoder(soft + (soft.sign() - soft).detach())


@cache  # Each UE and each BS builds a codec, so the weights are read only once.
def trained(file):
    network = Network()
    network.load_state_dict(torch.load(file))
    return network


def strongest_beams(h):
    """[ue, port, subband, (real, imaginary)], with the first port's phase taken out."""
    beams = precoding.svd(h, normalisation="layer", subband=SUBBAND, max_rank=1).weights[:, 0]
    return torch.view_as_real(torch.from_numpy(beams * np.exp(-1j * np.angle(beams[:, :1])) * NR.ports**0.5))


def sgcs(beams, rebuilt):
    beams, rebuilt = (nn.functional.normalize(torch.view_as_complex(x), dim=1) for x in (beams, rebuilt))
    return torch.linalg.vecdot(beams, rebuilt, dim=1).abs().square().mean()


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else files("tap_services") / "data")
    sets = [PathSet.load(file) for file in sorted(folder.glob("*.npz"))]
    examples = torch.cat([strongest_beams(ues.cfr(NR, ue, [0, 1, 2, 3])) for ues in sets for ue in range(len(ues))])
    torch.manual_seed(0)
    network = Network()
    optimiser = torch.optim.Adam(network.parameters(), 1e-3, fused=True)
    for _ in range(STEPS):
        batch = examples[torch.randint(len(examples), (32,))]
        optimiser.zero_grad()
        (-sgcs(batch, network(batch))).backward()
        optimiser.step()
    torch.save(network.state_dict(), "autoencoder.pt")
    print(f"SGCS on its own {len(examples)} training examples: {sgcs(examples, network(examples)).item():.2f}")
