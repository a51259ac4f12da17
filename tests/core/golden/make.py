"""Write the newest format's folder. A released format's never changes: later versions must still decode it.

Its reports.json lists cases. Each has a link, as its arguments or saved in hex, and payloads, in hex, to be decoded
in order. The last must either give the array of that name in channels.npz, or be refused if the case is under "refuse".
"""

import json
from collections import namedtuple
from importlib.resources import files
from pathlib import Path

import numpy as np

from tap_core import Decoder, Encoder, Link
from tap_core.format.pieces import LAST
from tap_core.format.versions import FORMAT, FORMATS, RELEASED
from tap_core.link import Calibration
from tap_core.paths import PathSet

HERE = Path(__file__).parent
Case = namedtuple("Case", "format link payloads h")
PANEL = {"subcarriers": 48, "spacing_hz": 1.44e6, "rx": 2, "pols": 2, "rows": 2, "cols": 3}
LINE = {"subcarriers": [*range(-40, -4, 2), *range(6, 42, 2)], "spacing_hz": 625e3, "cols": 8}
LONE = {"subcarriers": 13, "spacing_hz": 2e6, "cols": 1}
TALL = {"subcarriers": 24, "spacing_hz": 3e6, "rx": 4, "rows": 4, "cols": 2}
NARROW = {"subcarriers": 24, "spacing_hz": 180e3, "rx": 2, "pols": 2, "cols": 4}
PANELS = {"subcarriers": 48, "spacing_hz": 1.44e6, "panels": 3, "pols": 2, "rows": 2, "cols": 2}


def with_a_radio(link):
    """A calibration with every part, and knots that end within the band."""
    rng, knots_hz = np.random.default_rng(0), np.linspace(*link.frequencies_hz[[2, -3]], 4)
    coupling, crosstalk = np.eye(link.ports) + 0.1 * np.triu(rng.normal(size=(2, link.ports, link.ports, 2)) @ [1, 1j])
    gains = np.exp(rng.normal(0, 0.2, (link.ports, len(knots_hz), 2)) @ [1, 1j])
    return link.replace(
        calibration=Calibration(knots_hz, rng.normal(0, 5e-9, link.ports), gains, coupling, crosstalk.T)
    )


def link_of(listed):
    return Link.from_bytes(bytes.fromhex(listed)) if isinstance(listed, str) else Link(**listed)


CALIBRATED = with_a_radio(Link(24, 3e6, rx=2, pols=2, cols=2)).to_bytes().hex()
CASES = {
    "panel": (PANEL, {}),
    "line with a gap": (LINE, {"target_nmse_db": -30}),
    "one antenna": (LONE, {}),
    "four antennas": (TALL, {}),
    "small budget": (PANEL, {"max_bits": 80}),
    "rays and a remainder": (PANEL, {"target_nmse_db": -60}),
    "remainder alone": (PANEL, {"method": "taps"}),
    "one layer": (PANEL, {"layers": 1, "max_bits": 96}),
    "one layer of the whole channel": (PANEL, {"layers": 1, "target_nmse_db": -30}),
    "three layers": (TALL, {"layers": 3}),
    "tracked": (PANEL, {"track": True}),
    "tracked line": (LINE, {"track": True}),
    "tracked layer": (PANEL, {"track": True, "layers": 1, "max_bits": 160}),
    "horizon": (PANEL, {"horizon": 3, "max_bits": 400}),
    "tracked horizon": (LINE, {"track": True, "horizon": 2, "target_nmse_db": -15}),
    "tracked rank": (NARROW, {"track": True, "layers": "auto", "max_bits": 120}),
    "panels": (PANELS, {"target_nmse_db": -25}),
    "tracked panels": (PANELS, {"track": True}),
    "key in pieces": (PANEL, {"track": True, "max_bits": 32}),
    "calibrated": (CALIBRATED, {}),
    "calibrated and tracked": (CALIBRATED, {"track": True, "layers": 2, "max_bits": 240}),
    "paper": (LINE, {"method": "paper", "max_taps": 4, "amplitude_bits": 5}),
}
WIFI = {"subcarriers": [*range(-58, -1), *range(2, 59)], "spacing_hz": 312.5e3, "rx": 2, "cols": 4}
CAPTURES = {"tracked taps": (WIFI, 0), "tracked rays with jumps": (WIFI, 4)}


def committed(verdict):
    """Every format's cases under "decode" or "refuse", with their link, their payloads and what they must give."""
    cases = {}
    for report_format in FORMATS:
        folder = HERE / str(report_format)
        with np.load(folder / "channels.npz") as channels:
            for name, case in json.loads((folder / "reports.json").read_text())[verdict].items():
                reports = list(map(bytes.fromhex, case["payloads"]))
                link = link_of(case["link"])
                cases[f"{report_format}: {name}"] = Case(report_format, link, reports, channels.get(name))
    return cases


def payloads(link, options):
    paths = PathSet.load(files("tap_services") / "data" / "rt_inf.npz")
    steps = 20 if options.get("track") else 4 if options.get("horizon") else 1
    window = paths.cfr(link, 3, np.arange(steps) * 5e-3, speed_kmh=10, imperfect_timing=True)
    rng = np.random.default_rng(0)
    jitter = rng.random((steps, 1)) + np.outer(rng.normal(0, 3e-9, steps), link.frequencies_hz)
    encoder = Encoder(link, **options)
    if options.get("horizon"):
        return [bytes(encoder.encode(window[end - 4 : end], 0)) for end in range(4, steps + 1, 3)]
    return [bytes(encoder.encode(h[None], 0)) for h in window * np.exp(2j * np.pi * jitter)[:, None, None]]


def captured(link, seed):
    """A still channel behind cyclic shifts and a seam, whose UE chains jump; then one of its ports, and the seam."""
    paths, rng = PathSet.load(files("tap_services") / "data" / "rt_inf.npz"), np.random.default_rng(seed)
    h = paths.cfr(link, 3, np.arange(8) * 5e-3, speed_kmh=0.5 * seed, imperfect_timing=True)
    turns = np.outer(np.arange(link.ports) * 50e-9 * (seed == 0), link.frequencies_hz) + (link.indices > 3) / 4
    h = h * np.exp(2j * np.pi * (turns + rng.integers(4, size=(len(h), link.rx, 1, 1)) / 4))
    h[5:, :, 1] *= 2 if seed == 0 else 1
    h[6:, ..., link.indices > 3] *= np.exp(1j)
    encoder = Encoder(link, track=True)
    return [bytes(encoder.encode(each[None], 0)) for each in h]


def main():
    assert FORMAT not in RELEASED, "start a new format first"
    (folder := HERE / str(FORMAT)).mkdir(exist_ok=True)
    good = {name: (link, payloads(link_of(link), options)) for name, (link, options) in CASES.items()}
    good |= {name: (link, captured(link_of(link), seed)) for name, (link, seed) in CAPTURES.items()}
    good["zeros"] = (PANEL, [bytes(Encoder(Link(**PANEL)).encode(np.zeros((1, *Link(**PANEL).shape))))])
    plain, tracked = good["panel"][1][0], good["tracked"][1]
    pieces = good["key in pieces"][1]
    last_piece = [piece[0] for piece in pieces].index(LAST)
    bad = {
        "empty": (PANEL, [b""]),
        "cut": (PANEL, [plain[:-3]]),
        "too long": (PANEL, [plain + b"\0"]),
        "another link": (TALL, [plain]),
        "too many layers": (LINE, good["three layers"][1]),
        "cut remainder": (PANEL, [good["remainder alone"][1][0][:-9]]),
        "update without a key": (PANEL, tracked[1:2]),
        "lost update": (PANEL, [*tracked[:2], tracked[3]]),
        "lost piece": (PANEL, [pieces[0], *pieces[2 : last_piece + 1]]),
        "not sealed": (CALIBRATED, [plain]),
        "repeated update": (PANEL, [*tracked[:2], tracked[1]]),
    }
    channels = {}
    for name, (link, reports) in good.items():
        decoder = Decoder(link_of(link))
        channels[name] = [decoder.decode(report) for report in reports][-1]
    listed = {
        verdict: {
            name: {"link": link, "payloads": [p.hex() for p in reports]} for name, (link, reports) in cases.items()
        }
        for verdict, cases in (("decode", good), ("refuse", bad))
    }
    (folder / "reports.json").write_text(json.dumps(listed, indent=1) + "\n")
    np.savez_compressed(folder / "channels.npz", **channels)


if __name__ == "__main__":
    main()
