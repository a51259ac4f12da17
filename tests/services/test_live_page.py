"""The live demo, in Chromium."""

import re
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest
from playwright.sync_api import expect


@pytest.fixture
def demo():
    command = [sys.executable, "-m", "tap_cli", "demo", "--live", "--http-port", "0", "--rate", "60", "--ues", "4"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            announced = next(line for line in process.stderr if "live page" in line)
            yield SimpleNamespace(process=process, url=re.search(r"http://[\d.:]+\d", announced)[0])
        finally:
            process.terminate()


def test_the_live_demo_draws_obeys_its_controls_and_stops_cleanly(demo, page, http, eventually):
    page.goto(demo.url)
    for plot, traces in {"channel": 2, "delays": 2, "beam": 2, "bits_history": 1, "latency_ms_history": 1}.items():
        expect(page.locator(f"#{plot} .scatterlayer .trace")).to_have_count(traces)
    expect(page.locator("#nmse_db")).to_have_text(re.compile(r"-(19|2\d)\.\d dB"))

    page.get_by_label("Scenario").select_option("inf")
    for label, value in {"SNR": "12.5", "Speed": "30", "Budget": "64"}.items():
        page.get_by_label(label).fill(value)
        page.get_by_label(label).press("Tab")
    wanted = {"scenario": "inf", "snr_db": 12.5, "speed_kmh": 30, "max_bits": 64}
    eventually(lambda: http.get(f"{demo.url}/v1/view").json()["controls"] == wanted)
    expect(page.locator("#bits")).to_have_text(re.compile(r"^[3-6]\d bits"))
    expect(page.locator("#nmse_db")).to_have_text(re.compile(r"^-?\d\.\d dB"))
    assert http.patch(f"{demo.url}/v1/controls", json={"max_bits": 1}).status_code == 400
    assert page.faults == []
    assert all(url.startswith(demo.url) for url in page.requested)

    children = psutil.Process(demo.process.pid).children()
    assert len(children) == 2
    assert all(child.memory_info().rss < 400e6 for child in children)
    demo.process.terminate()
    summary, _ = demo.process.communicate(timeout=60)
    assert "Multi-user rate" in summary
    assert demo.process.returncode == 0
    assert not any(child.is_running() for child in children)
    expect(page.locator("#problem")).to_contain_text("No answer")
