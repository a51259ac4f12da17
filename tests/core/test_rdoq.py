"""Symbols that are optimised by their real bits must still be what the encoder says that they are."""

import numpy as np
import pytest

from tap_core import Decoder, Encoder, Link, quality

LINK = Link(106, 720e3, rx=2, pols=2, rows=2, cols=4)


@pytest.mark.parametrize("limits", [{"target_nmse_db": -20}, {"max_bits": 120}, {"max_bits": 360}])
@pytest.mark.parametrize("track", [False, True])
def test_the_claimed_error_is_the_decoded_one(channels, limits, track):
    for ue in (2, 8):
        encoder, decoder = Encoder(LINK, effort="best", track=track, **limits), Decoder(LINK)
        for h in channels.traced(LINK, ue, 3, 15):
            report = encoder.encode(h[None], 0)
            assert report.bits <= limits.get("max_bits", np.inf)
            assert quality.nmse_db(h, decoder.decode(report)) == pytest.approx(report.nmse_db, abs=0.1)


def test_the_best_effort_takes_fewer_bits(channels):
    sizes = [
        [Encoder(LINK, effort=effort).encode(channels.traced(LINK, ue), 0).bits for effort in ("best", "fast")]
        for ue in range(9)
    ]
    assert np.divide(*np.sum(sizes, axis=0)) < 0.96
