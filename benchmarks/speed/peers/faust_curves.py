"""Ordinary Faust: an agent that writes a RocksDB table for each event, and a timer."""

import gc
import sys

import faust
import uvloop

from benchmarks.speed.peers import binned


def main(broker: str, name: str, folder: str, interval: str) -> None:
    uvloop.install()
    app = faust.App(
        name,
        broker=f"kafka://{broker}",
        store="rocksdb://",
        datadir=folder,
        topic_partitions=16,
        topic_disable_leader=True,
        web_enabled=False,
        broker_commit_interval=float(interval),
        broker_max_poll_records=1000,
        producer_linger=0.1,
        producer_max_batch_size=500_000,
        stream_recovery_delay=0,
        table_standby_replicas=0,
    )
    observations = app.topic(f"{name}-observations", key_type=str)
    estimates = app.topic(f"{name}-estimates", key_type=str)
    table = app.Table("sums", default=binned.empty)
    changed: dict[str, list[float]] = {}

    @app.agent(observations)
    async def observe(stream: faust.StreamT[dict[str, float]]) -> None:
        async for key, row in stream.items():
            sums = table[key]
            binned.add(sums, row["x"], row["y"])
            table[key] = changed[key] = sums

    @app.timer(float(interval))
    async def publish() -> None:
        for key in list(changed):
            await estimates.send(key=key, value=binned.snapshot(key, changed.pop(key)))

    gc.freeze()
    faust.Worker(app, loglevel="warning", quiet=True).execute_from_commandline()


if __name__ == "__main__":
    main(*sys.argv[1:])
