"""A steady load on a running worker, with a client that scrapes it and asks it questions."""

import itertools
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from benchmarks.speed.contenders import Livecurve
from benchmarks.speed.topics import Topics
from benchmarks.speed.traffic import Traffic, key_name


def questions(model: Livecurve, key: int) -> dict[str, str]:
    """Paths, by what they ask for."""
    curve = f"/api/models/curve/keys/{key_name(key)}"
    inputs = len(next(iter(model.model.arguments.values())))
    points = (",".join([str(x), "1.2"][:inputs]) for x in (5, 10, 15))
    return {
        "/metrics": "/metrics",
        "A key's snapshot": curve,
        "A key's curve at 3 points": f"{curve}?at={'&at='.join(points)}",
    }


def answer_milliseconds(worker: Livecurve, path: str) -> float:
    started = time.perf_counter()
    worker.get(path)
    return 1000 * (time.perf_counter() - started)


@contextmanager
def asking(worker: Livecurve, keys: int, pause: float) -> Iterator[dict[str, list[float]]]:
    """Ask in turn, from a thread, and gather the milliseconds. A failed request is raised."""
    times: dict[str, list[float]] = defaultdict(list)
    over = threading.Event()

    def ask() -> None:
        for key in itertools.cycle(range(keys)):
            for name, path in questions(worker, key).items():
                times[name].append(answer_milliseconds(worker, path))
                if over.wait(pause):
                    return

    with ThreadPoolExecutor(1) as thread:
        asked = thread.submit(ask)
        try:
            yield times
        finally:
            over.set()
        asked.result()


def paced(
    topics: Topics, traffic: Traffic, rate: float, seconds: float
) -> Iterator[tuple[float, int] | None]:
    """Send blocks on time. Yields each one's time and number, and None every so often between."""
    started, step = time.monotonic(), traffic.block_rows / rate
    for count in range(int(seconds / step)):
        while (wait := started + count * step - time.monotonic()) > 0:
            time.sleep(min(wait, 0.02))
            yield None
        yield time.monotonic(), topics.write(traffic, 1).start
