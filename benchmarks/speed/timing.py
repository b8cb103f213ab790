"""Timing a call. Both the product and the peers' environment use this."""

import statistics
import time
from collections.abc import Callable


def cpu_seconds(call: Callable[[], object], repeats: int = 3, at_least: float = 0.0) -> float:
    """The median CPU time of a call, after one warm-up. Each repeat runs for `at_least` seconds."""
    call()
    timings = []
    for _ in range(repeats):
        calls, started = 0, time.process_time()
        while (elapsed := time.process_time() - started) <= at_least or not calls:
            call()
            calls += 1
        timings.append(elapsed / calls)
    return statistics.median(timings)
