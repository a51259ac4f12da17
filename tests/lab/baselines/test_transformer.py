import numpy as np
import pytest

from tap_core import Link
from tap_core.codec import Ends
from tap_lab.baselines.transformer import Training, Transformer, eigenvectors, network, training
from tap_lab.baselines.transformer.centring import Centres
from tap_lab.evaluation.similarity import Similarity

LINK = Link(24, 180e3, pols=2, cols=4)


@pytest.fixture(scope="module")
def windows(rays):
    return np.array([rays(LINK, [0, 3e-7], seed) for seed in range(400)])


@pytest.fixture
def begin(windows, tmp_path, monkeypatch):
    monkeypatch.setattr(network, "WIDTH", 16)
    for name, value in {"STEPS_PER_CHECK": 20, "BATCH": 32, "AVERAGING": 0.5, "RATE": 1e-2}.items():
        monkeypatch.setattr(training, name, value)
    vectors = eigenvectors(LINK, windows[:, 0], 1)
    return lambda payloads=(40,): Training(vectors[40:], vectors[:40], payloads, tmp_path / "transformer.pt")


def test_centring_is_undone_up_to_each_subbands_phase(windows):
    vectors = eigenvectors(LINK, windows[:20, 0], 1)
    centres = Centres.of(vectors)
    centred = centres.centre(vectors)
    assert not np.any(Centres.of(centred))
    np.testing.assert_allclose(abs(np.sum(vectors.conj() * centres.restore(centred), axis=(2, 3, 4))), 1, atol=1e-5)


def test_it_learns_until_flat_and_the_codec_gives_what_the_curve_says(windows, begin, monkeypatch):
    for name, value in {"LEAST_GAIN": 0.03, "PATIENCE": 1, "HALVINGS": 2}.items():
        monkeypatch.setattr(training, name, value)
    run = begin()
    run.run()
    first, *_, last = run.curve
    assert run.flat
    assert last["held_out_sgcs"] > max(first["held_out_sgcs"], 0.7)
    ends = Ends(Transformer, LINK, network=run.network, bits=40)
    reports = [ends.encode(window) for window in windows[:40]]
    scores = [
        Similarity(LINK, h[0], 1).layers(ends.decode(r), True) for h, (r, _) in zip(windows, reports, strict=False)
    ]
    assert np.mean(scores) == pytest.approx(last["held_out_sgcs"], abs=2e-3)
    assert {bits for _, bits in reports} == {39}
    assert set(np.unique([report.entries for report, _ in reports])) == {0, 1, 2, 3}


def test_a_stopped_training_goes_on_and_another_task_starts_afresh(begin):
    stopped = begin()
    stopped.run(0)
    resumed = begin()
    assert (resumed.curve, resumed.flat) == (stopped.curve, False)
    for run in stopped, resumed:
        run.run(1.001 * run.curve[-1]["cpu_s"])
    assert resumed.curve[1]["held_out_sgcs"] == pytest.approx(stopped.curve[1]["held_out_sgcs"])
    assert not begin((48,)).curve
