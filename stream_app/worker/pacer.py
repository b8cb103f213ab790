"""When checkpoints run: spread over the interval, one at a time, within a share of the CPU."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Container, Iterator
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from stream_app.config.settings import SnapshotSettings

Item = TypeVar("Item")

# The longest that a checkpoint keeps the event loop from queries and fetches.
_SLICE_SECONDS = 0.01


class Pacer:
    def __init__(self, settings: SnapshotSettings, shards: int, behind: Callable[[], bool]) -> None:
        self._settings = settings
        self._behind = behind
        self._turns = asyncio.Lock()  # first come, first served: the oldest change goes first
        self._rested_at = 0.0
        self._hurried = [asyncio.Event() for _ in range(shards)]
        self._phases = [settings.every_seconds * shard / shards for shard in range(shards)]

    def hurry(self, shards: Container[int]) -> None:
        """Have these shards' next checkpoints, and no others, wait for nothing."""
        for shard, event in enumerate(self._hurried):
            if shard in shards:
                event.set()
            else:
                event.clear()

    def is_hurried(self, shard: int) -> bool:
        return self._hurried[shard].is_set()

    async def tick(self, shard: int) -> None:
        """Wait for the shard's next moment in the interval."""
        interval = self._settings.every_seconds
        wait = interval - (time.monotonic() - self._phases[shard]) % interval
        await asyncio.sleep(_SLICE_SECONDS)
        with suppress(TimeoutError):
            async with asyncio.timeout(wait - _SLICE_SECONDS):
                await self._hurried[shard].wait()

    @asynccontextmanager
    async def turn(self, shard: int) -> AsyncIterator[None]:
        async with self._turns:
            while time.monotonic() < self._rested_at and self._may_rest():
                await asyncio.sleep(_SLICE_SECONDS)
            self._rested_at = time.monotonic()
            if self._hurried_shards() == [shard]:  # several at once keep their spread
                self._phases[shard] = self._rested_at  # a whole interval until the next
            self._hurried[shard].clear()
            yield

    def _hurried_shards(self) -> list[int]:
        return [shard for shard, event in enumerate(self._hurried) if event.is_set()]

    def _may_rest(self) -> bool:
        return self._behind() and not self._hurried_shards()

    async def slices(self, work: Iterator[Item]) -> AsyncIterator[list[Item]]:
        """Run `work` a slice at a time, and charge the time to the turn."""
        while True:
            done, started = [], time.perf_counter()
            for item in work:
                done.append(item)
                if time.perf_counter() - started > _SLICE_SECONDS:
                    break
            if not done:
                return
            self._rested_at += (time.perf_counter() - started) / self._settings.cpu_share
            yield done
            await asyncio.sleep(0)
