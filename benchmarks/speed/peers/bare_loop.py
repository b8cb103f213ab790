"""aiokafka's `getmany` and nothing else: no decoding, state or snapshots."""

import gc
import sys

import uvloop
from aiokafka import AIOKafkaConsumer


async def count(broker: str, name: str) -> None:
    options = {"bootstrap_servers": broker, "group_id": name, "auto_offset_reset": "earliest"}
    patience = {"session_timeout_ms": 60_000, "request_timeout_ms": 90_000}
    async with AIOKafkaConsumer(f"{name}-observations", **options, **patience) as consumer:
        gc.freeze()
        gc.disable()  # records hold no cycles
        total = reported = 0
        while True:
            batches = await consumer.getmany(timeout_ms=100)
            total += sum(map(len, batches.values()))
            if not batches and total != reported:
                print(reported := total, flush=True)


if __name__ == "__main__":
    uvloop.run(count(*sys.argv[1:]))
