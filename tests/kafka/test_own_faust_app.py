"""The application of docs/faust.md, on stock Faust beside a worker."""

import os
import shutil
import sys

from stream_app.local_broker import ChildProcess
from tests.kafka.harness import LIVECURVE, Subscriber, eventually
from tests.manual import DOCS, blocks
from tests.programs import output_of

MODEL = {"name": "m", "estimator": "density", "x": "power", "c": 0.3, "at": [0.5]}


def test_its_table_outlives_its_disk_and_it_hears_of_snapshots(deploy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    deployment = deploy([MODEL])
    name, log = f"{deployment.id}-own", tmp_path / "faust.log"
    [source] = blocks(DOCS / "faust.md", "python")
    for shown, ours in {"turbines": name, **deployment.topics}.items():
        source = source.replace(f'"{shown}"', f'"{ours}"')
    (tmp_path / "turbines.py").write_text(source.replace("localhost:9092", deployment.broker))
    command = [sys.executable, "-m", "faust", "-A", "turbines", "worker", "--without-web"]

    def send(count):
        deployment.produce(("T1", {"wind_speed": x, "power": x**3}) for x in range(count))

    def wait_for(line):
        eventually(lambda: line in log.read_text(), log.read_text)

    deployment.start_worker()
    send(20)
    deployment.wait_for_counts({("m", "T1"): 20})
    own = ChildProcess(command, log, os.environ)
    try:
        wait_for("T1 has learnt from 20 readings")
        wait_for("m/T1 rests on 20 observations")
        output_of(
            *LIVECURVE, "delete", "--model", "m", "--key", "T1", "--config", deployment.config
        )
        wait_for("m/T1 was deleted")
        own.stop()
        shutil.rmtree(tmp_path / f"{name}-data")
        send(5)
        own = ChildProcess(command, log, os.environ)
        wait_for("T1 has learnt from 25 readings")
    finally:
        own.kill()
    states = Subscriber(deployment.broker, f"{name}-curves-changelog").read_all()
    assert states[0].value().startswith(b"LCRV")
