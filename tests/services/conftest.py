"""Real services on free loopback ports, and ray-traced channels to send them."""

import os
import shutil
import time
from contextlib import ExitStack

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tap_core import Link
from tap_core.calibration.flaws import Radio
from tap_core.link import Calibration
from tap_services import Client
from tap_services.emulator.channels import Channels
from tap_services.processes import ServiceProcess, running_link

LINK = Link(48, 360e3, rx=2, pols=2, rows=2, cols=4)
# Whatever a page or the browser asks for, only loopback is reached.
OFFLINE = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@pytest.fixture(scope="session")
def link():
    return LINK


@pytest.fixture(scope="session")
def window():
    """window(ue, step, depth): clean snapshots 4 mm apart, of which the newest is number `step`."""
    channels = Channels("umi", LINK, 24, seed=0)

    def window(ue=0, step=0, depth=1):
        return np.stack([channels.channel(ue, 0.004 * at) for at in range(step - depth + 1, step + 1)])

    return window


@pytest.fixture(scope="session")
def survey():
    """[ue, rx, port, subcarrier], as seen through a radio that was never calibrated."""
    channels, radio = Channels("umi", LINK, 32, seed=1), Radio(LINK, "raw")
    return np.stack([radio(channels.channel(ue, 0)) for ue in range(32)])


@pytest.fixture(scope="session")
def calibrated():
    """calibrated() gives LINK with a made-up calibration that no service has seen."""
    rng = np.random.default_rng(0)

    def calibrated():
        gains = np.exp(0.1j * rng.normal(size=(LINK.ports, 1)))
        return LINK.replace(calibration=Calibration([0.0], np.zeros(LINK.ports), gains))

    return calibrated


@pytest.fixture(scope="session")
def services():
    """A UE that forwards to a BS, both with default settings."""
    with running_link() as pair:
        yield pair


@pytest.fixture
def connect(services):
    """Makes clients: of the shared services on LINK, unless told otherwise."""
    with ExitStack() as clients:

        def connect(link=LINK, *, ue=services[0], bs=services[1], **options):
            return clients.enter_context(Client(link, ue=ue.address, bs=bs.address, **options))

        yield connect


@pytest.fixture
def client(connect):
    return connect()


@pytest.fixture
def start():
    """Starts services of the test's own."""
    with ExitStack() as running:
        yield lambda *command, **options: running.enter_context(ServiceProcess(*command, **options))


@pytest.fixture
def http():
    with httpx.Client(trust_env=False, timeout=60) as http:
        yield http


@pytest.fixture(scope="session")
def need():
    """need(program) gives its path. Without it a test is skipped, except in CI."""

    def need(program):
        path = shutil.which(program)
        if path is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
        return path

    return need


@pytest.fixture(scope="session")
def eventually():
    """eventually(look) gives the first true thing that `look` returns. The patience only bounds a failing test."""

    def eventually(look, patience_s=90):
        deadline = time.monotonic() + patience_s
        while not (found := look()):
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.05)
        return found

    return eventually


@pytest.fixture(scope="module")
def browser(need):
    expect.set_options(timeout=60_000)
    chromium = need("chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=OFFLINE) as browser:
        yield browser


@pytest.fixture
def page(browser):
    with browser.new_page(viewport={"width": 1440, "height": 860}) as page:
        page.faults, page.requested = [], []
        page.on("pageerror", lambda error: page.faults.append(error))
        page.on("request", lambda request: page.requested.append(request.url))
        yield page
