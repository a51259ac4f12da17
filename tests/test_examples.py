"""The examples run as they stand, and so does the Python in the pages that describe them."""

import re
import runpy
import sys
from pathlib import Path

import pytest

from tap_core import quality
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


def test_sionna_cell_nears_perfect_csi_as_bits_grow(run, tmp_path):
    names = run("sionna_cell.py", "sionna.md")
    rates = names["rates"]
    assert rates == sorted(rates)
    assert rates[0] < 0.8 * names["perfect"] < rates[-1] < names["perfect"]
    assert all(bits <= budget for bits, budget in zip(names["bits"], names["BUDGETS"], strict=True))
    assert (tmp_path / "sum_rate.png").read_bytes().startswith(b"\x89PNG")
