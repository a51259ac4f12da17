"""A calibrated link, wherever a link goes. Errors are against the channel as the UE sees it."""

import numpy as np
import pytest

from tap_core import Batch, Decoder, Encoder, Link, TapError, paper, quality
from tap_core.link import Calibration

PLAIN = Link(132, 720e3, rx=2, pols=2, rows=2, cols=4)


class KnownRadio:
    """A made-up calibration, and what it means, straight from the definition."""

    def __init__(self, seed=0, coupling=0.06, crosstalk=0.0, dead=(), edges=1.0):
        rng, ports = np.random.default_rng(seed), PLAIN.ports
        gains = (1 + 0.1 * rng.normal(size=(ports, 7))) * np.exp(9j * rng.random((ports, 1)))
        gains[list(dead)] = 0
        gains[:, [0, -1]] *= edges
        matrices = (
            np.eye(ports) + level * np.exp(9j * rng.random((ports, ports))) if level else None
            for level in (coupling, crosstalk)
        )
        self.known = Calibration(np.linspace(-45e6, 45e6, 7), rng.normal(0, 1e-8, ports), gains, *matrices)
        self.link = PLAIN.replace(calibration=self.known)

    def __call__(self, h, frequencies_hz=PLAIN.frequencies_hz):
        known = self.known
        response = np.array([np.interp(frequencies_hz, known.knots_hz, gains) for gains in known.gains])
        h = h if known.coupling is None else known.coupling @ h
        h = h * response * np.exp(-2j * np.pi * np.outer(known.delays_s, frequencies_hz))
        return (h if known.crosstalk is None else known.crosstalk @ h).astype(np.complex64)


RADIO = KnownRadio()
RADIOS = {
    "gains": KnownRadio(coupling=0),
    "coupled": RADIO,
    "drooping": KnownRadio(coupling=0, edges=0.7),
    "crossed": KnownRadio(crosstalk=0.03),
    "dead": KnownRadio(dead=[5]),
}


def there_and_back(link, window, *arguments, **options):
    report = Encoder(link, **options).encode(window, *arguments)
    return report, Decoder(link).decode(bytes(report))


@pytest.mark.parametrize("radio", RADIOS.values(), ids=RADIOS)
@pytest.mark.parametrize("target", [-10, -20, -45])
def test_targets_and_errors_are_as_the_ue_sees_them(channels, radio, target):
    costs = []
    for ue in range(8):
        h = channels.traced(PLAIN, ue)
        report, rebuilt = there_and_back(radio.link, radio(h), 0, target_nmse_db=target)
        assert report.nmse_db == pytest.approx(quality.nmse_db(radio(h)[0], rebuilt), abs=0.02)
        assert report.target_met
        assert report.nmse_db <= target
        costs.append((report.bits - 8) / Encoder(PLAIN, target_nmse_db=target).encode(h, 0).bits)
    assert np.median(costs) < 1.2


@pytest.mark.parametrize("radio", RADIOS.values(), ids=RADIOS)
@pytest.mark.parametrize(("snr_db", "told", "steps"), [(25, False, 1), (10, False, 1), (10, True, 1), (0, False, 8)])
def test_noise_costs_what_it_does_on_an_ideal_array(channels, radio, snr_db, told, steps):
    found = []
    for ue in range(8):
        h = channels.traced(PLAIN, ue, steps)
        for link, clean in ((PLAIN, h), (radio.link, radio(h))):
            noise_var = np.mean(abs(clean) ** 2) / 10 ** (snr_db / 10) if told else None
            report, rebuilt = there_and_back(link, channels.noisy(clean, snr_db, ue), noise_var)
            found.append((np.log(report.bits), quality.nmse_db(clean[-1], rebuilt), report.nmse_db, report.snr_db))
    ideal, calibrated = np.mean(found[::2], axis=0), np.mean(found[1::2], axis=0)
    assert calibrated[0] < ideal[0] + np.log(1.3)
    assert calibrated[1] < ideal[1] + 1
    assert -1 < calibrated[2] - calibrated[1] < 2
    assert calibrated[3] == pytest.approx(snr_db, abs=0.5)


@pytest.mark.parametrize(
    "options",
    [
        {"max_bits": 32},
        {"max_bits": 150},
        {"max_taps": 3},
        {"method": "taps"},
        {"method": "paper"},
        {"finder": "delaynet"},
        {"effort": "best"},
    ],
    ids=str,
)
def test_each_option_does_about_as_well_as_on_an_ideal_array(channels, options):
    h = channels.traced(PLAIN, 1)
    report, rebuilt = there_and_back(RADIO.link, RADIO(h), 0, **options)
    ideal = Encoder(PLAIN, **options).encode(h, 0)
    assert report.nmse_db == pytest.approx(quality.nmse_db(RADIO(h)[0], rebuilt), abs=0.02)
    assert report.bits <= options.get("max_bits", 1.3 * ideal.bits)
    assert report.taps <= options.get("max_taps", 99)
    assert report.nmse_db < ideal.nmse_db + 2


def test_the_papers_steps_agree_with_the_codec(channels):
    seen = RADIO(channels.traced(PLAIN, 0))
    report, rebuilt = there_and_back(RADIO.link, seen, method="paper")
    assert paper.encode(seen, RADIO.link, 20, 8) == bytes(report)
    delays_s, amplitudes = paper.parse(bytes(report), RADIO.link)
    assert np.array_equal(paper.rebuild(RADIO.link, delays_s, amplitudes), rebuilt)
    unquantised = paper.rebuild(RADIO.link, delays_s, paper.least_squares(seen[0], RADIO.link, delays_s))
    assert quality.nmse_db(seen[0], unquantised) < report.nmse_db + 0.5


@pytest.mark.parametrize("radio", RADIOS.values(), ids=RADIOS)
@pytest.mark.parametrize("layers", [1, 2])
def test_beams_are_those_of_the_channel_that_the_ue_sees(channels, radio, layers):
    costs = []
    for ue in range(4):
        h = channels.traced(PLAIN, ue)
        report, rows = there_and_back(radio.link, seen := radio(h), 0, layers=layers, target_nmse_db=-15)
        gathered = np.sum(
            abs(np.einsum("lpn,rpn->lrn", rows.conj() / np.linalg.norm(rows, axis=1)[:, None], seen[0])) ** 2
        )
        most = np.sum(np.linalg.svd(seen[0].transpose(2, 0, 1), compute_uv=False)[:, :layers] ** 2)
        assert report.nmse_db - 2 < 10 * np.log10(1 - gathered / most) < report.nmse_db + 0.1
        assert report.target_met
        costs.append((report.bits - 8) / Encoder(PLAIN, layers=layers, target_nmse_db=-15).encode(h, 0).bits)
    assert np.median(costs) < 1.3


@pytest.mark.parametrize("form", [bytes, lambda report: report], ids=["bytes", "reports"])
def test_tracking_saves_as_on_an_ideal_array(channels, form):
    bits = []
    for link, radio in ((PLAIN, lambda h: h), (RADIO.link, RADIO)):
        encoder, decoder = Encoder(link, track=True), Decoder(link)
        bits.append(0)
        for seen in radio(channels.traced(PLAIN, 1, steps=40)):
            report = encoder.encode(seen[None], 0)
            assert quality.nmse_db(seen, decoder.decode(form(report))) <= -19.99
            bits[-1] += report.bits
        with pytest.raises(TapError, match="repeated"):
            decoder.decode(form(report))
    assert bits[1] < 1.2 * bits[0]


def test_prediction_is_as_good_as_on_an_ideal_array(channels):
    found = []
    for ue in range(6):
        h = channels.traced(PLAIN, ue, steps=8, kmh=20)
        for link, seen in ((PLAIN, h), (RADIO.link, RADIO(h))):
            report, rebuilt = there_and_back(link, channels.noisy(seen[:-1], 25, ue), None, 1)
            found.append((quality.nmse_db(seen[-1], rebuilt), np.log(report.bits)))
    assert np.all(np.mean(found[1::2], axis=0) - np.mean(found[::2], axis=0) < [1, np.log(1.3)])


@pytest.mark.parametrize("radio", [RADIO, RADIOS["dead"]], ids=["coupled", "dead"])
def test_one_report_holds_over_a_horizon(channels, radio):
    found = []
    for ue in range(4):
        h = channels.traced(PLAIN, ue, steps=9, kmh=10)
        for link, seen in ((PLAIN, h), (radio.link, radio(h))):
            report = Encoder(link, horizon=2, target_nmse_db=-15).encode(channels.noisy(seen[:6], 25, ue), ahead=1)
            rebuilt = np.array([Decoder(link).decode(bytes(report), later=later) for later in range(3)])
            found.append((quality.nmse_db(seen[6:], rebuilt), np.log(report.bits)))
    assert np.all(np.mean(found[1::2], axis=0) - np.mean(found[::2], axis=0) < [1, np.log(1.3)])


def test_a_dead_port_that_comes_back_is_a_miss(channels):
    seen = RADIO(channels.traced(PLAIN, 0))
    report, rebuilt = there_and_back(RADIOS["dead"].link, seen, 0)
    assert not report.target_met
    assert report.nmse_db == pytest.approx(quality.nmse_db(seen[0], rebuilt), abs=0.02)


def test_a_report_rebuilds_between_the_tones_and_a_radio_serves_other_tones(channels):
    fine = Link(4 * 132, 180e3, rx=2, pols=2, rows=2, cols=4)
    seen = RADIO(channels.traced(fine, 2), fine.frequencies_hz)
    taps = Decoder(RADIO.link).read(Encoder(RADIO.link, target_nmse_db=-30).encode(seen[..., ::4], 0))
    assert quality.nmse_db(seen[0], taps.rebuild(fine.indices / 4)) < -29
    part = RADIO.link.replace(subcarriers=fine.indices[100:300], spacing_hz=180e3, rx=1)
    report, _ = there_and_back(part, seen[:, :1, :, 100:300], 0)
    assert report.bits < 1.3 * Encoder(part.uncalibrated).encode(channels.traced(part, 2), 0).bits


def test_any_channel_still_meets_its_target_and_zero_stays_zero(channels):
    h = channels.traced(PLAIN, 0)
    assert quality.nmse_db(h[0], there_and_back(RADIO.link, h, 0)[1]) < -20
    report, rebuilt = there_and_back(RADIO.link, 0 * h)
    assert report.target_met
    assert not rebuilt.any()
    assert (
        there_and_back(RADIO.link, RADIO(h) * np.float32(2**-40))[0].bits
        == there_and_back(RADIO.link, RADIO(h))[0].bits
    )


@pytest.mark.parametrize("options", [{}, {"layers": 1, "max_bits": 40}, {"track": True}, {"method": "paper"}], ids=str)
def test_a_mismatch_is_an_error_even_in_bare_bytes(channels, options):
    radios = {PLAIN: lambda h: h} | {radio.link: radio for radio in map(KnownRadio, range(3))}
    for ue in range(2 if "method" in options else 12):
        for theirs, radio in radios.items():
            report = Encoder(theirs, **options).encode(radio(channels.traced(PLAIN, ue)), 0)
            for ours in set(radios) - {theirs}:
                for form in (report, bytes(report)):
                    with pytest.raises(TapError, match=None if "method" in options else "same Link"):
                        Decoder(ours).decode(form)


@pytest.mark.parametrize("radio", RADIOS.values(), ids=RADIOS)
@pytest.mark.parametrize(("noise_var", "options"), [(None, {}), (0, {}), (1e-3, {"max_bits": 200})])
def test_a_batch_gives_what_its_encoders_would(channels, radio, noise_var, options):
    seen = np.array([radio(channels.traced(PLAIN, ue)) for ue in range(12)])
    windows = np.array([channels.noisy(h / np.sqrt(np.mean(abs(h) ** 2)), 30) for h in seen], np.complex64)
    if noise_var == 0:
        windows = seen
    windows[3], windows[5, 0, 0, 0, 0] = 0, np.nan
    result = Batch(radio.link, workers=1, **options).feed_back(windows, noise_var)
    assert result.status[[3, 5]].tolist() == ["empty", "failed"]
    for ue in set(range(12)) - {3, 5}:
        report, rebuilt = there_and_back(radio.link, windows[ue], noise_var, **options)
        assert (result.bits[ue], result.status[ue]) == (report.bits, "ok")
        assert result.nmse_db[ue] == report.nmse_db
        np.testing.assert_array_equal(result.h_hat[ue], rebuilt)


@pytest.mark.parametrize("layers", [1, "auto"])
def test_the_beam_for_noise_alone_keeps_the_smallest_budget(layers):
    noise = np.random.default_rng(0).normal(size=(1, *PLAIN.shape, 2)) @ [1, 1j]
    assert Encoder(RADIO.link, layers=layers, max_bits=32).encode(noise).bits <= 32
