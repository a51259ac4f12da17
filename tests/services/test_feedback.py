"""Through the services, every feature gives what the library gives."""

import inspect
import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tap_core import Decoder, Encoder, Link, TapError, precoding, quality
from tap_core.link.profiles import PROFILES
from tap_services import Delivery, EncoderOptions, Outputs, PrecoderOptions, Reason, Refusal, Window, wire
from tap_services.emulator.channels import Channels
from tap_services.processes import read_metrics

CHANNEL = Outputs(channel=True)
TRACKING = EncoderOptions(track=True)


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ({}, {}),
        ({"target_nmse_db": -30}, {"noise_var": 0}),
        ({"max_bits": 120}, {"noise_var": 0.01}),
        ({"max_taps": 3}, {}),
        ({}, {"ahead": 1.5}),
        ({"layers": 2, "max_bits": 200}, {}),
        ({"layers": "auto", "max_bits": 200}, {"data_noise_var": 3}),
        ({"max_doppler": 0.5}, {"ahead": 0.5}),
        ({"horizon": 2}, {"ahead": 1}),
        ({"effort": "best"}, {}),
        ({"finder": "pursuit"}, {}),
        ({"finder": "delaynet"}, {}),
        ({"method": "taps"}, {}),
        ({"method": "paper", "max_taps": 6, "amplitude_bits": 5}, {}),
    ],
    ids=str,
)
def test_reports_and_channels_are_the_librarys(client, link, window, options, arguments):
    samples = window(depth=6)
    (result,) = client.encode([Window(samples, "a", **arguments)], EncoderOptions(**options), CHANNEL)
    report = Encoder(link, **options).encode(samples, **arguments)
    assert result.report == report
    assert np.array_equal(result.channel, Decoder(link).decode(report))
    taps = Decoder(link).read(report)
    assert (result.sinr_db, result.horizon) == (taps.sinr_db, taps.horizon)
    assert np.array_equal(result.delays_s, taps.delays_s)
    np.testing.assert_allclose(result.tap_powers, np.mean(abs(taps.amplitudes) ** 2, axis=(1, 2)), rtol=1e-5)
    assert np.array_equal(client.query(["a"], CHANNEL)[0].channel, result.channel)


def test_the_contract_has_all_of_the_encoders_options():
    options = set(inspect.signature(Encoder).parameters) - {"link"}
    assert set(EncoderOptions.model_fields) == options
    assert set(EncoderOptions().encoder_message.DESCRIPTOR.fields_by_name) == options | {"auto_layers"}


def test_a_tracked_report_is_served_at_any_time_within_its_horizon(client, link, window):
    decoder = Decoder(link)
    with client.stream(depth=4) as stream:
        for step in range(5):
            (sent,) = stream.encode([Window(window(0, step), "a")], EncoderOptions(horizon=2, track=True))
            for later in (0, 1.5):
                (served,) = client.query(["a"], Outputs(channel=True, later=later))
                assert np.array_equal(served.channel, decoder.decode(sent.report, later=later))
    assert "horizon" in client.query(["a"], Outputs(channel=True, later=2.5))[0].refusal.message


def test_a_link_crosses_the_wire_whole():
    link = Link([*range(-20, 0), *range(1, 21)], 120e3, rx=3, panels=5, pols=2, rows=4, cols=6)
    assert wire.read_link(wire.link_message(link)) == link


def test_a_channel_is_rebuilt_off_the_grid(client, link, window):
    between = link.indices[:-1] + 0.5
    (result,) = client.encode([Window(window())], outputs=Outputs(channel=True, subcarriers=between))
    assert np.array_equal(result.channel, Decoder(link).decode(result.report, between))
    (late,) = client.decode([Delivery(result.report)], Outputs(channel=True, subcarriers=between, earliest_s=2e-6))
    assert np.array_equal(late.channel, Decoder(link).read(result.report).rebuild(between, earliest_s=2e-6))


def test_a_grid_with_gaps_and_a_tiny_scale_survive_the_wire(connect):
    link = Link([*range(-20, 0), *range(1, 21)], 120e3, cols=4)
    samples = 1e-12 * Channels("inf", link, 1, 0).channel(0, 0)[None].astype(complex)
    (result,) = connect(link).encode([Window(np.asfortranarray(samples))], outputs=CHANNEL)
    assert result.report == Encoder(link).encode(samples)
    assert quality.nmse_db(samples[0], result.channel) < -19


def test_a_window_over_grpcs_default_limit_is_taken(connect):
    link = PROFILES["wide"]
    samples = np.repeat(Channels("uma", link, 1, 0).channel(0, 0)[None], 8, axis=0)
    results = connect(link).encode([Window(samples), *[Window(samples[:1])] * 5], outputs=CHANNEL)
    assert max(quality.nmse_db(samples[0], result.channel) for result in results) < -19


@pytest.mark.parametrize(
    "options",
    [
        {"scheme": "mrt", "normalisation": "layer"},
        {"scheme": "svd", "normalisation": "total", "subband": 5, "noise_var": 0.1, "water_filling": True},
        {"scheme": "svd", "normalisation": "port", "subband": 0, "max_rank": 1},
        {"scheme": "zf", "normalisation": "total", "max_rank": 1},
        {"scheme": "rzf", "normalisation": "layer", "subband": 4, "noise_var": 0.1},
    ],
    ids=str,
)
def test_precoders_are_the_librarys(client, window, options):
    outputs = Outputs(channel=True, precoder=PrecoderOptions(**options))
    at_once = client.encode([Window(window(ue), str(ue)) for ue in range(3)], outputs=outputs)
    later = client.query(["0", "1", "2"], outputs)

    arguments = options | {"subband": options.get("subband", 1) or None}
    scheme, channels = getattr(precoding, arguments.pop("scheme")), np.stack([result.channel for result in at_once])
    together = "zf" in options["scheme"]
    expected = scheme(channels, **arguments).weights if together else [scheme(h, **arguments).weights for h in channels]
    for results in (at_once, later):
        np.testing.assert_allclose([result.precoder.weights for result in results], expected, atol=1e-6)


def test_a_short_first_subband_is_precoded_as_if_it_stood_alone(client, window):
    options = {"normalisation": "total", "noise_var": 0.3, "max_rank": 1}
    outputs = Outputs(channel=True, precoder=PrecoderOptions(scheme="rzf", subband=4, subband_offset=3, **options))
    results = client.encode([Window(window(ue)) for ue in range(3)], outputs=outputs)
    parts = np.split(np.stack([result.channel for result in results]), [1], axis=-1)
    expected = np.concatenate([precoding.rzf(part, subband=4, **options).weights for part in parts], axis=-1)
    overlaps = np.sum([result.precoder.weights for result in results] * expected.conj(), axis=2)
    np.testing.assert_allclose(abs(overlaps), 1 / 3, atol=1e-5)


def test_ues_with_different_layers_are_zero_forced_without_those_unknown(client, window):
    client.encode([Window(window(0), "one layer")], EncoderOptions(layers=1))
    client.encode([Window(window(5), "whole")])
    outputs = Outputs(channel=True, precoder=PrecoderOptions(scheme="zf", normalisation="layer"))
    one, unknown, whole = client.query(["one layer", "nobody", "whole"], outputs)
    assert unknown.refusal.reason is Reason.UNKNOWN_UE
    assert (one.precoder.rank, whole.precoder.rank) == (1, 2)
    leak = np.einsum("rpn,lpn->rln", one.channel, whole.precoder.weights)
    assert np.abs(leak).max() < 1e-3 * np.abs(one.channel).max()


def test_an_all_zero_ue_gets_zeros_and_spoils_no_metric(client, services, window):
    outputs = Outputs(channel=True, precoder=PrecoderOptions(scheme="rzf", normalisation="total", noise_var=0.1))
    silent, other = client.encode([Window(0 * window()), Window(window())], outputs=outputs)
    assert not silent.channel.any()
    assert not silent.precoder.weights.any()
    assert np.isfinite(other.precoder.weights).all()
    assert all(np.isfinite([*read_metrics(service.url).values()]).all() for service in services)


def test_tracking_saves_bits_and_follows_the_channel(client, window):
    tracked = [client.encode([Window(window(0, step), "a")], TRACKING, CHANNEL)[0] for step in range(8)]
    alone = client.encode([Window(window(0, step)) for step in range(8)])
    assert sum(result.report.bits for result in tracked) < sum(result.report.bits for result in alone)
    assert max(quality.nmse_db(window(0, step)[0], result.channel) for step, result in enumerate(tracked)) < -19


def test_the_report_after_a_refused_one_recovers_from_a_loss(client, services, window):
    def send(step, **arguments):
        return client.encode([Window(window(0, step), "a", slot=step, **arguments)], TRACKING, CHANNEL)[0]

    before = [read_metrics(service.url) for service in services]
    send(0)
    send(1, withhold=True)
    refused = send(2)
    assert refused.refusal.reason is Reason.TRACKING_LOST
    assert refused.has_report
    assert client.query(["a"], CHANNEL)[0].slot == 0
    assert quality.nmse_db(window(0, 3)[0], send(3).channel) < -19
    for service, earlier, name in zip(services, before, ("tap_ue_resyncs_total", "tap_bs_resyncs_total"), strict=True):
        assert read_metrics(service.url)[name] == earlier[name] + 1


def test_a_caller_that_carries_reports_itself_recovers_with_restart(client, window):
    def report(step, **arguments):
        return client.encode([Window(window(0, step), "a", withhold=True, **arguments)], TRACKING)[0].report

    def deliver(report):
        return client.decode([Delivery(report, "a")], CHANNEL)[0]

    first, second = report(0), report(1)
    assert [deliver(first).refusal, deliver(second).refusal] == [None, None]
    assert [deliver(old).refusal.reason for old in (second, first, first)] == [Reason.TRACKING_LOST] * 3
    assert quality.nmse_db(window(0, 2)[0], deliver(report(2, restart=True)).channel) < -19


def test_tracking_follows_a_new_target_and_a_new_cell(client, window):
    for step, (target, cell) in enumerate([(-20, "x"), (-20, "x"), (-28, "x"), (-28, "y")]):
        options = EncoderOptions(track=True, target_nmse_db=target)
        (result,) = client.encode([Window(window(0, step), "a", noise_var=0)], options, CHANNEL, cell=cell)
        assert quality.nmse_db(window(0, step)[0], result.channel) < target + 1


def test_new_limits_keep_tracking(client, window):
    budgets = [EncoderOptions(track=True, max_bits=bits) for bits in (800, 48)]
    first, second = (client.encode([Window(window(), "a")], options, CHANNEL)[0] for options in budgets)
    assert (second.report.epoch, second.report.counter) == (first.report.epoch, 1)
    assert second.report.bits <= 48


def test_bare_payloads_are_read_in_the_format_that_is_given(connect):
    case = json.loads((Path(__file__).parents[1] / "core/golden/1/reports.json").read_text())["decode"]["panel"]
    link, old = Link(**case["link"]), bytes.fromhex(*case["payloads"])
    h = Decoder(link, report_format=1).decode(old)
    client, new = connect(link), Encoder(link).encode(h[None])
    for delivery, expected in [
        (Delivery(bytes(new), "a"), Decoder(link).decode(new)),
        (Delivery(old, "a", report_format=1), h),
    ]:
        assert np.array_equal(client.decode([delivery], CHANNEL)[0].channel, expected)
    assert "not a bare payload" in client.decode([Delivery(new.pack())])[0].refusal.message


def test_an_old_report_never_replaces_or_stands_in_for_a_newer_one(client, connect, window):
    old, new = (result.report for result in client.encode([Window(window(0)), Window(window(1))]))
    client.decode([Delivery(new, "a", slot=8)])
    assert client.decode([Delivery(old, "a", slot=7)])[0].refusal.reason is Reason.STALE

    # As after a change of replica: the BS now holds less than this client saw it take.
    other = connect(simulation=client.simulation)
    other.decode([Delivery(old, "b")])
    other.release()
    other.decode([Delivery(old, "a", slot=7)])
    assert client.query(["a"], CHANNEL)[0].refusal.reason is Reason.STALE


def test_clients_that_share_a_simulation_take_turns(client, connect, window):
    newer = connect(simulation=client.simulation)
    for step, sender in enumerate([client, newer, client, newer, client]):
        assert sender.encode([Window(window(0, step), "a")], TRACKING)[0].refusal is None
        assert quality.nmse_db(window(0, step)[0], newer.query(["a"], CHANNEL)[0].channel) < -19


def test_a_client_catches_up_with_one_whose_clock_is_ahead(client, window):
    client.encode([Window(window(), "a", slot=time.time_ns() + 3600 * 10**9)])
    refused, served = (client.encode([Window(window(), "a")])[0].refusal for _ in range(2))
    assert (refused.reason, served) == (Reason.STALE, None)


def test_a_changed_copy_of_options_is_not_taken_for_the_original(client, window):
    options = EncoderOptions(max_bits=400)
    assert client.encode([Window(window())], options)[0].report.bits > 64
    assert client.encode([Window(window())], options.model_copy(update={"max_bits": 64}))[0].report.bits <= 64
    with pytest.raises(TapError, match="no option called maxbits"):
        client.encode([Window(window())], options.model_copy(update={"maxbits": 64}))


def test_a_stream_never_gives_one_steps_results_as_anothers(client, link, window):
    with client.stream(depth=1) as stream:
        stream.send([Window(window(0), "a")])
        with pytest.raises(TapError, match="in flight"):
            stream.encode([Window(window(1), "a")])
        assert stream.receive()[0].report == Encoder(link).encode(window(0))


def test_a_stream_keeps_each_ues_window(client, link, window):
    with client.stream(depth=3) as stream:
        for step in range(5):
            stream.send([Window(window(ue, step), str(ue), ahead=1) for ue in range(2)])
        for step in range(5):
            for ue, result in enumerate(stream.receive()):
                assert result.report == Encoder(link).encode(window(ue, step, min(step + 1, 3)), ahead=min(step, 1))


def test_a_bad_snapshot_empties_the_window_instead_of_poisoning_it(client, link, window):
    with client.stream(depth=4) as stream:
        stream.encode([Window(window(0, 0), "a")])
        assert stream.encode([Window(window() * np.nan, "a")])[0].refusal.reason is Reason.INVALID_ARGUMENT
        assert stream.encode([Window(window(0, 2), "a")])[0].report == Encoder(link).encode(window(0, 2))


def test_a_stream_opens_again_after_a_refused_step(client, window):
    with client.stream(depth=2) as stream:
        with pytest.raises(Refusal, match="max_bits"):
            stream.encode([Window(window(), "a")], EncoderOptions(max_bits=1))
        assert stream.encode([Window(window(), "a")])[0].refusal is None


def test_simulations_and_cells_do_not_share_ues(connect, window):
    first, second = connect(), connect()
    for step in range(3):
        for ue, client in enumerate((first, second)):
            assert client.encode([Window(window(ue, step), "same name")], TRACKING)[0].refusal is None
    assert first.query(["same name"], CHANNEL, cell="other")[0].refusal.reason is Reason.UNKNOWN_UE
    second.release()
    assert second.query(["same name"], CHANNEL)[0].refusal.reason is Reason.UNKNOWN_UE
    assert quality.nmse_db(window(0, 2)[0], first.query(["same name"], CHANNEL)[0].channel) < -19


def test_threads_that_race_on_one_tracked_ue_never_get_a_wrong_channel(client, window):
    def send(step):
        samples = window(step % 5, step)
        (result,) = client.encode([Window(samples, "a", slot=0)], TRACKING, CHANNEL)
        return result.refusal.reason if result.refusal else quality.nmse_db(samples[0], result.channel) < -19

    with ThreadPoolExecutor(6) as threads:
        outcomes = set(threads.map(send, range(120)))
    assert {True} <= outcomes <= {True, Reason.TRACKING_LOST}
