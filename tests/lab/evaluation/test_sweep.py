import numpy as np

from tap_lab.evaluation.sweep import Job, Outcome, Store


def work(channels):
    """Only its name counts here."""


def test_scores_do_not_outlive_the_weights_that_they_were_measured_with(channels, tmp_path):
    store, training = Store(tmp_path), Job("training", work, channels, trains=True)
    scoring = Job("scoring", work, channels, needs=training)
    store.save(training, Outcome([], {"w": np.zeros(3)}))
    store.save(scoring, Outcome([{"nmse_db": -3}]))
    assert store.has(scoring)
    store.save(training, Outcome([], {"w": np.ones(3)}))
    assert not store.has(scoring)
    next(tmp_path.glob("training/*.npz")).unlink()
    assert not store.has(training)
