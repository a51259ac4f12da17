"""The judge of a precoder report's rows, against plain SVDs, and the steps that it leads to."""

import numpy as np
import pytest

from tap_core import Link
from tap_core.encoding.ascent import better_rows
from tap_core.encoding.merit import Judge

CASES = {
    "one layer": (Link(53, 180e3, rx=2, pols=2, cols=4), 4, 1),
    "two layers": (Link(70, 360e3, rx=4, pols=2, cols=3), 2, 2),
    "every layer": (Link(17, 720e3, rx=3, cols=5), 1, 3),
}


def gaussian(seed, *shape):
    return (np.random.default_rng(seed).normal(size=(*shape, 2)) @ [1, 1j]).astype(np.complex64)


def channel(link):
    h = gaussian(0, link.rx, link.ports, 1) + 0.3 * gaussian(1, *link.shape)
    return h * np.float32(0.5) ** np.arange(link.rx, dtype=np.float32)[:, None, None]


def eigenbeams(rows, width, layers):
    bands = (rows[..., start : start + width].swapaxes(1, 2) for start in range(0, rows.shape[2], width))
    return np.array([np.linalg.svd(band.reshape(-1, rows.shape[1]))[2][:layers] for band in bands])


@pytest.mark.parametrize(("link", "width", "layers"), CASES.values(), ids=CASES)
def test_the_verdict_is_that_of_plain_svds(link, width, layers):
    h = channel(link)
    rows = h[:layers] + 0.2 * gaussian(2, layers, *link.shape[1:])
    judge = Judge(link, h, layers, 1)
    verdict = judge.verdict(rows)
    heard, best = (eigenbeams(each, 1, layers) @ h.conj().T for each in (rows, h))
    share = np.sum(abs(heard) ** 2) / np.sum(abs(best) ** 2)
    sgcs = np.mean(abs(np.vecdot(eigenbeams(rows, width, layers), eigenbeams(h, width, layers))) ** 2)
    assert verdict.layers == layers
    assert verdict.loss == pytest.approx(1 - share, abs=1e-5)
    assert verdict.merit == pytest.approx((share + sgcs) / 2, abs=3e-3)
    assert np.linalg.norm(judge.received(verdict), axis=2) == pytest.approx(np.linalg.norm(heard, axis=2), rel=1e-3)


@pytest.mark.parametrize(("link", "width", "layers"), CASES.values(), ids=CASES)
def test_steps_lead_to_the_best_beams(link, width, layers):
    h = channel(link)
    judge = Judge(link, h, layers, 1)
    first = verdict = judge.verdict(h[:layers] + 0.5 * gaussian(2, layers, *link.shape[1:]))
    for _ in range(12):
        verdict = judge.verdict(better_rows(judge, verdict, 0.7))
    assert 1 - verdict.merit < 0.2 * (1 - first.merit)


def test_a_layer_that_the_rows_lack_is_counted_out():
    link, _, layers = CASES["two layers"]
    h = channel(link)
    assert Judge(link, h, layers, 1).verdict(np.stack([h[0], 2j * h[0]])).layers == 1
