"""One key with a long backlog of costly rows, while a worker joins and the first one leaves."""

import os
import signal
import time

import numpy as np

from estimators import Regression
from tests.faults import judge
from tests.faults.crew import Crew
from tests.faults.suite import SHARDS, deploy
from tests.kafka.harness import eventually

ROWS, ROWS_A_RECORD = 3_000_000, 1000
KEYWORDS = {"c": 0.5, "at": np.random.default_rng(0).random((1000, 3)).round(3).tolist()}
MODEL = {"name": "hot", "estimator": "regression", "x": ["a", "b", "c"], "y": "y", **KEYWORDS}
CURVE = ("hot", "key")
SESSION_SECONDS = 6  # the default
HEALTH_SECONDS = 1
SILENCE_SECONDS = 30


def run(cluster, folder, seed):
    random = np.random.default_rng(seed)
    x = random.random((ROWS, 3)).round(4)
    y = (x.sum(axis=1) + 0.1 * random.standard_normal(ROWS)).round(4)
    with deploy(cluster, folder, [MODEL], SESSION_SECONDS) as deployment:
        parts = np.column_stack([x, y]).reshape(-1, ROWS_A_RECORD, 4)
        deployment.produce(("key", dict(zip("abcy", p.T.tolist(), strict=True))) for p in parts)
        crew = Crew(deployment)
        watch = _Watch(deployment, crew)
        report = judge.Report(ROWS, curves=1)
        report.seen.update(_hand_over(crew, watch))
        watch.until(lambda: watch.n >= ROWS)

        wrong = report.violations
        if watch.slowest > HEALTH_SECONDS:
            wrong.append(f"/healthz took {watch.slowest:.1f} s")
        logs = "".join(worker.log.read_text() for worker in deployment.workers)
        if (restarts := logs.count("starts over")) > SHARDS:  # a handover may fence each once
            wrong.append(f"shards started over {restarts} times")
        answer = judge.served(crew, CURVE)
        published = judge.last_snapshots(deployment, wrong)[CURVE]
    library = Regression(**KEYWORDS)
    library.update(x, y)
    wrong += [f"{name} differs" for name in judge.differences(answer, library.snapshot())]
    wrong += [f"{n} differs on the topic" for n in judge.differences_on_topic(published, answer)]
    return report


def _hand_over(crew, watch):
    """The key's shard may stay with the first worker when the second joins, but then must move."""
    crew.start("a")
    watch.until(lambda: watch.n)
    crew.start("b")
    watch.until(lambda: crew["b"].get("/readyz")[0] == 200)
    joined_at = watch.n
    watch.until(lambda: watch.n > joined_at or watch.n >= ROWS)
    leaver, left_at = crew.pop("a"), watch.n
    assert left_at < ROWS, "the key was learned before it had to move"
    os.kill(leaver.pid, signal.SIGTERM)
    watch.until(lambda: not leaver.running)
    assert leaver.wait() == 0, leaver.log.read_text()
    return {"rows-at-join": joined_at, "rows-at-leave": left_at}


class _Watch:
    """Follows the key's snapshots and the workers' health. It fails when the snapshots stop."""

    def __init__(self, deployment, crew):
        self._deployment, self._crew = deployment, crew
        self._changed_at = time.monotonic()
        self._serving = set()
        self.n = 0
        self.slowest = 0  # seconds of a health check

    def until(self, condition):
        eventually(lambda: self._look() or condition(), "the hot key", seconds=3600)

    def _look(self):
        self._crew.check_alive()
        for name, worker in self._crew.items():
            asked, (status, _) = time.monotonic(), worker.get("/healthz")
            if name in self._serving:
                assert status == 200, worker.log.read_text()
                self.slowest = max(self.slowest, time.monotonic() - asked)
            elif status == 200:
                self._serving.add(name)
        if (n := self._deployment.counts().get(CURVE, 0)) > self.n:
            self.n, self._changed_at = n, time.monotonic()
        silence = time.monotonic() - self._changed_at
        assert silence < SILENCE_SECONDS or n >= ROWS, f"no snapshot for {silence:.0f} s at n = {n}"
