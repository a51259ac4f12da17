"""Radios, noises, masks, horizons and limits in seeded random combinations.

Of the first 400 seeds, four claim over 3 dB too much, as docs/library.md says.
"""

from typing import get_args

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


def random_radio(rng, link):
    """The link that both ends use, and the gains [port, 1] of a radio that is ideal, unknown or known."""
    kind, gains = rng.integers(3), np.exp(rng.normal(0, 0.2, (link.ports, 2)) @ [[1], [1j]])
    if kind == 2:
        known = Calibration(np.array([-1e9, 1e9]), np.zeros(link.ports), np.repeat(gains, 2, axis=1))
        return link.replace(calibration=known), gains
    return link, gains if kind else np.ones_like(gains)


def random_options(rng, link):
    choices = [
        (0.6, "target_nmse_db", rng.choice([-10, -15, -25])),
        (0.35, "max_bits", int(2 ** rng.uniform(5, 11))),
        (0.15, "max_taps", rng.choice([1, 4, 20])),
        (0.35, "layers", [1, link.rx, "auto"][rng.integers(3)]),
        (0.3, "horizon", rng.integers(1, 3)),
        (0.4, "track", True),
        (0.1, "effort", "best"),
    ]
    return {name: value for chance, name, value in choices if rng.random() < chance}


def error_db(truth, rebuilt, measured, are_beams):
    if are_beams:
        return 10 * np.log10(1 - quality.received_power(truth, precoding.Precoder(rebuilt.conj())) + 1e-9)
    return quality.nmse_db(truth * measured, rebuilt * measured)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(40))
def test_limits_hold_and_no_claim_is_false(channels, seed):
    rng = np.random.default_rng(seed)
    link, gains = random_radio(rng, ideal := LINKS[seed % len(LINKS)])
    options, h = random_options(rng, link), gains * channels.traced(ideal, rng.integers(72), STEPS, rng.choice([3, 20]))
    h *= 10.0 ** rng.integers(-9, 9) / np.sqrt(np.mean(abs(h) ** 2))
    noise = simulated_noise(rng.choice(get_args(NoiseKind)), h.shape, rng) * np.sqrt(np.mean(abs(h) ** 2))
    seen, horizon = h + noise * 10 ** -rng.choice([0.75, 1, 1.5]), options.get("horizon", 0)
    length = FIRST + 1 if horizon or rng.random() < 0.4 else 1
    ahead, is_masked = int(length > 1 and rng.random() < 0.4), rng.random() < 0.15
    measured = np.arange(link.subcarriers) % 9 != 4 if is_masked else None
    encoder, decoder = Encoder(link, **options), Decoder(link)
    for now in range(FIRST, FIRST + (3 if options.get("track") else 1)):
        report = encoder.encode(seen[now + 1 - length : now + 1], ahead=ahead, measured=measured)
        rebuilt = decoder.decode(bytes(report), later=horizon)
        assert np.isfinite(rebuilt).all()
        assert np.isfinite([report.nmse_db, report.snr_db]).all()
        assert report.bits <= options.get("max_bits", np.inf)
        assert report.taps <= options.get("max_taps", np.inf)
        if report.target_met and encoder.options.target:
            error = error_db(h[now + ahead + horizon], rebuilt, measured if is_masked else 1, "layers" in options)
            assert error < 10 * np.log10(encoder.options.target) + 3
