"""The demo's broker and worker: started in a scratch folder, and gone afterwards."""

import json
import os
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from stream_app.config import KafkaSettings, model_settings
from stream_app.demo import farm
from stream_app.engine import check_models
from stream_app.engine.warm_up import warm_up
from stream_app.errors import UserError
from stream_app.local_broker import ChildProcess, LocalBroker
from stream_app.local_broker.processes import LOOPBACK

WORKER_START_SECONDS = 120


@dataclass
class Stack:
    broker: LocalBroker
    worker: ChildProcess
    worker_log: Path
    port: int

    @property
    def kafka(self) -> KafkaSettings:
        return KafkaSettings.model_validate({"brokers": self.broker.address})

    @property
    def page(self) -> str:
        return f"http://{LOOPBACK}:{self.port}/"

    def check_running(self) -> None:
        for name, part, log in (
            ("broker", self.broker, self.broker.log),
            ("worker", self.worker, self.worker_log),
        ):
            if not part.running:
                raise _failure(f"{name} stopped", log)

    def update_rate(self) -> float | None:
        """What the worker tells Prometheus."""
        for family in text_string_to_metric_families(self.get("metrics") or ""):
            if family.name == "livecurve_updates_per_second":
                return sum(s.value for s in family.samples if s.labels["model"] == farm.AUTOMATIC)
        return None

    def get(self, path: str) -> str | None:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(self.page + path, timeout=1) as answer:
                return str(answer.read().decode())
        except OSError:
            return None


@contextmanager
def running_stack(port: int, announce: Callable[[str], None]) -> Iterator[Stack]:
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="livecurve-demo-")))
        announce("Starting Apache Kafka")
        broker = LocalBroker(folder / "kafka")
        # Nothing here is worth saving, so the quickest end is the best.
        cleanup.callback(broker.kill)
        broker.start()

        announce("Loading the estimators (the first run compiles them, which takes a minute)")
        _compile_estimators()

        announce("Starting a worker")
        config, log = folder / "demo.toml", folder / "worker.log"
        config.write_text(_configuration())
        flags = ["--config", config, "--broker", broker.address, "--port", port]
        command = [sys.executable, "-m", "stream_app", "worker", *flags, "--data-dir", folder]
        # The user's LIVECURVE_* variables describe some other deployment.
        environment = {
            k: v for k, v in os.environ.items() if not k.upper().startswith("LIVECURVE_")
        }
        worker = ChildProcess(list(map(str, command)), log, environment)
        cleanup.callback(worker.kill)

        stack = Stack(broker, worker, log, port)
        deadline = time.monotonic() + WORKER_START_SECONDS
        while stack.get("readyz") is None:
            stack.check_running()
            if time.monotonic() > deadline:
                raise _failure(f"worker was not ready in {WORKER_START_SECONDS} seconds", log)
            time.sleep(0.1)
        yield stack


def _failure(what: str, log: Path) -> UserError:
    """Keep a copy of the log, which would otherwise go with the scratch folder."""
    with tempfile.NamedTemporaryFile(
        "wb", prefix="livecurve-", suffix=".log", delete=False
    ) as kept:
        kept.write(log.read_bytes())
    last = log.read_text(errors="replace").strip().rpartition("\n")[2]
    return UserError(f"The demo's {what}. Its log, {kept.name}, ends: {last}")


def _compile_estimators() -> None:
    """Fill numba's cache, so that the worker does not stall once the farm is running."""
    warm_up(check_models([model_settings(**table) for table in farm.models()]))


def _configuration() -> str:
    lines = ["[kafka]", "shards = 4", "[snapshots]", "every_seconds = 0.5"]
    for model in farm.models():
        lines += ["[[model]]", *(f"{name} = {json.dumps(value)}" for name, value in model.items())]
    return "\n".join(lines)
