"""Reports a second from the PyTorch pipeline, beside the paper's steps in plain eager PyTorch, on any device."""

import argparse
from functools import partial
from importlib.resources import files

import numpy as np
import torch
from torch.utils.benchmark import Timer

from tap_core.link.profiles import WIDE
from tap_core.paths import PathSet
from tap_core.quality import nmse_db
from tap_lab.delaynet import Estimate, Pipeline, solver

SNAPSHOTS, TAPS = 4, 20


def plain(pipeline, windows):
    """Every antenna's IFFT, the profile's peaks, `exp` and `solve`. With no network, it is a floor."""
    bins = WIDE.subcarriers
    profile = torch.fft.ifft(windows * torch.hamming_window(bins, device=windows.device)).abs().square().mean((1, 2, 3))
    rise, fall = profile - profile.roll(1, 1), profile - profile.roll(-1, 1)
    peaks = (profile * ((rise > 0) & (fall > 0))).topk(TAPS).indices
    delays = peaks + (0.5 * (rise - fall) / (rise + fall)).gather(1, peaks)
    atoms = torch.exp(-2j * torch.pi * pipeline.cycles_per_bin.float()[:, None] * delays[:, None])
    gram = atoms.mH @ atoms + solver.RIDGE * bins * torch.eye(TAPS, device=windows.device)
    amplitudes = torch.linalg.solve(gram, atoms.mH @ windows[:, -1, 0].mT)
    return Estimate(delays.double() * pipeline.bin_s, amplitudes[:, :, None])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="such as cuda")
    parser.add_argument("--batch", type=int, default=48, help="try 1024 on a GPU")
    options = parser.parse_args()
    sets = [PathSet.load(files("tap_services") / "data" / f"{name}.npz") for name in ("rt_uma", "rt_umi", "rt_inf")]
    times_s = np.arange(SNAPSHOTS) * 5e-3
    distinct = np.stack([paths.cfr(WIDE, ue, times_s, imperfect_timing=True) for ue in range(16) for paths in sets])
    distinct = distinct[: options.batch]
    windows = torch.from_numpy(distinct).to(options.device)[torch.arange(options.batch) % len(distinct)]
    pipelines = {steps: Pipeline(WIDE, TAPS, refinements=steps).to(options.device) for steps in (0, 3)}
    methods = {
        "Plain eager PyTorch, no network": partial(plain, pipelines[0]),
        "`Pipeline`": pipelines[0],
        "`Pipeline`, 3 refinements": pipelines[3],
    }
    print("| Method | Reports a second | Mean NMSE, dB |\n|---|---|---|")
    for name, method in methods.items():
        rebuilt = pipelines[0].rebuild(method(windows))[: len(distinct)].cpu().numpy()
        error_db = np.maximum(nmse_db(distinct[:, -1], rebuilt, axis=(1, 2, 3)), -50).mean()
        timer = Timer("method(windows)", globals={"method": method, "windows": windows})  # one thread; waits for CUDA
        print(f"| {name} | {options.batch / timer.blocked_autorange(min_run_time=2).median:,.0f} | {error_db:.1f} |")


if __name__ == "__main__":
    with torch.inference_mode():
        main()
