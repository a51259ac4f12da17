from importlib.resources import files
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io

from tap_cli.main import main
from tap_core import Link
from tap_core.paths import PathSet


@pytest.fixture(scope="session")
def city():
    return PathSet.load(files("tap_services") / "data" / "rt_uma.npz")


@pytest.fixture
def cell(city):
    """[ue 3, time 5, rx 2, port 12, subcarrier 48], 312.5 kHz apart."""
    link = Link(48, 312500, rx=2, pols=2, rows=2, cols=3)
    return np.stack([city.cfr(link, ue, np.arange(5) * 1e-3) for ue in range(3)])


@pytest.fixture
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def tap(capsys, in_an_empty_folder):
    """Run a command, and return what it printed. With `fails`, it must fail and leave the folder as it was."""

    def run(command, fails=False):
        before = {path: path.stat().st_mtime_ns for path in Path().iterdir()}
        status, (out, error) = main(command.split()), capsys.readouterr()
        assert status == fails, error
        assert not fails or before == {path: path.stat().st_mtime_ns for path in Path().iterdir()}
        return error if fails else out

    return run


@pytest.fixture
def round_trip(tap):
    def run(source, flags="--axes time,rx,port,subcarrier --spacing-hz 312500"):
        if isinstance(source, np.ndarray):
            np.save("in.npy", source)
        printed = tap(f"encode {source if isinstance(source, str) else 'in.npy'} {flags} -o out.tap")
        tap("decode out.tap -o out.npy")
        return np.load("out.npy"), printed

    return run


def save_mat_v73(name, h):
    """As MATLAB does: a 512-byte preamble, reversed axes, and complex numbers as records."""
    with h5py.File(name, "w", userblock_size=512) as file:
        records = np.ascontiguousarray(h.T).view([("real", h.real.dtype), ("imag", h.real.dtype)])
        file.create_dataset("H", data=records, compression="gzip").attrs["MATLAB_class"] = np.bytes_("single")
        file["#refs#/a"] = records
    with Path(name).open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def save_hdf5(name, h):
    with h5py.File(name, "w") as file:
        file["run/h"], file["run/note"], file["run/snr"] = h, "text", np.ones(3)


SAVERS = {
    "plain.npy": np.save,
    "column_major.npy": lambda name, h: np.save(name, np.asfortranarray(h)),
    "big_endian.npy": lambda name, h: np.save(name, h.astype(">c8")),
    "packed.npz": lambda name, h: np.savez_compressed(name, csi=h, times=np.ones(5), meta=np.array({"a": 1})),
    "v5.mat": lambda name, h: scipy.io.savemat(name, {"H": h, "note": "text", "gain": 1j}, do_compression=True),
    "struct.mat": lambda name, h: scipy.io.savemat(name, {"run": {"fc": 3.5e9, "csi": {"H": h}}}),
    "v73.mat": save_mat_v73,
    "nested.h5": save_hdf5,
}


@pytest.fixture(params=SAVERS)
def saved_in_each_format(request, cell, in_an_empty_folder):
    """The name of a file that holds the first UE."""
    SAVERS[request.param](request.param, cell[0])
    return request.param
