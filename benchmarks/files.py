"""Time reading, encoding and decoding channel files, each beside its floor, on one core."""

import os
import tempfile
import timeit
from functools import partial
from importlib.resources import files
from itertools import chain
from pathlib import Path

import h5py
import numpy as np
import scipy.io

from tap_core import Encoder, Link
from tap_core.files import decode_file, encode_file, load_channels
from tap_core.link.profiles import NR
from tap_core.paths import PathSet

LAYOUT = {"axes": "ue,time,rx,port,subcarrier", "spacing_hz": 360e3, "pols": 2, "rows": 2}


def read_hdf5(path):
    with h5py.File(path) as file:
        return file["h"][:]


def encode_in_memory(h, link=NR):
    encoder = Encoder(link)
    return [encoder.encode(window, 0) for window in h.reshape(-1, 1, *link.shape)]


def save_to_disk(path, h):
    with path.open("wb") as file:
        np.save(file, h)
        os.fsync(file.fileno())


def cases(folder, h):
    npy, npz, mat, hdf5, tap, out = (folder / name for name in ("h.npy", "h.npz", "h.mat", "h.h5", "h.tap", "out.npy"))
    np.save(npy, h)
    np.savez(npz, h=h)
    scipy.io.savemat(mat, {"h": h})
    with h5py.File(hdf5, "w") as file:
        file["h"] = h
    read = partial(load_channels, layout=LAYOUT)
    yield "Read `.npy`", partial(read, npy), "`np.load`", partial(np.load, npy)
    yield "Read `.npz`", partial(read, npz), "`np.load`", lambda: np.load(npz)["h"]
    yield "Read HDF5", partial(read, hdf5), "`h5py`", partial(read_hdf5, hdf5)
    yield "Read MAT v5", partial(read, mat), "`loadmat`", partial(scipy.io.loadmat, mat)
    yield "Encode", partial(encode_file, npy, tap, LAYOUT, workers=1), "`Encoder` alone", partial(encode_in_memory, h)
    yield "Decode", partial(decode_file, tap, out), "`np.save` and `fsync`", partial(save_to_disk, out, h)


def partly_measured(folder, city):
    """Files of which a part was not measured, each beside encoding the same channels whole."""
    npy, tap = folder / "part.npy", folder / "part.tap"
    whole = np.stack([city.cfr(NR, ue, np.zeros(1)) for ue in range(len(city))])
    np.save(npy, np.where((np.arange(NR.ports)[:, None] + np.arange(NR.subcarriers)) % 2, np.nan, whole))
    encode = partial(encode_file, npy, tap, workers=1)
    yield f"Encode {len(city)} with NaN combs", partial(encode, LAYOUT), "whole", partial(encode_in_memory, whole)
    line = Link(257, 78125, cols=32)
    whole = np.stack([city.cfr(line, ue, np.zeros(1)) for ue in range(len(city))])
    patches = np.fft.ifft(np.fft.fft(whole[:, 0, 0], axis=1))[..., :32]
    np.save(npy, np.stack([patches.real, patches.imag], 1) / (2 * abs(patches).max()) + 0.5)
    floor = partial(encode_in_memory, whole, line)
    yield f"Encode {len(city)} CsiNet patches", partial(encode, {"preset": "csinet"}), "whole", floor


if __name__ == "__main__":
    city = PathSet.load(files("tap_services") / "data" / "rt_uma.npz")
    channels = np.stack([city.cfr(NR, ue, np.arange(40) * 5e-3) for ue in range(len(city))])
    print(f"| {channels.nbytes / 1e6:.0f} MB | Time, ms | Floor | Floor, ms | Ratio |\n|---|--:|---|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for name, call, floor_name, floor in chain(
            cases(Path(scratch), channels), partly_measured(Path(scratch), city)
        ):
            ours, bare = (1e3 * min(timeit.repeat(timed, number=1, repeat=3)) for timed in (call, floor))
            print(f"| {name} | {ours:.0f} | {floor_name} | {bare:.0f} | {ours / bare:.1f} |")
