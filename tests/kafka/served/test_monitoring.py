"""The dashboards and alert rules, against a real Prometheus that scrapes two real workers.

Grafana is not run. Its part here is to put values in place of the variables.
"""

import json
import math
import re
import time
import urllib.request
from collections import Counter
from urllib.parse import urlencode

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from stream_app.local_broker import ChildProcess, free_port
from tests.kafka.harness import eventually
from tests.kafka.served.fleet import BEARER, KEYS, MAX_KEYS, TOKEN, WORN, key_path
from tests.programs import REPOSITORY, output_of, program

DEPLOY = REPOSITORY / "deploy"
BOARDS = {path.stem: json.loads(path.read_text()) for path in DEPLOY.glob("grafana/dashboards/*")}
PANELS = [(name, p) for name, board in BOARDS.items() for p in board["panels"] if "targets" in p]


class Prometheus(ChildProcess):
    """Runs the shipped configuration, with the fleet's addresses and a quick scrape."""

    def __init__(self, fleet):
        config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
        (job,) = config["scrape_configs"]
        job["static_configs"] = [{"targets": [f"127.0.0.1:{w.port}" for w in fleet.pair]}]
        job["authorization"]["credentials_file"] = str(fleet.folder / "token")
        (fleet.folder / "token").write_text(TOKEN)
        (fleet.folder / "prometheus.yml").write_text(yaml.dump(config))
        self.address = f"127.0.0.1:{free_port()}"
        flags = [
            f"--config.file={fleet.folder}/prometheus.yml",
            f"--storage.tsdb.path={fleet.folder}/series",
            f"--web.listen-address={self.address}",
        ]
        super().__init__([program("prometheus"), *flags], fleet.folder / "prometheus.log")

    def get(self, path, **parameters):
        url = f"http://{self.address}/api/v1/{path}?{urlencode(parameters)}"
        with urllib.request.urlopen(url, timeout=30) as answer:
            return json.load(answer)["data"]

    def query(self, expression):
        return self.get("query", query=expression)["result"]

    def scrapes_both(self):
        try:
            return len(self.query("up == 1")) == 2
        except OSError:
            return False


@pytest.fixture(scope="module")
def prometheus(fleet):
    server = Prometheus(fleet)
    try:
        fleet.produce([("T01", {"celsius": 1})])  # makes the counters of skipped rows
        eventually(server.scrapes_both, "Prometheus to scrape both workers")
        fleet.produce([("T01", {"celsius": 1}), ("T01", "not JSON")])
        fleet.feed(KEYS[:6], 10)
        fleet.produce([("T01", {"wind": 8, "celsius": 10, "kw": -9999})])  # to be set aside
        fleet.sent["T01"] += 1
        fleet.settle()
        yield server
    finally:
        server.kill()


def filled(text, board, model="power", key=WORN, escape=lambda value: json.dumps(value)[1:-1]):
    values = {"job": "livecurve", "__rate_interval": "1m", "coefficient": "0", "key": key}
    values["model"] = ".*" if board == "overview" else model
    declared = {variable["name"] for variable in BOARDS[board]["templating"]["list"]}
    assert set(re.findall(r"\$\{?(\w+)", text)) <= declared | {"__rate_interval"}
    return re.sub(r"\$(?:(\w+)|\{(\w+)\})", lambda m: escape(values[m[1] or m[2]]), text)


@pytest.mark.parametrize(("board", "panel"), PANELS, ids=[p["title"] for _, p in PANELS])
def test_every_query_of_a_panel_returns_data(fleet, prometheus, board, panel):
    for target in panel["targets"]:
        if panel["datasource"]["type"] == "prometheus":
            check_prometheus_target(prometheus, board, panel, target)
        else:
            check_curve_target(fleet, board, panel, target)


def check_prometheus_target(prometheus, board, panel, target):
    query = filled(target["expr"], board)
    if panel["title"] == "Quantiles":  # which only densities have
        listed = prometheus.query('livecurve_key_observations{model="winds", key!=""}')
        query = filled(target["expr"], board, "winds", listed[0]["metric"]["key"])

    def with_numbers():
        if target["instant"]:
            found = [each | {"values": [each["value"]]} for each in prometheus.query(query)]
        else:
            span = {"start": time.time() - 30, "end": time.time(), "step": 1}
            found = prometheus.get("query_range", query=query, **span)["result"]
        return [each for each in found if math.isfinite(float(each["values"][-1][1]))]

    in_legend = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
    for series in eventually(with_numbers, query, seconds=15):
        assert in_legend <= series["metric"].keys()


def check_curve_target(fleet, board, panel, target):
    given = target["url_options"]["params"]
    parameters = {each["key"]: filled(each["value"], board, escape=str) for each in given}
    lacking = {"power": {"fan_lower", "fan_upper"}, "fan": {"recent"}}
    for worker, model in zip(fleet.pair, lacking, strict=True):
        path = filled(target["url"], board, model)
        rows = fleet.ask(f"{path}?{urlencode(parameters)}", worker)[1][target["root_selector"]]
        columns = {c["text"]: [row[c["selector"]] for row in rows] for c in target["columns"]}
        known = {name: sum(value is not None for value in columns[name]) for name in columns}
        assert {name for name in known if known[name] <= 20} == lacking[model]
        assert columns[panel["options"]["xField"]] == sorted(set(columns["x"]))
        styled = {override["matcher"]["options"] for override in panel["fieldConfig"]["overrides"]}
        assert styled <= columns.keys()


def test_every_variable_has_values(prometheus):
    wanted = {"job": "livecurve", "model": "power", "key": WORN}
    for name, board in BOARDS.items():
        for variable in (each for each in board["templating"]["list"] if each["type"] == "query"):
            series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
            values = prometheus.get(f"label/{label}/values", **{"match[]": filled(series, name)})
            assert wanted[variable["name"]] in values


def test_the_drifted_key_heads_the_table_and_raises_the_alert(prometheus):
    (table,) = (panel for _, panel in PANELS if panel["title"] == "Most drifted keys")
    first = prometheus.query(filled(table["targets"][0]["expr"], "overview"))[0]
    assert first["metric"] == {"model": "power", "key": WORN}
    alerts = eventually(lambda: prometheus.query('ALERTS{alertname="LivecurveDrift"}'), "the alert")
    assert [alert["metric"]["key"] for alert in alerts] == [WORN]


def test_alert_rules_read_metrics_that_exist(prometheus):
    rules = (DEPLOY / "prometheus/alerts.yml").read_text()
    for name in set(re.findall(r"livecurve_\w+", rules)):
        eventually(lambda: prometheus.query(name), name, seconds=15)  # noqa: B023


def test_promtool_finds_no_fault_in_the_metrics(fleet):
    for worker in fleet.pair:
        output_of("promtool", "check", "metrics", input=worker.get("/metrics", BEARER)[1])


def listed_keys(worker):
    families = text_string_to_metric_families(worker.get("/metrics", BEARER)[1])
    samples = [sample for family in families for sample in family.samples]
    return {(s.labels["model"], s.labels["key"]) for s in samples if "key" in s.labels}


def test_series_of_keys_are_capped_and_totals_are_not(fleet, prometheus):
    per_model = [Counter(model for model, _ in listed_keys(worker)) for worker in fleet.pair]
    assert max(count for counts in per_model for count in counts.values()) == MAX_KEYS
    assert sum(counts["power"] for counts in per_model) < len(KEYS)
    (total,) = prometheus.query('sum(livecurve_keys{model="power"})')
    assert total["value"][1] == str(len(KEYS))


def test_series_vanish_when_their_keys_move_and_a_dead_owner_is_named(fleet, prometheus):
    before = listed_keys(fleet.pair[0]) | listed_keys(fleet.pair[1])
    third = fleet.start_worker("c", environment={"LIVECURVE_KAFKA_SESSION_SECONDS": "4"})
    try:
        fleet.wait_for_shares([*fleet.pair, third])
        moved = listed_keys(third)
        assert moved & before
        assert not moved & (listed_keys(fleet.pair[0]) | listed_keys(fleet.pair[1]))

        def gone_from_prometheus():
            series = prometheus.query('{key!="", __name__=~"livecurve_.*"}')
            found = {(each["metric"]["model"], each["metric"]["key"]) for each in series}
            return found and not found & moved

        eventually(gone_from_prometheus, "the moved keys' series to go", seconds=15)
    finally:
        third.kill()
    path = key_path(*max(moved))
    status, problem = fleet.ask(path)
    assert status == 503 and f"{third.url} did not answer" in problem["error"]
    assert fleet.ask("/api/models/power/keys")[1]["missing_shards"]
    fleet.wait_for_shares(fleet.pair)
    assert [fleet.ask(path, worker)[0] for worker in fleet.pair] == [200, 200]
