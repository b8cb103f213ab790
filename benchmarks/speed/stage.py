"""The machine: one core for the broker and this harness, and another for the contender."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

import psutil

from stream_app.local_broker import ChildProcess, LocalBroker

REPOSITORY = Path(__file__).resolve().parents[2]
HARNESS_CORE, CONTENDER_CORE = sorted(os.sched_getaffinity(0))[0], max(os.sched_getaffinity(0))

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS", "NUMBA_NUM_THREADS"), "1"
)
_BROKER = {
    "log.segment.delete.delay.ms": 0,  # a deleted backlog leaves the disk at once
    "log.initial.task.delay.ms": 1000,
    "log.cleaner.backoff.ms": 2000,
}


class Failed(Exception):
    """A measurement could not be made, or a contender's result was wrong."""


class Stage:
    """What the parts of one run share."""

    def __init__(self, quick: bool = False, say: Callable[[str], None] = print) -> None:
        self.quick = quick
        self.say = say
        self._exits = ExitStack()

    def __enter__(self) -> "Stage":
        self.folder = Path(tempfile.mkdtemp(prefix="livecurve-speed-"))
        self._exits.callback(shutil.rmtree, self.folder)
        os.sched_setaffinity(0, {HARNESS_CORE})
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    @cached_property
    def broker(self) -> str:
        self.say("starting the broker")
        broker = LocalBroker(self.folder / "broker", properties=_BROKER).start()
        self._exits.callback(broker.kill)
        return broker.address


def pinned(command: list[str]) -> list[str]:
    return ["taskset", "--cpu-list", str(CONTENDER_CORE), *command]


def environment() -> dict[str, str]:
    """Without the caller's own settings for livecurve, and with bytecode cached as usual."""
    dropped = ("LIVECURVE_", "PYTHONDONTWRITEBYTECODE")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    return kept | _ONE_THREAD | {"PYTHONPATH": str(REPOSITORY)}


def output_of(command: list[str]) -> str:
    """Run a command to its end on the contender's core."""
    done = subprocess.run(
        pinned(command), env=environment(), capture_output=True, text=True, timeout=300
    )
    if done.returncode:
        raise Failed(f"`{' '.join(command)}` failed: {done.stderr[-300:]}")
    return done.stdout


@contextmanager
def on_contender_core() -> Iterator[None]:
    """For timings within this process."""
    os.sched_setaffinity(0, {CONTENDER_CORE})
    try:
        yield
    finally:
        os.sched_setaffinity(0, {HARNESS_CORE})


class Watched(ChildProcess):
    """A contender's process, on the contender's core."""

    def __init__(self, command: list[str], log: Path) -> None:
        super().__init__(pinned(command), log, environment())
        self.log = log
        self.handle = psutil.Process(self.pid)

    @property
    def cpu_seconds(self) -> float:
        """User and system time of all its threads."""
        times = self.handle.cpu_times()
        return float(times.user + times.system)

    def megabytes(self, kind: str = "VmHWM") -> float:
        """Resident memory: `VmHWM` is the peak so far, and `VmRSS` the present."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition(f"{kind}:")[2].split()[0]) * 1024 / 1e6

    @property
    def last_words(self) -> str:
        return " / ".join(self.log.read_text(errors="replace").splitlines()[-3:])

    def until(self, condition: Callable[[], object], what: str, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not condition():
            if not self.running:
                raise Failed(f"it stopped before {what}: {self.last_words}")
            if time.monotonic() > deadline:
                raise Failed(f"waited {seconds:.0f} s for {what}: {self.last_words}")
            time.sleep(0.02)
