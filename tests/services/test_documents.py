"""What the contract and the manual say holds."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np

from tap_core import Link
from tap_services import Window

ROOT = Path(__file__).parents[2]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/services.md").read_text(), re.DOTALL)


def test_the_contract_passes_buf_lint():
    subprocess.run([Path(sys.executable).with_name("buf"), "lint"], cwd=ROOT / "proto", check=True)


def test_the_python_example(services, capsys):
    (code,) = blocks("python")
    exec(code.replace("127.0.0.1:7101", services[0].address).replace("127.0.0.1:7102", services[1].address), {})
    assert capsys.readouterr().out.endswith("(2, 32, 273) 1\n")


def test_the_calibration_example(client, survey, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    client.encode([Window(h[None], str(ue)) for ue, h in enumerate(survey)], cell="north")
    exec(*blocks("py"), {"client": client})
    assert Link.load("north.link") == client.link
    assert client.link.calibration


def test_the_curl_example(need, services, tmp_path):
    need("curl")
    code = (
        blocks("sh")[-1]
        .replace("http://127.0.0.1:8101", services[0].url)
        .replace("http://127.0.0.1:8102", services[1].url)
    )
    np.save(tmp_path / "window.npy", np.ones((1, 2, 32, 273), complex))
    subprocess.run(["sh", "-ec", f"export no_proxy=127.0.0.1\n{code}"], cwd=tmp_path, check=True)
    beams = np.load(tmp_path / "beams.npy")
    np.testing.assert_allclose(np.abs(beams[0]), 32**-0.5, rtol=0.05)
