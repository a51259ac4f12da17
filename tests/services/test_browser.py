"""The services' own pages, in Chromium."""

import re

import numpy as np
from playwright.sync_api import expect

from tap_core import Decoder, Encoder, Link, precoding


def try_out(page, path, values):
    """Opens an operation's form, and fills it in."""
    operation = page.locator(".opblock", has=page.get_by_text(path, exact=True))
    operation.get_by_text(path, exact=True).click()
    operation.get_by_role("button", name="Try it out").click()
    for name, value in values.items():
        field = operation.locator(f'[data-param-name="{name}"]').locator("input, select")
        (field.select_option if field.evaluate("field => field.tagName") == "SELECT" else field.fill)(value)
    return operation


def upload_and_download(page, operation, file):
    operation.locator("input[type=file]").set_input_files(file)
    operation.get_by_role("button", name="Execute").click()
    with page.expect_download() as download:
        operation.get_by_text("Download file").click()
    download.value.save_as(saved := file.with_name(download.value.suggested_filename))
    return saved


def test_the_openapi_pages_lead_from_nothing_to_a_precoder_offline(services, page, tmp_path, monkeypatch):
    ue, bs = services
    grid = {"spacing_hz": "360e3", "cols": "8"}
    page.goto(ue.url)
    monkeypatch.chdir(tmp_path)
    exec(page.locator(".info pre code").inner_text(), {})

    encode = try_out(page, "/v1/encode", grid | {"subcarriers": "52", "shape": "1, 1, 8, 52", "noise_var": "1e-4"})
    encode.get_by_role("button", name="Execute").click()
    answer = encode.locator(".live-responses-table")
    expect(answer).to_contain_text("choose a file")
    expect(answer).not_to_contain_text("Undocumented")
    report = upload_and_download(page, encode, tmp_path / "window.npy")

    page.goto(bs.url)
    options = {"scheme": "svd", "normalisation": "total", "format": "npy", "at": "-1,0.5,2e1"}
    precode = try_out(page, "/v1/precode", grid | options | {"indices": ",".join(map(str, range(-26, 26)))})
    precoder = upload_and_download(page, precode, report)

    link = Link(52, 360e3, cols=8)
    rebuilt = Decoder(link).decode(Encoder(link).encode(np.load("window.npy"), 1e-4), [-1, 0.5, 20])
    np.testing.assert_allclose(np.load(precoder), precoding.svd(rebuilt, normalisation="total").weights, atol=1e-6)
    assert (report.name, precoder.name) == ("report.bin", "precoder.npy")
    assert page.faults == []
    assert all(requested.startswith((ue.url, bs.url, "data:", "blob:")) for requested in page.requested)


def test_a_page_of_another_origin_cannot_drive_a_service(services, page):
    ue, bs = services
    page.goto(f"{bs.url}/livez")
    with page.expect_response(re.compile("/v1/encode")) as answer:
        page.evaluate("url => fetch(url, {method: 'POST', mode: 'no-cors', body: 'x'})", f"{ue.url}/v1/encode")
    assert answer.value.status == 403
