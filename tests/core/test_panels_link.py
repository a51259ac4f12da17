"""A link of several panels, apart from its coding."""

import numpy as np
import pytest

from tap_core import Link, TapError
from tap_core.link.ports import port_positions
from tap_core.paths import Paths, PathSet

LINK = Link(52, 180e3, rx=2, panels=3, pols=2, rows=2, cols=4)


def test_panels_count_in_the_ports_and_tell_links_apart():
    assert LINK.shape == (2, 48, 52)
    assert "panels=3" in repr(LINK)
    assert Link.from_bytes(LINK.to_bytes()).panels == LINK.replace(rx=1).panels == 3
    assert len({LINK, LINK.replace(panels=2), LINK.replace(panels=1), LINK.replace(panels=1, rows=6)}) == 4


@pytest.mark.parametrize("changes", [{"panels": 0}, {"panels": 17, "rows": 1}, {"panels": 2.5}, {"cols": 32}])
def test_impossible_panels_are_refused(changes):
    with pytest.raises(TapError, match="panels"):
        LINK.replace(**changes)


def test_the_panel_is_slowest_unless_the_order_names_it():
    assert port_positions(1, 2, 2, "pol,col,row", panels=2).tolist() == [0, 2, 1, 3, 4, 6, 5, 7]
    assert port_positions(2, 1, 2, "pol,panel,row,col", panels=2).tolist() == [0, 1, 4, 5, 2, 3, 6, 7]


def test_panels_that_touch_see_the_channel_of_one_large_panel():
    rng = np.random.default_rng(0)
    u, v, doppler = rng.uniform(-1, 1, (3, 5))
    paths = PathSet([Paths(np.arange(5) * 90e-9, u, v, doppler, rng.standard_normal((5, 2, 2, 2)) @ [1, 1j])], [0])
    whole = paths.cfr(LINK.replace(panels=1, rows=4, cols=8), 0).reshape(2, 2, 4, 8, 52)
    parts = paths.cfr(LINK, 0, panel_places=[(0, 0), (2, 0), (0, 1)]).reshape(2, 3, 2, 2, 4, 52)
    for panel, (row, col) in enumerate([(0, 0), (0, 4), (2, 0)]):
        np.testing.assert_allclose(parts[:, panel], whole[:, :, row : row + 2, col : col + 4], atol=1e-4)
    with pytest.raises(TapError, match="panel_places"):
        paths.cfr(LINK, 0, panel_places=[0, 2, 4])
