"""The manual's walks through a broker, command by command."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.kafka.harness import LIVECURVE
from tests.manual import DOCS, blocks, commands


@pytest.fixture
def follow(deploy, tmp_path, monkeypatch):
    """A deployment to which the variables point every command, and a way to run one."""
    monkeypatch.chdir(tmp_path)
    deployment = deploy(None)
    for name, value in {
        "id": deployment.id,
        "brokers": deployment.broker,
        **deployment.topics,
    }.items():
        monkeypatch.setenv(f"LIVECURVE_KAFKA_{name.upper()}", value)
    monkeypatch.setenv("LIVECURVE_SNAPSHOTS_EVERY_SECONDS", "0.3")

    def run(line, *more):
        words = shlex.split(line.replace("localhost:9092", deployment.broker))[1:]
        done = subprocess.run([*LIVECURVE, *words, *more], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return deployment, run


def test_the_quick_start_and_the_client(follow):
    deployment, run = follow
    page = DOCS / "quick-start.md"
    fit, broker, worker, send, watch = commands(page)
    assert (broker, worker) == ("livecurve broker", "livecurve worker")
    exec(blocks(page, "python")[0], {})
    assert "2,000" in run(fit) and Path("curves.png").stat().st_size > 10_000
    deployment.start_worker()
    run(send)
    curves = [(model, f"s{key}") for model in ("density", "regression") for key in range(3)]
    deployment.wait_for_counts(dict.fromkeys(curves, 2000))
    assert run(watch, "--once").count("n=2000") == 6

    [example] = blocks(DOCS / "client.md", "python")
    names = {}
    exec(example.replace("localhost:9092", os.environ["LIVECURVE_KAFKA_BROKERS"]), names)
    assert names["snapshot"].key == "T07"


def test_your_own_topic(follow):
    deployment, run = follow
    page = DOCS / "own-topic.md"
    check, _, watch = commands(page)
    deployment.config = Path("models.toml").absolute()
    deployment.config.write_text(blocks(page, "toml")[0])
    record = json.loads(blocks(page, "json")[0])
    deployment.produce([(None, record)] * 30 + [(None, record | {"status": 500})])
    assert "FAIL" not in run(check)
    deployment.start_worker()
    deployment.wait_for_counts({("latency", "checkout"): 30, ("daily-pattern", "checkout"): 31})
    assert "checkout" in run(watch, "--once")
