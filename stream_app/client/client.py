"""A blocking interface to the cluster. Kafka's side runs on an event loop in its own thread."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from stream_app.client.follower import Changes, Follower
from stream_app.client.outbox import Outbox
from stream_app.config import KafkaSettings, load_settings
from stream_app.formats.limits import MAX_KEY_LENGTH, MAX_RECORD_BYTES
from stream_app.kafka.cluster import Cluster
from stream_app.wire.snapshot import Snapshot

Result = TypeVar("Result")

# At some 20 bytes a value, a record then fits a topic with Kafka's default limit of 1 MB.
VALUES_PER_RECORD = 20_000


class Subscription:
    """The present snapshot of each curve, then each newer one. Iterating never ends."""

    def __init__(self, poll: Callable[[float], Changes]) -> None:
        self._poll = poll

    def poll(self, wait_seconds: float = 1) -> Changes:
        """By (model, key), the newest snapshot since the last call; None for a deleted curve."""
        return self._poll(wait_seconds)

    def __iter__(self) -> Iterator[Snapshot]:
        while True:
            yield from filter(None, self.poll().values())


class Client:
    """A connection to Kafka. Settings are the worker's: `config`, then LIVECURVE_* variables.

    What only the user can put right, such as an unreachable broker, raises `UserError`.
    """

    def __init__(
        self,
        brokers: str | None = None,
        *,
        config: Path | str | None = None,
        kafka: KafkaSettings | None = None,
    ) -> None:
        path = None if config is None else Path(config)
        self.kafka = kafka or load_settings(path, kafka={"brokers": brokers}).kafka
        self._resources = AsyncExitStack()
        self._outbox: Outbox | None = None
        self._starting = threading.Lock()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        try:
            self._cluster = self._call(
                self._resources.enter_async_context(Cluster.connect(self.kafka))
            )
        except BaseException:
            self.abandon()
            raise

    def send(self, key: str | None, observation: Mapping[str, object]) -> None:
        """Queue one observation. It is on its way at once; `flush` or `close` confirms it."""
        self.send_encoded([key], [_encode(observation)])

    def send_columns(self, key: str | None, columns: Mapping[str, ArrayLike]) -> None:
        """Queue many observations of one key, as equal-length columns or a data frame.

        A scalar beside the columns applies to every row.
        """
        arrays = {name: _as_array(column) for name, column in columns.items()}
        lengths = {name: len(array) for name, array in arrays.items() if array.ndim}
        if len(set(lengths.values())) != 1 or any(array.ndim > 1 for array in arrays.values()):
            raise ValueError(f"Columns must be flat and of one length, but have {lengths}.")
        step = max(1, VALUES_PER_RECORD // len(lengths))
        for start in range(0, max(lengths.values()), step):
            rows = slice(start, start + step)
            self.send(key, arrays | {name: arrays[name][rows] for name in lengths})

    def send_encoded(self, keys: Sequence[str | None], values: Sequence[bytes]) -> None:
        """Queue records whose values are JSON already, one key for each."""
        if len(keys) != len(values):
            raise ValueError(f"There are {len(keys)} keys for {len(values)} values.")
        for key in set(keys):
            if key is not None and not (isinstance(key, str) and len(key) <= MAX_KEY_LENGTH):
                raise ValueError(f"A key is text of up to {MAX_KEY_LENGTH} characters: {key!r:.40}")
        if (size := max(map(len, values), default=0)) > MAX_RECORD_BYTES:
            raise ValueError(f"A record of {size:,} bytes is over {MAX_RECORD_BYTES:,}; split it.")
        (self._outbox or self._start_outbox()).put(keys, values)

    @property
    def acknowledged(self) -> int:
        """How many records Kafka has stored."""
        return self._outbox.acknowledged if self._outbox else 0

    def flush(self) -> None:
        """Wait until Kafka has stored all that was sent."""
        if self._outbox:
            self._outbox.flush()

    def subscribe(self, model: str | None = None, key: str | None = None) -> Subscription:
        """Follow the snapshots of all curves, or of those with this model or key."""
        follower = Follower(self._cluster, model, key)
        return Subscription(lambda wait_seconds: self._call(follower.poll(wait_seconds)))

    def latest(self, model: str | None = None, key: str | None = None) -> list[Snapshot]:
        """The present snapshots, ordered by model and key."""
        changes = self.subscribe(model, key).poll(0)
        return [snapshot for name in sorted(changes) if (snapshot := changes[name])]

    def close(self) -> None:
        """Flush, then disconnect."""
        try:
            self.flush()
        finally:
            self.abandon()

    def abandon(self) -> None:
        """Disconnect at once. What Kafka has not yet stored may be lost."""
        if not self._loop.is_closed():
            self._call(self._release())
            self._outbox = None
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is KeyboardInterrupt:
            self.abandon()
        else:
            self.close()

    def _start_outbox(self) -> Outbox:
        with self._starting:
            if self._outbox is None:
                self._outbox = self._call(Outbox.start(self._cluster))
                self._resources.push_async_callback(self._outbox.close)
            return self._outbox

    def _call(self, work: Coroutine[Any, Any, Result]) -> Result:
        if self._loop.is_closed():
            work.close()
            raise RuntimeError("The client is closed.")
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()

    async def _release(self) -> None:
        await self._resources.aclose()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)


def _as_array(column: ArrayLike) -> np.ndarray:
    array = np.asarray(column)
    # Only at this resolution does numpy give datetime objects, which are written in ISO 8601.
    return array.astype("datetime64[us]") if array.dtype.kind == "M" else array


def _to_json_type(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return _as_array(value).tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "isoformat"):  # a subclass of datetime, such as pandas' Timestamp
        return value.isoformat()
    raise TypeError(f"An observation cannot hold a {type(value).__name__}.")


_encode = msgspec.json.Encoder(enc_hook=_to_json_type).encode
