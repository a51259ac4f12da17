"""The compiled transforms against their definitions, in double precision."""

import numpy as np
import pytest

from tap_core import Link, quality
from tap_core.encoding.workspace import workspace
from tap_core.format.rebuild import rebuild
from tap_core.link.steering import steering
from tap_core.remainder.projection import Projector

GRIDS = [12, 13, 26, 51, 102, 273, 409, 1620, np.r_[-300:-3, 4:290], np.r_[0:90:3, 91, 400] + 10**9]


@pytest.mark.parametrize("grid", GRIDS, ids=lambda grid: str(np.size(grid) if np.ndim(grid) else grid))
def test_least_squares_matches_numpy(channels, grid):
    link, rng = Link(grid, 30e3, rx=2, rows=3, cols=7), np.random.default_rng(0)
    h = (channels.gaussian(rng, 42, link.subcarriers) / np.sqrt(42)).astype(np.complex64)
    delays = (np.arange(5) + rng.random(5) / 2) / 5 - 0.3
    space = workspace(link, link.rx)
    found = Projector(link, space.view, space.intake, h).solve(delays)

    basis = np.exp(-2j * np.pi * np.outer(link.positions, delays))
    amplitudes = np.linalg.lstsq(basis, h.T.astype(complex), rcond=None)[0]
    assert quality.nmse_db(amplitudes, found.amplitudes) < -90

    def residual(moved):
        return np.linalg.lstsq(np.exp(-2j * np.pi * np.outer(link.positions, moved)), h.T.astype(complex), None)[
            1
        ].sum()

    nudge = 1e-4 / link.span
    slopes = [(residual(delays + step) - residual(delays - step)) / (2 * nudge) for step in nudge * np.eye(5)]
    assert quality.nmse_db(np.array(slopes) / link.subcarriers, -2 * found.gradient) < -60


@pytest.mark.parametrize(("tones", "antennas", "taps"), [(1, 1, 1), (31, 3, 2), (32, 4, 0), (33, 5, 7), (1000, 66, 40)])
def test_rebuild_is_the_plain_product(channels, tones, antennas, taps):
    rng = np.random.default_rng(tones)
    frequencies, delays = rng.uniform(-8000, 8000, tones), rng.random(taps)
    amplitudes = channels.gaussian(rng, taps, 1, antennas).astype(np.complex64)
    expected = np.einsum("ksa,kn->san", amplitudes, np.exp(-2j * np.pi * np.outer(delays, frequencies)))
    assert quality.nmse_db(expected, rebuild(frequencies, delays, amplitudes)) < -115


def test_steering_vectors_are_their_definition():
    u, v = np.random.default_rng(0).uniform(-1, 1, (2, 5, 1, 1))
    expected = np.exp(2j * np.pi * (u * (np.arange(128) - 63.5) + v * (np.arange(2) - 0.5)[:, None]))
    assert quality.nmse_db(expected.reshape(5, -1), steering(2, 128, u.ravel(), v.ravel())) < -140
