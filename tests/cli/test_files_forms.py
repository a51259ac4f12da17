"""Channels that are not one complex array: CsiNet's patches, real parts, integers, cells, structs and links."""

import os
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest
import scipy.io
import scipy.sparse

from tap_core import Link, quality
from tap_core.files import load_channels, open_channels, summarise

AXES = "time,rx,port,subcarrier"
FLAGS = f"--axes {AXES} --spacing-hz 312500"
LAYOUT = {"axes": AXES, "spacing_hz": 312500}

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")


@pytest.fixture
def h(cell):
    return cell[0] / np.sqrt(np.mean(abs(cell[0]) ** 2))


@pytest.fixture
def patches(city):
    """[sample, angle, delay], with the first path a little after delay 0."""
    link = Link(np.arange(257), 20e6 / 256, cols=32)
    delays = np.fft.ifft(np.fft.fft(np.concatenate([city.cfr(link, ue, np.zeros(1))[0] for ue in range(8)]), axis=1))
    cut = np.stack(
        [np.roll(each.astype(complex), 1 - np.argmax(np.sum(abs(each), axis=0)), axis=1)[:, :32] for each in delays]
    )
    return cut / (2 * abs(cut).max(axis=(1, 2), keepdims=True))


def as_csinet(patches):
    return np.stack([patches.real, patches.imag], axis=1).reshape(-1, 2048) + 0.5


def test_csinets_files_are_restored_and_scored_as_its_authors_do(tap, patches):
    scipy.io.savemat("in.mat", {"HT": as_csinet(patches), "order": np.arange(8.0)})
    tap("encode in.mat --preset csinet -o out.tap")
    tap("decode out.tap -o out.mat")
    restored = scipy.io.loadmat("out.mat")["HT"]
    assert (restored.shape, restored.dtype) == ((8, 2048), np.float64)
    planes = restored.reshape(-1, 2, 32, 32) - 0.5
    errors_db = quality.nmse_db(patches, planes[:, 0] + 1j * planes[:, 1], axis=(1, 2))
    assert errors_db.max() < -19.95
    np.testing.assert_allclose(summarise("out.tap").nmse_db, errors_db, atol=0.01)


def test_csinets_files_load_as_channels_whose_measured_part_has_the_same_error(patches):
    np.save("flat.npy", as_csinet(patches))
    np.save("planes.npy", as_csinet(patches).reshape(-1, 2, 32, 32))
    link, loaded = load_channels("flat.npy", {"preset": "csinet"})
    assert link == Link(257, 78125, cols=32)
    np.testing.assert_allclose(np.fft.fft(loaded[:, 0, 0], axis=1), np.fft.fft(patches, 257), atol=1e-12)
    np.testing.assert_array_equal(load_channels("planes.npy", {"preset": "csinet"})[1], loaded)
    guess = loaded * np.linspace(0.5, 1.5, 257)
    with open_channels("flat.npy", {"preset": "csinet"}) as (_, header):
        ours = quality.nmse(loaded, header.measured.part(guess))
    assert ours == pytest.approx(quality.nmse(patches, np.fft.ifft(np.fft.fft(guess[:, 0, 0], axis=1))[..., :32]))


def test_an_offset_is_never_taken_for_channel(tap, patches):
    np.save("offset.npy", as_csinet(patches).reshape(-1, 2, 32, 32))
    np.save("centred.npy", as_csinet(patches) - 0.5)
    plain = "--axes ue,iq,port,subcarrier --spacing-hz 1e6"
    assert "centre on 0.5, not on 0" in tap(f"encode offset.npy {plain} -o out.tap", fails=True)
    assert "not on 0.5" in tap("encode centred.npy --preset csinet -o out.tap", fails=True)
    assert "--preset csinet" in tap(f"encode centred.npy {FLAGS} -o out.tap", fails=True)
    centred = load_channels("centred.npy", {"preset": "csinet", "offset": 0})[1]
    np.testing.assert_allclose(centred, load_channels("offset.npy", {"preset": "csinet"})[1], atol=1e-12)


@pytest.mark.parametrize("axis", [0, 2, 4])
def test_an_iq_axis_gives_what_the_complex_array_gives(round_trip, h, axis):
    names = AXES.split(",")
    names.insert(axis, "iq")
    restored, _ = round_trip(np.stack([h.real, h.imag], axis), f"--axes {','.join(names)} --spacing-hz 312500")
    expected, _ = round_trip(h)
    assert restored.dtype == np.float32
    np.testing.assert_array_equal(restored, np.stack([expected.real, expected.imag], axis))


@pytest.mark.parametrize(
    ("dtype", "rms", "offset"),
    [("int16", 2000, 0), ("int8", 6, 0), ("int8", 90, 0), ("uint8", 10, 128), (">i4", 1e6, 0), ("float16", 1, 0)],
)
@pytest.mark.parametrize("track", ["", "--track"])
def test_the_target_and_the_summary_hold_after_rounding_to_the_files_type(round_trip, h, dtype, rms, offset, track):
    parts = np.stack([h.real, h.imag], -1) * rms + offset
    if dtype != "float16":
        parts = np.clip(np.rint(parts), np.iinfo(dtype).min, np.iinfo(dtype).max)
    parts = parts.astype(dtype)
    restored, _ = round_trip(parts, f"--axes {AXES},iq --spacing-hz 312500 --offset {offset} {track}")
    assert restored.dtype.name == parts.dtype.name
    errors_db = quality.nmse_db(parts.astype(float) - offset, restored.astype(float) - offset, axis=(1, 2, 3, 4))
    assert errors_db.max() <= -20
    np.testing.assert_allclose(summarise("out.tap").nmse_db, errors_db, atol=0.01)


@pytest.mark.parametrize(
    ("real", "imag", "flag"),
    [("H_real", "H_imag", ""), ("re", "im", ""), ("I", "Q", ""), ("realH", "imagH", ""), ("b", "a", "--variable b,a")],
)
def test_two_arrays_are_restored_as_two(tap, h, real, imag, flag):
    parts = {real: np.rint(500 * h.real).astype(np.int16), imag: np.rint(500 * h.imag).astype(np.int16)}
    np.savez("in.npz", **parts, power=abs(h))
    tap(f"encode in.npz {FLAGS} {flag} -o out.tap")
    for name in "out.npy", "out.npz", "out.mat":
        tap(f"decode out.tap -o {name}")
    assert quality.nmse_db(500 * h, np.load("out.npy")) < -20
    with np.load("out.npz") as archive:
        for restored in archive, scipy.io.loadmat("out.mat"):
            assert restored[real].dtype == restored[imag].dtype == np.int16
            np.testing.assert_array_equal(restored[real] + 1j * restored[imag], np.load("out.npy"))


def test_records_of_two_integers_are_complex(h):
    whole = np.rint(500 * h)
    np.save("in.npy", np.stack([whole.real, whole.imag], -1).astype("i2").view([("i", "i2"), ("q", "i2")])[..., 0])
    np.testing.assert_array_equal(load_channels("in.npy", LAYOUT)[1][0], whole)


def cells_of(arrays, shape):
    cells = np.empty(len(arrays), object)
    for place, each in enumerate(arrays):
        cells[place] = each
    return cells.reshape(shape)


def save_v73(name, variables):
    """As MATLAB does: cells, and the fields of struct arrays, are tables of references into #refs#."""

    def references(values):
        items = [write(file.require_group("#refs#"), None, each).ref for each in values.T.flat]
        return np.array(items, h5py.ref_dtype).reshape(values.T.shape)

    def write(parent, name, value):
        name = name or f"item{next(numbers)}"
        if isinstance(value, dict):
            item, kind = parent.create_group(name), "struct"
            for field, each in value.items():
                write(item, field, each)
        elif value.dtype.names:
            item, kind = parent.create_group(name), "struct"
            for field in value.dtype.names:
                item[field] = references(value[field])
        elif value.dtype == object:
            item, kind = parent.create_dataset(name, data=references(value)), "cell"
        elif not value.size:
            item, kind = parent.create_dataset(name, data=np.zeros(2, np.uint64)), "canonical empty"
            item.attrs["MATLAB_empty"] = np.uint8(1)
        else:
            records = [("real", value.real.dtype), ("imag", value.real.dtype)] if value.dtype.kind == "c" else "f4"
            item, kind = parent.create_dataset(name, data=np.ascontiguousarray(value.T).view(records)), "single"
        item.attrs["MATLAB_class"] = np.bytes_(kind)
        return item

    numbers = iter(range(10**6))
    with h5py.File(name, "w", userblock_size=512) as file:
        for variable, value in variables.items():
            write(file, variable, value)


def struct_array(shape, **fields):
    structs = np.empty(shape, [(name, object) for name in fields])
    for name, arrays in fields.items():
        structs[name] = cells_of(arrays, shape)
    return structs


def flat(cell):
    return list(cell.reshape(15, 2, 12, 48))


CONTAINERS = {
    "row of cells": (lambda cell: cells_of(list(cell), (1, 3)), lambda box, ue, time: box[0, ue][time]),
    "table of cells": (lambda cell: cells_of(flat(cell), (3, 1, 5)), lambda box, ue, time: box[ue, 0, time]),
    "struct array": (
        lambda cell: struct_array((3, 5), H=flat(cell), rssi=[np.ones((1, 1), "f4")] * 15),
        lambda box, ue, time: box[ue, time]["H"],
    ),
    "parts in a struct array": (
        lambda cell: struct_array((3, 5), re=flat(cell.real), im=flat(cell.imag)),
        lambda box, ue, time: box[ue, time]["re"] + 1j * box[ue, time]["im"],
    ),
    "cells of structs of cells": (
        lambda cell: cells_of([{"user": cells_of(list(ue), (5, 1))} for ue in cell], (1, 3)),
        lambda box, ue, time: box[0, ue]["user"][0, 0][time, 0],
    ),
}


@pytest.mark.parametrize("save", [scipy.io.savemat, save_v73])
@pytest.mark.parametrize("container", CONTAINERS)
def test_cells_and_struct_arrays_lead_the_axes_and_are_restored(tap, round_trip, cell, container, save):
    box, pick = CONTAINERS[container]
    flags = f"--axes ue,{AXES} --spacing-hz 312500"
    save("in.mat", {"data": box(cell)})
    restored, _ = round_trip("in.mat", flags)
    tap("decode out.tap -o out.mat")
    boxed = scipy.io.loadmat("out.mat")["data"]
    assert boxed.shape == box(cell).shape
    np.testing.assert_array_equal([[pick(boxed, ue, time) for time in range(5)] for ue in range(3)], restored)
    np.testing.assert_array_equal(restored, round_trip(cell, flags)[0])


@pytest.mark.parametrize("save", [scipy.io.savemat, save_v73])
def test_an_empty_cell_is_zeros_and_cells_that_differ_stay_apart(tap, h, save):
    lost = cells_of([h[0], np.zeros((0, 0)), h[2]], (3, 1))
    save("in.mat", {"lost": lost, "ragged": cells_of([h[:2], h[2:]], (1, 2))})
    np.testing.assert_array_equal(load_channels("in.mat", LAYOUT, variable="lost")[1][0], [h[0], 0 * h[0], h[2]])
    np.testing.assert_array_equal(load_channels("in.mat", LAYOUT, variable="ragged{2}")[1][0], h[2:])
    assert "'ragged' (not readable: its members differ" in tap(f"encode in.mat {FLAGS} -o out.tap", fails=True)


def test_what_cannot_be_read_is_listed_with_the_reason(tap, h):
    scipy.io.savemat("in.mat", {"note": "text", "mask": scipy.sparse.eye(3).tocsc(), "none": np.zeros((0, 0), object)})
    assert tap("inspect in.mat").splitlines() == [
        "'note' (not readable: it holds text, not numbers)",
        "'mask' (not readable: it is sparse; save full() of it)",
        "'none' (not readable: it is empty)",
    ]
    assert "save full()" in tap(f"encode in.mat {FLAGS} --variable mask -o out.tap", fails=True)
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("h", h.shape, h.dtype, chunks=True, compression=32099, allow_unknown_filter=True)
    assert "HDF5 filter 32099" in tap(f"encode in.h5 {FLAGS} -o out.tap", fails=True)


def test_hdf5_links_are_followed_and_a_broken_one_is_never_passed_over(tap, h):
    Path("run").mkdir()
    with h5py.File("run/part.h5", "w") as file:
        file["data/h"], file["a_link"], file["data/loop"] = h, h5py.SoftLink("/data/h"), h5py.SoftLink("/data")
    with h5py.File("run/index.h5", "w") as file:
        file["day1"] = h5py.ExternalLink("part.h5", "/data")
    for name, variable in ("part", None), ("part", "a_link"), ("index", None), ("index", "day1/h"):
        np.testing.assert_array_equal(load_channels(f"run/{name}.h5", LAYOUT, variable=variable)[1][0], h)
    Path("run/part.h5").unlink()
    with h5py.File("run/index.h5", "a") as file:
        file["pilots"] = h
    assert "it links to part.h5 /data, which is missing" in tap(f"encode run/index.h5 {FLAGS} -o out.tap", fails=True)


def test_doubles_that_matlab_stored_as_integers_are_not_rounded(tap, h):
    scipy.io.savemat("in.mat", {"H": np.rint(50 * np.stack([h.real, h.imag], -1)).astype(np.int16)})
    stored = bytearray(Path("in.mat").read_bytes())
    assert stored[144] == 10  # mxINT16_CLASS
    stored[144] = 6  # mxDOUBLE_CLASS
    Path("in.mat").write_bytes(stored)
    assert tap("inspect in.mat") == "'H' (float64 [5, 2, 12, 48, 2])\n"


def test_a_mat_file_leaves_no_map_open_and_nothing_to_delete(h, monkeypatch):
    Path("scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(Path("scratch").resolve()))
    scipy.io.savemat("in.mat", {"H": h[0, 0, 0]})
    layout = {"axes": "subcarrier", "spacing_hz": 312500}
    with open_channels("in.mat", layout):
        assert not list(Path("scratch").iterdir())
    _, loaded = load_channels("in.mat", layout)
    assert not [each for each in psutil.Process().memory_maps() if "scratch" in each.path]
    np.testing.assert_array_equal(loaded.ravel(), h[0, 0, 0])


@pytest.mark.skipif(not shutil.which("octave") and not os.environ.get("CI"), reason="needs GNU Octave")
def test_octave_saves_and_loads_cells_and_struct_arrays(tap):
    def octave(script):
        return subprocess.run(["octave", "-qfW", "--eval", script], check=True, capture_output=True, text=True).stdout

    make = "for n = 1:12; c{mod(n, 3) + 1, ceil(n / 3)} = s(n).H = exp(-0.1i * n * (0:23)') * [1 n]; end;"
    octave(make + "save -v7 v7 c s; save -hdf5 hdf5 c s")
    check = make
    for name in "v7", "hdf5":
        tap(f"encode {name} --variable c --axes ue,time,subcarrier,port --spacing-hz 1e3 -o c.tap")
        tap(f"encode {name} --variable s/H --axes ue,subcarrier,port --spacing-hz 1e3 -o s.tap")
        tap(f"decode c.tap -o c_{name}.mat")
        tap(f"decode s.tap -o s_{name}.mat")
        check += f"disp(norm(cell2mat(load('c_{name}.mat').c) - cell2mat(c), 'fro') / norm(cell2mat(c), 'fro'));"
        check += f"t = load('s_{name}.mat').s; disp(norm([t.H] - [s.H], 'fro') / norm([s.H], 'fro'));"
    assert [float(error) < 0.101 for error in octave(check).split()] == [True] * 4
