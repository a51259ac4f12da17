"""What `calibrate` learns, and when it declines."""

import numpy as np
import pytest

from tap_core import Decoder, Encoder, Link, TapError, calibrate, quality
from tap_core.calibration import CalibrationWarning, learn
from tap_core.calibration.flaws import RADIOS, Flaws, Radio

LINK = Link(64, 1.5e6, rx=2, pols=2, rows=2, cols=4)
GAPPED = Link([*range(-60, -20), *range(3, 40)], 1e6, rows=4, cols=4)
RAW = RADIOS["raw"]
# Two environments to learn from, and the third to be judged in.
CITIES, HALL = [ue for ue in range(60) if ue % 3 < 2], range(2, 36, 3)


def seen_by(channels, link, radio, ues, snr_db=20):
    return np.array([channels.noisy(radio(channels.traced(link, ue)[0]), snr_db, ue) for ue in ues])


def mean_bits(channels, link, radio):
    """The geometric mean in the hall, where every report must meet its target as the UE sees it."""
    bits = []
    for ue in HALL:
        seen = radio(channels.traced(link, ue))
        report = Encoder(link).encode(seen)
        assert quality.nmse_db(seen[0], Decoder(link).decode(bytes(report))) < -19.99
        bits.append(report.bits)
    return np.exp(np.mean(np.log(bits)))


@pytest.mark.parametrize(
    ("link", "flaws", "most"),
    [
        (LINK, RADIOS["rough"], 1.12),
        (GAPPED, RAW, 1.3),
        (LINK, RAW._replace(miswired_ports=LINK.ports), 1.3),
        (GAPPED, RAW._replace(miswired_ports=2, dead_ports=1, delay_s=40e-9), 1.4),
        (LINK, RAW._replace(coupling=0, crosstalk=0.15), 1.5),
    ],
    ids=["rough", "gapped", "shuffled", "swapped-dead-long-cables", "crosstalk"],
)
def test_a_calibration_nears_the_ideal_array_in_another_environment(channels, link, flaws, most):
    radio = Radio(link, flaws, seed=3)
    verdict = learn(link, seen_by(channels, link, radio, CITIES))
    assert verdict.changed
    assert verdict.saving == pytest.approx(verdict.link.calibration.saving)
    assert f"{verdict.saving:.0%}" in verdict.message
    assert mean_bits(channels, verdict.link, radio) < most * mean_bits(channels, link, Radio(link, "ideal"))


def test_it_shows_progress_and_the_saving_and_ignores_scale_and_silent_ues(channels, capsys):
    seen, shares = seen_by(channels, LINK, Radio(LINK, "rough"), CITIES[:20]), []
    link = calibrate(LINK, seen)
    assert f"held-out UEs take {link.calibration.saving:.0%} fewer bits" in capsys.readouterr().err
    assert link.calibration.coupling is None
    padded = np.concatenate([np.zeros_like(seen), seen * np.float32(2**-40)])
    assert calibrate(LINK, padded, progress=shares.append) == link
    assert capsys.readouterr().err == ""
    assert (shares[0], shares[-1], sorted(shares)) == (0, 1, shares)
    assert len(shares) > 10


def test_it_changes_nothing_without_cause(channels):
    raw = seen_by(channels, LINK, Radio(LINK), CITIES)
    one = Radio(LINK)(channels.traced(LINK, 0)[0])
    jitter = np.exp(2j * np.pi * np.outer(np.linspace(0, 2e-7, 40), LINK.frequencies_hz + 1e7))
    for cause, given in [
        ("too few", raw[:5]),
        ("too few", raw[:0]),
        ("repeated", np.array([channels.noisy(one * turn, 10, seed) for seed, turn in enumerate(jitter)])),
        ("noise", channels.gaussian(np.random.default_rng(0), *raw.shape)),
        ("zero", np.zeros_like(raw)),
        ("near ideal", seen_by(channels, LINK, Radio(LINK, "ideal"), CITIES)),
    ]:
        with pytest.warns(CalibrationWarning, match=cause):
            assert calibrate(LINK, given) is LINK


def test_a_calibration_is_replaced_only_when_the_radio_has_changed(channels):
    before, after = (Radio(LINK, Flaws(phase_deg=30), seed) for seed in (1, 2))
    link = learn(LINK, seen_by(channels, LINK, before, CITIES[:24])).link
    assert learn(link, seen_by(channels, LINK, before, CITIES[16:])).link is link
    verdict = learn(link, seen_by(channels, LINK, after, CITIES[16:]))
    assert verdict.saving > verdict.link.calibration.saving > 0.5
    assert mean_bits(channels, verdict.link, after) < 1.15 * mean_bits(channels, LINK, Radio(LINK, "ideal"))


def test_bad_input_is_named():
    given = np.ones((12, *LINK.shape), np.complex64)
    with pytest.raises(TapError, match="one snapshot a UE"):
        calibrate(LINK, given[:, None])
    given[7, 0, 0, 3] = np.nan
    with pytest.raises(TapError, match="UE 7 has NaN"):
        calibrate(LINK, given)
