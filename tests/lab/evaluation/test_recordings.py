import numpy as np
import pytest

from tap_core import TapError
from tap_lab.evaluation.recordings import recorded


@pytest.fixture
def read(tmp_path):
    def save_and_read(h, axes, ues):
        np.save(tmp_path / "h.npy", h)
        return recorded(tmp_path / "h.npy", None, {"axes": axes, "spacing_hz": 1e6}, ues)

    return save_and_read


def noise(*shape):
    return np.random.default_rng(0).standard_normal((*shape, 2)) @ [1, 1j]


def test_empty_ues_and_tones_are_left_out_and_training_has_other_ues(read):
    h = noise(600, 2, 16) * 1e-12
    h[::2], h[..., 8] = 0, np.nan
    study = read(h, "ue,port,subcarrier", 8)
    (test,), (train,) = study.test, study.train
    assert (len(test.ues), len(train.ues), test.together, test.link.subcarriers) == (8, 292, 4, 15)
    for ue in test.ues:
        np.testing.assert_array_equal(ue.snapshots[0, 0], np.delete(h[ue.number], 8, axis=-1))
    assert not {ue.content for ue in test.ues} & {ue.content for ue in train.ues}
    assert np.mean(np.abs(test.ues[0].window(test.link, 1)) ** 2) == pytest.approx(1)


def test_one_ues_windows_are_neither_served_together_nor_trained_on(read):
    h = noise(14, 6400)
    study = read(h, "subcarrier,time", 8)
    (test,) = study.test
    assert (len(test.ues), test.snapshots, test.together, study.train) == (8, 16, 1, [])
    for ue in test.ues:
        assert ue.number == 0
        np.testing.assert_array_equal(ue.snapshots[:, 0, 0], h[:, ue.time - 15 : ue.time + 1].T)


def test_a_file_with_nothing_measured_is_refused(read):
    with pytest.raises(TapError, match="only zeros and NaN"):
        read(np.zeros((3, 16), complex), "ue,subcarrier", 2)
