"""A contender drains backlogs.

The contender starts and joins its group. Then, round after round: it is held still (SIGSTOP) while
a backlog is written, and timed from SIGCONT until every observation is in a committed snapshot.
The first rounds are warm-up. Each round's rate sizes the next, so that slow and fast contenders
all work for about the same time.
"""

import shutil
import statistics
import time
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from benchmarks.speed.contenders import Contender
from benchmarks.speed.stage import Stage, Watched
from benchmarks.speed.topics import Topics
from benchmarks.speed.traffic import PARTITIONS, Traffic

INTERVAL = 5.0
_START_SECONDS = 240  # a first start compiles the estimators
_SAMPLE_SECONDS = 0.1
_WARM_UP_SECONDS = 4
_MOST_ROWS = 400_000_000  # about 5 GB


class Round(NamedTuple):
    observations: float
    seconds: float  # until the last snapshot
    waited: float  # of those, idle for the timer of the last snapshots
    cpu_seconds: float

    @property
    def rate(self) -> float:
        return self.observations / (self.seconds - self.waited)


class Result(NamedTuple):
    rounds: list[Round]
    megabytes: float

    def median(self, figure: Callable[[Round], float]) -> float:
        return statistics.median(map(figure, self.rounds))

    @property
    def rate(self) -> float:
        return self.median(lambda round: round.rate)

    @property
    def cpu_microseconds(self) -> float:
        return self.median(lambda round: 1e6 * round.cpu_seconds / round.observations)


class Arena:
    """One contender with topics of its own. Leaving kills it and deletes its data."""

    def __init__(
        self, stage: Stage, contender: Contender, keys: int, interval: float = INTERVAL
    ) -> None:
        self.stage = stage
        self.contender = contender
        self.interval = interval
        self.topics = Topics(stage.broker, keys)
        self.processes: list[Watched] = []
        self.meanwhile: Callable[[], object] = lambda: None  # called all through a round
        self._folder = stage.folder / self.topics.id

    def __enter__(self) -> "Arena":
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.processes:
            process.kill()
        shutil.rmtree(self._folder, ignore_errors=True)
        self.topics.close()

    def launch(self) -> Watched:
        """Start one more process, with an empty data directory."""
        self.stage.say(f"{self.contender.name}: starting")
        folder = self._folder / str(time.monotonic_ns())
        folder.mkdir(parents=True)
        command = self.contender.command(self.topics, folder, self.interval)
        self.processes.append(Watched(command, folder / "log"))
        return self.processes[-1]

    def join(self) -> Watched:
        """Launch, and wait until all the processes share the partitions evenly."""
        process = self.launch()
        even = [PARTITIONS // len(self.processes)] * len(self.processes)
        process.until(lambda: self.topics.shares() == even, "its partitions", _START_SECONDS)
        return process

    def drain(self, traffic: Traffic, observations: float, patience: float = 120) -> Round:
        for process in self.processes:
            process.handle.suspend()
        blocks = max(round(min(observations, _MOST_ROWS) / traffic.block_rows), 1)
        self.topics.write(traffic, blocks)
        samples = [self._sample()]
        for process in self.processes:
            process.handle.resume()

        def finished() -> bool:
            if time.monotonic() - samples[-1][0] >= _SAMPLE_SECONDS:
                samples.append(self._sample())
            self.meanwhile()
            return self.contender.finished(self.topics, self.processes[-1])

        self.processes[-1].until(finished, "the last snapshot", patience)
        samples.append(self._sample())
        (started, cpu_before), (ended, cpu_after) = samples[0], samples[-1]
        waited = _idle([sample for sample in samples if sample[0] >= ended - self.interval])
        return Round(blocks * traffic.block_rows, ended - started, waited, cpu_after - cpu_before)

    def measure(
        self, traffic: Traffic, seconds: float, repeats: int, guess: float | None = None
    ) -> Result:
        """Warm up, then time `repeats` backlogs of about `seconds` of work each."""
        rate = guess or self.contender.guess
        rounds: list[Round] = []
        warm_ups, spares = self.contender.warm_ups, 2
        while len(rounds) < repeats:
            doing = "warming up" if warm_ups else f"round {len(rounds) + 1} of {repeats}"
            self.stage.say(f"{self.contender.name}: {doing}")
            size = rate * (min(seconds, _WARM_UP_SECONDS) if warm_ups else seconds)
            done = self.drain(traffic, size, 90 + 6 * seconds)
            too_short = done.seconds - done.waited < seconds / 2 and size < _MOST_ROWS
            if warm_ups:
                warm_ups -= 1
            elif too_short and spares:
                spares -= 1
            else:
                rounds.append(done)
            rate = done.rate
        return self.checked(rounds)

    def checked(self, rounds: list[Round]) -> Result:
        self.contender.check(self.topics)
        return Result(rounds, sum(process.megabytes() for process in self.processes))

    def _sample(self) -> tuple[float, float]:
        return time.monotonic(), sum(process.cpu_seconds for process in self.processes)


def _idle(samples: list[tuple[float, float]]) -> float:
    """The time without work, in the steps between samples that were mostly without work."""
    steps = [(t1 - t0, cpu1 - cpu0) for (t0, cpu0), (t1, cpu1) in pairwise(samples)]
    return sum(wall - cpu for wall, cpu in steps if cpu < wall * 0.7)
