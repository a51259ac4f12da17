"""The services' own pages, in Chromium."""

import re

from playwright.sync_api import expect


def test_the_openapi_page_works_offline(services, page):
    url = services[1].url
    page.goto(f"{url}/docs")
    page.get_by_text("/v1/precode", exact=True).click()
    expect(page.get_by_text("normalisation").first).to_be_visible()
    assert page.faults == []
    assert all(requested.startswith((url, "data:")) for requested in page.requested)


def test_a_page_of_another_origin_cannot_drive_a_service(services, page):
    ue, bs = services
    page.goto(f"{bs.url}/livez")
    with page.expect_response(re.compile("/v1/encode")) as answer:
        page.evaluate("url => fetch(url, {method: 'POST', mode: 'no-cors', body: 'x'})", f"{ue.url}/v1/encode")
    assert answer.value.status == 403
