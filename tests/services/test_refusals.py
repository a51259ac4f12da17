"""Bad input and limits: a quick refusal that names the cause, and no harm to anyone else."""

import socket
from contextlib import ExitStack
from http.client import HTTPConnection

import grpc
import numpy as np
import pytest

from tap_core import Encoder, Link, TapError
from tap_services import (
    Credentials,
    Delivery,
    EncoderOptions,
    Outputs,
    PrecoderOptions,
    Reason,
    Refusal,
    Window,
    connection,
    wire,
)
from tap_services.processes import read_metrics, running_link
from tap_services.v1 import types_pb2, ue_pb2, ue_pb2_grpc
from tap_services.web.connections import MAX_WAITING

CHANNEL = Outputs(channel=True)


@pytest.fixture
def channel(services):
    with connection.connect(services[0].address, Credentials()) as channel:
        yield channel


@pytest.fixture(scope="module")
def small_services():
    limits = "--max-message-mib 1 --max-rebuilt-mib 1 --max-batch 4 --max-ues 2 --max-links 2 --max-streams 1"
    with running_link(*limits.split(), "--stall-s", "1") as pair:
        yield pair


@pytest.fixture
def limited(connect, small_services):
    return lambda *link: connect(*link, ue=small_services[0], bs=small_services[1])


def refusal(call, *arguments, **options):
    with pytest.raises(Refusal) as caught:
        call(*arguments, **options)
    return caught.value.reason, caught.value.message


def test_bad_windows_fail_alone(client, window):
    good = window()
    bad = {
        "shape": Window(good.swapaxes(1, 2)),
        "NaN": Window(good * np.nan),
        "empty": Window(good[:0]),
        "32": Window(np.repeat(good, 33, axis=0)),
        "noise_var": Window(good, noise_var=-1),
        "ahead": Window(good, ahead=np.inf),
    }
    *refused, served = client.encode([*bad.values(), Window(good)], outputs=CHANNEL)
    for cause, result in zip(bad, refused, strict=True):
        assert result.refusal.reason is Reason.INVALID_ARGUMENT
        with pytest.raises(TapError, match=cause):
            result.report  # noqa: B018
    assert served.channel.shape == good.shape[1:]


def test_bad_reports_fail_alone_and_leave_the_held_channel(client, link, window):
    good = Encoder(link).encode(window())
    foreign = Encoder(Link(48, 30e3, rx=2, cols=16)).encode(window())
    held = client.decode([Delivery(good, "a")], CHANNEL)[0].channel
    refused, served = client.decode([Delivery(foreign, "a"), Delivery(good, "b")])
    assert refused.refusal.reason is Reason.INVALID_ARGUMENT
    assert "link" in refused.refusal.message
    assert served.refusal is None
    assert np.array_equal(client.query(["a"], CHANNEL)[0].channel, held)


def test_bad_calls_name_their_cause(client, connect, window):
    one = Window(window(), "a")
    for cause, call in {
        "empty": lambda: client.encode([]),
        "twice": lambda: client.encode([one, one]),
        "128 characters": lambda: client.encode([one], cell="x" * 129),
        "simulation id": lambda: connect(simulation="test").encode([one]),
        "65536": lambda: client.query(["a"], Outputs(subcarriers=np.arange(65537))),
        "layers": lambda: client.encode([one], EncoderOptions(layers=99)),
        "noise_var": lambda: client.query(["a"], Outputs(precoder=PrecoderOptions(scheme="rzf", normalisation="port"))),
        "max_rank": lambda: client.query(
            ["a"], Outputs(precoder=PrecoderOptions(scheme="mrt", normalisation="port", max_rank=1))
        ),
    }.items():
        reason, message = refusal(call)
        assert reason is Reason.INVALID_ARGUMENT
        assert cause in message


def test_the_client_refuses_what_the_contract_cannot_carry(client, window):
    with pytest.raises(TapError, match="max_bits"):
        client.encode([Window(window())], EncoderOptions(max_bits=-1))
    with pytest.raises(TapError, match="complex numbers"):
        client.encode([Window(np.array(["text"]))])


def test_ues_on_different_grids_are_not_precoded_together(client, connect, window):
    client.encode([Window(window(), "a")])
    other_grid = Link(48, 30e3, rx=2, pols=2, rows=2, cols=4)
    connect(other_grid, simulation=client.simulation).encode([Window(window(), "b")])
    results = client.query(["a", "b"], Outputs(precoder=PrecoderOptions(scheme="zf", normalisation="total")))
    assert all("share a grid" in result.refusal.message for result in results)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "subcarriers"),
        ({"link": {"subcarriers": 48, "cols": 4}}, "spacing_hz"),
        ({"link": {"subcarriers": 2**31, "spacing_hz": 1, "cols": 4}}, "4096"),
        ({"link": {"indices": range(4097), "spacing_hz": 1, "cols": 4}}, "count of indices"),
        ({"link": {"subcarriers": 48, "spacing_hz": 1, "cols": 4}, "encoder": {"effort": 9}}, "effort"),
    ],
)
def test_other_clients_get_invalid_argument(channel, fields, cause):
    with pytest.raises(grpc.RpcError, match=cause) as caught:
        ue_pb2_grpc.UeServiceStub(channel).Encode(ue_pb2.EncodeRequest(windows=[{}], **fields))
    assert caught.value.code() is grpc.StatusCode.INVALID_ARGUMENT


@pytest.mark.parametrize("part", ["", ".link", ".encoder", ".windows[0]", ".outputs.precoder"])
def test_fields_of_a_later_contract_are_refused_not_ignored(channel, link, part):
    request = ue_pb2.EncodeRequest(link=wire.link_message(link), windows=[{}])
    eval(f"request{part}").MergeFromString(b"\x98\x06\x01")  # field 99 is 1
    with pytest.raises(grpc.RpcError, match="has no field 99") as caught:
        ue_pb2_grpc.UeServiceStub(channel).Encode(request)
    assert caught.value.code() is grpc.StatusCode.INVALID_ARGUMENT


def test_a_tensor_that_belies_its_shape_is_refused(channel, link):
    tensor = types_pb2.Tensor(data_type=types_pb2.DATA_TYPE_COMPLEX64, shape=[2**32 - 1] * 4, data=bytes(8))
    request = ue_pb2.EncodeRequest(link=wire.link_message(link), windows=[{"samples": tensor}])
    status = ue_pb2_grpc.UeServiceStub(channel).Encode(request).results[0].answer.status
    assert status.code == types_pb2.CODE_INVALID_ARGUMENT
    assert "but 8 came" in status.message


def test_mutated_requests_never_cause_an_internal_fault(channel, link, services, window):
    request = ue_pb2.EncodeRequest(link=wire.link_message(link), simulation="mutations " * 2)
    request.encoder.CopyFrom(EncoderOptions(max_bits=200, track=True, target_nmse_db=-15).encoder_message)
    options = PrecoderOptions(scheme="svd", normalisation="total", subband=4, noise_var=0.1, max_rank=2)
    request.outputs.CopyFrom(Outputs(True, options, [0.5, 1.5]).message)
    wire.write_tensor(request.windows.add(ue="a", noise_var=0.01, ahead=1).samples, window(depth=2))
    intact, rng = np.frombuffer(request.SerializeToString(), np.uint8), np.random.default_rng(0)
    encode, codes = channel.unary_unary("/tap_services.v1.UeService/Encode"), set()
    for _ in range(400):
        mutated = intact.copy()
        mutated[rng.integers(-110, 60, 2)] = rng.integers(256, size=2)  # the fields around the samples
        codes.add(encode.future(mutated.tobytes(), timeout=60).code())
    assert codes == {grpc.StatusCode.OK, grpc.StatusCode.INVALID_ARGUMENT}
    for service, role in zip(services, ("ue", "bs"), strict=True):
        assert read_metrics(service.url)[f'tap_{role}_errors_total{{reason="internal"}}'] == 0


def test_size_limits(limited, window):
    client, one = limited(), Window(window())
    too_many = refusal(client.encode, [one] * 5)
    too_large = refusal(client.encode, [Window(window(depth=30))] * 4)
    (too_fine,) = client.encode([one], outputs=Outputs(channel=True, subcarriers=np.linspace(0, 1, 5000)))
    assert too_many[0] is too_large[0] is too_fine.refusal.reason is Reason.RESOURCE_EXHAUSTED
    assert "max_batch" in too_many[1]
    assert "max_rebuilt_mib" in too_fine.refusal.message


def test_a_full_service_turns_newcomers_away_and_keeps_the_rest(limited, window):
    client = limited()
    for options in (EncoderOptions(), EncoderOptions(track=True), EncoderOptions(track=True)):
        *served, newcomer = client.encode([Window(window(), name) for name in "abc"], options)
        assert [result.refusal for result in served] == [None, None]
        assert newcomer.refusal.reason is Reason.RESOURCE_EXHAUSTED
        assert "max_ues" in newcomer.refusal.message
    client.release()
    assert client.encode([Window(window(), "c")], EncoderOptions(track=True))[0].refusal is None


def test_the_link_limit_until_all_of_a_links_users_are_released(limited, window):
    sharers, newcomer = [limited(), limited()], limited(Link(48, 2e3, rx=2, cols=16))
    for client in (*sharers, limited(Link(48, 1e3, rx=2, cols=16))):
        client.encode([Window(window())], outputs=CHANNEL)
    for client in sharers:
        reason, message = refusal(newcomer.encode, [Window(window())])
        assert reason is Reason.RESOURCE_EXHAUSTED
        assert "max_links" in message
        client.release()
    assert newcomer.encode([Window(window())], outputs=CHANNEL)[0].refusal is None


def test_the_stream_limit_and_a_closed_streams_state(limited, small_services, window, eventually):
    client, step = limited(), [Window(window(), "a")]
    with client.stream(2) as first:
        first.encode(step)
        reason, message = refusal(client.stream(2).encode, step)
    assert reason is Reason.RESOURCE_EXHAUSTED
    assert "max_streams" in message
    eventually(lambda: read_metrics(small_services[0].url)["tap_ue_open_streams"] == 0)
    assert read_metrics(small_services[0].url)['tap_ue_held_bytes{kind="windows"}'] == 0


def test_the_http_body_limit_holds_with_or_without_a_length(small_services, http):
    url, link = f"{small_services[0].url}/v1/encode", {"subcarriers": 48, "spacing_hz": 1, "cols": 4}
    for content in (bytes(2**20 + 1), iter([bytes(2**20), bytes(1)])):
        response = http.post(url, params=link, content=content)
        assert response.status_code == 429
        assert "max_message_mib" in response.json()["message"]


def test_a_half_sent_body_gives_up_its_place(small_services):
    upload = HTTPConnection(small_services[0].url.removeprefix("http://"), timeout=60)
    upload.request("POST", "/v1/encode?subcarriers=48&spacing_hz=1&cols=4", b"half", {"content-length": "1536"})
    with upload.getresponse() as response:
        assert response.status == 429
        assert b"stall_s" in response.read()
    upload.close()
    assert read_metrics(small_services[0].url)["tap_ue_calls_in_progress"] == 0


def connect_to(service):
    host, port = service.url.removeprefix("http://").split(":")
    return socket.create_connection((host, port), timeout=60)


def test_a_connection_without_a_whole_request_is_closed(small_services):
    starts = b"", b"GET /livez HT", b"GET /livez HTTP/1.1\r\nHost: localhost\r\n\r\nGET"
    connections = [connect_to(small_services[0]) for _ in starts]
    for silent, start in zip(connections, starts, strict=True):
        silent.sendall(start)
    for silent, answers in zip(connections, (0, 0, 1), strict=True):
        with silent, silent.makefile("rb") as received:
            assert received.read().count(b"200 OK") == answers


def test_silent_connections_make_room_for_probes(start, http):
    bs = start("bs", "--stall-s", "600").wait_until_ready()
    with ExitStack() as silent:
        oldest, *_ = [silent.enter_context(connect_to(bs)) for _ in range(MAX_WAITING + 100)]
        assert http.get(f"{bs.url}/livez").status_code == 200
        assert oldest.recv(1) == b""
