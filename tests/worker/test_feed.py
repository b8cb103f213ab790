import asyncio
import random
from types import SimpleNamespace

import pytest

from stream_app.kafka.cluster import Batch
from stream_app.worker.feed import Cursor, Delivery, deliveries


def test_a_reader_gets_each_offset_once_and_in_order_whatever_faust_drops():
    chance, cursor = random.Random(4), Cursor(0, out_of_range=None)
    queue, read = [], []
    while cursor.position < 1000:
        match chance.choices(["fetch", "read", "drop", "rebalance"], [10, 10, 1, 1])[0]:
            case "fetch":
                batch = Batch(None, cursor.fetched, cursor.fetched + chance.randint(1, 9), 0)
                queue.append(Delivery(None, cursor, cursor.lap, batch))
                cursor.fetched = batch.end
            case "read" if queue:
                if (delivery := queue.pop(0)).admit(cursor):
                    read += range(delivery.batch.start, delivery.batch.end)
                    cursor.position = delivery.batch.end
            case "drop" if queue:
                queue.pop(chance.randrange(len(queue)))
            case "rebalance":
                cursor.rewind()
    assert read == list(range(cursor.position))


def test_a_batch_fetched_for_an_earlier_owner_is_not_admitted():
    before, now = Cursor(0, None), Cursor(0, None)
    assert not Delivery(None, before, 0, Batch(None, 0, 5, 0)).admit(now)


@pytest.mark.parametrize(("asked", "lingers"), [(False, False), (True, True)])
def test_a_lagging_partition_is_fetched_at_once_unless_it_did_not_answer(
    monkeypatch, asked, lingers
):
    busy, lagging, sleeps = Cursor(0, None), Cursor(0, None), []
    lagging.lag = 100

    async def fetch(wanted):
        return {"busy": Batch(None, wanted["busy"], wanted["busy"] + 1, 0)}

    async def note(*seconds):
        sleeps.extend(seconds)

    def readers():
        return {"busy": busy} | ({"lagging": lagging} if asked or busy.fetched else {})

    async def two_deliveries():
        feed = deliveries(SimpleNamespace(fetch=fetch), readers, note)
        await anext(feed)
        await anext(feed)

    monkeypatch.setattr(asyncio, "sleep", note)
    asyncio.run(two_deliveries())
    assert bool(sleeps) == lingers
