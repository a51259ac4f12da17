"""What the report calls things, with their units, and what the names mean."""

from collections.abc import Iterable

from tap_lab.evaluation.report.parts import Heading, Parts, Terms
from tap_lab.evaluation.trials import BEST, DOPPLER, ETYPE2, PAPER, SHIPPED, TRACKED, TRANSFORMER, TYPE1, TYPE2

LABELS = {
    "budget": "Budget (bits)",
    "bits": "Mean bits a report",
    "geometric_bits": "Bits, geometric mean",
    "nmse_db": "Mean NMSE (dB)",
    "linear_mean_db": "Linear mean NMSE (dB)",
    "p90_db": "90th percentile (dB)",
    "p95_db": "95th percentile (dB)",
    "paper_db": "The paper's NMSE (dB)",
    "nmse_db_at_20_taps": "Mean NMSE at 20 taps (dB)",
    "reach_percent": "UEs that reach it (%)",
    "compression_ratio": "Real numbers sent / in the channel",
    "width": "Bits for each real number",
    "snr_db": "SNR of the UE's estimate (dB)",
    "link_snr_db": "SNR (dB)",
    "snapshots": "Snapshots in the window",
    "offset_ns": "Delay error (ns)",
    "sum_rate": "Sum rate of 4 UEs (bit/s/Hz)",
    "capacity": "Single-user capacity (bit/s/Hz)",
    "sum_rate_share": "Sum rate (% of perfect CSI's)",
    "capacity_share": "Capacity (% of perfect CSI's)",
    "sgcs": "SGCS",
    **{f"sgcs_{layer}": f"SGCS, layer {layer}" for layer in range(1, 5)},
    "ues": "UEs",
    "ues_won": "UEs won",
    "left_out": "Why",
    "step": "Training step",
    "ue_ms": "UE time (ms)",
    "bs_ms": "BS time (ms)",
    "model_mb": "Model (MB)",
    "ue_mflops": "UE MFLOPs",
    "ue_mflops_at_most": "UE MFLOPs, at most",
    "cpu_s": "Processor time (s)",
    "first_db": "Held out, first (dB)",
    "best_db": "Held out, best (dB)",
}
GENERAL = {
    "UE, BS": "The phone, which measures the channel and reports it, and the base station, which rebuilds it.",
    "SGCS": "Squared generalised cosine similarity of a layer's beam and the true eigenvector, from 0 up to 1.",
    "Rank, layer": "How many streams a UE is sent at once, and one of those streams.",
}
MEANINGS = {
    "NMSE": "The rebuilt channel's error power over the true one's power. Lower is better: −20 dB is 1%.",
    SHIPPED: "This project's codec at its defaults: it sends the delays, angles and gains of rays.",
    BEST: "TAP, searching many times longer.",
    TRACKED: "TAP, coding each report against the last. The first report, which is larger, is not counted.",
    PAPER: "Our build of the TAP paper's method: DelayNet's K delays, and b-bit amplitudes at each antenna.",
    "OMP off grid": "Orthogonal matching pursuit of K delays, with b-bit amplitudes at each antenna.",
    "OMP on grid": "The same, with delays on a grid of half bins.",
    "IFFT peaks": "The K highest peaks of the delay profile, with b-bit amplitudes.",
    "LASSO": "A sparse fit over angles and delays, whose places and b-bit values are sent.",
    "TVAL3": "Random projections, which the BS inverts by least total variation.",
    "CsiNet-UPA": "A convolutional autoencoder for planar arrays, trained briefly by this run.",
    "CsiNet-LSTM-UPA": "The same, with an LSTM over four reports.",
    TYPE1: "5G's basic codebook: one beam a layer.",
    TYPE2: "5G's Rel-15 codebook: a few beams, weighted in each subband.",
    ETYPE2: "5G's Rel-16 enhanced Type II codebook, or Rel-19's above 32 ports: a few beams and delays.",
    DOPPLER: "5G's Rel-18 codebook for predicted channels, with a Wiener predictor at the UE.",
    TRANSFORMER: "A learned codec as in 3GPP's study: transformers on subband eigenvectors, around linear experts.",
    "Perfect CSI": "The BS knows the channel exactly.",
    "wide": "The paper's link: 1620 subcarriers, an 8×8 array and one UE antenna.",
    "nr": "A 5G link at 100 MHz: 273 resource blocks, 32 dual-polarised ports and two UE antennas.",
    "as recorded": "The link of your file.",
    "rt_uma": "Ray-traced city, BS above the roofs.",
    "rt_umi": "Ray-traced city, BS in the street.",
    "rt_inf": "Ray-traced factory hall.",
    "rt_inh": "Ray-traced office.",
    **{f"cdl_{model}": f"TR 38.901's clustered delay line CDL-{model.upper()}." for model in "abcde"},
    **{
        f"tr38901_{name}": f"TR 38.901's statistical {place}."
        for name, place in {
            "uma": "urban macrocell",
            "umi": "urban microcell",
            "inf": "factory",
            "inh": "office",
        }.items()
    },
    "all": "The test UEs of every environment together.",
}


def label(column: str) -> str:
    """A column that is named after an environment or a method keeps its name."""
    if column in LABELS or column in MEANINGS or not column.isidentifier():
        return LABELS.get(column, column)
    return column.replace("_", " ").capitalize()


def glossary(used: Iterable[str]) -> Parts:
    yield Heading("Names", "A method marked “(yours)” came from --codec.")
    names = set(used)
    yield Terms(GENERAL | {name: meaning for name, meaning in MEANINGS.items() if name in names})
