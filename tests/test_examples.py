"""The examples run as they stand, and so does the Python in the pages that describe them."""

import re
import runpy
import sys
from pathlib import Path

import pytest
import torch

from tap_core import precoding, quality
from tap_core.codec import Ends
from tap_core.precoding import Precoder

ROOT = Path(__file__).parent.parent


def snippets(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["example"])

    def example_then_page(example, page):
        names = runpy.run_path(str(ROOT / "examples" / example), run_name="__main__")
        for snippet in snippets(f"docs/{page}"):
            exec(snippet, dict(names))
        return names

    return example_then_page


def test_the_library_page_and_those_that_build_on_it():
    names = {}
    for snippet in snippets("docs/library.md"):
        exec(snippet, names)
    assert names["h"].shape == (2, 32, 12 * 273)
    for snippet in snippets("README.md") + snippets("docs/delaynet.md"):
        exec(snippet.replace("data/test", str(ROOT / "services/tap_services/data")), names)
    assert names["report"].nmse_db <= -20
    assert names["window"].shape == (2, 2, 32, 273)


def test_the_calibration_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(*snippets("docs/calibration.md"), names := {})
    assert names["link"].calibration.saving > 0.5
    assert quality.nmse_db(names["channels"][0], names["h"]) < -19.9


@pytest.mark.parametrize("page", ["batches.md", "precoding.md"])
def test_batch(run, page):
    assert run("batch.py", page)["nmse_db"].max() < -19.7


def test_deepmimo_users(run):
    names = run("deepmimo_users.py", "deepmimo.md")
    assert names["covered"].sum() == 20
    assert names["nmse_db"].max() < -19.7


def test_the_autoencoder_plugs_in(run):
    names = run("autoencoder.py", "codecs.md")
    link, ends = names["NR"], Ends(names["Autoencoder"], names["NR"])
    window = names["sets"][0].cfr(link, 0)
    report, bits = ends.encode(window)
    assert bits == 128
    assert quality.received_power(window[0], Precoder(ends.decode(report).conj())) > 0.4


def test_sionna_system_runs_and_its_sinr_is_that_of_our_own_rzf(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["example", "1", "2"])
    names = runpy.run_path(str(ROOT / "examples/sionna_system.py"))
    for curve in names["curves"].values():
        assert list(curve[:, 0]) == pytest.approx([50, 90, 162, 232], rel=0.15)
        assert curve[:, 1].min() > 0
    h, served = names["h"][0, :, :, 0, :, 0], torch.arange(8) < 3
    channels, group = h[:, 0].permute(2, 0, 1), h[:3].numpy()
    rates = torch.log2(1 + names["sinr"](channels, channels, served, 1)).mean(0)
    expected = quality.user_rates(group, precoding.rzf(group, 1.0, normalisation="total"), 1.0)
    assert list(rates) == pytest.approx([*expected, *[0] * 5], abs=1e-3)
    assert (tmp_path / "throughput.png").read_bytes().startswith(b"\x89PNG")


def test_sionna_cell_nears_perfect_csi_as_bits_grow(run, tmp_path):
    names = run("sionna_cell.py", "sionna.md")
    rates = names["rates"]
    assert rates == sorted(rates)
    assert rates[0] < 0.8 * names["perfect"] < rates[-1] < names["perfect"]
    assert all(bits <= budget for bits, budget in zip(names["bits"], names["BUDGETS"], strict=True))
    assert (tmp_path / "sum_rate.png").read_bytes().startswith(b"\x89PNG")
