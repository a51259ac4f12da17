"""What a flawed radio costs in bits and time, with and without a calibration that was learned in other environments.

python benchmarks/calibration.py [PROFILE…]
"""

import os
import sys
import time
import timeit

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from common import geometric_mean, noisy, path_set

from tap_core import Decoder, Encoder, quality, warm_up
from tap_core.calibration import learn
from tap_core.calibration.flaws import RADIOS, Radio
from tap_core.link.profiles import PROFILES

LEARNING_SNR_DB, REPORTING_SNR_DB = 20, 25
EACH_UE = 1, 2, 3


def radios(link):
    raw = RADIOS["raw"]
    return {
        "`rough`": RADIOS["rough"],
        "`raw`": raw,
        "`raw`, ports shuffled": raw._replace(miswired_ports=link.ports),
        "`raw`, two ports dead": raw._replace(dead_ports=2),
        "`raw`, crosstalk of −20 dB": raw._replace(crosstalk=0.1),
    }


def channels(link, *environments):
    sets = [path_set(name) for name in environments]
    return np.array([paths.cfr(link, ue, imperfect_timing=True)[0] for paths in sets for ue in range(len(paths))])


def seconds(call, argument):
    return min(timeit.repeat(lambda: call(argument), timer=time.process_time, number=1, repeat=5))


def measure(link, seen):
    """[ue, 4]: the bits, the seconds to encode and to decode, and the true NMSE in dB."""
    encode, decode, found = Encoder(link).encode, Decoder(link).decode, []
    for clean, window in zip(seen, noisy(seen, REPORTING_SNR_DB, EACH_UE)[:, None], strict=True):
        report = encode(window)
        times = seconds(encode, window), seconds(decode, report)
        found.append((report.bits, *times, quality.nmse_db(clean, decode(report))))
    return np.array(found)


if __name__ == "__main__":
    warm_up()
    print("| Link | Radio | Bits without | Bits with | Worst NMSE, dB | Encode time | Decode time | Learning, s |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for profile in sys.argv[1:] or PROFILES:
        link = PROFILES[profile]
        cities, hall = channels(link, "rt_uma", "rt_umi"), channels(link, "rt_inf")
        for name, flaws in radios(link).items():
            radio, start = Radio(link, flaws), time.process_time()
            calibrated = learn(link, noisy(radio(cities), LEARNING_SNR_DB, EACH_UE)).link
            learning_s = time.process_time() - start
            ideal, found = measure(link, hall), measure(calibrated, radio(hall))
            before = [Encoder(link).encode(h[None]).bits for h in noisy(radio(hall), REPORTING_SNR_DB, EACH_UE)]
            bits, encoding, decoding = geometric_mean(found[:, :3] / ideal[:, :3])
            print(
                f"| `{profile}` | {name} | {geometric_mean(before / ideal[:, 0]):.1f} | {bits:.2f} "
                f"| {found[:, 3].max():.1f} | {encoding:.2f} | {decoding:.2f} | {learning_s:.1f} |",
                flush=True,
            )
