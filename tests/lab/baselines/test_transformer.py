import numpy as np
import pytest
import torch

from tap_core import Link, TapError
from tap_core.codec import Ends
from tap_lab.baselines.transformer import Training, Transformer, eigenvectors, experts, network, quantiser, training
from tap_lab.baselines.transformer.centring import Centres
from tap_lab.evaluation.similarity import Similarity

LINK = Link(24, 180e3, pols=2, cols=4)


@pytest.fixture(scope="module")
def windows(rays):
    return np.array([rays(LINK, [0, 3e-7], seed) for seed in range(400)])


@pytest.fixture
def begin(windows, tmp_path, monkeypatch):
    monkeypatch.setattr(network, "WIDTH", 16)
    monkeypatch.setattr(experts, "EXAMPLES_PER_EXPERT", 80)
    for name, value in {"STEPS_PER_CHECK": 10, "BATCH": 32}.items():
        monkeypatch.setattr(training, name, value)
    vectors = eigenvectors(LINK, windows[:, 0], 1)
    return lambda payloads=(40,): Training(vectors[40:], vectors[:40], payloads, tmp_path / "transformer.pt")


def test_centring_is_undone_up_to_each_subbands_phase(windows):
    vectors = eigenvectors(LINK, windows[:20, 0], 1)
    centres = Centres.of(vectors)
    centred = centres.centre(vectors)
    assert not np.any(Centres.of(centred))
    np.testing.assert_allclose(abs(np.sum(vectors.conj() * centres.restore(centred), axis=(2, 3, 4))), 1, atol=1e-5)


def test_it_trains_until_flat_and_the_codec_gives_what_the_curve_says(windows, begin, monkeypatch):
    for name, value in {"LEAST_GAIN": 0.03, "HALVINGS": 2}.items():
        monkeypatch.setattr(training, name, value)
    run = begin()
    run.run()
    last = run.curve[-1]
    assert run.flat
    assert last["held_out_sgcs"] > 0.8
    ends = Ends(Transformer, LINK, network=run.network, bits=40)
    reports = [ends.encode(window) for window in windows[:40]]
    scores = [
        Similarity(LINK, h[0], 1).layers(ends.decode(r), True) for h, (r, _) in zip(windows, reports, strict=False)
    ]
    assert np.mean(scores) == pytest.approx(last["held_out_sgcs"], abs=2e-3)
    assert {bits for _, bits in reports} == {40}
    for report, _ in reports:
        widths = run.network.experts.widths[0, report.code.experts]
        assert torch.all((report.code.entries >= 0) & (report.code.entries < 2**widths))
        # Two polarisations, 16 beams and four experts take 7 bits.
        assert (widths.sum(), report.centres.across < 16, report.code.experts < 4) == (33, True, True)
    with pytest.raises(TapError, match=r"trained for \[40\]"):
        Transformer(LINK, run.network, bits=48)


def test_the_transformers_learn_what_the_experts_leave(begin, monkeypatch):
    monkeypatch.setattr(training, "STEPS_PER_CHECK", 40)
    run = begin((32,))
    run.run(0)
    run.run(1.001 * run.curve[0]["cpu_s"])
    assert run.curve[1]["held_out_sgcs"] > run.curve[0]["held_out_sgcs"]


@pytest.mark.parametrize(("width", "error"), [(0, 1), (1, 0.3634), (2, 0.1175), (3, 0.03454), (4, 0.009497)])
def test_the_quantiser_has_the_error_of_maxs_table(width, error):
    values, widths = torch.special.ndtri(torch.linspace(1e-5, 1 - 1e-5, 50_000)), torch.tensor(width)
    rounded = quantiser.restore(quantiser.quantise(values, widths), widths)
    assert float(torch.mean((values - rounded) ** 2)) == pytest.approx(error, rel=0.02)


def test_an_entry_of_four_times_the_variance_gets_a_bit_more():
    assert quantiser.share(torch.tensor([64.0, 256, 16, 1e-3]), 12).tolist() == [4, 5, 3, 0]


def test_a_stopped_training_goes_on_and_another_task_starts_afresh(begin):
    stopped = begin()
    stopped.run(0)
    resumed = begin()
    assert (resumed.curve, resumed.flat) == (stopped.curve, False)
    for run in stopped, resumed:
        run.run(1.001 * run.curve[-1]["cpu_s"])
    assert resumed.curve[1]["held_out_sgcs"] == pytest.approx(stopped.curve[1]["held_out_sgcs"])
    assert not begin((48,)).curve
