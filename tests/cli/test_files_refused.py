"""Flags and channel files that `tap-csi encode` must refuse, with their cause."""

import resource
import struct
import zipfile
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest
import scipy.io

from tap_cli.main import main

H = np.full((5, 2, 12, 48), 1 + 1j, np.complex64)
FLAGS = "--axes time,rx,port,subcarrier --spacing-hz 312500"

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--spacing-hz 1", "--preset"),
        ("--axes time,rx,subcarrier --spacing-hz 1", "name 4 axes"),
        ("--axes time,rx,tx,subcarrier --spacing-hz 1", "'tx' is not an axis"),
        ("--axes time,port,rx,subcarrier --spacing-hz 1", "rx must have 1 to 8"),
        ("--axes time,time,port,subcarrier --spacing-hz 1", "several axes"),
        (FLAGS + " --panels 5", "port axis has 12"),
        ("--axes time,panel,port,subcarrier --spacing-hz 1 --panels 3", "panel axis has 2"),
        (FLAGS + " --rows 5", "port axis has 12"),
        (FLAGS + " --subcarriers 1..40", "subcarrier axis has 48"),
        (FLAGS + " --subcarriers 0..46,3", "repeats"),
        (FLAGS + " --skip-subcarriers 47", "indices from the file's subcarriers, -24..23"),
        (FLAGS + " --offset nan", "offset"),
        ("--axes time,rx,port,subcarrier", "--spacing-hz"),
        ("--axes time,iq,port,subcarrier --spacing-hz 1", "no real array"),
        (FLAGS + " --spacing-hz nan", "spacing_hz"),
        (FLAGS + " --port-order row,col", "port order"),
        (FLAGS + " --max-bits 3", "max_bits"),
        (FLAGS + " -o in.npy", "is the input"),
        (FLAGS + " -o .", "not a regular file"),
        (FLAGS + " -o missing/out.tap", "missing/out.tap"),
    ],
)
def test_wrong_flags_name_their_cause(tap, flags, cause):
    np.save("in.npy", H)
    assert cause in tap(f"encode in.npy -o out.tap {flags}", fails=True)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (H.real, "no complex array"),
        (H[:0], "no complex array"),
        (H + np.array([0, 0, 0, np.inf, 0])[:, None, None, None], "snapshot 3"),
    ],
)
def test_unusable_arrays_name_their_cause(tap, array, cause):
    np.save("in.npy", array)
    assert cause in tap(f"encode in.npy {FLAGS} -o out.tap", fails=True)


def test_nothing_is_unpickled(tap):
    class Marker:
        def __reduce__(self):
            return Path.touch, (Path("unpickled"),)

    np.save("in.npy", np.array([Marker()]))
    np.savez("in.npz", h=np.array([Marker()]))
    for name in "in.npy", "in.npz":
        assert "object" in tap(f"encode {name} {FLAGS} -o out.tap", fails=True)
    assert not Path("unpickled").exists()


def test_a_cut_channel_file_is_refused(tap, saved_in_each_format):
    whole = Path(name := saved_in_each_format).read_bytes()
    for length in 0, 20, 130, len(whole) // 2:
        Path(name).write_bytes(whole[:length])
        assert name in tap(f"encode {name} {FLAGS} -o out.tap", fails=True)


def test_a_mat_file_that_crashes_scipys_reader_is_refused(tap):
    scipy.io.savemat("in.mat", {"H": H})
    real_part = struct.pack("<II", 7, H.real.nbytes)
    Path("in.mat").write_bytes(Path("in.mat").read_bytes().replace(real_part, b"\0" + real_part[1:], 1))
    assert "damaged" in tap(f"encode in.mat {FLAGS} -o out.tap", fails=True)


def test_enormous_arrays_are_refused_unread(tap):
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("h", (10**9, *H.shape[1:]), np.complex64, chunks=H.shape)
    with zipfile.ZipFile("in.npz", "w") as archive, archive.open("h.npy", "w") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<c8", "fortran_order": False, "shape": (10**7, *H.shape[1:])}
        )
    for name in "in.h5", "in.npz":
        assert "over the limit" in tap(f"encode {name} {FLAGS} -o out.tap", fails=True)


def test_a_sound_file_under_a_memory_cap_is_not_called_damaged(capsys):
    np.lib.format.open_memmap("in.npy", "w+", np.complex64, (2**20, *H.shape[1:]))  # 9 GiB, none of it stored
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**30, limits[1]))
    try:
        assert main(["inspect", "in.npy"]) == 1
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
    assert "ulimit" in capsys.readouterr().err
