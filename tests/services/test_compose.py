"""The compose file, as far as it can be run without Docker."""

import json
import math
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from deploy.on_loopback import ROOT, Stack, compose_services
from tap_core import quality
from tap_services import Client, EncoderOptions, Outputs, PrecoderOptions, Refusal, Window
from tap_services.processes import read_metrics

DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/feedback.json").read_text())


@pytest.fixture(scope="module")
def containers(need):
    need("docker-compose")
    return compose_services("scale")


def test_every_context_and_mount_exists(containers):
    mounts = [mount for service in containers.values() for mount in service.get("volumes", ())]
    folders = [Path(mount["source"]) for mount in mounts if mount["type"] == "bind"]
    contexts = [Path(service["build"]["context"]) for service in containers.values() if "build" in service]
    assert len(folders) == 5
    assert all(any(folder.iterdir()) for folder in folders)
    assert set(contexts) == {ROOT}


def test_containers_are_pinned_checked_and_published_on_loopback_only(containers):
    ports = [port for service in containers.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert len({port["published"] for port in ports}) == len(ports)
    images = [service["image"] for service in containers.values() if "image" in service]
    images += re.findall(r"^FROM (\S+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    assert all(re.search(r":v?\d+\.\d+\.\d+", image) for image in images)
    assert all("healthcheck" in service for service in containers.values())


def test_prometheus_scrapes_every_service_by_a_name_that_it_answers_to(containers):
    jobs = yaml.safe_load((ROOT / "deploy/prometheus/prometheus.yml").read_text())["scrape_configs"]
    scraped = {target.split(":")[0] for job in jobs for group in job["static_configs"] for target in group["targets"]}
    assert scraped == {name for name, service in containers.items() if "build" in service}
    assert all(name in json.loads(containers[name]["environment"]["TAP_HOST_NAMES"]) for name in scraped)


def test_grafana_is_provisioned_with_the_dashboard_and_its_source(containers):
    folder, grafana = ROOT / "deploy/grafana/provisioning", containers["grafana"]
    (source,) = yaml.safe_load((folder / "datasources/prometheus.yml").read_text())["datasources"]
    (provider,) = yaml.safe_load((folder / "dashboards/tap.yml").read_text())["providers"]
    mounted = {mount["target"]: Path(mount["source"]) for mount in grafana["volumes"]}
    home = Path(grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert str(home.parent) == provider["options"]["path"]
    assert (mounted[str(home.parent)] / home.name).is_file()
    assert {panel["datasource"]["uid"] for panel in DASHBOARD["panels"] if panel["type"] != "row"} == {source["uid"]}


def test_alerts_tell_the_causes_apart(need):
    subprocess.run([need("promtool"), "test", "rules", ROOT / "deploy/prometheus/rules_test.yml"], check=True)


def test_before_the_first_report_the_dashboard_shows_no_age_and_no_nan(need, tmp_path):
    idle = (
        "tap_bs_last_report_timestamp_seconds",
        "tap_ue_report_bits_count",
        'tap_ue_missed_targets_total{cause="noise"}',
        'tap_ue_estimated_snr_ratio_bucket{le="1"}',
        'tap_ue_estimated_snr_ratio_bucket{le="+Inf"}',
    )
    panels = {panel["title"]: panel for panel in DASHBOARD["panels"]}
    queries = [
        panels[title]["targets"][0]["expr"] for title in ("Since the last report", "Targets missed", "Median SNR")
    ]
    case = {
        "interval": "10s",
        "input_series": [{"series": series, "values": "0x30"} for series in idle],
        "promql_expr_test": [{"expr": query, "eval_time": "5m", "exp_samples": []} for query in queries],
    }
    test = {"rule_files": [str(ROOT / "deploy/prometheus/rules.yml")], "tests": [case]}
    (tmp_path / "idle.yml").write_text(yaml.safe_dump(test))
    subprocess.run([need("promtool"), "test", "rules", tmp_path / "idle.yml"], check=True)


def test_metrics_follow_prometheus_conventions_but_for_counting_bits(need, services, http):
    for service, role in zip(services, ("ue", "bs"), strict=True):
        text = http.get(f"{service.url}/metrics").text
        checked = subprocess.run([need("promtool"), "check", "metrics"], input=text, capture_output=True, text=True)
        assert [remark.split()[0] for remark in checked.stderr.splitlines()] == [f"tap_{role}_report_bits"]


@pytest.mark.usefixtures("containers")
def test_every_panel_and_rule_has_data_under_the_compose_files_traffic(need, tmp_path, http, eventually):
    need("prometheus")
    queries = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]
    queries += set(re.findall(r"\btap_\w+", (ROOT / "deploy/prometheus/rules.yml").read_text().replace(":tap_", "")))

    def has_data(query):
        url, query = f"http://{stack.hosts['prometheus']}:9090/api/v1/query", query.replace("$__rate_interval", "1m")
        series = http.get(url, params={"query": query}).raise_for_status().json()["data"]["result"]
        return series and all(math.isfinite(float(each["value"][1])) for each in series)

    with Stack(tmp_path, "scale") as stack:
        stack.up("prometheus", "emulator")
        assert not has_data("tap_no_such_metric")
        for query in queries:
            print(query)
            eventually(lambda query=query: has_data(query))


@pytest.mark.usefixtures("containers")
def test_replicas_behind_nginx_keep_their_ues_and_cells(need, tmp_path, calibrated, window, eventually):
    need("nginx")
    cells = [f"cell {number}" for number in range(20)]
    together = Outputs(channel=True, precoder=PrecoderOptions(scheme="zf", normalisation="total"))

    def served_cells(step):
        """Tracking fails if a UE changes replica, and the query if a cell is split."""
        served = set()
        for cell in cells:
            names = [f"{cell} ue {ue}" for ue in range(2)]
            try:
                for ue, name in enumerate(names):
                    client.encode([Window(window(ue, step), name, slot=step)], EncoderOptions(track=True), cell=cell)
                results = client.query(names, together, cell=cell)
                errors = [quality.nmse_db(window(ue, each.slot)[0], each.channel) for ue, each in enumerate(results)]
            except Refusal:
                continue
            assert max(errors) < -19
            if all(result.slot == step for result in results):
                served.add(cell)
        return served

    def held(name, kind):
        return read_metrics(f"http://{stack.hosts[name]}:8100")[f'tap_{name[:2]}_held{{kind="{kind}"}}']

    with Stack(tmp_path, "scale") as stack:
        stack.up("proxy")
        proxy, steps = stack.hosts["proxy"], iter(range(10_000))
        with Client(calibrated(), ue=f"{proxy}:7101", bs=f"{proxy}:7102", simulation="a fixed simulation id") as client:
            assert [len(served_cells(next(steps))) for _ in range(3)] == [len(cells)] * 3
            for role, kind in ("ue", "encoders"), ("bs", "channels"):
                shares = [held(f"{role}-{number}", kind) for number in (1, 2)]
                assert min(shares) > 0
                assert sum(shares) == 2 * len(cells)

            with client.stream(depth=1) as stream:  # more than nginx's default limit for a body
                for _ in range(5):
                    assert stream.encode([Window(window(depth=32), "streamed", withhold=True)])[0].has_report

            staying = held("bs-2", "channels") / 2
            stack.kill("bs-1")
            assert len(served_cells(next(steps))) == staying
            eventually(lambda: len(served_cells(next(steps))) == len(cells))
            stack.kill("ue-1")
            eventually(lambda: len(served_cells(next(steps))) == len(cells))
        stack.up("emulator-scaled")
