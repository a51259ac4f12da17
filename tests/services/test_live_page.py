"""The live demo, in Chromium. The tests share one demo, which the last of them stops."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import psutil
import pytest
from playwright.sync_api import expect

# As on a system whose table of content types is wrong.
TAP_CSI = """
import mimetypes, sys
for suffix in (".js", ".css", ".html"):
    mimetypes.add_type("text/plain", suffix)
from tap_cli.main import main
sys.exit(main())
"""
FLAGS = ["--live", "--http-port", "0", "--rate", "16", "--ues", "2", "--scenario", "umi", "--radio", "ideal"]
FLAGS += ["--no-calibrate"]
DESKTOP, PHONE = {"width": 1440, "height": 860}, {"width": 390, "height": 760}


@pytest.fixture(scope="module")
def running_demo(tmp_path_factory, eventually):
    log = tmp_path_factory.mktemp("demo") / "log"
    command = [sys.executable, "-c", TAP_CSI, "demo", *FLAGS]
    with (
        log.open("w") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True, start_new_session=True) as process,
    ):
        try:
            url = eventually(lambda: re.search(r"http://[\d.:]+\d", log.read_text()), patience_s=600)[0]
            children = psutil.Process(process.pid).children()
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as http:
                yield SimpleNamespace(
                    process=process,
                    log=log,
                    url=url,
                    services={child.cmdline()[3]: child for child in children},
                    first_sizes=[child.memory_info().rss for child in children],
                    view=lambda: http.get("/v1/view").json(),
                    change=lambda **controls: http.patch("/v1/controls", json=controls),
                    first_controls=http.get("/v1/view").json()["controls"],
                )
        finally:
            process.terminate()


@pytest.fixture
def demo(running_demo):
    running_demo.change(**running_demo.first_controls).raise_for_status()
    return running_demo


@pytest.fixture(scope="module")
def open_page(running_demo, browser):
    """One page for all tests, since loading Plotly takes longer than most of them."""
    with browser.new_page(viewport=DESKTOP, is_mobile=True, has_touch=True) as page:
        faults, requested = [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: requested.append(request.url))
        page.goto(running_demo.url)
        yield page
    assert faults == []
    assert all(url.startswith(running_demo.url) for url in requested)


@pytest.fixture
def desktop(demo, open_page):
    return live_at(open_page, DESKTOP)


@pytest.fixture
def phone(demo, open_page):
    return live_at(open_page, PHONE)


def live_at(page, size):
    page.set_viewport_size(size)
    page.evaluate("scrollTo(0, 0)")
    expect(page.locator("#state")).to_have_text("Live")
    expect(page.locator("#verdict")).to_have_text("Meets the target of −20 dB")
    expect(page.locator("#beam .trace")).to_have_count(2)
    return page


def enter(page, label, text):
    page.get_by_label(label).fill(text)
    page.get_by_label(label).press("Enter")


def figure(page, name):
    return float(re.sub(r"[^\d.-]", "", page.locator(f"#{name}").inner_text().replace("−", "-")) or "nan")


def expect_stale(page, message):
    banner = page.locator("#stale")
    expect(banner).to_have_text(f"{message} The figures below are stale.")
    expect(banner).to_be_in_viewport(ratio=1)
    expect(page.locator("#verdict")).to_be_empty()
    for old in ("#bits_history", "#channel", "#multi_user"):
        expect(page.locator(old)).to_have_css("opacity", "0.35")
    changes = banner.evaluate(
        """banner => new Promise(done => {
            const seen = [];
            new MutationObserver(() => seen.push(banner.outerHTML)).observe(banner, {childList: true});
            setTimeout(() => done(seen), 2000);
        })"""
    )
    assert changes == []


def expect_live(page):
    expect(page.locator("#stale")).to_be_hidden()
    expect(page.locator("#channel")).to_have_css("opacity", "1")


@contextmanager
def suspended(process):
    process.suspend()
    try:
        yield
    finally:
        process.resume()


def test_the_services_start_without_the_compilers_memory(running_demo):
    assert len(running_demo.first_sizes) == 2
    assert max(running_demo.first_sizes) < 450e6


def test_the_page_sets_the_bits_beside_the_papers_and_the_error_beside_the_target(desktop):
    for plot in ("channel", "delays", "bits_history", "nmse_history"):
        expect(desktop.locator(f"#{plot} .scatterlayer .trace")).to_have_count(2)
    expect(desktop.locator("#gain")).to_have_text(re.compile(r"^Tracked: \d+× fewer than the paper's [\d,]+$"))
    enter(desktop, "Target", "−25")
    expect(desktop.locator("#verdict")).to_have_text("Meets the target of −25 dB")
    enter(desktop, "Budget", "32")
    desktop.get_by_label("Tracking").uncheck()
    expect(desktop.locator("#verdict")).to_have_text(re.compile(r"^[12]\d\.\d dB short of the target of −25 dB$"))
    assert figure(desktop, "bits") <= 32


def test_every_control_reaches_the_emulator(demo, desktop, eventually):
    desktop.get_by_label("Scenario").select_option("inf")
    desktop.get_by_label("Noise").select_option("averaged")
    desktop.get_by_label("Radio").select_option("rough")
    desktop.get_by_label("Tracking").uncheck()
    for label, text in {"SNR": "12,5", "Speed": " 30 ", "Target": "none", "Budget": "1e3", "Loss": "7"}.items():
        desktop.get_by_label(label).fill(text)
        desktop.get_by_label(label).press("Tab")
    wanted = {"scenario": "inf", "radio": "rough", "track": False, "snr_db": 12.5, "speed_kmh": 30}
    wanted |= {"target_nmse_db": None, "max_bits": 1000, "loss": 0.07, "calibrate": False, "noise": "averaged"}
    eventually(lambda: demo.view()["controls"] == wanted)
    expect(desktop.get_by_label("Budget")).to_have_value("1000")
    expect(desktop.get_by_label("Loss")).to_have_value("7")
    expect(desktop.locator("#verdict")).to_have_text("No target")
    expect(desktop.locator("#complaint")).to_be_hidden()
    assert [demo.change(**bad).status_code for bad in ({"max_bits": 1}, {"target_nmse_db": 3})] == [400, 400]
    assert demo.view()["controls"] == wanted


def test_a_field_shows_the_value_in_force_and_says_what_it_could_not_take(demo, desktop):
    budget = desktop.get_by_label("Budget")
    budget.focus()
    demo.change(max_bits=640)
    expect(budget).to_have_value("640")
    for bad in ("abc", "12e", "31", "64.5", "1,000", "0x40", "<b>"):
        enter(desktop, "Budget", bad)
        expect(desktop.locator("#complaint")).to_contain_text(f"“{bad}” is not a whole number from 32 to")
        expect(budget).to_have_value("640")
    assert demo.view()["controls"]["max_bits"] == 640

    budget.fill("12")
    demo.change(speed_kmh=5)
    expect(desktop.get_by_label("Speed")).to_have_value("5")
    expect(budget).to_have_value("12")  # still being typed
    enter(desktop, "Budget", "")
    expect(desktop.locator("#complaint")).to_be_hidden()
    assert demo.view()["controls"]["max_bits"] is None


def test_the_taps_are_drawn_as_reported(demo, desktop):
    strongest_tap = "Math.max(...document.getElementById('delays').data[1].y)"
    assert abs(desktop.evaluate(strongest_tap)) < 4
    # So few bits find the strongest tap, at 0 dB in the true profile, but hold only part of its power.
    demo.change(max_bits=80, track=False, radio="raw")
    desktop.wait_for_function(f"() => -30 < {strongest_tap} && {strongest_tap} < -4")


def test_the_bits_fall_when_the_bs_calibrates(desktop, eventually):
    desktop.get_by_label("Tracking").uncheck()
    desktop.get_by_label("Radio").select_option("raw")
    eventually(lambda: figure(desktop, "bits") > 1000)
    desktop.get_by_label("Calibration").check()
    expect(desktop.locator("#calibration")).to_contain_text("learning")
    expect(desktop.locator("#calibration")).to_contain_text("fewer bits", timeout=300_000)
    expect(desktop.locator("#bits_history")).to_contain_text("calibrated")
    eventually(lambda: figure(desktop, "bits") < 500)


def test_lost_reports_are_counted_and_leave_the_page_stale_on_a_phone(phone, eventually):
    lost, refused = figure(phone, "lost"), figure(phone, "refused")
    enter(phone, "Loss", "100")
    phone.locator("#beam").scroll_into_view_if_needed()
    expect_stale(phone, "The reports are being lost on their way to the BS.")
    assert figure(phone, "lost") > lost
    enter(phone, "Loss", "0")
    expect_live(phone)
    eventually(lambda: figure(phone, "refused") > refused)  # the updates that followed a lost report


def test_a_swipe_over_a_plot_scrolls_and_nothing_zooms(phone):
    box = phone.locator("#bits_history").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    phone.mouse.move(x, y)
    phone.mouse.down()
    phone.mouse.move(x + 60, y + 40, steps=3)
    phone.mouse.up()
    touch = phone.context.new_cdp_session(phone)
    touch.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [{"x": x, "y": y}]})
    for up in range(20, 140, 20):
        touch.send("Input.dispatchTouchEvent", {"type": "touchMove", "touchPoints": [{"x": x, "y": y - up}]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    phone.wait_for_function("() => scrollY > 50")
    assert phone.evaluate("document.getElementById('bits_history').layout.xaxis.range") == [-60, 0]
    assert phone.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_a_process_that_is_suspended_leaves_the_page_stale(demo, desktop):
    with suspended(demo.services["ue"]):
        expect_stale(desktop, "The UE or the BS service is not answering.")
    expect_live(desktop)
    with suspended(psutil.Process(demo.process.pid)):
        expect_stale(desktop, "The emulator is not answering.")
    expect_live(desktop)


def test_a_stopped_bs_leaves_the_page_stale_and_ctrl_c_prints_no_error(demo, desktop, start):
    demo.services["bs"].terminate()
    expect_stale(desktop, "The BS service cannot be reached.")
    start("bs", "--port", re.search(r"the BS at [\d.]+:(\d+)", demo.log.read_text())[1]).wait_until_ready()
    expect_live(desktop)

    logged = demo.log.read_text()
    os.killpg(demo.process.pid, signal.SIGINT)  # as a terminal does
    summary, _ = demo.process.communicate(timeout=60)
    assert "Multi-user rate" in summary
    assert demo.process.returncode == 0
    assert demo.log.read_text() == logged
    assert not any(service.is_running() for service in demo.services.values())
