"""When checkpoints run: one at a time, within a share of the CPU.

All shards are due at the same moment, since work that is done together finds the processor's caches
warm.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TypeVar

from stream_app.config.settings import SnapshotSettings
from stream_app.worker.threads import SideThread

Item = TypeVar("Item")

# How long a checkpoint keeps the event loop from queries and fetches, and one short step more.
_SLICE_SECONDS = 0.01


class Pacer:
    def __init__(self, settings: SnapshotSettings, shards: int, behind: Callable[[], bool]) -> None:
        self._settings = settings
        self.is_behind = behind
        self._turns = asyncio.Lock()  # first come, first served: the oldest change goes first
        self._alone = asyncio.Lock()
        self._side = SideThread("checkpoints")
        self._rested_at = 0.0
        self._hurried: set[int] = set()
        self._woken = [asyncio.Event() for _ in range(shards)]

    def wake(self, shard: int) -> None:
        """Have the shard's next tick come now."""
        self._woken[shard].set()

    def hurry(self, shards: Iterable[int]) -> None:
        """Have these shards' next checkpoints, and no others, wait for nothing."""
        before, self._hurried = self._hurried, set(shards)
        for shard in self._hurried - before:
            self.wake(shard)
        for shard in before - self._hurried:
            self._woken[shard].clear()

    def is_hurried(self, shard: int) -> bool:
        return shard in self._hurried

    async def tick(self, shard: int, at_once: bool = False) -> None:
        """Wait for the start of the next interval."""
        interval = self._settings.every_seconds
        wait = interval - (time.monotonic() + _SLICE_SECONDS) % interval
        with suppress(TimeoutError):
            early = at_once or self.is_hurried(shard)
            async with asyncio.timeout(_SLICE_SECONDS + (0 if early else wait)):
                await self._woken[shard].wait()
        self._woken[shard].clear()

    @asynccontextmanager
    async def turn(self, shard: int) -> AsyncIterator[None]:
        async with self._turns:
            while time.monotonic() < self._rested_at and self.is_behind() and not self._hurried:
                await asyncio.sleep(_SLICE_SECONDS)
            self._rested_at = time.monotonic()
            self._hurried.discard(shard)
            yield

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        """For work that cannot pause: the loop gets a turn between one shard's and the next's."""
        async with self._alone:
            yield
            await asyncio.sleep(0.001)

    async def slices(self, work: Iterator[Sequence[Item]]) -> AsyncIterator[list[Item]]:
        """Run `work` a slice at a time, and charge the time to the turn."""
        finished = False
        while not finished:
            started = time.perf_counter()
            try:
                done, finished = await self._side.run(partial(_slice, work))
            finally:
                await self._side.finish()  # the work reads a store, which its owner may now close
            self._rested_at += (time.perf_counter() - started) / self._settings.cpu_share
            yield done
            await asyncio.sleep(0)


def _slice(work: Iterator[Sequence[Item]]) -> tuple[list[Item], bool]:
    """The next items, and whether they are the last."""
    done: list[Item] = []
    started = time.perf_counter()
    for items in work:
        done += items
        if time.perf_counter() - started > _SLICE_SECONDS:
            return done, False
    return done, True
