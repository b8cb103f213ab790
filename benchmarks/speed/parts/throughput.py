"""Drain rates: beside the peers, over other shapes of traffic, and with a second worker."""

import math
import statistics
import time
from collections.abc import Iterator
from functools import cache, partial

from benchmarks.speed.contenders import PEERS, Contender, Livecurve
from benchmarks.speed.drain import INTERVAL, Arena, Result
from benchmarks.speed.models import MODELS, simulate
from benchmarks.speed.parts.matrix import snapshot_seconds
from benchmarks.speed.report import Cell, Finding, Table, Target
from benchmarks.speed.stage import Failed, Stage, on_contender_core
from benchmarks.speed.timing import cpu_seconds
from benchmarks.speed.traffic import Traffic

USUAL = Traffic()
COLUMNAR = Traffic(rows=1000)
_SECONDS, _REPEATS = 2 * INTERVAL, 3
_BILLION_A_MINUTE = 1e9 / 60
_MOST_IN_SMALL_BATCHES = 2_000_000  # they are slow to write
_COLUMNS = (
    "Observations a second",
    "Slowest and fastest round",
    "With the last wait",
    "CPU µs each",
    "Peak MB",
    "Backlog",
)


def livecurve() -> Livecurve:
    return Livecurve(MODELS["regression"])


def _measure(
    stage: Stage,
    contender: Contender,
    traffic: Traffic,
    seconds: float = _SECONDS,
    repeats: int = _REPEATS,
    guess: float | None = None,
) -> Result:
    with Arena(stage, contender, traffic.keys) as arena:
        arena.join()
        return arena.measure(traffic, *_effort(stage, seconds, repeats), guess)


def _effort(stage: Stage, seconds: float, repeats: int) -> tuple[float, int]:
    return (seconds / 3, 1) if stage.quick else (seconds, repeats)


@cache
def usual(stage: Stage) -> Result:
    """The default regression, on one observation a message over 1,000 keys."""
    return _measure(stage, livecurve(), USUAL)


@cache
def _columnar(stage: Stage) -> Result:
    return _measure(stage, livecurve(), COLUMNAR, guess=10 * usual(stage).rate)


@cache
def _peer(stage: Stage, name: str) -> Result:
    seconds = 3 if name == "bare" else _SECONDS  # it has no intervals to span
    repeats = 1 if name == "faust" else _REPEATS  # no target rests on it
    return _measure(stage, PEERS[name], USUAL, seconds, repeats)


def _row(name: str, result: Result) -> list[Cell]:
    rates = [done.rate / result.rate - 1 for done in result.rounds]
    return [
        name,
        result.rate,
        f"{min(rates):+.0%}, {max(rates):+.0%}" if len(rates) > 1 else "one round",
        result.median(lambda done: done.observations / done.seconds),
        result.cpu_microseconds,
        result.megabytes,
        float(result.median(lambda done: done.observations)),
    ]


def drain(stage: Stage) -> Iterator[Finding]:
    """livecurve and the bare aiokafka loop."""
    ours, bare = usual(stage), _peer(stage, "bare")
    yield Table(["", *_COLUMNS], [_row("livecurve", ours), _row(PEERS["bare"].name, bare)])
    yield Target("Rate over the bare loop's", ours.rate / bare.rate, low=0.5)


def peers(stage: Stage) -> Iterator[Finding]:
    """Kafka Streams, Quix Streams and ordinary Faust."""
    results, failures = {}, []
    for name in ("streams", "streams-once", "quix", "faust"):
        try:
            results[name] = _peer(stage, name)
        except Failed as failure:
            failures.append(f"{PEERS[name].name}: {failure}")
    yield Table(["", *_COLUMNS], [_row(PEERS[name].name, one) for name, one in results.items()])
    ratios = {name: usual(stage).rate / result.rate for name, result in results.items()}
    if "faust" in ratios:
        yield f"livecurve runs at {ratios['faust']:.0f} times the rate of ordinary Faust."
    if "quix" in ratios:
        yield Target("livecurve's rate over Quix Streams'", ratios["quix"], low=10)
    if {"streams", "streams-once"} <= ratios.keys():
        ratio = min(ratios["streams"], ratios["streams-once"])
        yield Target("livecurve's rate over Kafka Streams' in its faster mode", ratio, low=2)
    if failures:
        raise Failed("; ".join(failures))


def keys(stage: Stage) -> Iterator[Finding]:
    """10,000 keys, and how far the snapshot interval stretches."""
    base, worker, traffic = usual(stage), livecurve(), Traffic(keys=10_000)
    ages: dict[int, float] = {}  # by second

    def scrape() -> None:
        if (second := int(time.monotonic())) not in ages:
            ages[second] = worker.metric("livecurve_oldest_unpublished_seconds")

    with Arena(stage, worker, traffic.keys) as arena:
        arena.join()
        stage.say("warming up")
        arena.drain(traffic, 2 * base.rate)
        arena.meanwhile = scrape
        # One long round: it has to span intervals that have stretched.
        stage.say("draining")
        done = arena.drain(traffic, base.rate * _effort(stage, 30, 1)[0], patience=300)
        result = arena.checked([done])
    row = [*_row("10,000 keys", result), max(ages.values())]
    yield Table(["", *_COLUMNS, "Oldest unpublished change, s"], [row])
    yield Target("Rate over that with 1,000 keys", result.rate / base.rate, low=0.5)


def columnar(stage: Stage) -> Iterator[Finding]:
    """1,000 observations a message."""
    yield Table(["", *_COLUMNS], [_row("1,000 observations a message", _columnar(stage))])
    ratio = _columnar(stage).rate / usual(stage).rate
    yield Target("Rate over that of one observation a message", ratio, low=15)


def quantiles(stage: Stage) -> Iterator[Finding]:
    """Quantile curves beside the mean regression, in a worker and in the library."""
    worker, rows = _measure(stage, Livecurve(MODELS["quantile"]), USUAL), simulate(1_000_000)
    yield Table(["", *_COLUMNS], [_row("Quantile regression", worker)])
    yield Target("The worker's rate over the mean's", worker.rate / usual(stage).rate, low=0.5)
    mean, curves = MODELS["regression"], MODELS["quantile"]
    with on_contender_core():
        seconds = [cpu_seconds(partial(model.fit, rows), at_least=0.2) for model in (mean, curves)]
        states = [curves.fit(simulate(size)) for size in (200, 1800, 5000, 100_000, 1_000_000)]
        slowest = max(map(snapshot_seconds, states))
    yield Target("`update` of a million rows: rate over the mean's", seconds[0] / seconds[1], 1 / 3)
    yield Target("Slowest snapshot from 200 to a million rows, ms", 1e3 * slowest, high=2)
    largest = max(len(state.to_bytes()) for state in states)
    yield Target("Largest of those states, kB", largest / 1000, high=64)


def shapes(stage: Stage) -> Iterator[Finding]:
    """Zipf keys, and a producer's small batches."""
    variants = {
        "Zipf keys": Traffic(zipf=True),
        "Producer batches of 10": Traffic(batch=10),
        "Zipf keys, 1,000 observations a message": Traffic(zipf=True, rows=1000),
    }
    rate, rows = usual(stage).rate, []
    with Arena(stage, livecurve(), USUAL.keys) as arena:
        arena.join()
        arena.drain(USUAL, rate)
        for name, traffic in variants.items():
            stage.say(name)
            size = rate * min(traffic.rows, 8) * _effort(stage, _SECONDS, 1)[0]
            if traffic.batch < USUAL.batch:
                size = min(size, _MOST_IN_SMALL_BATCHES)
            done = arena.drain(traffic, size)
            rows.append(_row(name, Result([done], arena.processes[0].megabytes())))
        arena.contender.check(arena.topics)
    yield Table(["", *_COLUMNS], rows)


def workers(stage: Stage) -> Iterator[Finding]:
    """One worker, and two that share the one core, in alternate rounds."""
    seconds, repeats = _effort(stage, _SECONDS, _REPEATS)
    size = usual(stage).rate * seconds
    with Arena(stage, livecurve(), USUAL.keys) as one, Arena(stage, livecurve(), USUAL.keys) as two:
        two.launch()
        for arena in (two, one):
            arena.join()
            arena.drain(USUAL, size / 3)
        pairs = [(one.drain(USUAL, size), two.drain(USUAL, size)) for _ in range(repeats)]
        results = [
            arena.checked(list(rounds))
            for arena, rounds in zip((one, two), zip(*pairs, strict=True), strict=True)
        ]
        shares = " and ".join(map(str, two.topics.shares()))
    names = ("One worker", f"Two workers, with {shares} partitions")
    yield Table(["", *_COLUMNS], list(map(_row, names, results)))
    rise = statistics.median(100 * (b.cpu_seconds / a.cpu_seconds - 1) for a, b in pairs)
    yield Target("Rise in total CPU time for each observation, %", rise, high=15)


def sizing(stage: Stage) -> Iterator[Finding]:
    """Workers for a billion observations a minute, extrapolated from one worker's rate."""
    rows: list[list[Cell]] = []
    for traffic, result in ((USUAL, usual(stage)), (COLUMNAR, _columnar(stage))):
        size = sum(len(batch) for request in traffic.block(0).requests for _, batch in request)
        each = size / traffic.block_rows
        needed = [math.ceil(2 * a_minute / 60 / result.rate) for a_minute in (1e7, 1e8, 1e9)]
        traffic_megabytes = each * _BILLION_A_MINUTE / 1e6
        rows.append([traffic.rows, result.rate * 60 / 1e6, each, *needed, traffic_megabytes])
    columns = [
        "Observations a message",
        "Measured: millions a minute, one worker",
        "Measured: bytes each",
        "Workers for 10 million a minute",
        "Extrapolated: workers for 100 million",
        "Extrapolated: workers for a billion",
        "Extrapolated: MB a second in, at a billion",
    ]
    yield Table(columns, rows)
