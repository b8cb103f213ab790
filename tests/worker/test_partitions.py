"""Back-pressure: a worker whose memory is full must still checkpoint."""

import asyncio
from types import SimpleNamespace

from stream_app.config import Settings
from stream_app.worker import chores
from stream_app.worker.pacer import Pacer
from stream_app.worker.partitions import Partitions


def test_full_shards_are_hurried_again_though_nothing_more_is_read(monkeypatch):
    monkeypatch.setattr(chores, "_UPKEEP_SECONDS", 0)

    async def run():
        settings = Settings(state={"pending_megabytes": 1})
        pacer = Pacer(settings.snapshots, 2, behind=lambda: True)
        shards = {0: SimpleNamespace(pending_bytes=2 << 20), 1: SimpleNamespace(pending_bytes=0)}
        context = SimpleNamespace(settings=settings, shards=shards, pacer=pacer, is_leaving=False)
        partitions = Partitions(context, open_store=None)
        chore = asyncio.create_task(chores.keep_room(partitions))
        assert partitions.to_read() == {}
        for _ in range(2):
            while not pacer.is_hurried(0):
                await asyncio.sleep(0)
            async with pacer.turn(0):
                assert not (pacer.is_hurried(0) or pacer.is_hurried(1))
        chore.cancel()

    asyncio.run(asyncio.wait_for(run(), 60))
