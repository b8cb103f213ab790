import json

import pytest
from typer.testing import CliRunner

from stream_app.commands import app
from stream_app.errors import UserError
from stream_app.local_broker import free_port
from tests.kafka.harness import eventually

POWER = {"name": "power", "estimator": "regression", "x": "wind", "y": "power"}


def livecurve(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture
def farm(tmp_path):
    rows = [f"T{row % 3};{3 + row % 89 / 10};{(row % 89) ** 2 + row % 7}" for row in range(900)]
    path = tmp_path / "farm.csv"
    path.write_text("\n".join(["Turbine;Wind;Power", *rows]).replace(".", ","))
    return path


def test_send_watch_and_delete_agree_with_fit(deploy, farm):
    deployment = deploy([POWER])
    config = ("--config", deployment.config)
    deployment.start_worker()
    assert "Sent 900 rows" in livecurve("send", farm, "--key", "turbine", *config)
    deployment.wait_for_counts({("power", f"T{number}"): 300 for number in range(3)})

    def curves(*command):
        return [json.loads(line) | {"time": None} for line in livecurve(*command).splitlines()]

    fitted = curves("fit", farm, "--by", "turbine", "--json", *config)
    assert curves("watch", "--once", "--json", *config) == fitted
    assert livecurve("watch", "--once", "--key", "T1", *config).startswith("power/T1  n=300")
    assert "agrees with these settings" in livecurve("check", *config)
    assert "Nothing to accept" in livecurve("resume", *config)

    livecurve("delete", "--model", "power", "--key", "T1", *config)
    deployment.wait_for_counts({("power", "T0"): 300, ("power", "T2"): 300})
    with pytest.raises(UserError, match='No snapshots of key "T1"'):
        livecurve("watch", "--once", "--key", "T1", *config)


def test_check_names_the_field_that_does_not_match_and_changes_nothing(deploy):
    deployment = deploy([POWER, POWER | {"name": "typo", "x": "wnd"}])
    deployment.produce([("T1", {"wind": 5, "power": 100})] * 9 + [("T1", b"{")])
    done = CliRunner().invoke(app, ["check", "--config", str(deployment.config)])
    assert 'Model "power" takes 9 of 9 rows, under 1 key (T1)' in done.stdout
    assert "1 dead letter (invalid_json)" in done.stdout
    assert 'field "wnd", but the records have "wind", "power". Did you mean "wind"?' in done.stdout
    assert str(done.exception) == 'No row of the sample counts for "typo".'
    topics = [name for name in deployment.admin.list_topics().topics if deployment.id in name]
    assert topics == [deployment.topics["observations"]]


def test_check_names_keys_that_look_alike(deploy):
    deployment = deploy([POWER])
    deployment.produce((key, {"wind": 5, "power": 100}) for key in ("T1", "t1", "T2"))
    report = livecurve("check", "--config", deployment.config)
    assert 'differ only by case or spaces have separate curves: "T1" and "t1".' in report


def test_a_code_for_no_value_shows_in_check_a_metric_and_the_log(deploy):
    deployment = deploy([POWER])
    rows = {"wind": [*range(100)], "power": [-9999 if row % 5 else row for row in range(100)]}
    deployment.produce([("T1", rows), ("T2", {"wind": 5, "power": 65535})])
    deployment.produce([(f"U{number}", {"wind": 5, "power": number}) for number in range(9)])
    causes = '"power" = -9999 in 80, "power" = 65535 in 1.'
    found = livecurve("check", "--config", deployment.config)
    assert f"would set aside 81 rows as absurd or out of bounds: {causes}" in found

    worker = deployment.start_worker()
    for total in (80, 160):
        eventually(lambda n=total: worker.metric("livecurve_set_aside") == n, "the metric")
        assert worker.metric("livecurve_set_aside_value", field="power", value="-9999") == total
        deployment.produce([("T1", rows)] * (total == 80))
    [line] = (line for line in worker.log.read_text().splitlines() if "sets aside" in line)
    assert """"power" = -9999 in 80 of the 100 rows of key 'T1'""" in line


@pytest.mark.parametrize("command", ["send", "watch", "check", "resume", "delete --model m"])
def test_an_unreachable_broker_is_named(farm, command):
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(UserError, match=f"{address}: connection refused"):
        livecurve(*command.split(), *[farm] * (command == "send"), "--broker", address)
