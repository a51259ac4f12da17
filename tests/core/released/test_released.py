"""What each release stored must open in every later one. Nothing in a release's folder ever changes."""

import hashlib
import json
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import torch

from tap_core import Decoder, Link, Report, quality
from tap_core.delays.delaynet import propose
from tap_core.files import decode_file
from tap_core.format.versions import RELEASED
from tap_core.paths import PathSet
from tap_lab.delaynet import DelayNet, Pipeline

STORED = Path(__file__).with_name("0.1")
PACKED = json.loads((STORED / "packed.json").read_text())
EXPECTED = dict(np.load(STORED / "expected.npz"))
LINK = Link(**PACKED["link"])
PRIORS_SHA256 = {1: "9d30ad1b50380c79096d66ba4eb8ce9323bc0c194eb59e1b2b7fdf756f2d24da"}


@pytest.mark.parametrize("name", PACKED["reports"])
def test_packed_reports(name):
    reports, decoder = [Report.unpack(bytes.fromhex(packed)) for packed in PACKED["reports"][name]], Decoder(LINK)
    assert {report.version for report in reports} == {1}
    assert quality.nmse_db(EXPECTED[name], [decoder.decode(report) for report in reports][-1]) < -80


def test_a_tap_file(tmp_path):
    decode_file(STORED / "channels.tap", tmp_path / "h.npy")
    expected = EXPECTED["tap"]
    np.testing.assert_allclose(np.load(tmp_path / "h.npy"), expected, atol=1e-4 * np.nanmax(abs(expected)))


def test_a_path_set():
    paths = PathSet.load(STORED / "paths.npz")
    assert (len(paths), paths.credit) == (2, "tap-csi's own factory hall")
    assert quality.nmse_db(EXPECTED["paths"], paths.cfr(LINK, 1, np.arange(6) * 5e-3, 10, imperfect_timing=True)) < -100


def test_delaynets_weights():
    window, pipeline = EXPECTED["paths"], Pipeline(LINK, 3, network=DelayNet.load(STORED / "delaynet.npz"))
    in_pytorch = pipeline(torch.from_numpy(window[None])).delays_s.detach().numpy()[0] % LINK.period_s
    for delays_s in propose(window, LINK, 3, STORED / "delaynet.onnx"), in_pytorch:
        assert delays_s == pytest.approx(EXPECTED["delays_s"], abs=0.2e-9)


@pytest.mark.parametrize("report_format", RELEASED)
def test_a_released_formats_priors_are_untouched(report_format):
    text = (files("tap_core.format.priors") / f"{report_format}.json").read_text()
    assert hashlib.sha256(text.encode()).hexdigest() == PRIORS_SHA256[report_format]
