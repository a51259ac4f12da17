"""Radios, panels, noises, hints, masks, horizons and limits in seeded random combinations."""

from typing import NamedTuple, get_args

import numpy as np
import pytest

from tap_core import Decoder, Encoder, Link, precoding, quality
from tap_core.link import Calibration
from tap_core.noise.kinds import NoiseKind, simulated_noise

LINKS = [
    Link(132, 720e3, rx=2, pols=2, rows=2, cols=4),
    Link(96, 360e3, rows=4, cols=4),
    Link(np.r_[-60:-1, 2:61], 625e3, rx=2, pols=2, cols=8),
]
STEPS, FIRST = 10, 4
HARD_SEEDS = [43, 142, 236, 398]
"""Rich channels under noise that is not white, one of which fades while it is predicted."""


class Case(NamedTuple):
    link: Link
    options: dict
    truth: np.ndarray
    seen: np.ndarray
    length: int
    arguments: dict
    """Of `encode`."""
    described: str


def random_radio(rng, link):
    """The link that both ends use, and the gains [port, 1] of a radio that is ideal, unknown or known."""
    kind, gains = rng.integers(3), np.exp(rng.normal(0, 0.2, (link.ports, 2)) @ [[1], [1j]])
    if kind == 2:
        known = Calibration(np.array([-1e9, 1e9]), np.zeros(link.ports), np.repeat(gains, 2, axis=1))
        return link.replace(calibration=known), gains
    return link, gains if kind else np.ones_like(gains)


def random_options(rng, link):
    choices = [
        (0.6, "target_nmse_db", int(rng.choice([-10, -15, -25]))),
        (0.35, "max_bits", max(64, int(2 ** rng.uniform(5, 11)))),
        (0.15, "max_taps", int(rng.choice([1, 4, 20]))),
        (0.35, "layers", [1, link.rx, "auto"][rng.integers(3)]),
        (0.3, "horizon", int(rng.integers(1, 3))),
        (0.4, "track", True),
        (0.1, "effort", "best"),
    ]
    return {name: value for chance, name, value in choices if rng.random() < chance}


def as_two_panels(link, h, phase):
    """The array's left and right halves, the second with a phase of its own."""
    halves = h.reshape(*h.shape[:2], -1, 2, link.cols // 2, link.subcarriers) * np.exp([[[0]], [[1j * phase]]])
    return np.moveaxis(halves, 3, 2).reshape(h.shape)


def random_case(channels, seed):
    rng, extra = np.random.default_rng(seed), np.random.default_rng([seed, 4])
    link, gains = random_radio(rng, ideal := LINKS[seed % len(LINKS)])
    options, ue, kmh = random_options(rng, link), rng.integers(72), rng.choice([3, 20])
    h = channels.traced(ideal, ue, STEPS, kmh)
    if extra.random() < 0.25:
        link, h = link.replace(panels=2, cols=link.cols // 2), as_two_panels(link, h, extra.uniform(0, 2 * np.pi))
    rms = 10.0 ** rng.integers(-9, 9)
    h = gains * h * (rms / np.sqrt(np.mean(abs(gains * h) ** 2)))
    noise = simulated_noise(kind := rng.choice(get_args(NoiseKind)), h.shape, rng)
    snr_db = rng.choice([15, 20, 30])
    length = FIRST + 1 if "horizon" in options or rng.random() < 0.4 else 1
    arguments = {"ahead": int(length > 1 and rng.random() < 0.4)}
    if rng.random() < 0.15:
        arguments["measured"] = np.arange(link.subcarriers) % 9 != 4
    if extra.random() < 0.15:
        arguments["noise_var"] = rms**2 * 10 ** ((extra.uniform(-2, 2) - snr_db) / 10)
    described = f"{link}, UE {ue} at {kmh} km/h, {kind} noise at {snr_db} dB, {options}, {length} snapshots"
    return Case(link, options, h, h + noise * rms * 10 ** (-snr_db / 20), length, arguments, described)


def reports_and_errors(case):
    """Each report, and the error in dB of what the BS makes of its bytes at the end of its horizon."""
    encoder, decoder, horizon = Encoder(case.link, **case.options), Decoder(case.link), case.options.get("horizon", 0)
    for now in range(FIRST, FIRST + (3 if case.options.get("track") else 1)):
        report = encoder.encode(case.seen[now + 1 - case.length : now + 1], **case.arguments)
        rebuilt = decoder.decode(bytes(report), later=horizon)
        truth = case.truth[now + case.arguments["ahead"] + horizon]
        assert np.isfinite(rebuilt).all()
        if "layers" in case.options:
            yield report, 10 * np.log10(1 - quality.received_power(truth, precoding.Precoder(rebuilt.conj())) + 1e-9)
        else:
            measured = case.arguments.get("measured", 1)
            yield report, quality.nmse_db(truth * measured, rebuilt * measured)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", [*range(40), *HARD_SEEDS])
def test_limits_hold_and_no_claim_is_false(channels, seed):
    case = random_case(channels, seed)
    target = Encoder(case.link, **case.options).options.target
    for report, error in reports_and_errors(case):
        assert np.isfinite([report.nmse_db, report.snr_db]).all(), case.described
        assert report.bits <= case.options.get("max_bits", np.inf), case.described
        assert report.taps <= case.options.get("max_taps", np.inf), case.described
        if report.target_met and target:
            assert error < 10 * np.log10(target) + 3, case.described
