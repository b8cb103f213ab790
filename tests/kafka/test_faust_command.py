"""The worker under Faust's own command line."""

import os
import sys

from stream_app.local_broker import ChildProcess
from tests.programs import output_of

MODEL = {"name": "m", "estimator": "density", "x": "x", "c": 0.3, "at": [0.5]}
FAUST = (sys.executable, "-m", "faust", "-A", "stream_app.faust_app")


def test_faust_lists_the_application_and_runs_it(deploy, tmp_path):
    deployment = deploy([MODEL], state={"data_dir": str(tmp_path / "data")}, web={"port": 0})
    environment = os.environ | {"LIVECURVE_CONFIG": str(deployment.config)}
    log = tmp_path / "worker.log"
    deployment.workers.append(worker := ChildProcess([*FAUST, "worker"], log, environment))
    worker.log = log
    agents = output_of(*FAUST, "agents", env=environment)
    assert all(word in agents for word in ("@route", "@apply", f"{deployment.id}-routed"))
    assert "Each curve's state" in output_of(*FAUST, "tables", env=environment)

    deployment.produce([("k", {"x": 0.5})] * 3)
    deployment.wait_for_counts({("m", "k"): 3})
    worker.stop()
    assert worker.wait() == 0, log.read_text()
