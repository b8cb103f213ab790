"""What a worker costs to leave on, and how soon snapshots go on after the group changes."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.speed.contenders import Livecurve
from benchmarks.speed.drain import Arena
from benchmarks.speed.load import paced
from benchmarks.speed.models import MODELS
from benchmarks.speed.report import Cell, Finding, Table, Target
from benchmarks.speed.stage import Stage, Watched
from benchmarks.speed.topics import Topics
from benchmarks.speed.traffic import Traffic, key_name
from stream_app.config.settings import KafkaSettings
from stream_app.wire.parcel import shard_of

KEYS = 1000
_GROWN_ROWS = 5000
_MESSAGES_A_BURST = 50
_TOPICS = {"routed": "Routed", "state-changelog": "Changelog", "estimates": "Estimates"}
_MOST_BYTES = {"regression": 150, "regression-drift": 250, "regression-2d": 1000}


class Logs:
    """The broker's segment files of one id. Only a partition's newest grows by being written."""

    def __init__(self, stage: Stage, topics: Topics) -> None:
        folders = (stage.folder / "broker" / "log").glob(f"{topics.id}-*")
        roles = {each: each.name[len(topics.id) + 1 :].rpartition("-")[0] for each in folders}
        self._folders = {each: role for each, role in roles.items() if role != "observations"}
        self._start = {path: path.stat().st_size for path in self._newest()}
        self._sizes = dict(self._start)

    def look(self) -> None:
        for folder in self._folders:
            seen = [path for path in self._sizes if path.parent == folder]
            for path in (each for each in folder.glob("*.log") if each >= max(seen)):
                self._sizes[path] = max(self._sizes.get(path, 0), _size(path))

    def written(self) -> Counter[str]:
        self.look()
        found: Counter[str] = Counter()
        for path, size in self._sizes.items():
            found[self._folders[path.parent]] += size - self._start.get(path, 0)
        return found

    def held(self) -> int:
        return sum(_size(path) for folder in self._folders for path in folder.glob("*.log"))

    def _newest(self) -> list[Path]:
        return [max(folder.glob("*.log")) for folder in self._folders]


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:  # purged just now
        return 0


def ordinary(stage: Stage) -> Iterator[Finding]:
    """Bytes and CPU for 1,000 grown keys that each get one message a second."""
    names = list(_MOST_BYTES)[: 1 if stage.quick else None]
    lines = [_leave_on(stage, name) for name in names]
    columns = ["Model", *(f"{label}, bytes" for label in _TOPICS.values()), "All topics, bytes"]
    columns += ["CPU, % of a core", "Longest wait, s", "Held on the broker, MB"]
    yield Table(columns, lines)
    for name, line in zip(names, lines, strict=True):
        yield Target(f"Bytes written for a message, {name}", float(line[4]), high=_MOST_BYTES[name])
    yield Target("CPU, % of a core, regression", float(lines[0][5]), high=6)


def _leave_on(stage: Stage, name: str) -> list[Cell]:
    worker = Livecurve(MODELS[name])
    traffic = Traffic(KEYS, fields=worker.model.fields, messages=_MESSAGES_A_BURST)
    settling, seconds = (10, 60) if stage.quick else (15, 135)
    with Arena(stage, worker, KEYS) as arena:
        process, topics = _grown(arena, traffic), arena.topics
        logs, used, waits = Logs(stage, topics), 0.0, [0.0]
        grown, started, measuring = topics.sent.copy(), time.monotonic(), False
        for burst in paced(topics, traffic, KEYS, settling + seconds):
            before = topics.published.copy()
            for seen, key, _ in topics.follow():
                # Each second has one message for each key, in the order of their numbers.
                waits.append(seen - started - (before[key] - grown[key] + key / KEYS))
            if burst and burst[1] % (KEYS // _MESSAGES_A_BURST) == 0:
                stage.say(f"{name}: {burst[0] - started:.0f} of {settling + seconds} s")
                logs.look()
                if not measuring and burst[0] - started >= settling:
                    logs, used, measuring = Logs(stage, topics), process.cpu_seconds, True
                    since, sent = burst[0], topics.sent.sum()
        share = 100 * (process.cpu_seconds - used) / (time.monotonic() - since)
        written, messages, held = logs.written(), topics.sent.sum() - sent, logs.held()
        process.until(topics.all_published, "the last snapshot", 240)
        worker.check(topics)
    each = [written[topic] / messages for topic in _TOPICS]
    return [name, *each, written.total() / messages, share, max(waits), held / 1e6]


def _grown(arena: Arena, traffic: Traffic) -> Watched:
    process = arena.join()
    arena.stage.say("filling the states")
    columnar = Traffic(KEYS, rows=1000, fields=traffic.fields)
    arena.drain(columnar, _GROWN_ROWS * KEYS, patience=400)
    return process


def handover(stage: Stage) -> Iterator[Finding]:
    """The time until every shard has published again, after a worker joins, leaves or is killed."""
    worker = Livecurve(MODELS["regression"], session_seconds=KafkaSettings().session_seconds)
    traffic = Traffic(KEYS, messages=_MESSAGES_A_BURST)
    seconds: dict[str, list[float]] = {"Joins": [], "Leaves": [], "Is killed": []}
    with Arena(stage, worker, KEYS) as arena:
        _grown(arena, traffic)
        load = paced(arena.topics, traffic, KEYS, 3600)

        def keep_on(until: Callable[[], object]) -> None:
            while not until():
                next(load)
                arena.topics.follow()

        for round in range(2 if stage.quick else 6):
            stage.say(f"round {round + 1}")
            second = arena.launch()
            keep_on(lambda: 'Reading "' in second.log.read_text())  # noqa: B023
            seconds["Joins"].append(_longest_silence(arena.topics, load))
            arena.processes.pop()
            (second.handle.kill if round % 2 else second.handle.terminate)()
            ending = "Is killed" if round % 2 else "Leaves"
            seconds[ending].append(_longest_silence(arena.topics, load))
            second.kill()
        arena.processes[0].until(arena.topics.all_published, "the last snapshot", 120)
        worker.check(arena.topics)
    lines: list[list[Cell]] = [["Longest of the rounds, s", *map(max, seconds.values())]]
    yield Table(["A second worker", *seconds], lines)
    yield Target("Longest time to a shard's next snapshot, s", max(lines[0][1:]), high=10)


def _longest_silence(topics: Topics, load: Iterator[object], seconds: float = 20) -> float:
    """The longest that any shard goes without a snapshot, from now on."""
    shards = KafkaSettings().shards
    last, longest = np.full(shards, time.monotonic()), 0.0
    end = last[0] + seconds
    while time.monotonic() < end:
        next(load)
        for seen, key, _ in topics.follow():
            shard = shard_of(key_name(key), shards)
            longest, last[shard] = max(longest, seen - last[shard]), seen
    return float(max(longest, end - last.min()))
