"""Time reading, encoding and decoding channel files, each beside its floor, on one core unless it says otherwise."""

import os
import tempfile
import timeit
from functools import partial
from itertools import chain, starmap
from pathlib import Path

import h5py
import numpy as np
import scipy.io
from common import path_set, start_worker, table

from tap_core import Encoder, Link
from tap_core.files import decode_file, encode_file, load_channels
from tap_core.link.profiles import NR

LAYOUT = {"axes": "ue,time,rx,port,subcarrier", "spacing_hz": 360e3, "pols": 2, "rows": 2}


def read_hdf5(path):
    with h5py.File(path) as file:
        return file["h"][:]


def read_parts(path):
    return np.load(path).astype(np.float32)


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
    yield from other_forms(folder, h)
    one, two = (partial(encode_file, npy, tap, LAYOUT, workers=workers) for workers in (1, 2))
    yield "Encode", one, "`Encoder` alone", partial(encode_in_memory, h)
    start_worker(two)
    yield "Encode on two cores", two, "one core", one
    for suffix in "npy", "npz", "mat":
        decode = partial(decode_file, tap, out.with_suffix(f".{suffix}"), workers=1)
        yield f"Decode to `.{suffix}`", decode, "`np.save` and `fsync`", partial(save_to_disk, out, h)


def other_forms(folder, h):
    parts, halves, cells, records = (folder / name for name in ("iq.npy", "halves.npz", "cells.mat", "records.h5"))
    np.save(parts, (h[..., None].view(np.float32) * (3e4 / abs(h).max())).astype(np.int16))
    np.savez(halves, h_re=h.real, h_im=h.imag)
    members = np.empty(len(h), object)
    members[:] = list(h)
    scipy.io.savemat(cells, {"h": members})
    with h5py.File(records, "w") as file:
        file["h"] = h.view([("real", np.float32), ("imag", np.float32)])
    read = partial(load_channels, layout=LAYOUT)
    read_iq = partial(load_channels, parts, LAYOUT | {"axes": LAYOUT["axes"] + ",iq"})
    yield (
        "Read int16 I and Q",
        read_iq,
        "`np.load`, `astype`",
        partial(read_parts, parts),
    )
    yield "Read two real arrays", partial(read, halves), "`np.load`", lambda: dict(np.load(halves))
    yield "Read MAT cells", partial(read, cells), "`loadmat`", partial(scipy.io.loadmat, cells)
    yield "Read HDF5 records", partial(read, records), "`h5py`", partial(read_hdf5, records)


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


def row(name, call, floor_name, floor):
    ours, bare = (1e3 * min(timeit.repeat(timed, number=1, repeat=3)) for timed in (call, floor))
    return name, f"{ours:.0f}", floor_name, f"{bare:.0f}", f"{ours / bare:.2f}"


if __name__ == "__main__":
    city = path_set("rt_uma")
    channels = np.stack([city.cfr(NR, ue, np.arange(40) * 5e-3) for ue in range(len(city))])
    with tempfile.TemporaryDirectory() as scratch:
        every = chain(cases(Path(scratch), channels), partly_measured(Path(scratch), city))
        table((f"{channels.nbytes / 1e6:.0f} MB", "Time, ms", "Floor", "Floor, ms", "Ratio"), starmap(row, every))
