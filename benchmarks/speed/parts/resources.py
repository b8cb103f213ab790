"""CPU at light loads, memory with many keys and over time, and recovery from the changelog."""

import statistics
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.speed.contenders import Livecurve
from benchmarks.speed.drain import INTERVAL, Arena
from benchmarks.speed.load import asking, paced
from benchmarks.speed.parts.throughput import COLUMNAR, livecurve
from benchmarks.speed.report import Cell, Finding, Table, Target
from benchmarks.speed.stage import Stage
from benchmarks.speed.traffic import Traffic

_ROWS_A_KEY = 500
_LIGHT_RATES = (2000, 20_000, 200_000)
_SOAK_RATE = 20_000
_SOAK_FILLS = 5  # of 1,000 rows a key
_SOAK_SPANS = 10


class Footprint(NamedTuple):
    keys: int
    peak: float
    changelog: float
    empty_start: float
    recovery: float
    recovery_peak: float


def light(stage: Stage) -> Iterator[Finding]:
    """The share of a core that a worker takes at light loads."""
    worker, traffic = livecurve(), Traffic(messages=1000)
    seconds, shares = (1 if stage.quick else 2) * INTERVAL, []
    with Arena(stage, worker, traffic.keys) as arena:
        process, topics = arena.join(), arena.topics
        arena.drain(COLUMNAR, _SOAK_FILLS * traffic.keys * COLUMNAR.rows)
        for rate in _LIGHT_RATES:
            stage.say(f"{rate:,} observations a second")
            for _ in paced(topics, traffic, rate, INTERVAL):  # until checkpoints are steady
                topics.follow()
            started, used = time.monotonic(), process.cpu_seconds
            for _ in paced(topics, traffic, rate, seconds):
                topics.follow()
            shares.append(100 * (process.cpu_seconds - used) / (time.monotonic() - started))
        process.until(topics.all_published, "the last snapshot", 60)
        worker.check(topics)
    columns = ["Observations a second", *(f"{rate:,}" for rate in _LIGHT_RATES)]
    yield Table(columns, [["CPU, % of a core", *shares]])


def memory(stage: Stage) -> Iterator[Finding]:
    """Peak memory and recovery time at 10,000 and 100,000 keys."""
    keys = 1000 if stage.quick else 10_000
    few, many = _footprint(stage, keys), _footprint(stage, 10 * keys)
    columns = ["Keys", "Peak MB", "Changelog MB", "Start with no state, s"]
    yield Table([*columns, "Start from the changelog, s", "Peak MB in recovery"], [few, many])
    peak = max(many.peak, many.recovery_peak)
    yield Target(f"Peak MB with {many.keys:,} keys", peak, high=1500)
    growth = many.recovery / few.recovery / (many.changelog / few.changelog)
    yield Target("Growth of the time to start, over growth of the changelog", growth, high=1)


def _footprint(stage: Stage, keys: int) -> Footprint:
    worker, traffic = livecurve(), Traffic(keys, rows=_ROWS_A_KEY)
    with Arena(stage, worker, keys) as arena:
        empty_start = _seconds_to_start(arena, worker)
        stage.say(f"filling {keys:,} keys")
        arena.drain(traffic, traffic.blocks_for_every_key * traffic.block_rows, patience=400)
        first = arena.processes.pop()
        peak = first.megabytes()
        first.stop()
        logs = (stage.folder / "broker" / "log").glob(f"{arena.topics.id}-state-changelog-*/*.log")
        changelog = sum(log.stat().st_size for log in logs) / 1e6
        recovery = _seconds_to_start(arena, worker)
        # These keys' `n` and curves come out right only on top of their recovered states.
        arena.drain(traffic, traffic.block_rows)
        worker.check(arena.topics)
        recovery_peak = arena.processes[0].megabytes()
    return Footprint(keys, peak, changelog, empty_start, recovery, recovery_peak)


def _seconds_to_start(arena: Arena, worker: Livecurve) -> float:
    started = time.monotonic()
    arena.launch().until(worker.ready, "/readyz", 300)
    return time.monotonic() - started


def soak(stage: Stage) -> Iterator[Finding]:
    """Memory over 20 minutes at a light load. It runs only when named.

    States grow until their cells are full, so they are filled first, and a state's size is shown
    beside the memory: what grows after that is not state.
    """
    seconds = 60 if stage.quick else 1200
    worker, traffic = livecurve(), Traffic(messages=1000)
    resident: list[list[float]] = [[] for _ in range(_SOAK_SPANS)]
    counts = [0] * _SOAK_SPANS
    with Arena(stage, worker, traffic.keys) as arena:
        process, topics = arena.join(), arena.topics
        for _ in range(
            _SOAK_FILLS
        ):  # in small steps, which leave no large heap for a leak to hide in
            stage.say("filling the states")
            arena.drain(COLUMNAR, traffic.keys * COLUMNAR.rows)
        started = time.monotonic()
        with asking(worker, traffic.keys, pause=0.3):
            for _ in filter(None, paced(topics, traffic, _SOAK_RATE, seconds)):
                elapsed = time.monotonic() - started
                span = min(int(elapsed / seconds * _SOAK_SPANS), _SOAK_SPANS - 1)
                resident[span].append(process.megabytes("VmRSS"))
                counts[span] = int(topics.sent[0])
                topics.follow()
                stage.say(f"{elapsed / 60:.0f} of {seconds / 60:.0f} minutes")
        process.until(topics.all_published, "the last snapshot", 120)
        worker.check(topics)
        rows = topics.rows_of(0)

    medians = [statistics.median(span) for span in resident]
    minutes = np.arange(1, _SOAK_SPANS + 1) * seconds / 60 / _SOAK_SPANS
    states = [worker.model.fit({name: one[:n] for name, one in rows.items()}) for n in counts]
    lines: list[list[Cell]] = [
        ["Median resident MB", *medians],
        ["Most resident MB", *map(max, resident)],
        ["One key's state, kB", *(len(state.to_bytes()) / 1000 for state in states)],
    ]
    yield Table(["Up to minute", *(f"{minute:g}" for minute in minutes)], lines)
    half = _SOAK_SPANS // 2
    slope = np.polyfit(minutes[half:], medians[half:], 1)[0]
    rise = 100 * slope * seconds / 60 / 2 / medians[half]
    yield Target("Rise of the trend in resident memory over the second half, %", rise, high=2)
