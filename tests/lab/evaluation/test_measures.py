from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tap_core import Link, quality
from tap_core.paths import PathSet
from tap_lab.baselines.codebooks import Type1
from tap_lab.baselines.combined import Combined
from tap_lab.baselines.greedy import Omp
from tap_lab.baselines.method import PerfectCsi
from tap_lab.baselines.swept import Swept
from tap_lab.evaluation import physics
from tap_lab.evaluation.channels import Channels, RecordedUe, simulated
from tap_lab.evaluation.measures import Trial, measure, observe

TYPE1 = Swept("Type I", Type1, ({"layers": 2},))


def rows(channels, method, **conditions):
    return pd.DataFrame(measure(channels, Trial("test", method, **conditions)).rows)


def truths(channels):
    return np.array([ue.window(channels.link, 1)[0] for ue in channels.ues], complex)


def test_noise_has_its_level_and_the_newest_snapshot_ignores_the_window(channels):
    (truth, short), (_, long) = (observe(channels.ues[0], channels.link, Trial("", None, w, 10.0)) for w in (1, 8))
    assert np.mean(np.abs(truth) ** 2) == pytest.approx(1)
    assert quality.nmse_db(truth, short[0]) == pytest.approx(-10, abs=0.5)
    np.testing.assert_allclose(long[-1], short[0], atol=1e-5)


def test_errors_are_against_the_clean_channel(channels):
    np.testing.assert_allclose(rows(channels, PerfectCsi(), snr_db=20.0).nmse_db, -20, atol=0.5)


def right_vectors(h):
    """[tone, ue, layer, port] of `h` [tone, ue, rx, port], which each two resource blocks share."""
    pairs = np.concatenate([h[::2], h[1::2]], axis=2)
    return np.linalg.svd(pairs)[2].repeat(2, axis=0)


def test_perfect_sum_rate_matches_a_plain_calculation(channels):
    h, noise = truths(channels).transpose(3, 0, 1, 2), 0.1
    strengths = np.linalg.svd(h, compute_uv=False)
    reported = right_vectors(h)[:, :, 0] * np.sqrt(np.mean(strengths[..., 0] ** 2, axis=0))[:, None]
    total = 0
    for tone, g in zip(h, reported, strict=True):
        w = g.conj().T @ np.linalg.inv(g @ g.conj().T + 4 * noise * np.eye(4))
        for ue, heard in enumerate(tone @ (w / np.linalg.norm(w, axis=0) / 2)):
            others = np.delete(heard, ue, axis=1)
            sinr = heard[:, ue].conj() @ np.linalg.solve(noise * np.eye(2) + others @ others.conj().T, heard[:, ue])
            total += np.log2(1 + sinr.real) / len(h)
    np.testing.assert_allclose(rows(channels, PerfectCsi(), rank=1).sum_rate, total, rtol=1e-4)


def test_perfect_capacity_at_rank_2_shares_the_power(channels):
    h = truths(channels).transpose(3, 0, 1, 2)
    strengths = np.linalg.svd(h @ right_vectors(h)[:, :, :2].conj().mT, compute_uv=False)
    measured = rows(channels, PerfectCsi(), rank=2)
    np.testing.assert_allclose(measured.capacity, np.log2(1 + 5 * strengths**2).sum(2).mean(0), rtol=1e-4)
    np.testing.assert_allclose(measured.sgcs, 1, atol=1e-4)
    assert measured.sum_rate.isna().all()


@pytest.mark.parametrize(
    ("link", "edges"),
    [
        (Link(52, 180e3, rx=2, pols=2, cols=4), range(4, 52, 4)),
        (Link(273, 360e3, rx=2, pols=2, cols=4), range(16, 273, 16)),
        (Link(np.delete(np.arange(300), 150), 15e3, rx=2, pols=2, cols=4), [48, 96, 144, 191, 239, 287]),
    ],
)
def test_sgcs_is_for_each_layer_in_order_on_the_standards_subbands(channels, link, edges):
    one = Channels("room", "other", link, channels.ues[:1])
    (truth,) = truths(one)
    beams = next(TYPE1.reports(link, truth[None])).rebuild().conj()
    expected = []
    for h, w in zip(np.split(truth, edges, axis=2), np.split(beams, edges, axis=2), strict=True):
        vectors = np.linalg.eigh(np.einsum("rpn,rqn->pq", h.conj(), h))[1]
        expected.append([2 * abs(np.vdot(vectors[:, -1 - layer], w[layer, :, 0])) ** 2 for layer in (0, 1)])
    measured = rows(one, TYPE1, rank=2).iloc[0]
    np.testing.assert_allclose([measured.sgcs_1, measured.sgcs_2], np.mean(expected, axis=0), atol=1e-4)
    assert measured.sgcs == pytest.approx(np.mean(expected), abs=1e-4)


def test_a_method_that_cannot_run_says_why(channels):
    narrow = replace(channels, link=Link(256, 30e3, rx=2, pols=2, cols=4))
    (reason,) = rows(narrow, TYPE1, rank=2).left_out
    assert "22 resource blocks of 12 × 30 kHz" in reason


def test_a_layer_that_the_channel_lacks_counts_for_no_method(channels):
    one_layer = truths(channels)[0, :1, :, :1] * np.ones(channels.link.shape)
    flat = replace(channels, ues=[RecordedUe(0, one_layer[None])])
    assert rows(flat, PerfectCsi(), rank=2).sgcs[0] == pytest.approx(1)
    measured = rows(flat, TYPE1, rank=2).iloc[0]
    assert np.isnan(measured.sgcs_2)
    assert measured.sgcs == measured.sgcs_1


def test_combining_halves_the_bits_and_keeps_most_of_the_rate(channels):
    whole, combined = (rows(channels, method, rank=1) for method in (Omp((8,), (8,)), Combined(Omp((8,), (8,)))))
    assert (whole.bits - combined.bits == 8 * 8 * 2 * 8).all()
    assert 0.9 < combined.capacity.sum() / whole.capacity.sum() < 1


def test_the_error_of_a_delay_offset_follows_its_closed_form(channels):
    errors = pd.DataFrame(physics.delay_offsets(channels).rows).pivot(
        index="offset_ns", columns="method", values="nmse_db"
    )
    np.testing.assert_allclose(errors.iloc[:, 0], errors.iloc[:, 1], atol=0.05)


def test_ues_served_together_share_a_cell(tmp_path, random_paths):
    cells = [0] * 6 + [1] * 3 + [2] * 9
    for split in ("train", "test"):
        (tmp_path / split).mkdir()
        PathSet([random_paths(ue) for ue in range(len(cells))], cells).save(tmp_path / split / "rt_uma.npz")
    (test,) = simulated(tmp_path, ["rt_uma"], ["nr"], 12).test
    assert [cells[ue.number] for ue in test.ues] == [0] * 4 + [2] * 8
    with pytest.raises(ValueError, match="has 12 test UEs"):
        simulated(tmp_path, ["rt_uma"], ["nr"], 16)
