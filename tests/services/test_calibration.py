"""A calibrated link works wherever a plain one does, and its calibration travels only when it is missing."""

import io
import json
import uuid

import numpy as np
import pytest

from tap_core import Decoder, Encoder, Link, Report, quality
from tap_services import Delivery, EncoderOptions, Outputs, Reason, Refusal, Window

CHANNEL = Outputs(channel=True)
LINK = {"subcarriers": 48, "spacing_hz": 360e3, "rx": 2, "pols": 2, "rows": 2, "cols": 4}


@pytest.fixture
def sendings(monkeypatch):
    """The links whose calibrations this process has sent."""
    sent, to_bytes = [], Link.to_bytes
    monkeypatch.setattr(Link, "to_bytes", lambda link: sent.append(link) or to_bytes(link))
    return sent


def test_a_calibration_is_sent_once_and_again_only_when_it_is_gone(connect, calibrated, window, sendings):
    cell = calibrated()
    client, report = connect(cell), Encoder(cell).encode(window())
    for times_sent in (1, 2):
        for _ in range(3):
            (result,) = client.encode([Window(window(), "a")], outputs=CHANNEL)
            assert result.report == report
            assert np.array_equal(result.channel, Decoder(cell).decode(report))
        assert len(sendings) == times_sent
        client.release()
    for _ in range(3):
        assert np.array_equal(client.decode([Delivery(report)], CHANNEL)[0].channel, result.channel)
    assert len(sendings) == 3


def test_a_stream_keeps_its_windows_across_links_and_its_calibration_across_a_release(
    client, link, calibrated, window, sendings
):
    cell = calibrated()
    with client.stream(depth=3) as stream:
        for step, client.link in enumerate([link, cell, cell, cell, link]):
            (result,) = stream.encode([Window(window(0, step), "a")], outputs=CHANNEL)
            assert result.report == Encoder(client.link).encode(window(0, step, min(step + 1, 3)))
            assert quality.nmse_db(window(0, step)[0], result.channel) < -19
            client.release()
    assert sendings == [cell]


def test_ends_that_differ_in_their_calibration_get_an_error(connect, link, calibrated, window):
    links = link, calibrated(), calibrated()
    deliveries = [Delivery(Encoder(each).encode(window())) for each in links]
    for place, at_bs in enumerate(links):
        results = connect(at_bs).decode(deliveries, CHANNEL)
        assert results.pop(place).refusal is None
        assert all("another link" in result.refusal.message for result in results)


def test_the_bs_calibrates_a_cell_from_its_reports(client, link, survey):
    windows = [Window(h[None], str(ue)) for ue, h in enumerate(survey[:-4])]
    client.encode(windows, cell="surveyed")
    client.encode([Window(survey[:1], "beams only")], EncoderOptions(layers=1), cell="surveyed")
    client.encode(windows[:3], cell="other")
    outcome = client.calibrate(cell="surveyed")
    assert (outcome.changed, outcome.ues) == (True, len(windows))
    assert outcome.saving > 0.25

    newcomers = [Window(h[None]) for h in survey[-4:]]
    before = client.encode(newcomers)
    client.link = outcome.link
    after = client.encode(newcomers, outputs=CHANNEL)
    assert sum(result.report.bits for result in after) < 0.75 * sum(result.report.bits for result in before)
    assert max(quality.nmse_db(h, result.channel) for h, result in zip(survey[-4:], after, strict=True)) < -19

    too_few = client.calibrate(cell="other")
    assert (too_few.link, too_few.changed, too_few.ues) == (outcome.link, False, 3)
    assert "UE" in too_few.summary
    for call, cause in [
        (client.calibrate, "holds no whole channel"),
        (lambda: client.calibrate(survey[0, 0]), "one snapshot a UE"),
    ]:
        with pytest.raises(Refusal, match=cause) as caught:
            call()
        assert caught.value.reason is Reason.INVALID_ARGUMENT


def test_http_calibrates_and_then_names_the_calibration(services, http, survey):
    (ue, bs), file = services, io.BytesIO()
    np.save(file, survey)
    learned = http.post(f"{bs.url}/v1/calibrate", params=LINK, content=file.getvalue()).raise_for_status()
    cell = Link.from_bytes(learned.content)
    assert json.loads(learned.headers["tap-saving"]) == cell.calibration.saving > 0.25

    named = {"simulation": str(uuid.uuid4()), "ue": "a"}
    given = LINK | {"calibration": f"{cell.fingerprint:016x}"}

    def encode(h=survey[0], **changes):
        return http.post(f"{ue.url}/v1/encode", params=given | changes, content=h.tobytes())

    assert (encode().status_code, encode().json()["reason"]) == (412, "unknown_calibration")
    assert http.post(f"{ue.url}/v1/calibrations", content=learned.content).text == given["calibration"]
    report = Report.unpack(encode(**named).content)
    assert report == Encoder(cell).encode(survey[:1])
    assert http.get(f"{bs.url}/v1/channels", params=named).content == Decoder(cell).decode(report).tobytes()

    narrower = encode(survey[0, :1, :, 12:36], subcarriers=24, rx=1)
    assert Report.unpack(narrower.content).fingerprint == cell.replace(subcarriers=24, rx=1).fingerprint
    assert "for the array" in encode(rows=4, cols=2).json()["message"]


def test_http_names_what_is_wrong_with_a_saved_link(services, http, link, calibrated, window):
    for body, cause in {
        link.to_bytes(): "has no calibration",
        calibrated().to_bytes()[:-1]: "checksum",
        Encoder(link).encode(window()).pack(): "a packed report, not a saved link",
    }.items():
        assert cause in http.post(f"{services[1].url}/v1/calibrations", content=body).json()["message"]
