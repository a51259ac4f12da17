"""Bits and time on several panels, against one panel with as many ports, or against a report for each site."""

import time

import numpy as np
from common import geometric_mean, path_set

from tap_core import Encoder, Link, warm_up
from tap_core.arrays import Complex, Floats
from tap_core.link.profiles import NR
from tap_core.paths import PathSet

SETS = [path_set(f"rt_{name}") for name in ("uma", "umi", "inf")]
PANEL = NR.replace(cols=4)
Places = list[tuple[float, float]]
SIDE_BY_SIDE: dict[str, tuple[Places, tuple[int, int]]] = {
    "Two in a row, 5.3 wavelengths apart": ([(0, 0), (5.3, 0)], (2, 8)),
    "Two in a column, 2.6 apart": ([(0, 0), (0, 2.6)], (4, 4)),
    "Two by two, 3.1 and 2.2 apart": ([(0, 0), (0, 2.2), (3.1, 0), (3.1, 2.2)], (4, 8)),
    "Four in a row, 3.1 apart": ([(3.1 * panel, 0) for panel in range(4)], (2, 16)),
}
SITES = {"Two sites": (2, 1), "Four sites": (4, 1), "Two sites of two panels": (2, 2)}


def channel(paths: PathSet, link: Link, ue: int, places: Places | None = None) -> Complex:
    """Of unit power, with a random phase on each panel."""
    h = paths.cfr(link, ue % len(paths), imperfect_timing=True, panel_places=places)
    phases = np.exp(2j * np.pi * np.random.default_rng(ue).random((link.panels, 1)))
    turned = h * phases.repeat(link.ports // link.panels, axis=0)
    return np.asarray(turned / np.sqrt(np.mean(abs(h) ** 2)), np.complex64)


def cost(link: Link, windows: list[Complex]) -> Floats:
    """[ue, bits and seconds]"""
    encoder, costs = Encoder(link), []
    for window in windows:
        start = time.process_time()
        costs.append((encoder.encode(window, 0).bits, time.process_time() - start))
    return np.array(costs)


def show(name: str, ratios: Floats) -> None:
    bits, seconds = geometric_mean(ratios)
    print(f"| {name} | {bits:.2f} | {seconds:.1f} |")


def main() -> None:
    warm_up()
    ues = [(paths, ue) for paths in SETS for ue in range(len(paths))]
    print("| Panels | Bits | Time |\n|---|---|---|")
    for name, (places, (rows, cols)) in SIDE_BY_SIDE.items():
        link, whole = PANEL.replace(panels=len(places)), PANEL.replace(rows=rows, cols=cols)
        apart = cost(link, [channel(paths, link, ue, places) for paths, ue in ues])
        show(name, apart / cost(whole, [channel(paths, whole, ue) for paths, ue in ues]))
    for name, (count, panels) in SITES.items():
        link = PANEL.replace(panels=panels)
        sites = [[channel(paths, link, ue + 5 * site) for paths, ue in ues] for site in range(count)]
        joint = cost(PANEL.replace(panels=count * panels), list(np.concatenate(sites, axis=3)))
        show(name, joint / sum(cost(link, windows) for windows in sites))


if __name__ == "__main__":
    main()
