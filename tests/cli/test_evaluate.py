import html.parser
import itertools
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest
import scipy.io
import scipy.stats

from tap_cli import evaluate
from tap_cli.main import main
from tap_core import Link
from tap_core.link import Calibration
from tap_core.paths import Paths, PathSet
from tap_lab.baselines.csinet import Budget
from tap_lab.evaluation import channels, cost, sweep
from tap_lab.evaluation.report import plots
from tap_lab.evaluation.scope import QUICK

LINK = Link(72, 1e6, rx=2, pols=2, cols=4)
TINY = replace(
    QUICK,
    environments=("rt_uma", "tr38901_uma"),
    profiles=("nr",),
    csinet=Budget(depth=8, code_size=32, examples=32, held_out=4, steps=2, batch=4),
    delaynet_steps=1,
    budgets=(128, 512),
    taps=(2, 20),
    widths=(4, 16),
    coefficients=(16,),
    snrs_db=(0,),
    arrays=((1, 4),),
    combinations=(3,),
)


def path_set(seed, ues):
    rng = np.random.default_rng(seed)
    gains = (rng.standard_normal((ues, 3, 2, 2, 2)) @ [1, 1j]).astype(np.complex64)
    return PathSet([Paths(np.array([0, 2e-8, 7e-8]), *rng.uniform(-0.8, 0.8, (3, 3)), g) for g in gains], [0] * ues)


@pytest.fixture(scope="module", autouse=True)
def small_scope():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(evaluate, "QUICK", TINY)
        patch.setattr(cost, "TIMED_UES", 1)
        patch.setitem(channels.PROFILES, "nr", LINK)
        yield


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for offset, (split, ues) in enumerate([("train", 8), ("test", 4)]):
        (folder / split).mkdir()
        for seed, environment in enumerate(TINY.environments):
            path_set(2 * seed + offset, ues).save(folder / split / f"{environment}.npz")
    return folder


@pytest.fixture(scope="module")
def cluster():
    """A scheduler and two worker processes, which the command reaches over TCP."""
    with sweep.connect(None, 2) as client:
        yield client


@pytest.fixture(scope="module")
def whole(data, cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    assert run(folder, "--data", data, "--scheduler", cluster.scheduler.address) == 0
    return folder


@pytest.fixture
def no_plots(monkeypatch):
    """For tests that read only tables: drawing takes most of a small run's time."""
    for kind in "curves", "histograms":
        monkeypatch.setattr(plots, kind, lambda *_: [])


def run(output, *arguments):
    return main(["evaluate", "--quick", "-o", str(output), *map(str, arguments)])


class Page(html.parser.HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(file.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)


def test_the_page_needs_no_other_file_and_links_only_what_is_there(whole):
    tags = Page(whole / "report.html").tags
    sources = [attributes["src"] for _, attributes in tags if "src" in attributes]
    assert len(sources) > 12
    assert all(source.startswith("data:image/svg+xml") for source in sources)
    anchors = {f"#{attributes.get('id')}" for _, attributes in tags}
    assert {attributes["href"] for tag, attributes in tags if tag == "a"} <= anchors | {f.name for f in whole.iterdir()}


def test_every_method_is_measured_and_tap_wins_on_three_paths(whole):
    rows = pd.read_csv(whole / "rows.csv")
    assert set(rows[rows.experiment == "precoding"].method) == {
        *("TAP", "TAP best effort", "TAP tracking", "TAP paper", "OMP on grid", "OMP off grid", "IFFT peaks", "LASSO"),
        *("TVAL3", "CsiNet-UPA", "CsiNet-LSTM-UPA", "Type I", "Type II", "eType II", "Perfect CSI"),
    }
    errors = pd.read_csv(whole / "nmse-against-bits.csv").query("environment == 'all' and budget == 512")
    assert errors.method[errors.nmse_db.idxmin()] in ("TAP", "TAP best effort", "TAP tracking")
    assert pd.read_csv(whole / "transfer-environments.csv").rt_uma[0] < 0
    assert (pd.read_csv(whole / "cost.csv").ue_ms > 0).sum() == 13


def table(folder, name):
    return pd.read_csv(folder / f"{name}.csv").itertuples()


@pytest.fixture(scope="module")
def rows_of(whole):
    """The rows behind one line of a table, chosen by the columns that both have."""
    rows = pd.read_csv(whole / "rows.csv").dropna(subset="ue")

    def select(experiment, line, *columns):
        wanted = {"experiment": experiment} | {name: getattr(line, name) for name in ("method", *columns)}
        if getattr(line, "environment", "all") != "all":
            wanted["environment"] = line.environment
        return rows[np.all([rows[name] == value for name, value in wanted.items()], axis=0)]

    return select


def each_ue(rows):
    return [reports for _, reports in rows.groupby(["environment", "ue"])]


def best_of_each_ue(rows):
    return rows.loc[[reports.nmse_db.idxmin() for reports in each_ue(rows)]]


def mean_db(rows):
    return np.maximum(rows.nmse_db, -50).mean()


def linear_mean_db(rows):
    return 10 * np.log10(np.mean(10 ** (rows.nmse_db / 10)))


def check_size(line, points, goal):
    """`points` are (bits, gain). Any two may be mixed."""
    sizes = [bits for bits, gain in points if gain >= goal]
    sizes += [
        a + (b - a) * (goal - f) / (g - f) for (a, f), (b, g) in itertools.permutations(points, 2) if f < goal < g
    ]
    assert line.bits == pytest.approx(min(sizes, default=np.nan), rel=1e-3, nan_ok=True)
    assert line.at_most == (min(points, key=lambda point: (point[0], -point[1]))[1] > goal)


@pytest.mark.parametrize(("name", "mean"), [("bits-to-target", mean_db), ("bits-to-linear-target", linear_mean_db)])
def test_bits_to_the_target_follow_from_the_rows(whole, rows_of, name, mean):
    for line in (line for line in table(whole, name) if line.environment == "all"):
        rows = rows_of("fidelity", line)
        smallest = max(reports.bits.min() for reports in each_ue(rows))
        ways = [best_of_each_ue(rows[rows.bits <= budget]) for budget in set(rows.bits) if budget >= smallest]
        ways += [reports for _, reports in rows.groupby("setting")]
        check_size(line, [(way.bits.mean(), -mean(way)) for way in ways], 20)


def test_bits_to_the_sum_rate_follow_from_the_rows(whole, rows_of):
    for line in table(whole, "bits-to-sum-rate"):
        perfect = rows_of("precoding", line._replace(method="Perfect CSI")).sum_rate.mean()
        means = rows_of("precoding", line).query("rank == 1").groupby("setting")[["bits", "sum_rate"]].mean()
        check_size(line, list(zip(means.bits, 100 * means.sum_rate / perfect, strict=True)), 95)


@pytest.mark.parametrize(
    ("name", "experiment", "columns"),
    [
        ("nmse-against-bits", "fidelity", []),
        ("nmse-against-taps", "fidelity", ["taps"]),
        ("noise", "noise", ["snr_db", "snapshots"]),
    ],
)
def test_errors_follow_from_the_rows(whole, rows_of, name, experiment, columns):
    for line in table(whole, name):
        rows = rows_of(experiment, line, *columns)
        best = best_of_each_ue(rows[rows.bits <= getattr(line, "budget", np.inf)])
        assert len(best) == (8 if line.environment == "all" else 4) // (2 if experiment == "noise" else 1)
        expected = mean_db(best), linear_mean_db(best), np.percentile(np.maximum(best.nmse_db, -50), 90)
        assert (line.nmse_db, line.linear_mean_db, line.p90_db) == pytest.approx(expected, abs=1e-3)
        assert getattr(line, "bits", best.bits.mean()) == pytest.approx(best.bits.mean(), rel=1e-4)


@pytest.mark.parametrize(
    ("name", "experiment", "column"),
    [("precoding-against-bits", "precoding", "setting"), ("precoding-against-snr", "link snr", "link_snr_db")],
)
def test_precoding_follows_from_the_rows(whole, rows_of, name, experiment, column):
    measures = ["bits", "sum_rate", "capacity", "sgcs", "sgcs_1", "sgcs_2"]
    for line in table(whole, name):
        expected = rows_of(experiment, line, "rank", column)[measures].mean()
        assert [getattr(line, name) for name in measures] == pytest.approx(list(expected), rel=1e-4, nan_ok=True)


def test_the_smaller_tables_follow_from_the_rows(whole, rows_of):
    for line in table(whole, "nmse-at-20-taps"):
        rows = rows_of("fidelity", line).query("taps == 20 and environment == 'rt_uma'")
        assert line.rt_uma == pytest.approx(mean_db(best_of_each_ue(rows)), abs=1e-3)
    for line in table(whole, "taps-for-energy"):
        rows = rows_of("paths" if line.method == "True paths" else "fidelity", line).query("environment == 'rt_uma'")
        counts = sorted(np.fmin(ue.taps[~(ue.nmse_db > -13.01)].min(), np.inf) for ue in each_ue(rows))
        assert np.fmin(line.rt_uma, np.inf) == counts[2 if line.statistic == "median" else 3]
    for line in table(whole, "ablation"):
        rows = rows_of("fidelity" if line.method in ("IFFT peaks", "TAP paper") else "ablation", line)
        met = rows[(rows.nmse_db <= -19.7) & (rows.width.notna() | rows.taps.isna())]
        sizes = pd.Series([reports.bits.min() for reports in each_ue(met)])
        expected = np.exp(np.log(sizes.astype(float)).mean()), 100 * len(sizes) / 8
        assert (line.geometric_bits, line.reach_percent) == pytest.approx(expected, abs=0.51, nan_ok=True)
    for line in pd.read_csv(whole / "transfer-environments.csv").rename(columns={"trained on": "method"}).itertuples():
        assert line.rt_uma == pytest.approx(mean_db(rows_of("environments", line)), abs=1e-3)
    for line in table(whole, "linear-array"):
        means = [mean_db(reports) for _, reports in rows_of("linear array", line).groupby("setting")]
        assert line.nmse_db == pytest.approx(min(means), abs=1e-3)


def test_the_page_opens_with_who_wins_and_says_that_it_is_quick(whole, rows_of):
    text = " ".join(Page(whole / "report.html").texts)
    assert text.index("This is a quick run") < text.index("Who wins") < text.index("Quality against bits")

    def at_size(reports, line):
        gains = -np.maximum(reports.nmse_db, -50) if line.measure == "NMSE" else reports.sgcs
        pairs = itertools.product(zip(reports.bits, gains, strict=True), repeat=2)
        return max(np.interp(line.size, (a, b), (f, g)) for (a, f), (b, g) in pairs if a <= min(b, line.size))

    lines = list(table(whole, "who-wins"))
    assert {line.measure for line in lines} == {"NMSE", "SGCS at rank 1"}
    for line in lines:
        experiment = "fidelity" if line.measure == "NMSE" else "precoding"
        winner, loser = (
            np.array(
                [
                    at_size(ue, line)
                    for ue in each_ue(rows_of(experiment, SimpleNamespace(method=name)).query("rank != 2"))
                ]
            )
            for name in (line.winner, line.loser)
        )
        assert np.abs([line.winner_score, line.loser_score]) == pytest.approx([winner.mean(), loser.mean()], abs=1e-3)
        assert (line.ues_won, line.ues) == (np.sum(winner > loser), 8)
        least, most = scipy.stats.ttest_rel(winner, loser).confidence_interval()
        assert line.margin == pytest.approx((most - least) / 2, abs=1e-3)
        assert f"{line.winner} {'beats' if least > 0 else 'may lead'} {line.loser}" in text


CODEC = """
from pathlib import Path

import numpy as np


class Scaled:
    def __init__(self, link, step=0.0):
        self.link, self.gain = link, float(Path(__file__).with_name("weight").read_text()) - step

    def encode(self, window, noise_var, ahead):
        window *= self.gain
        return window[-1].astype(np.complex64).tobytes()

    def decode(self, report):
        return np.frombuffer(report, np.complex64).reshape(self.link.shape)
"""


def test_a_users_codec_is_measured_afresh_beside_ours(data, cluster, tmp_path, no_plots):
    (tmp_path / "mine.py").write_text(CODEC)
    codecs = ["--codec", f"{tmp_path / 'mine.py'}:Scaled", "step=0,0.4"]
    codecs += ["--codec", "tap_lab.baselines.codebooks:Type1", "layers=2"]
    chosen = ["--experiments", "fidelity", "precoding", "--methods", "type i", "--environments", "rt_uma"]
    for weight, errors in ("0.9", [-20, -6.02]), ("0.5", [-6.02, -0.92]):
        (tmp_path / "weight").write_text(weight)
        assert run(tmp_path, "--data", data, "--scheduler", cluster.scheduler.address, *chosen, *codecs) == 0
        rows = pd.read_csv(tmp_path / "rows.csv")
        mine = rows[(rows.method == "Scaled (yours)") & (rows.experiment == "fidelity")]
        assert list(mine.groupby("setting").nmse_db.mean()) == pytest.approx(errors, abs=0.01)
    assert set(mine.bits) == {64 * 2 * 8 * 72}
    ours = rows[(rows.method == "Type I") & (rows.setting == "layers=2, subband=8")]
    assert list(rows[rows.method == "Type1 (yours)"].sgcs) == list(ours.sgcs)


def test_a_local_run_gives_the_clusters_rows(whole, data, tmp_path, no_plots):
    chosen = ["--experiments", "precoding", "--methods", "omp", "csinet"]
    assert run(tmp_path, "--data", data, "--workers", 1, *chosen) == 0
    results = [file for file in (tmp_path / "jobs").glob("*/*.json") if "training" not in file.parent.name]
    assert len(results) > 10
    for file in results:
        assert file.read_bytes() == (whole / file.relative_to(tmp_path)).read_bytes()


def test_a_second_run_does_only_what_is_missing(data, cluster, tmp_path, no_plots):
    arguments = ["--data", data, "--scheduler", cluster.scheduler.address, "--experiments", "physics"]
    run(tmp_path, *arguments)
    before = (tmp_path / "rows.csv").read_bytes()
    lost, *kept = (tmp_path / "jobs").glob("*/*.json")
    lost.unlink()
    identities = [file.stat().st_ino for file in kept]
    run(tmp_path, *arguments)
    assert (tmp_path / "rows.csv").read_bytes() == before
    assert [file.stat().st_ino for file in kept] == identities


def test_local_workers_listen_only_on_loopback(cluster):
    here = psutil.Process()
    sockets = [socket for process in (here, *here.children(recursive=True)) for socket in process.net_connections()]
    listening = {socket.laddr.ip.removeprefix("::ffff:") for socket in sockets if socket.status == psutil.CONN_LISTEN}
    assert listening == {"127.0.0.1"}


def test_a_users_file_is_evaluated_and_its_name_stays_text(cluster, tmp_path):
    file, paths = tmp_path / "=<script>$^$.npy", path_set(9, 4)
    np.save(file, np.array([paths.cfr(LINK, ue)[0] for ue in range(4)]))
    layout = ["--axes", "ue,rx,port,subcarrier", "--spacing-hz", 1e6, "--pols", 2]
    chosen = ["--experiments", "fidelity", "precoding", "--methods", "tap", "etype"]
    assert run(tmp_path / "out", file, *layout, *chosen, "--scheduler", cluster.scheduler.address) == 0
    page, rows = Page(tmp_path / "out/report.html"), pd.read_csv(tmp_path / "out/rows.csv")
    assert "script" not in {tag for tag, _ in page.tags}
    assert any(file.name in text for text in page.texts)
    assert set(rows.environment) == {f"file {file.name}"}
    assert rows[rows.method == "TAP"].nmse_db.min() < -30
    reasons = pd.read_csv(tmp_path / "out/left-out.csv").set_index("method").left_out
    assert "these channels have 1" in reasons["TAP tracking"].iloc[0]


def test_a_csinet_file_is_scored_as_its_field_scores_it(cluster, tmp_path, monkeypatch, no_plots):
    monkeypatch.setattr(evaluate, "QUICK", replace(TINY, budgets=(128,), taps=(2,)))
    link, paths = Link(np.arange(257), 20e6 / 256, cols=32), path_set(3, 4)
    late = np.exp(-2j * np.pi * 1.4e-6 * link.frequencies_hz)
    h = np.array([paths.cfr(link, ue)[0, 0] * late for ue in range(4)])
    patches = np.fft.ifft(np.fft.fft(h, axis=1))[..., :32]
    patches /= 2 * np.abs(patches).max(axis=(1, 2), keepdims=True)
    file, options = tmp_path / "DATA_Htestin.mat", ["--preset", "csinet"]
    scipy.io.savemat(file, {"HT": np.stack([patches.real, patches.imag], 1).reshape(4, 2048) + 0.5})
    assert run(tmp_path, file, *options, "--methods", "tap", "--scheduler", cluster.scheduler.address) == 0
    assert main(["encode", str(file), *options, "--max-bits", "128", "-o", str(tmp_path / "a.tap")]) == 0
    assert main(["decode", str(tmp_path / "a.tap"), "-o", str(tmp_path / "back.npy")]) == 0
    planes = np.load(tmp_path / "back.npy").reshape(4, 2, 32, 32) - 0.5
    errors = np.sum(abs(patches - planes[:, 0] - 1j * planes[:, 1]) ** 2, (1, 2)) / np.sum(abs(patches) ** 2, (1, 2))
    row = pd.read_csv(tmp_path / "csinet-nmse.csv").query("method == 'TAP' and budget == 128")
    assert row.linear_mean_db.iloc[0] == pytest.approx(10 * np.log10(errors.mean()), abs=1)
    assert "A row for your table" in Page(tmp_path / "report.html").texts


def test_a_calibrated_link_serves_the_rivals_too(cluster, tmp_path, no_plots):
    phases, paths = np.exp(9j * np.random.default_rng(0).random((LINK.ports, 1))), path_set(9, 4)
    LINK.replace(calibration=Calibration([0.0], np.zeros(LINK.ports), phases)).save(tmp_path / "cell.link")
    h = np.array([paths.cfr(LINK, ue)[0] for ue in range(4)])
    np.save(tmp_path / "ideal.npy", h)
    np.save(tmp_path / "seen.npy", h * phases)
    chosen = ["--axes", "ue,rx,port,subcarrier", "--experiments", "precoding", "--methods", "etype", "lasso", "tap b"]
    scores = []
    for name, link in ("ideal", ["--spacing-hz", 1e6, "--pols", 2]), ("seen", ["--link", tmp_path / "cell.link"]):
        assert run(tmp_path, tmp_path / f"{name}.npy", *chosen, *link, "--scheduler", cluster.scheduler.address) == 0
        scores.append(pd.read_csv(tmp_path / "rows.csv").groupby("method").sgcs.mean().to_dict())
    assert scores[1] == pytest.approx(scores[0], abs=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--methods", "magic"], "no method here starts with 'magic'"),
        (["--profiles", "wide", "--experiments", "precoding"], "array has no codebook"),
        (["--ues", 8], "has 4 test UEs"),
        (["--ues", 0], "--ues must be a whole number"),
        (["--environments", "cdl_b"], "lacks cdl_b"),
        (["--axes", "ue,subcarrier"], "name the file"),
        (["--codec", "mine.py"], "FILE.py:CLASS"),
        (["--codec", "tap_core:Nothing"], "cannot load"),
        (["--codec", "tap_lab.baselines.codebooks:Type1", "depth=3"], "unexpected keyword argument 'depth'"),
    ],
)
def test_mistakes_are_named(data, tmp_path, capsys, arguments, message):
    assert run(tmp_path, "--data", data, *arguments) == 1
    assert message in capsys.readouterr().err
