import io
import json
import uuid

import numpy as np
import pytest

from tap_core import Decoder, Encoder, Report, precoding
from tap_services import Window

LINK = {"subcarriers": 48, "spacing_hz": 360e3, "rx": 2, "pols": 2, "rows": 2, "cols": 4}


def tensor(response):
    return np.frombuffer(response.raise_for_status().content, "<c8").reshape(json.loads(response.headers["tap-shape"]))


@pytest.mark.parametrize("data_type", ["complex64", "complex128"])
def test_encode_decode_and_precode_match_the_library(services, http, link, window, data_type):
    ue, bs = services
    samples = window(depth=3).astype(data_type)
    options = {"max_bits": 400, "ahead": 1, "data_type": data_type, "shape": "3,2,16,48"}
    encoded = http.post(f"{ue.url}/v1/encode", params=LINK | options, content=samples.tobytes())
    report = Encoder(link, max_bits=400).encode(samples, ahead=1)
    assert Report.unpack(encoded.content) == report
    assert int(encoded.headers["tap-bits"]) == report.bits

    decoded = http.post(f"{bs.url}/v1/decode", params=LINK | {"at": "-0.5,3,7.25"}, content=encoded.content)
    assert np.array_equal(tensor(decoded), Decoder(link).decode(report, [-0.5, 3, 7.25]))

    options = {"scheme": "svd", "normalisation": "total", "subband": 4}
    precoded = http.post(f"{bs.url}/v1/precode", params=LINK | options, content=encoded.content)
    expected = precoding.svd(Decoder(link).decode(report), normalisation="total", subband=4)
    np.testing.assert_allclose(tensor(precoded), expected.weights, atol=1e-6)


def test_named_ues_are_forwarded_and_precoded_together(services, http, window):
    ue, bs = services
    cell = {"simulation": str(uuid.uuid4()), "cell": "zelle/ü 1"}
    for index, name in enumerate("ab"):
        for step in range(2):
            given = LINK | cell | {"ue": name, "slot": step, "track": True}
            http.post(f"{ue.url}/v1/encode", params=given, content=window(index, step).tobytes()).raise_for_status()
    both = cell | {"ue": ["a", "b"]}
    channels = tensor(http.get(f"{bs.url}/v1/channels", params=both))
    precoders = http.get(f"{bs.url}/v1/precoders", params=both | {"scheme": "zf", "normalisation": "total"})
    np.testing.assert_allclose(tensor(precoders), precoding.zf(channels, normalisation="total").weights, atol=1e-6)
    assert json.loads(precoders.headers["tap-slots"]) == [1, 1]
    assert http.get(f"{bs.url}/v1/channels", params=both | {"min_slot": 2}).status_code == 409
    assert http.get(f"{bs.url}/v1/channels", params=cell | {"ue": "c"}).status_code == 404


@pytest.mark.parametrize(
    ("service", "path", "extra", "cause"),
    [
        (0, "encode", {"maxbits": 100}, "maxbits"),
        (0, "encode", {"max_bits": -1}, "max_bits"),
        (0, "encode", {"indices": "1,x"}, "indices"),
        (0, "encode", {"shape": "1,0"}, "shape"),
        (1, "precode", {"scheme": "svd"}, "normalisation"),
    ],
)
def test_bad_input_is_a_400_with_its_cause(services, http, service, path, extra, cause):
    response = http.post(f"{services[service].url}/v1/{path}", params=LINK | extra, content=b"short")
    assert response.status_code == 400
    assert response.json()["reason"] == "invalid_argument"
    assert cause in response.json()["message"]


def test_ues_that_choose_different_ranks_are_served_together_and_later(services, http, link, window):
    cell, samples, expected = {"simulation": str(uuid.uuid4())}, window(5, depth=4), []
    for name, noise in {"weak": 100, "strong": 1e-3}.items():
        given = LINK | cell | {"ue": name, "layers": "auto", "horizon": 1, "data_noise_var": noise}
        encoded = http.post(f"{services[0].url}/v1/encode", params=given, content=saved(samples))
        expected.append(Decoder(link).read(Report.unpack(encoded.content)))
        assert int(encoded.headers["tap-layers"]) == len(expected)
    served = http.get(f"{services[1].url}/v1/channels", params=cell | {"ue": ["weak", "strong"], "later": 1})
    assert json.loads(served.headers["tap-sinr-db"]) == [list(taps.sinr_db) for taps in expected]
    for rows, taps in zip(tensor(served), expected, strict=True):
        assert np.array_equal(rows[: taps.layers], taps.at(1).rebuild())
        assert not rows[taps.layers :].any()


def saved(array, save=np.save):
    save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize("stored", [np.asarray, np.asfortranarray, lambda samples: samples.astype(">c16")])
def test_npy_goes_in_and_comes_out(services, http, link, window, stored):
    samples = window(depth=2)
    encoded = http.post(f"{services[0].url}/v1/encode", params=LINK, content=saved(stored(samples)))
    assert Report.unpack(encoded.content) == Encoder(link).encode(samples)
    assert json.loads(encoded.headers["tap-shape"]) == [2, *link.shape]
    decoded = http.post(f"{services[1].url}/v1/decode", params=LINK | {"format": "npy"}, content=encoded.content)
    assert np.array_equal(np.load(io.BytesIO(decoded.content)), Decoder(link).decode(Report.unpack(encoded.content)))


def test_a_wrong_body_gets_its_real_cause(services, http, link, window):
    one, two = window(), window(depth=2)
    report, shape = Encoder(link).encode(one), {"shape": "2,2,16,48"}
    form = b'--boundary\r\nContent-Disposition: form-data; name="file"\r\n\r\n' + one.tobytes()
    for path, body, extra, cause in [
        ("encode", b"", {}, "no body"),
        ("encode", one.tobytes(), {"rx": 1}, "check rx"),
        ("encode", one.tobytes(), {"rx": 1, "shape": "1,2,16,48"}, "1 rx"),
        ("encode", two.tobytes(), {}, "give the body's shape"),
        ("encode", one.astype(complex).tobytes(), {}, "would fit complex128"),
        ("encode", two.tobytes(), shape | {"data_type": "complex128"}, "would fit complex64"),
        ("encode", two.real.tobytes(), shape, "would fit float32"),
        ("encode", two.astype(">c8").tobytes(), shape, "not little-endian complex64"),
        ("encode", saved(one), {"rx": 1}, "1 rx"),
        ("encode", saved(one), shape, "has shape [1, 2, 16, 48]"),
        ("encode", saved(one.real), {}, "holds float32"),
        ("encode", saved(np.array([None])), {}, "holds object"),
        ("encode", saved(one)[:-8], {}, "cut or damaged"),
        ("encode", saved(one)[:20], {}, "cut or damaged"),
        ("encode", saved(one, np.savez), {}, ".npz"),
        ("encode", b"1+2j, 3+4j\r\n", {}, "this is text"),
        ("encode", form, {}, "curl -F"),
        ("encode", report.pack(), {}, "a packed report, not a channel"),
        ("decode", one.tobytes(), {}, "a channel, by its size"),
        ("decode", saved(one), {}, "a .npy array, not a packed report"),
        ("decode", b'{"reason": "stale"}', {}, "this is text"),
        ("decode", report.pack()[:-1], {}, "checksum"),
        ("decode", bytes(report), {}, "bare payload"),
    ]:
        response = http.post(f"{services[path == 'decode'].url}/v1/{path}", params=LINK | extra, content=body)
        assert response.status_code == 400
        assert cause in response.json()["message"]


def test_no_metric_label_holds_a_callers_text(services, client, http, window):
    client.encode([Window(window(), "a-telling-name")], cell="a-telling-cell")
    for service in services:
        text = http.get(f"{service.url}/metrics").text
        assert "report_bits_count" in text
        assert "telling" not in text
        assert client.simulation not in text


@pytest.mark.parametrize("path", ["/livez", "/readyz", "/metrics"])
def test_openapi_gives_the_type_that_is_served(services, http, path):
    documented = http.get(f"{services[0].url}/openapi.json").json()["paths"][path]["get"]["responses"]
    served = http.get(services[0].url + path).headers["content-type"].partition(";")[0]
    assert list(documented["200"]["content"]) == [served]
    assert list(documented["403"]["content"]) == ["application/json"]
