import asyncio

from stream_app.config.settings import SnapshotSettings
from stream_app.worker.pacer import Pacer


def test_only_a_hurried_shard_checkpoints_early_and_only_once():
    async def run():
        pacer = Pacer(SnapshotSettings(every_seconds=1e9), 3, behind=lambda: True)
        ticks = [asyncio.create_task(pacer.tick(shard)) for shard in range(3)]
        pacer.hurry([0])
        pacer.hurry([1])
        done, _ = await asyncio.wait(ticks, return_when=asyncio.FIRST_COMPLETED)
        assert done == {ticks[1]}
        async with pacer.turn(1):
            assert not any(map(pacer.is_hurried, range(3)))

    asyncio.run(run())
