"""The workers of one deployment, each known by the name of its data directory."""

import shutil
import sys
from collections import Counter

from tests.faults.worker import RECOVERED
from tests.programs import REPOSITORY

PROGRAM = (sys.executable, "-m", "tests.faults.worker")
# Budgets so small that snapshots wait, some until their deadline, and the journal fills. They are
# not in the file, which the last release must read too.
TIGHT = {
    "LIVECURVE_SNAPSHOTS_PER_INTERVAL": "5",
    "LIVECURVE_SNAPSHOTS_MAX_WAIT_SECONDS": "6",
    "LIVECURVE_STATE_JOURNAL_MEGABYTES": "2",
}


class Crew(dict):
    def __init__(self, deployment, bug=""):
        self._deployment = deployment
        self._environment = TIGHT | {"PLANTED_BUG": bug, "PYTHONPATH": str(REPOSITORY)}

    def start(self, *names):
        for name in names:
            self[name] = self._deployment.start_worker(name, PROGRAM, self._environment)

    def wait_until_ready(self):
        for worker in self.values():
            worker.wait_until_ready()

    def check_alive(self):
        for worker in self.values():
            assert worker.running, f"a worker ended by itself:\n{worker.log.read_text()[-3000:]}"

    def stop(self, name):
        worker = self[name].wait_until_ready()
        worker.stop()
        assert worker.wait() == 0, worker.log.read_text()

    def wipe(self):
        """Start them all again without their data directories."""
        for name, worker in self.items():
            self.stop(name)
            shutil.rmtree(worker.data_dir)
        self.start(*self)

    def recoveries(self):
        """How many of the shards' recoveries so far met each kind of unfinished work."""
        logs = (worker.log.read_text() for worker in self._deployment.workers)
        lines = (line for log in logs for line in log.splitlines() if line.startswith(RECOVERED))
        return Counter(kind for line in lines for kind in line.removeprefix(RECOVERED).split())
