"""Quix Streams: a stateful `apply` on RocksDB with a changelog, at least once.

Quix has no timers. A sink is flushed at every checkpoint, so snapshots are published from one.
"""

import gc
import sys
from typing import Any

import orjson
from quixstreams import Application, State
from quixstreams.sinks import BaseSink

from benchmarks.speed.peers import binned


class Snapshots(BaseSink):
    def __init__(self, app: Application, topic: str) -> None:
        super().__init__()
        self._producer = app.get_producer()
        self._topic = topic
        self._changed: dict[bytes, list[float]] = {}

    def add(self, value: list[float], key: bytes, *_: Any, **__: Any) -> None:
        self._changed[key] = value

    def flush(self) -> None:
        for key, sums in self._changed.items():
            snapshot = orjson.dumps(binned.snapshot(key.decode(), sums))
            self._producer.produce(self._topic, snapshot, key)
        self._producer.flush()
        self._changed.clear()


def observe(row: dict[str, float], state: State) -> list[float]:
    sums = state.get("sums") or binned.empty()
    binned.add(sums, row["x"], row["y"])
    state.set("sums", sums)
    return sums


def main(broker: str, name: str, folder: str, interval: str) -> None:
    app = Application(
        broker,
        consumer_group=name,
        auto_offset_reset="earliest",
        commit_interval=float(interval),
        state_dir=folder,
        loglevel="WARNING",
        # The default backoff of a second leaves the consumer idle whenever its queue has filled.
        consumer_extra_config={"session.timeout.ms": 60_000, "fetch.queue.backoff.ms": 10},
    )
    rows = app.dataframe(app.topic(f"{name}-observations"))
    rows.apply(observe, stateful=True).sink(Snapshots(app, f"{name}-estimates"))
    gc.freeze()
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
