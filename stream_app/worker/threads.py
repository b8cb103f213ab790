"""Work that cannot pause, and whose length nothing tells in advance.

A record of dates takes a hundred times as long to decode as one of numbers, and a snapshot of many
covariates a thousand times as long to make as a usual one.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent import futures
from queue import SimpleQueue
from typing import Any, TypeVar

Result = TypeVar("Result")

# Ordinary work ends within this, and so never competes with the loop for the interpreter.
_UNDISTURBED_SECONDS = 0.05


class SideThread:
    """Does one piece of work at a time. Unlike an executor, it does not delay the exit."""

    def __init__(self, name: str) -> None:
        self._queue: SimpleQueue[tuple[Callable[[], Any], futures.Future[Any]]] = SimpleQueue()
        self._latest: futures.Future[Any] | None = None
        threading.Thread(target=self._serve, name=name, daemon=True).start()

    async def run(self, work: Callable[[], Result]) -> Result:
        """Like a plain call, but the event loop goes on if it takes long.

        So the work must change nothing that other tasks use. Cancelling does not stop it.
        """
        outcome: futures.Future[Result] = futures.Future()
        outcome.set_running_or_notify_cancel()
        is_idle, self._latest = not self._latest or self._latest.done(), outcome
        self._queue.put((work, outcome))
        futures.wait([outcome], _UNDISTURBED_SECONDS if is_idle else 0)
        return outcome.result() if outcome.done() else await asyncio.wrap_future(outcome)

    async def finish(self) -> None:
        """Wait for any work that is under way."""
        if self._latest and not self._latest.done():
            await asyncio.gather(asyncio.wrap_future(self._latest), return_exceptions=True)
        self._latest = None

    def _serve(self) -> None:
        while True:
            _settle(*self._queue.get())


def _settle(work: Callable[[], Result], outcome: "futures.Future[Result]") -> None:
    try:
        outcome.set_result(work())
    except BaseException as error:
        outcome.set_exception(error)
