"""One case's deployment, with each of its workers capped and watched."""

import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks.stalls import probe
from benchmarks.stalls.cap import capped
from stream_app.formats.limits import MAX_MESSAGE_BYTES
from stream_app.local_broker import ChildProcess
from tests.kafka.harness import LIVECURVE, Deployment, WorkerProcess, eventually

SHARDS = 16
PATIENCE = 300
LARGE_RECORDS = {"message.max.bytes": MAX_MESSAGE_BYTES}  # for a producer

_QUIET_SECONDS = 1  # in which a worker that has been sent records comes to be busy with them


class Trial(Deployment):
    def __init__(self, broker: str, folder: Path) -> None:
        folder.mkdir()
        defaults: dict[str, Any] = {"kafka": {"shards": SHARDS}, "snapshots": {"every_seconds": 1}}
        super().__init__(broker, folder, [], partitions=0, **defaults)
        self.sigterm_seconds: float | None = None
        self._exits = ExitStack()

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self._exits.close()

    def prepare(self, models: list[dict[str, Any]], partitions: int = 4, **sections: Any) -> None:
        self.configure(models, **sections)
        roomy = {"max.message.bytes": str(MAX_MESSAGE_BYTES)}
        self.create_topic(self.topics["observations"], partitions, roomy)

    def start(
        self, name: str = "a", program: Sequence[str] = LIVECURVE, **environment: str
    ) -> WorkerProcess:
        cap = self._exits.enter_context(capped())
        worker: WorkerProcess = self.start_worker(name, [*cap, *program], environment)
        command = [sys.executable, "-I", probe.__file__, str(worker.pid), worker.url]
        self._exits.callback(ChildProcess(command, worker.log.with_suffix(".probe")).kill)
        return worker

    def refusal(self, program: Sequence[str] = LIVECURVE) -> str:
        """Why a worker will not start."""
        return str(self.start(program=program).last_words()).removeprefix("livecurve: ")

    def terminate(self, worker: WorkerProcess) -> None:
        """SIGTERM, in the middle of whatever it was last sent."""
        time.sleep(_QUIET_SECONDS)
        started = time.monotonic()
        worker.stop()
        self.sigterm_seconds = max(self.sigterm_seconds or 0, time.monotonic() - started)
        assert worker.wait() == 0, f"SIGTERM ended it with status {worker.wait()}"

    def until(self, condition: Callable[[], object], what: str) -> None:
        """Wait, for as long as the newest worker lives."""

        def holds() -> object:
            worker = self.workers[-1]
            assert worker.running, f"status {worker.wait()}: {worker.log.read_text()[-300:]}"
            return condition()

        eventually(holds, what, PATIENCE)

    def expect(self, counts: dict[tuple[str, str], int]) -> None:
        """Wait until the estimates topic has exactly these curves, with these n."""
        self.until(lambda: self.counts() == counts, "the counts")

    def worst(self) -> tuple[float, float]:
        """Over all its workers: the longest wait for /healthz, and the most bytes."""
        texts = (file.read_text() for file in self.folder.glob("*.probe"))
        lines = [line.split() for text in texts for line in text.splitlines()]
        return max(float(wait) for wait, _ in lines), max(float(peak) for _, peak in lines)
