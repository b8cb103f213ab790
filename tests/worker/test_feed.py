import asyncio
import random
from types import SimpleNamespace

import pytest
from aiokafka import TopicPartition

from stream_app.formats.records import Records
from stream_app.kafka.cluster import FETCH_BYTES, Batch, Fetched
from stream_app.worker.feed import Cursor, Delivery, deliveries

BUSY, LAGGING = TopicPartition("source", 0), TopicPartition("source", 1)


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
    lagging.lag, sleep = 100, asyncio.sleep

    async def fetch(wanted, seen):
        return {
            BUSY: Fetched(iter([Batch(Records(b"?", None), wanted[BUSY], wanted[BUSY] + 1, 0)]), 1)
        }

    async def note(*seconds):
        sleeps.extend(seconds)
        await sleep(*seconds or [0])

    def readers():
        return {BUSY: busy} | ({LAGGING: lagging} if asked or busy.fetched else {})

    async def two_deliveries():
        feed = deliveries(SimpleNamespace(fetch_lazily=fetch), readers, note, 5)
        await anext(feed)
        await anext(feed)

    monkeypatch.setattr(asyncio, "sleep", note)
    asyncio.run(two_deliveries())
    assert any(sleeps) == lingers


def test_a_backlog_is_inflated_as_it_is_taken_and_holds_up_no_other_topic():
    routed, half = TopicPartition("routed", 0), Records(bytes(FETCH_BYTES // 2), None)
    cursors = {tp: Cursor(0, None) for tp in (BUSY, LAGGING, routed)}
    sizes, asked, inflated = {BUSY: 3, LAGGING: 3, routed: 1}, [], []

    def batches(tp, start):
        for offset in range(start, start + sizes[tp]):
            inflated.append(tp)
            yield Batch(half, offset, offset + 1, 9)

    async def fetch(wanted, seen):
        asked.extend(wanted)
        return {tp: Fetched(batches(tp, start), 9) for tp, start in wanted.items()}

    async def take():
        feed = deliveries(
            SimpleNamespace(fetch_lazily=fetch), cursors.copy, lambda: asyncio.sleep(0), 5
        )
        for taken in range(9):
            assert len(inflated) == taken
            await anext(feed)

    asyncio.run(take())
    assert inflated == [routed, BUSY, BUSY, routed, BUSY, LAGGING, routed, LAGGING, LAGGING]
    assert asked == [BUSY, LAGGING, routed, routed, routed]
