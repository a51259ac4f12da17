"""The codec's bits, quality and time on path sets, in units of one IFFT of the same snapshot.

tap-csi dataset -o data
python benchmarks/codec.py data/test [SECTION…]
"""

import argparse
import os
import time
from collections import defaultdict
from itertools import product
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import scipy.fft
from common import geometric_mean, noisy, table

from tap_core import Decoder, Encoder, TrackingError, paper, precoding, quality, warm_up
from tap_core.link.profiles import PROFILES
from tap_core.paths import PathSet

TRACED, MODELLED = ("rt_uma", "rt_umi", "rt_inf", "rt_inh"), ("cdl_a", "cdl_c", "tr38901_uma")
STEP_S = 5e-3
PAPER_TAPS = (*range(1, 9), 10, 12, 14, 17, 20, 24, 28, 34, 40, 48, 64)


def timed(call, *arguments, **named):
    start = time.perf_counter()
    return call(*arguments, **named), time.perf_counter() - start


class Bench:
    def __init__(self, folder, ues):
        self.sets, self.ues = {name: PathSet.load(folder / f"{name}.npz") for name in TRACED + MODELLED}, ues

    def channels(self, link, steps, kmh=3, names=TRACED + MODELLED, ues=None):
        for name in names:
            for ue in np.linspace(0, len(self.sets[name]) - 1, ues or self.ues).astype(int):
                yield self.sets[name].cfr(link, ue, np.arange(steps) * STEP_S, speed_kmh=kmh, imperfect_timing=True)

    def bits(self):
        """Bits to reach −20 dB without noise. The paper's method gets its best tap count and width for each UE."""
        rows = []
        for profile, link in PROFILES.items():
            every = []
            for name in self.sets:
                found = [self._bits_of(link, h) for h in self.channels(link, 8, names=[name])]
                rows.append((profile, name, *self._bit_cells(found)))
                every += found
            rows.append((profile, "**all**", *self._bit_cells(every)))
        table(("Link", "Set", "The paper's", "Default", '`effort="best"`', "`track=True`, reports 2 to 8"), rows)

    @staticmethod
    def _bit_cells(found):
        theirs, *ours = map(geometric_mean, np.transpose(found))
        return f"{theirs:.0f}", *(f"{bits:.0f} ({theirs / bits:.1f}×)" for bits in ours)

    @staticmethod
    def _bits_of(link, h):
        sizes = sorted((paper.payload_bits(link, *size), *size) for size in product(PAPER_TAPS, range(2, 9)))
        # If no size reaches the target, the largest stands for it.
        payloads = (paper.encode(h[:1], link, taps, width) for _, taps, width in sizes)
        enough = (8 * len(each) for each in payloads if quality.nmse_db(h[0], Decoder(link).decode(each)) <= -20)
        theirs = next(enough, sizes[-1][0])
        tracker = Encoder(link, track=True)
        tracked = np.mean([tracker.encode(each[None]).bits for each in h][1:])
        return theirs, *(Encoder(link, effort=effort).encode(h[:1]).bits for effort in ("fast", "best")), tracked

    def speed(self):
        """Eight snapshots at 20 dB SNR and a target of −20 dB; the median of the last seven for each UE."""
        settings = {
            "default": {},
            "`track=True`": {"track": True},
            '`effort="best"`': {"effort": "best"},
            '`finder="delaynet"`': {"finder": "delaynet"},
            '`method="taps"`': {"method": "taps"},
            '`method="taps"`, `finder="delaynet"`': {"method": "taps", "finder": "delaynet"},
        }
        rows = []
        for profile, link in PROFILES.items():
            found = defaultdict(list)
            for h in self.channels(link, 8):
                windows = noisy(h, 20)[:, None]
                ifft = np.median([timed(scipy.fft.ifft, window)[1] for window in windows][1:])
                for name, options in settings.items():
                    encoder, decoder = Encoder(link, **options), Decoder(link)
                    reports, encodes = zip(*(timed(encoder.encode, window) for window in windows), strict=True)
                    decodes = [timed(decoder.decode, bytes(report))[1] for report in reports]
                    bits = np.mean([report.bits for report in reports[1:]])
                    found[name].append((bits, np.median(encodes[1:]), np.median(decodes[1:]), ifft))
            for name, figures in found.items():
                bits, encode, decode, ifft = map(geometric_mean, np.transpose(figures))
                times = (f"{1e3 * each:.3f} ms ({each / ifft:.2f})" for each in (encode, decode))
                rows.append((profile, name, f"{bits:.0f}", *times, f"{1e3 * max(each[1] for each in figures):.1f} ms"))
        table(("Link", "Setting", "Bits", "Encode (IFFTs)", "Decode (IFFTs)", "Slowest UE's encode"), rows)

    def loss(self):
        """Mean bits of 200 tracked `nr` reports, when the BS's error makes the next report start afresh."""
        link, rows, rng = PROFILES["nr"], [], np.random.default_rng(0)
        for kmh in (3, 30):
            found = defaultdict(list)
            for h in self.channels(link, 200, kmh, ues=3):
                for loss in (0, 0.01, 0.1):
                    found[loss].append(self._lossy_bits(link, h, rng.random(len(h)) < loss))
                found["untracked"].append(np.mean([Encoder(link).encode(each[None]).bits for each in h[::20]]))
            rows.append((f"{kmh} km/h", *(f"{geometric_mean(bits):.0f}" for bits in found.values())))
        table(("Speed", "No loss", "1% lost", "10% lost", "Untracked"), rows)

    @staticmethod
    def _lossy_bits(link, h, lost):
        encoder, decoder, bits = Encoder(link, track=True), Decoder(link), 0
        for snapshot, gone in zip(h, lost, strict=True):
            report = encoder.encode(snapshot[None])
            bits += report.bits
            try:
                gone or decoder.read(report)
            except TrackingError:
                encoder.reset()
        return bits / len(h)

    def window(self):
        """Mean NMSE in dB from one snapshot → eight, on `nr` with a target of −40 dB."""
        link, rows = PROFILES["nr"], []
        for name in self.sets:
            cells = []
            for snr_db, kmh in ((0, 3), (0, 30), (0, 60), (10, 3), (10, 60), (20, 3), (20, 60)):
                errors = [
                    [self._error(link, noisy(h, snr_db)[-count:], h[-1], 0, -40) for count in (1, 8)]
                    for h in self.channels(link, 8, kmh, [name])
                ]
                cells.append("{:.1f} → {:.1f}".format(*np.mean(errors, axis=0)))
            rows.append((name, *cells))
        table(("Set", "0 dB, 3 km/h", "30", "60", "10 dB, 3 km/h", "60", "20 dB, 3 km/h", "60"), rows)

    @staticmethod
    def _error(link, window, truth, ahead, target):
        return quality.nmse_db(
            truth, Decoder(link).decode(Encoder(link, target_nmse_db=target).encode(window, None, ahead))
        )

    def prediction(self):
        """One interval ahead on `nr`, from seven snapshots at 20 dB SNR: holding the last report → predicting."""
        link, rows = PROFILES["nr"], []
        for label, names in (("ray-traced", TRACED), ("TR 38.901", MODELLED)):
            for kmh in (3, 30, 60):
                figures = []
                for h in self.channels(link, 8, kmh, names):
                    encoder, window = Encoder(link, target_nmse_db=-30), noisy(h[:-1], 20)
                    rebuilt = [Decoder(link).decode(encoder.encode(window, ahead=ahead)) for ahead in (0, 1)]
                    beams = [precoding.svd(each, normalisation="layer", max_rank=1) for each in rebuilt]
                    powers = [10 * np.log10(quality.received_power(h[-1], each)) for each in beams]
                    figures.append([*(quality.nmse_db(h[-1], each) for each in rebuilt), *powers])
                held, predicted, held_power, power = np.mean(figures, axis=0)
                rows.append((label, kmh, f"{held:.1f} → {predicted:.1f}", f"{held_power:.2f} → {power:.2f}"))
        table(("Channels", "km/h", "NMSE (dB)", "Received power against perfect CSI (dB)"), rows)


def main():
    sections = ["bits", "speed", "loss", "window", "prediction"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sections", nargs="*", default=sections, help=", ".join(sections))
    parser.add_argument("--ues", type=int, default=12, help="from each set")
    args = parser.parse_args()
    warm_up()
    bench = Bench(args.folder, args.ues)
    for section in args.sections:
        print(getattr(bench, section).__doc__, end="\n\n")
        getattr(bench, section)()


if __name__ == "__main__":
    main()
