import json
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from rollcast.telemetry.prometheus import METRICS
from scripts import generate
from tests.cluster.client import CHART, ROOT
from tests.helpers.system import program
from tests.operator.builders import TRAINING, pod_of, render, stored_job

ALERT_TESTS = Path(__file__).with_name("alerts_test.yaml")
MONITORING = {name: {"enabled": True} for name in ("serviceMonitor", "podMonitor", "prometheusRule", "dashboard")}


def test_the_generated_files_are_current():
    assert [path for path, text in generate.files().items() if path.read_text("utf-8") != text] == [], "make generate"


def test_the_chart_lints_and_has_the_packages_version():
    subprocess.run([program("helm"), "lint", "--strict", CHART], check=True)
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"operator": {"replica": 1}}, "replica"),
        ({"operator": {"replicas": "two"}}, "replicas"),
        ({"jobDefaults": {"storage": {"size": "big"}}}, "size"),
        ({"watchNamespace": "a,b"}, "watchNamespace"),
    ],
)
def test_a_bad_value_is_named(values, words):
    with pytest.raises(ValueError, match=words):
        render("Deployment", **values)


def test_a_release_for_one_namespace_needs_nothing_cluster_wide():
    values = {"watchNamespace": "team", "crd": {"install": False}}
    assert [render(kind, **values) for kind in ("ClusterRole", "ClusterRoleBinding")] == [[], []]
    assert {role["metadata"]["namespace"] for role in render("Role", **values)} == {"team", "system"}


def test_the_monitors_select_the_ports_that_serve_metrics():
    assert render("PodMonitor") == render("ServiceMonitor") == render("PrometheusRule") == []
    (pods,), (services,), (service,) = (
        render(k, metrics=MONITORING) for k in ("PodMonitor", "ServiceMonitor", "Service")
    )
    assert services["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert services["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    pod = pod_of(stored_job({"training": TRAINING}))
    assert pods["spec"]["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert set(pods["spec"]["podTargetLabels"]) <= pod["metadata"]["labels"].keys()
    assert pods["spec"]["podMetricsEndpoints"][0]["port"] == pod["spec"]["containers"][0]["ports"][0]["name"]


def test_the_rules_and_the_dashboard_are_installed_as_they_are():
    (rules,), (dashboard,) = (render(kind, metrics=MONITORING) for kind in ("PrometheusRule", "ConfigMap"))
    assert rules["spec"] == yaml.safe_load((CHART / "files/alerts.yaml").read_text())
    assert json.loads(dashboard["data"]["rollcast.json"]) == json.loads((CHART / "files/dashboard.json").read_text())


def test_the_alerts_and_the_dashboard_name_only_metrics_that_are_served():
    text = "".join((CHART / "files" / name).read_text() for name in ("alerts.yaml", "dashboard.json"))
    source = (ROOT / "operator/rollcast_operator/metrics.py").read_text()
    names = set(re.findall(r"rollcast_(?!dev_)\w+", text)) - METRICS.keys()
    assert [name for name in names if '"' + re.sub("_(total|bucket)$", "", name) + '"' not in source] == []


def test_each_alert_fires_when_it_should_and_not_otherwise():
    subprocess.run([program("promtool"), "test", "rules", ALERT_TESTS], check=True)
    groups = yaml.safe_load((CHART / "files/alerts.yaml").read_text())["groups"]
    checks = [check for test in yaml.safe_load(ALERT_TESTS.read_text())["tests"] for check in test["alert_rule_test"]]
    names = {rule["alert"] for group in groups for rule in group["rules"]}
    assert {(check["alertname"], bool(check.get("exp_alerts"))) for check in checks} == {
        (name, fires) for name in names for fires in (True, False)
    }


def test_the_dashboard_shows_a_rate_of_0_for_a_running_job_whose_learner_is_gone(tmp_path):
    panels = json.loads((CHART / "files/dashboard.json").read_text())["panels"]
    [query] = [panel["targets"][0]["expr"] for panel in panels if panel["title"] == "Steps per second"]
    query = query.replace("$namespace", ".+").replace("$job", ".+").replace("$__rate_interval", "4m")
    running = 'rollcast_operator_job_info{job_namespace="team", job_name="a", phase="Running"}'
    series = {running: "1x20", 'rollcast_steps_total{namespace="team", rollcast_dev_job="a"}': "0+60x10 stale"}
    job = '{namespace="team", rollcast_dev_job="a"}'
    checks = [
        {"expr": query, "eval_time": at, "exp_samples": [{"labels": job, "value": rate}]}
        for at, rate in (("9m", 1), ("19m", 0))
    ]
    test = {
        "interval": "1m",
        "input_series": [{"series": k, "values": v} for k, v in series.items()],
        "promql_expr_test": checks,
    }
    (tmp_path / "test.yaml").write_text(json.dumps({"tests": [test]}))
    subprocess.run([program("promtool"), "test", "rules", tmp_path / "test.yaml"], check=True)
