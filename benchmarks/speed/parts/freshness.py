"""How soon an observation is published, and a question answered, at half the peak load."""

import time
from collections.abc import Iterator

import numpy as np

from benchmarks.speed.drain import INTERVAL, Arena
from benchmarks.speed.load import asking, paced
from benchmarks.speed.parts.throughput import USUAL, livecurve, usual
from benchmarks.speed.report import Finding, Table, Target
from benchmarks.speed.stage import Stage
from benchmarks.speed.topics import Sighting
from estimators.arrays import Floats


def freshness(stage: Stage) -> Iterator[Finding]:
    """Snapshot delay and HTTP latency at half the peak load."""
    rate, worker = usual(stage).rate / 2, livecurve()
    seconds = (2 if stage.quick else 4) * INTERVAL
    with Arena(stage, worker, USUAL.keys) as arena:
        process, topics = arena.join(), arena.topics
        arena.drain(USUAL, 4 * rate)
        stage.say(f"{rate:,.0f} observations a second")
        before, sent, sightings = topics.sent.copy(), [], []

        def all_seen() -> bool:
            sightings.extend(topics.follow())
            return bool((topics.published == topics.sent).all())

        with asking(worker, USUAL.keys, pause=0.02) as milliseconds:
            for block in paced(topics, USUAL, rate, seconds):
                sent += [block] if block else []
                all_seen()
        achieved = len(sent) * USUAL.block_rows / (time.monotonic() - sent[0][0])
        process.until(all_seen, "the last snapshot", 60)
        worker.check(topics)

    totals = before + np.cumsum([USUAL.counts(number) for _, number in sent], axis=0)
    delays = _delays(np.array([at for at, _ in sent]), totals, sightings)
    samples = {"Sent until published, s": delays.ravel()}
    samples |= {f"{name}, ms": np.array(times) for name, times in milliseconds.items()}
    yield Table(
        [
            f"At {achieved:,.0f} observations a second",
            "Median",
            "99th percentile",
            "Most",
            "Samples",
        ],
        [[name, *np.percentile(one, [50, 99, 100]), one.size] for name, one in samples.items()],
    )
    yield Target("99% are published within, s", np.percentile(delays, 99), high=INTERVAL + 1)
    slowest = max(np.percentile(times, 99) for times in milliseconds.values())
    yield Target("99% of the slowest kind of request are answered within, ms", slowest, high=100)


def _delays(sent_at: Floats, totals: np.ndarray, sightings: list[Sighting]) -> Floats:
    """By block and key: from its sending to the first snapshot whose `n` reaches its total."""
    published_at = np.full(totals.shape, np.inf)
    for seen in reversed(sightings):
        published_at[totals[:, seen.key] <= seen.n, seen.key] = seen.time
    return published_at - sent_at[:, None]
