from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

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
