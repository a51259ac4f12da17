"""Many tracked UEs for a long time: is memory flat, and is every report accounted for?

python benchmarks/services_soak.py [--ues 1000] [--minutes 10] [--rate 100]
"""

import argparse
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

from threadpoolctl import threadpool_limits

from tap_core.link.profiles import PROFILES
from tap_services import Client
from tap_services.emulator.calibrator import passers_by
from tap_services.emulator.live import Live
from tap_services.emulator.loop import Emulator
from tap_services.emulator.settings import Scene
from tap_services.processes import read_metrics, running_link

STEPS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ues", type=int, default=1000)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--rate", type=float, default=100, help="reports a second")
    given = parser.parse_args()
    threadpool_limits(1)
    scene = Scene(ues=given.ues, loss=0.01)
    with (
        running_link() as (ue, bs),
        Client(PROFILES["nr"], ue=ue.address, bs=bs.address) as client,
        closing(Emulator(scene, client)) as emulator,
        ThreadPoolExecutor(1) as thread,
    ):
        live = Live(emulator, given.rate)
        playing = thread.submit(live.play)
        print("| Minute | Reports | UE resident, MB | BS resident, MB |\n|---|---|---|---|")
        try:
            for step in range(1, STEPS + 1):
                wait([playing], 60 * given.minutes / STEPS)
                sizes = " | ".join(
                    f"{read_metrics(service.url)['process_resident_memory_bytes'] / 1e6:.1f}" for service in (ue, bs)
                )
                print(f"| {given.minutes * step / STEPS:g} | {emulator.scores.run.reports} | {sizes} |", flush=True)
        finally:
            live.stop()
        summary = playing.result()
        encoded, decoded = (
            read_metrics(ue.url)["tap_ue_report_bits_count"],
            read_metrics(bs.url)["tap_bs_report_bits_count"],
        )

    print(f"\n{summary}\n\nThe UE counted {encoded:.0f} reports and the BS {decoded:.0f}.")
    to_calibrate = sum(1 for _ in passers_by(scene, PROFILES["nr"])) if emulator.calibrator.outcome else 0
    unaccounted = summary.reports + to_calibrate - summary.lost - sum(summary.refused.values()) - decoded
    print(f"Neither decoded, lost on purpose nor refused with a reason: {unaccounted:.0f}")


if __name__ == "__main__":
    main()
