"""The MATLAB client in GNU Octave, and the C++ client, against the running services."""

import re
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy.io import loadmat, savemat

from tap_core import Decoder, Encoder, Link, precoding, quality
from tap_core.link import Calibration
from tap_services.emulator.channels import Channels

CLIENTS = Path(__file__).parents[2] / "clients"
TOKEN = r"""a"token\with'$(odd)`text`"""


@pytest.fixture
def octave(need, services, tmp_path):
    """Runs code with the given variables, and returns its output and all its variables."""

    def octave(code, **variables):
        savemat(tmp_path / "in.mat", {"ue": services[0].url, "bs": services[1].url} | variables)
        script = f"load in.mat; {code}; save -v7 out.mat"
        command = [need("octave-cli"), "--no-init-file", "--no-history", "--path", CLIENTS / "matlab", "--eval", script]
        return subprocess.check_output(command, cwd=tmp_path, text=True), loadmat(tmp_path / "out.mat")

    return octave


@pytest.mark.parametrize(("rx", "vertical", "horizontal", "pols"), [(2, 2, 4, 2), (1, 1, 1, 1)])
def test_matlab_gets_the_librarys_results_in_the_toolboxs_layouts(octave, rx, vertical, horizontal, pols):
    indices = np.r_[-20:0, 1:21]
    link = Link(indices, 360e3, rx=rx, pols=pols, rows=horizontal, cols=vertical)
    channels = Channels("umi", link, 1, 0)
    window = np.stack([channels.channel(0, 0.004 * step) for step in range(3)])
    _, out = octave(
        """link = tap.configure(indices, 360e3, panel, 'rx', rx, 'ue', ue, 'bs', bs);
        report = tap.encode(link, H, 'target_nmse_db', -25, 'finder', 'pursuit'); bits = report.bits;
        rebuilt = tap.decode(link, report);
        [W, layers] = tap.precode(link, report, 'subband', 4);
        unit = tap.precode(link, report, 'subband', 0, 'normalisation', 'layer')""",
        H=window.transpose(3, 0, 1, 2).astype(complex),
        indices=indices.astype(float),
        panel=[float(vertical), horizontal, pols],
        rx=float(rx),
    )
    report = Encoder(link, target_nmse_db=-25, finder="pursuit").encode(window)
    rebuilt = Decoder(link).decode(report)
    assert (out["bits"], out["layers"]) == (report.bits, rx)
    assert np.array_equal(out["rebuilt"].reshape(-1, rx, link.ports), rebuilt.transpose(2, 0, 1))
    np.testing.assert_allclose(out["W"], precoding.svd(rebuilt, normalisation="total", subband=4).weights, atol=1e-6)
    np.testing.assert_allclose(np.linalg.norm(out["unit"], axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("start", [0, 3, 10])
def test_matlabs_groups_count_from_common_resource_block_0(octave, start):
    link, blocks, size = Link(48, 180e3, cols=4), 24, 4
    h = Channels("umi", link, 1, 0).channel(0, 0)
    _, out = octave(
        """link = tap.configure(48, 180e3, [4 1 1], 'ue', ue, 'bs', bs); report = tap.encode(link, H);
        W = tap.precode(link, report, 'carrier', carrier, 'prgSize', 4, 'max_rank', 1)""",
        H=h.transpose(2, 0, 1)[:, None],
        carrier={"NStartGrid": start, "NSizeGrid": blocks},
    )
    rebuilt, groups = Decoder(link).decode(Encoder(link).encode(h[None])), (start + np.arange(48) // 2) // size
    assert out["W"].shape == (1, 4, groups[-1] + 1)
    for group in set(groups):
        expected = precoding.svd(rebuilt[..., groups == group], normalisation="total", subband=None).weights
        assert abs(np.vdot(out["W"][..., group], expected)) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("shell", ["tcsh", "sh"])
def test_matlab_works_under_any_shell_and_what_it_prints(octave, need, tmp_path, monkeypatch, shell):
    """MATLAB's `system` runs the user's shell. Octave's runs sh, so a stand-in hands the command on."""
    (tmp_path / "system.m").write_text(f"""function [status, printed] = system(command)
        assert(isempty(regexp(command, '[^\\w /.-]', 'once')));
        file = fopen('command', 'w'); fprintf(file, 'echo Welcome 404\\n%s\\necho Bye\\n', command); fclose(file);
        [status, printed] = builtin('system', '{need(shell)} -f command');
    end""")
    (temporary := tmp_path / "it's $odd! here").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        _, out = octave(
            """attempt = @(ue) tap.encode(tap.configure(12, 1e3, [1 1 1], 'ue', ue), ones(12, 1));
            met = attempt(ue).targetMet;
            try, attempt(away); catch problem, unreachable = problem.message; end;
            try, attempt([ue '/elsewhere']); catch problem, wrong = problem.message; end; clear attempt problem""",
            away=f"http://127.0.0.1:{closed.getsockname()[1]}",
        )
    assert (tmp_path / "command").exists()
    assert out["met"]
    assert re.fullmatch(r"Cannot reach \S+ curl: \(7\) [^\n]*", out["unreachable"][0])
    assert "it answered 404" in out["wrong"][0]


def test_matlab_calibrates_and_loads_a_saved_link(octave, link, survey, calibrated, tmp_path):
    saved = calibrated()
    saved.save(tmp_path / "cell.link")
    _, out = octave(
        """configure = @(panel, varargin) tap.configure(48, 360e3, panel, 'rx', 2, 'ue', ue, 'bs', bs, varargin{:});
        plain = configure([4 2 2]); h = H(:, 1, :, :);
        [learned, outcome] = tap.calibrate(plain, H(:, 2:end, :, :)); saving = outcome.saving;
        before = tap.encode(plain, h); report = tap.encode(learned, h); bits = [report.bits, before.bits];
        rebuilt = tap.decode(learned, report);
        try, tap.decode(plain, report); catch problem, mismatch = problem.message; end;
        try, tap.calibrate(plain, [], 'cell', 'empty'); catch problem, empty = problem.message; end;
        loaded = tap.encode(configure([4 2 2], 'calibration', 'cell.link'), h); packed = loaded.packed;
        clear configure problem""",
        H=survey.transpose(3, 0, 1, 2),
    )
    assert out["saving"] > 0.25
    assert out["bits"][0, 0] < 0.75 * out["bits"][0, 1]
    assert quality.nmse_db(survey[0], out["rebuilt"][:, 0].transpose(1, 2, 0)) < -19
    assert "another link" in out["mismatch"][0]
    assert "holds no whole channel" in out["empty"][0]
    assert out["packed"].tobytes() == Encoder(saved).encode(survey[:1]).pack()


def test_matlab_has_panels_a_horizon_and_the_ues_rank(octave, window):
    link, samples = Link(48, 360e3, rx=2, panels=2, rows=2, cols=4), window(depth=4)
    _, out = octave(
        """link = tap.configure(48, 360e3, [4 2 1 1 2], 'rx', 2, 'ue', ue, 'bs', bs);
        report = tap.encode(link, H, 'layers', 'auto', 'data_noise_var', 0.1, 'horizon', 2, 'max_bits', 300);
        [rows, sinrDb] = tap.decode(link, report, 'later', 1.5); [W, layers, again] = tap.precode(link, report)""",
        H=samples.transpose(3, 0, 1, 2),
    )
    taps = Decoder(link).read(Encoder(link, layers="auto", horizon=2, max_bits=300).encode(samples, data_noise_var=0.1))
    assert np.array_equal(out["rows"][:, 0].transpose(1, 2, 0), taps.at(1.5).rebuild())
    assert tuple(out["sinrDb"].flat) == tuple(out["again"].flat) == taps.sinr_db
    assert out["layers"] == len(taps.sinr_db)


def test_the_matlab_page(octave, tmp_path):
    first, second = re.findall(r"```matlab\n(.*?)```", (CLIENTS.parent / "docs/matlab.md").read_text(), re.DOTALL)
    code = (first + second).replace("addpath clients/matlab", "").replace("'rx', 2", "'rx', 2, 'ue', ue, 'bs', bs")
    link = Link(52, 360e3, rx=2, pols=2, rows=4, cols=2)
    channels = Channels("umi", link, 3, 0)
    seen = np.stack([channels.channel(ue, 0) for ue in range(3)]).transpose(3, 0, 1, 2)
    link.replace(calibration=Calibration([0.0], np.zeros(16), np.ones((16, 1)))).save(tmp_path / "cell.link")
    _, out = octave(
        f"{code} bits = report.bits", H=seen[:, :1], survey=seen, carrier={"NStartGrid": 0, "NSizeGrid": 52}
    )
    assert (out["bits"] <= 300, out["Hhat"].shape, out["W"].shape[1:]) == (True, (52, 1, 2, 16), (16, 13))


def test_the_matlab_example(octave):
    printed, _ = octave("example('ue', ue, 'bs', bs)")
    nmse_db, layers = re.fullmatch(r"\d+ bits, NMSE (\S+) dB, (\d) layers on 13 PRGs\n", printed).groups()
    assert float(nmse_db) < -24.5
    assert layers == "2"


def test_matlab_passes_text_as_text_and_raises_refusals(octave, start):
    guarded = start("ue", "--bs", "none", "--token", TOKEN).wait_until_ready()
    printed, _ = octave(
        """attempt = @(token, varargin) tap.encode(tap.configure(12, 1e3, [1 1 1], 'ue', ue, 'token', token), ...
            ones(12, 1), varargin{:});
        disp(attempt(token, 'cell', token).targetMet);
        try, attempt(''); catch problem, disp(problem.identifier), end;
        try, attempt(token, 'max_bits', 1); catch problem, disp(problem.message), end; clear attempt problem""",
        ue=guarded.url,
        token=TOKEN,
    )
    met, identifier, message = printed.splitlines()
    assert (met, identifier) == ("1", "tap:unauthenticated")
    assert "max_bits" in message


def test_the_cpp_example_builds_from_the_contract_precodes_and_calibrates(need, services, tmp_path):
    need("grpc_cpp_plugin")
    subprocess.run([need("cmake"), "-S", CLIENTS / "cpp", "-B", tmp_path], check=True)
    subprocess.run(["cmake", "--build", tmp_path, "--parallel", "2"], check=True)
    printed = subprocess.check_output([tmp_path / "tap_example", services[0].address, services[1].address], text=True)
    lines = re.findall(r"^(\d+) bits, rank 2, energy reached (\S+)$", printed, re.MULTILINE)
    ideal, raw, calibrated, another = ((int(bits), float(energy)) for bits, energy in lines)
    assert all(0 < bits <= 400 for bits, _ in (ideal, raw, calibrated))
    assert 0.98 < ideal[1] <= 1.001
    assert raw[1] < 0.98 < calibrated[1] <= 1.001
    assert another[1] > 0.98
    assert re.search(r"rank 2, energy reached \S+(, SINR \S+ dB){2}\n", printed)


def test_matlab_tracks(octave):
    _, out = octave(
        """link = tap.configure(24, 360e3, [1 4 1], 'ue', ue, 'bs', bs);
        name = {'simulation', 'tracking from octave', 'ue', 'a'};
        for step = 1:3
            H = exp(0.1i * step - 0.3i * (1:24)') .* reshape(exp(0.7i * (1:4)), 1, 1, 1, 4);
            report = tap.encode(link, H, 'track', true, 'withhold', true, name{:});
            bits(step) = report.bits;
            errors(step) = norm(reshape(tap.decode(link, report, name{:}) - H, [], 1)) / norm(H(:));
        end"""
    )
    assert out["errors"].max() < 0.11
    assert out["bits"][0, 2] < out["bits"][0, 0]
