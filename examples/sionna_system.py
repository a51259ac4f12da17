"""Mean and 5% throughput against feedback bits, with multi-user scheduling and Sionna's link adaptation.

    python examples/sionna_system.py [SECTORS [REPORTS]]     # writes throughput.png in the current folder

Each TR 38.901 v16.1 UMa sector has 32 ports, 10 MHz, and eight walking, single-antenna UEs with full buffers.
Every 5 ms they report their exact channel, and the BS has the report 5 ms later. In each slot of 1 ms it serves the
group of up to four UEs that is best for proportional fairness, by regularised zero forcing with one precoder for
four resource blocks. Other cells count as noise, at the levels of a 21-sector drop. The first third of the time, in
which link adaptation settles, is not counted.
"""

import itertools
import sys

import numpy as np
import sionna.phy
import torch
from matplotlib.figure import Figure
from sionna.phy.channel import cir_to_ofdm_channel, gen_single_sector_topology, subcarrier_frequencies
from sionna.phy.channel.tr38901 import PanelArray, UMa
from sionna.phy.ofdm import ResourceGrid
from sionna.sys import EESM, OuterLoopLinkAdaptation, PHYAbstraction, gen_tr38901_multicell_topology

from tap_core.adapters.sionna import CSIFeedback
from tap_lab.baselines.codebooks import EnhancedType2

SECTORS, REPORTS = (*map(int, sys.argv[1:]), *(8, 24)[len(sys.argv) - 1 :])
UES, MOST_TOGETHER, BLOCKS, CARRIER_HZ, SITES_APART_M = 8, 4, 52, 4e9, 200
SLOT_S, SLOTS_PER_REPORT, DATA_PER_BLOCK, BLOCKS_PER_PRECODER = 1e-3, 5, 12 * 12, 4
NOISE = 10 ** ((-174 + 70 + 9 - 41) / 10)  # Over 10 MHz with a noise figure of 9 dB, for a BS of 41 dBm.
AGEING = 0.06  # 1 − J₀²(2π·f_D·τ): the share of a channel that has changed after 5 ms, at 3 km/h and 4 GHz.
MCS_TABLE = {"mcs_table_index": 2, "mcs_category": 1}  # The downlink's, up to 256-QAM.
SCHEMES = {
    "TAP": [{"max_bits": bits} for bits in (48, 88, 160, 232)],
    # Its best settings in `tap-csi study`. Each has a precoder for four blocks, and R = 2 halves the delays.
    "eType II": [
        {"codec": EnhancedType2, "combination": combination, "subband": 4 * r, "r": r}
        for combination, r in ((2, 2), (4, 2), (4, 1), (7, 1))
    ],
}

sionna.phy.config.seed = 1
grid = ResourceGrid(num_ofdm_symbols=1, fft_size=BLOCKS, subcarrier_spacing=180e3)
bs_array = PanelArray(2, 8, "dual", "cross", "38.901", CARRIER_HZ)
ue_array = PanelArray(1, 1, "single", "V", "omni", CARRIER_HZ)
phy, effective_sinr = PHYAbstraction(), EESM()


def uma(array, topology):
    model = UMa(CARRIER_HZ, "low", ue_array, array, "downlink", spec_version="16.1")
    model.set_topology(*topology)
    return model


def geometries():
    """[sector, ue]: the power of one port of the best cell, over that of the other cells and the noise."""
    per_sector = -(-SECTORS * UES // 21)
    network = gen_tr38901_multicell_topology("uma", 1, per_sector, CARRIER_HZ, num_rings=1, isd=SITES_APART_M)
    gains, _ = uma(PanelArray(1, 1, "single", "V", "38.901", CARRIER_HZ), network)(1, 1.0)
    powers = gains.abs().square().sum(-2).reshape(-1, 21)
    best = powers.amax(1)
    return (best / (powers.sum(1) - best + NOISE))[torch.randperm(len(best))][: SECTORS * UES].reshape(SECTORS, UES)


def sector_channels():
    """[1, ue, 1, 1, port, report, block], each UE at a mean power of 1."""
    walking = {"min_ut_velocity": 3 / 3.6, "max_ut_velocity": 3 / 3.6}
    model = uma(bs_array, gen_single_sector_topology(1, UES, "uma", isd=SITES_APART_M, **walking))
    taps = model(REPORTS, 1 / (SLOTS_PER_REPORT * SLOT_S))
    return cir_to_ofdm_channel(subcarrier_frequencies(BLOCKS, grid.subcarrier_spacing), *taps, normalize=True)


def sinr(true, known, served, noise):
    """[..., block, ue], from channels [..., block, ue, port] in units of the noise, and a mask [..., ue]."""
    served = served[..., None, None, :]
    count = served.sum(-1, keepdim=True)
    gram = known @ known.mH
    mixing = torch.linalg.inv(gram * served * served.mT + count * torch.eye(UES)) * served
    lengths = (mixing.conj() * (gram @ mixing)).real.sum(-2, keepdim=True)
    heard = (true @ known.mH @ mixing).abs().square() / (count * lengths).clamp(min=1e-20)
    wanted = heard.diagonal(dim1=-2, dim2=-1)
    return wanted / (heard.sum(-1) - wanted + noise)


def bundled(known):
    """[..., bundle, ue, port]: each UE's strongest row in each bundle of blocks that share a precoder."""
    _, strengths, rows = torch.linalg.svd(known.unflatten(-3, (-1, BLOCKS_PER_PRECODER)).transpose(-3, -2), False)
    return rows[..., 0, :] * strengths[..., :1] / BLOCKS_PER_PRECODER**0.5


def throughputs(h_hat, errors):
    """Each UE's Mbit/s. `errors` [report, sector, ue] is the share of its channel that the BS is told it lacks."""
    true, known = (x[:, :, 0, 0].permute(3, 0, 4, 1, 2) for x in (h, h_hat))
    known = bundled(known)
    olla = OuterLoopLinkAdaptation(phy, UES, batch_size=[SECTORS])
    harq, mean_rates, delivered = -torch.ones(SECTORS, UES, dtype=torch.int32), torch.ones(SECTORS, UES), []
    for report in range(1, REPORTS):
        # For every group. A UE's error leaks the others' beams to it, which acts as noise.
        newest = known[report - 1]
        leak = ((errors[report - 1] + AGEING) * geometry)[:, None] * (1 - 1 / groups.sum(-1, keepdim=True))
        rates = torch.log2(1 + sinr(newest[:, None], newest[:, None], groups, 1 + leak[:, :, None])).mean(-2)
        for _ in range(SLOTS_PER_REPORT):
            chosen = (rates / mean_rates[:, None]).sum(-1).argmax(-1)
            served, expected = groups[chosen], rates[torch.arange(SECTORS), chosen]
            elements = (served * BLOCKS * DATA_PER_BLOCK).int()
            mcs = olla(elements, harq, 2**expected - 1, **MCS_TABLE)
            actual = sinr(true[report], newest.repeat_interleave(BLOCKS_PER_PRECODER, 1), served, 1)
            effective = effective_sinr(actual[:, None, :, :, None], mcs_index=mcs, **MCS_TABLE)
            bits, harq, *_ = phy(mcs, sinr_eff=effective, num_allocated_re=elements, **MCS_TABLE)
            mean_rates = 0.95 * mean_rates + 0.05 * expected
            delivered.append(bits / SLOT_S / 1e6)
    return torch.stack(delivered[len(delivered) // 3 :]).mean(0).numpy().ravel()


def with_feedback(**options):
    """The mean bits of a report, and each UE's throughput."""
    feedback = CSIFeedback(grid, bs_array, layers=1, **options)
    reports = [(feedback(step), feedback.nmse_db[..., 0], feedback.bits) for step in h.split(1, dim=5)]
    h_hat, errors_db, bits = zip(*reports, strict=True)
    return np.mean(bits), throughputs(torch.cat(h_hat, 5), 10 ** (torch.tensor(np.array(errors_db)).float() / 10))


def summary(label, mbps):
    mean, edge = mbps.mean(), np.percentile(mbps, 5)
    print(f"{label:22} mean {mean:5.2f} Mbit/s, 5% {edge:5.2f} Mbit/s")
    return mean, edge


groups = torch.tensor([mask for mask in itertools.product((False, True), repeat=UES) if 0 < sum(mask) <= MOST_TOGETHER])
geometry = geometries()
h = torch.cat([sector_channels() for _ in range(SECTORS)]) * geometry.sqrt().reshape(SECTORS, UES, 1, 1, 1, 1, 1)

perfect, curves = summary("Perfect CSI", throughputs(h, torch.zeros(REPORTS, SECTORS, UES))), {}
for name, settings in SCHEMES.items():
    results = (with_feedback(**options) for options in settings)
    curves[name] = np.array([(bits, *summary(f"{name}, {bits:.0f} bits", mbps)) for bits, mbps in results])

figure = Figure(figsize=(8, 3.6), layout="constrained")
for column, (axes, title) in enumerate(zip(figure.subplots(1, 2), ("Mean", "5th percentile"), strict=True)):
    for name, curve in curves.items():
        axes.plot(curve[:, 0], curve[:, 1 + column], "o-", label=name)
    axes.axhline(perfect[column], color="grey", linestyle="--", label="Perfect CSI")
    axes.set(xlabel="Mean bits a report", ylabel="UE throughput (Mbit/s)", title=f"{title} of {SECTORS * UES} UEs")
    axes.set_ylim(bottom=0)
axes.legend(loc="lower right")
figure.savefig("throughput.png")
