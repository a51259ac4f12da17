"""What each kind of noise costs in bits and time beside white noise, and whether reports keep their word.

python benchmarks/noise.py [PROFILE] [SNR_DB]
"""

import os
import sys
from typing import get_args

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from calibration import channels, seconds
from common import geometric_mean

from tap_core import Decoder, Encoder, quality, warm_up
from tap_core.link.profiles import PROFILES
from tap_core.noise.kinds import NoiseKind, simulated_noise

EVERY_UE = 3


def measure(link, clean, kind, snr_db):
    """[ue, 4]: the bits, the seconds to encode, the true NMSE in dB, and whether the target was claimed."""
    encode, decode, found = Encoder(link).encode, Decoder(link).decode, []
    for seed, h in enumerate(clean):
        noise = simulated_noise(kind, (1, *h.shape), np.random.default_rng(seed))
        window = h + noise * np.sqrt(np.mean(abs(h) ** 2)) * 10 ** (-snr_db / 20)
        report = encode(window)
        found.append((report.bits, seconds(encode, window), quality.nmse_db(h, decode(report)), report.target_met))
    return np.array(found)


if __name__ == "__main__":
    warm_up()
    profile, snr_db = sys.argv[1] if sys.argv[1:] else "nr", float(sys.argv[2]) if sys.argv[2:] else 15.0
    link = PROFILES[profile]
    clean = channels(link, "rt_uma", "rt_umi", "rt_inf")[::EVERY_UE]
    print(f"{len(clean)} UEs\n\n| Noise | Bits | Encode, ms | Target claimed | Worst true NMSE of those, dB |")
    print("|---|--:|--:|--:|--:|")
    for kind in get_args(NoiseKind):
        found = measure(link, clean, kind, snr_db)
        (bits, encoding), claimed = geometric_mean(found[:, :2]), found[found[:, 3] > 0, 2]
        print(
            f"| `{kind}` | {bits:.0f} | {1e3 * encoding:.2f} | {len(claimed) / len(found):.0%} "
            f"| {claimed.max(initial=-np.inf):.1f} |",
            flush=True,
        )
