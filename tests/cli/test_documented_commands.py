"""Every command line in the docs is one that the command takes, and those of the files' page run as they stand."""

import argparse
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import scipy.io

from tap_cli.main import main
from tap_core import Link
from tap_core.calibration.flaws import Radio

ROOT = Path(__file__).parents[2]


def commands(page):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL)).replace("\\\n", " ")
    return [shlex.split(line, comments=True) for line in re.findall(r"^tap-csi ([^&|>\n]*)", blocks, re.MULTILINE)]


class Parsed(Exception):
    pass


@pytest.mark.parametrize(
    "words",
    [words for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) for words in commands(page)],
    ids=" ".join,
)
def test_the_command_takes_its_flags(words, monkeypatch):
    parse = argparse.ArgumentParser.parse_args

    def parse_and_stop(parser, *arguments, **options):
        parsed = parse(parser, *arguments, **options)
        if parser.prog == "tap-csi":
            return parsed
        raise Parsed

    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", parse_and_stop)
    with pytest.raises(Parsed):
        main(words)


def test_the_files_page_runs(tap, cell, city):
    link = Link(24, 30e3, pols=2, rows=2, cols=2)
    seen = Radio(link, "raw")(np.stack([city.cfr(link, ue) for ue in range(len(city))]))
    for name, ues in ("monday.npy", seen[4:]), ("tuesday.npy", seen[:4]):
        np.save(name, ues.transpose(0, 2, 3, 1, 4)[None, :, :, None])
    scipy.io.savemat("csi.mat", {"H": cell[0].transpose(0, 3, 1, 2)})
    scipy.io.savemat("DATA_Htestin.mat", {"HT": 0.5 + np.random.default_rng(0).normal(0, 0.01, (1, 2048))})
    for words in commands(ROOT / "docs/files.md"):
        tap(" ".join(words))
    assert np.load("restored.npy").shape == (5, 48, 2, 12)
    assert all(Path(name).exists() for name in ("csi.png", "in.tap", "tuesday.tap"))
