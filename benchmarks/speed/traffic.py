"""Observations as ready-made Kafka record batches, so that a backlog is written in a moment.

Traffic is a cycle of *blocks*. A block is a run of messages over the keys, partitioned as Java's
producer would, and each message's value is one of a pool of simulated payloads.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

import msgspec
import numpy as np
from aiokafka.partitioner import murmur2
from aiokafka.record.default_records import DefaultRecordBatchBuilder

from benchmarks.speed.models import Rows, simulate
from estimators.arrays import Floats

PARTITIONS = 16
_POOL_ROWS = 1 << 20
_CYCLE_ROWS = 16_000_000
_CYCLE_BLOCKS = 256
_BLOCK_MESSAGES = 16_000
_BLOCK_ROWS = 500_000
_BATCH_BYTES = 900_000

Request = list[tuple[int, bytes]]  # one record batch for each partition


class Block(NamedTuple):
    keys: np.ndarray  # of each message, by number
    payloads: np.ndarray  # of each message, as a place in the pool
    requests: list[Request]


@dataclass(frozen=True)
class Traffic:
    keys: int = 1000
    zipf: bool = False
    rows: int = 1  # observations in a message
    batch: int = 1000  # messages in a producer's batch, at most
    fields: tuple[str, ...] = ("x", "y")
    messages: int | None = None  # in a block

    @property
    def block_messages(self) -> int:
        return self.messages or min(_BLOCK_MESSAGES, _BLOCK_ROWS // self.rows)

    @property
    def block_rows(self) -> int:
        return self.block_messages * self.rows

    @property
    def blocks_for_every_key(self) -> int:
        return -(-self.keys // self.block_messages)

    def block(self, number: int) -> Block:
        """Each block is built once, and comes round again after about 4 million messages."""
        rows = min(_CYCLE_ROWS, _CYCLE_BLOCKS * _BLOCK_MESSAGES * self.rows)
        sweeps = max(rows // self.block_rows // self.blocks_for_every_key, 1)
        number %= sweeps * self.blocks_for_every_key
        built = _built(self)
        if number not in built:
            built[number] = self._build(number)
        return built[number]

    def rows_of(self, key: int, blocks: range) -> Rows:
        """One key's observations in these blocks, in order."""
        places = np.concatenate([b.payloads[b.keys == key] for b in map(self.block, blocks)])
        return {name: _pool(self.rows)[name][places].ravel() for name in self.fields}

    def counts(self, number: int) -> np.ndarray:
        """The observations of each key in a block."""
        return np.bincount(self.block(number).keys, minlength=self.keys) * self.rows

    def _build(self, number: int) -> Block:
        random, size = np.random.default_rng(number), self.block_messages
        if self.zipf:
            shares = 1 / np.arange(1, self.keys + 1)
            keys = random.choice(self.keys, size, p=shares / shares.sum())
        else:
            keys = random.permutation((number * size + np.arange(size)) % self.keys)
        values = _payloads(self.rows, self.fields)
        payloads = random.integers(len(values), size=size)
        names, homes = _names(self.keys)
        lanes = []
        for partition in range(PARTITIONS):
            here = homes[keys] == partition
            messages = [*zip(names[keys[here]], values[payloads[here]], strict=True)]
            step = min(self.batch, _BATCH_BYTES // len(values[0]))
            starts = range(0, len(messages), step)
            lanes.append([(partition, _record_batch(messages[at : at + step])) for at in starts])
        return Block(keys, payloads, [list(filter(None, wave)) for wave in zip_longest(*lanes)])


def key_name(key: int) -> str:
    return f"T{key:06d}"


@lru_cache(maxsize=6)
def _built(traffic: Traffic) -> dict[int, Block]:
    return {}


@lru_cache
def _names(keys: int) -> tuple[np.ndarray, np.ndarray]:
    """Each key's bytes, and its partition."""
    names = [key_name(key).encode() for key in range(keys)]
    homes = [(murmur2(name) & 0x7FFFFFFF) % PARTITIONS for name in names]
    return np.array(names, object), np.array(homes)


@lru_cache(maxsize=4)
def _pool(rows: int) -> dict[str, Floats]:
    simulated = simulate(_POOL_ROWS // rows * rows)
    return {name: column.reshape(-1, rows) for name, column in simulated.items()}


@lru_cache(maxsize=4)
def _payloads(rows: int, fields: tuple[str, ...]) -> np.ndarray:
    columns = [_pool(rows)[name] for name in fields]
    lists = [(column.ravel() if rows == 1 else column).tolist() for column in columns]
    message = msgspec.defstruct("Message", fields, gc=False)
    return np.array(list(map(msgspec.json.encode, map(message, *lists))), object)


def _record_batch(messages: list[tuple[bytes, bytes]]) -> bytes:
    """Uncompressed and with no producer id, so that the broker takes it any number of times."""
    builder = DefaultRecordBatchBuilder(2, 0, 0, -1, -1, -1, 2 * _BATCH_BYTES)
    for offset, (key, value) in enumerate(messages):
        builder.append(offset, None, key, value, [])
    return bytes(builder.build())
