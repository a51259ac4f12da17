import numpy as np
import pandas as pd
import pytest

from tap_cli.main import main
from tap_lab.baselines.transformer import network, training
from tap_lab.datasets import urban
from tap_lab.study import inputs, run


@pytest.fixture(scope="module", autouse=True)
def small():
    """Few UEs in a drop, a tiny network and two of each codebook's settings, all in this process."""

    def in_turn(jobs, *_):
        return [row for job in jobs for row in job.function(job.channels, *job.arguments).rows]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(urban, "UES_PER_SECTOR", 1)
        patch.setattr(network, "WIDTH", 8)
        patch.setattr(training, "STEPS_PER_CHECK", 2)
        patch.setattr(run, "run_all", in_turn)
        for kind in run.EnhancedType2, run.DopplerType2:
            patch.setattr(kind, "combinations", kind.combinations[:3:2])
        yield


def study(folder, *arguments):
    return main(["study", "-o", str(folder), *map(str, arguments)])


def test_the_study_runs_every_condition_and_its_tables_follow_from_the_rows(tmp_path):
    assert (
        study(
            tmp_path, "--ues", 2, "--ranks", 2, "--training-drops", 1, "--training-minutes", 1e-6, "--payloads", 64, 120
        )
        == 0
    )
    rows = pd.read_csv(tmp_path / "rows.csv")
    methods = {"TAP", "TAP tracking", "eType II", "Transformer"}
    assert rows.groupby("experiment").method.agg(set).to_dict() == {
        "ideal": methods,
        **dict.fromkeys(["late", "sparse"], methods | {"eType II Doppler"}),
    }
    assert set(rows[rows.method == "Transformer"].bits) == {2 * 64, 2 * 120}
    for condition, measured in rows.groupby("experiment"):
        table = (
            pd.read_csv(tmp_path / f"{condition}.csv").query("environment == 'all'").set_index(["method", "payload"])
        )
        for (method, payload), line in table.iterrows():
            points = measured[measured.method == method].groupby("setting")[["bits", "sgcs"]].mean().to_numpy()
            mixes = [
                np.interp(2 * payload, (a, b), (f, g)) for a, f in points for b, g in points if a <= min(b, 2 * payload)
            ]
            assert line.sgcs == pytest.approx(max(mixes, default=np.nan), abs=1e-5, nan_ok=True)
            assert line.sgcs == pytest.approx((line.sgcs_1 + line.sgcs_2) / 2, abs=1e-5, nan_ok=True)
            assert line.gain_percent == pytest.approx(
                100 * (line.sgcs / table.sgcs["eType II", payload] - 1), abs=0.01, nan_ok=True
            )
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "TR 38.901 v16.1" in page
    assert page.index("stopped before its held-out curve was flat") < page.index("Who wins")


def test_a_users_eigenvectors_score_as_the_channels_that_they_came_from(tmp_path):
    sets, rng = inputs.dropped(4, "16.1", 1, tmp_path).test, np.random.default_rng(0)
    h = np.array([ue.window(test.link, 1)[0] for test in sets for ue in test.ues]).reshape(-1, 4, 2, 2, 8, 13, 4)
    blocks = h.transpose(0, 5, 1, 6, 2, 4, 3).reshape(len(h), 13, 16, 32)  # 3GPP counts polarisation, column, row.
    vectors = np.linalg.svd(blocks)[2][:, :, :2].conj() * np.exp(9j * rng.random((len(h), 13, 2, 1)))
    np.save(tmp_path / "v.npy", vectors)
    common = ["--ues", 4, "--ranks", 2, "--training-minutes", 0]
    assert study(tmp_path / "file", tmp_path / "v.npy", "--axes", "sample,subband,layer,port", *common) == 0
    assert study(tmp_path / "drop", "--conditions", "ideal", *common) == 0
    file, drop = (
        pd.read_csv(tmp_path / name / "ideal.csv").set_index(["environment", "method"]) for name in ("file", "drop")
    )
    # Rotations of the beams can tie, and rounding then decides between them.
    for layer in "sgcs_1", "sgcs_2":
        np.testing.assert_allclose(file[layer]["all", "eType II"], drop[layer]["all", "eType II"], atol=0.015)
    assert file.sgcs["all", "TAP"].max() > file.sgcs["all", "eType II"].max()


@pytest.mark.parametrize(
    ("shape", "arguments", "message"),
    [
        ((3, 13, 32), ["--ranks", 2], "have 1 layers"),
        ((3, 25, 32), [], "has 25 subbands"),
        ((3, 13, 32), ["--axes", "ue,subband,port"], "--axes takes sample"),
        ((3, 13, 32), ["--conditions", "late"], "only condition is ideal"),
        ((3, 13, 32), ["--payloads", 8], "from 32"),
    ],
)
def test_mistakes_are_named(tmp_path, capsys, shape, arguments, message):
    np.save(tmp_path / "v.npy", np.ones(shape, complex))
    assert study(tmp_path, tmp_path / "v.npy", *arguments) == 1
    assert message in capsys.readouterr().err
