"""deploy/ passes the validators that need no container engine and no cluster."""

import json
import os
import re
import runpy

import pytest
import yaml

from stream_app.config import load_settings
from stream_app.engine import check_models
from stream_app.local_broker.jars import kafka_version
from tests.kafka import releases
from tests.programs import REPOSITORY, output_of

DEPLOY = REPOSITORY / "deploy"


def test_the_dashboards_are_what_their_generator_writes():
    generated = runpy.run_path(str(DEPLOY / "grafana/generate.py"))["files"]()
    committed = {path.name: path.read_text() for path in DEPLOY.glob("grafana/dashboards/*")}
    assert committed == generated, "run: python deploy/grafana/generate.py"


def test_the_key_is_no_choice_from_a_list_which_a_refresh_would_reset():
    board = json.loads((DEPLOY / "grafana/dashboards/key.json").read_text())
    kinds = {variable["name"]: variable["type"] for variable in board["templating"]["list"]}
    assert kinds["key"] == "textbox"


def test_compose_the_tests_container_and_the_manual_name_the_same_releases_of_kafka():
    compose = yaml.safe_load((DEPLOY / "compose.yaml").read_text())
    assert compose["services"]["kafka"]["image"] == releases.IMAGE
    [oldest] = re.findall("kafka-clients:(.*)", releases.OLDEST.read_text())
    manual = (REPOSITORY / "docs/clusters.md").read_text()
    assert f"Apache Kafka {oldest} and {kafka_version()}" in manual


def test_alert_rules_pass_their_tests_and_each_has_one():
    output_of("promtool", "test", "rules", DEPLOY / "prometheus/alerts.test.yml")
    groups = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"]
    tests = yaml.safe_load((DEPLOY / "prometheus/alerts.test.yml").read_text())["tests"]
    cases = [case for test in tests for case in test.get("alert_rule_test", [])]
    names = {rule["alert"] for group in groups for rule in group["rules"]}
    assert {case["alertname"] for case in cases if case["exp_alerts"]} == names
    manual = (REPOSITORY / "docs/metrics.md").read_text()
    assert [name for name in names if f"`{name}`" not in manual] == []


@pytest.mark.parametrize("name", ["prometheus.yml", "kubernetes.yml"])
def test_prometheus_accepts_its_configuration(name):
    output_of("promtool", "check", "config", "--syntax-only", DEPLOY / "prometheus" / name)


def test_the_dockerfile_passes_hadolint():
    output_of("hadolint", DEPLOY / "Dockerfile")


def test_compose_resolves_and_its_parts_agree():
    secrets = {"LIVECURVE_WEB_TOKEN": "t", "GRAFANA_PASSWORD": "p"}
    arguments = ["-f", DEPLOY / "compose.yaml", "config"]
    services = yaml.safe_load(output_of("docker-compose", *arguments, env=os.environ | secrets))
    services = services["services"]
    for service in services.values():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        mounts = [mount for mount in service["volumes"] if mount["type"] == "bind"]
        assert all((DEPLOY / mount["source"]).exists() for mount in mounts)
    (job,) = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())["scrape_configs"]
    workers = [f"{name}:6066" for name in services if name.startswith("worker")]
    assert job["static_configs"][0]["targets"] == workers
    sources = yaml.safe_load(
        (DEPLOY / "grafana/provisioning/datasources/livecurve.yaml").read_text()
    )
    assert all(
        each["url"][1:] in services["grafana"]["environment"] for each in sources["datasources"]
    )


def test_kubernetes_manifests_follow_the_schemas(tmp_path):
    (tmp_path / "all.yaml").write_text(output_of("kubectl", "kustomize", DEPLOY / "kubernetes"))
    report = output_of("kubernetes-validate", "--strict", tmp_path / "all.yaml")
    assert report.count("passed for resource") == 5


@pytest.mark.parametrize("name", ["livecurve.toml", "kubernetes/livecurve.toml"])
def test_the_worker_accepts_the_shipped_configuration(name):
    assert check_models(load_settings(DEPLOY / name).model)
