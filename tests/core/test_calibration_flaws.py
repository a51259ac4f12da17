import numpy as np
import pytest

from tap_core import Link, TapError
from tap_core.calibration.flaws import RADIOS, Flaws, Radio

LINK = Link(48, 2e6, pols=2, rows=8, cols=16)
FLAT = np.ones(LINK.shape, np.complex64)


def test_an_ideal_radio_changes_nothing(channels):
    h = channels.traced(LINK, 0, steps=2)
    assert np.array_equal(Radio(LINK, "ideal")(h), h)


@pytest.mark.parametrize("name", RADIOS)
def test_a_radio_keeps_the_power_and_follows_its_seed(channels, name):
    h = channels.gaussian(np.random.default_rng(0), 20, *LINK.shape)
    seen = Radio(LINK, name, seed=1)(h)
    assert seen.dtype == np.complex64
    assert np.mean(abs(seen) ** 2) == pytest.approx(1, abs=0.02)
    assert np.array_equal(seen, Radio(LINK, name, seed=1)(h))
    assert np.array_equal(seen, Radio(LINK, name, seed=2)(h)) == (name == "ideal")


def test_ports_spread_as_asked():
    seen = Radio(LINK, Flaws(gain_db=1, phase_deg=10, delay_s=5e-9))(FLAT)[0]
    centre = seen[:, 24]
    assert np.std(20 * np.log10(abs(centre))) == pytest.approx(1, rel=0.15)
    assert np.std(np.angle(centre, deg=True)) == pytest.approx(10, rel=0.15)
    assert np.std(np.angle(seen[:, 25] / centre)) / (2 * np.pi * 2e6) == pytest.approx(5e-9, rel=0.15)


def test_faulty_ports():
    radio = Radio(LINK, Flaws(miswired_ports=5, dead_ports=2))
    seen = radio(FLAT * np.arange(1, LINK.ports + 1)[:, None])[0, :, 0].real
    alive = np.flatnonzero(seen)
    assert np.sum(radio.antennas != np.arange(LINK.ports)) == 5
    assert len(alive) == LINK.ports - 2
    assert seen[alive] / (radio.antennas[alive] + 1) == pytest.approx(1, rel=0.01)


def test_an_unknown_radio_is_refused():
    with pytest.raises(TapError, match="ideal, rough, raw"):
        Radio(LINK, "perfect")
