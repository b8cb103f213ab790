"""One contender's topics: the harness writes the observations and follows the snapshots."""

import asyncio
import time
import uuid
from typing import NamedTuple

import msgspec
import numpy as np
from aiokafka import AIOKafkaClient, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment
from aiokafka.protocol.produce import ProduceRequest
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from benchmarks.speed.models import Rows
from benchmarks.speed.stage import Failed
from benchmarks.speed.traffic import PARTITIONS, Request, Traffic

_NODE = 1
_PATIENCE_SECONDS = 30
_NOT_READY_YET = {errors.NotLeaderForPartitionError, errors.UnknownTopicOrPartitionError}
_SAMPLED_KEYS = (0, 7)


class _Counted(msgspec.Struct):
    key: str
    n: int


class Sighting(NamedTuple):
    time: float
    key: int
    n: int


class Topics:
    def __init__(self, broker: str, keys: int) -> None:
        self.broker = broker
        self.id = f"speed-{uuid.uuid4().hex[:8]}"
        self.observations, self.estimates = f"{self.id}-observations", f"{self.id}-estimates"
        self.sent = np.zeros(keys, np.int64)  # observations of each key
        self.published = np.zeros(keys, np.int64)  # `n` of each key's newest snapshot
        self.samples: dict[int, bytes] = {}  # the newest snapshots of a few keys
        self._history: list[tuple[Traffic, range]] = []
        self._loop = asyncio.Runner()
        self._loop.run(self._open())
        options = {"bootstrap.servers": broker, "log_level": 0}
        following = {"group.id": "unused", "enable.auto.commit": False, "fetch.wait.max.ms": 20}
        following |= {"isolation.level": "read_committed", "fetch.queue.backoff.ms": 10}
        self._follower = Consumer(options | following)
        self._follower.assign(
            [TopicPartition(self.estimates, p, OFFSET_BEGINNING) for p in range(PARTITIONS)]
        )

    def close(self) -> None:
        """Delete every topic of this contender, its own included."""
        self._follower.close()
        self._loop.run(self._close())
        self._loop.close()

    def write(self, traffic: Traffic, blocks: int) -> range:
        """Send the traffic's next blocks, and return their numbers."""
        before = range(0)
        if self._history and self._history[-1][0] == traffic:
            before = self._history.pop()[1]
        numbers = range(before.stop, before.stop + blocks)
        self._history.append((traffic, range(numbers.stop)))
        for number in numbers:
            self._loop.run(self._produce(traffic.block(number).requests))
            self.sent += traffic.counts(number)
        return numbers

    def follow(self) -> list[Sighting]:
        """Take in the committed snapshots that have arrived."""
        records, now = self._follower.consume(20_000, 0), time.monotonic()
        sightings = []
        for record in records:
            if not record.error() and (value := record.value()):
                counted = msgspec.json.decode(value, type=_Counted)
                key = int(counted.key[1:])
                self.published[key] = counted.n
                sightings.append(Sighting(now, key, counted.n))
                if key in _SAMPLED_KEYS:
                    self.samples[key] = value
        return sightings

    def all_published(self) -> bool:
        """Whether each key's `n` is exactly what was sent."""
        self.follow()
        if (over := self.published > self.sent).any():
            raise Failed(f"{over.sum()} keys count more observations than were sent")
        return bool((self.published == self.sent).all())

    def rows_of(self, key: int) -> Rows:
        runs = [traffic.rows_of(key, blocks) for traffic, blocks in self._history]
        return {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}

    def shares(self) -> list[int]:
        """How many of the observations' partitions each member of the settled group has."""
        try:
            [answer] = self._loop.run(self._admin.describe_consumer_groups([self.id], _NODE))
        except errors.KafkaError:
            return []
        _, _, state, _, _, members, *_ = answer.groups[0]
        if state != "Stable":
            return []
        assigned = (ConsumerProtocolMemberAssignment.decode(member[-1]) for member in members)
        return [len(dict(one.assignment).get(self.observations, ())) for one in assigned]

    async def _open(self) -> None:
        self._admin = AIOKafkaAdminClient(bootstrap_servers=self.broker)
        self._client = AIOKafkaClient(bootstrap_servers=self.broker)
        await self._admin.start()
        await self._client.bootstrap()
        roomy = {"max.message.bytes": str(16 << 20)}
        compacted = roomy | {"cleanup.policy": "compact"}
        topics = {self.observations: roomy, self.estimates: compacted}
        await self._admin.create_topics(
            [NewTopic(name, PARTITIONS, 1, None, config) for name, config in topics.items()]
        )

    async def _close(self) -> None:
        names = [name for name in await self._admin.list_topics() if self.id in name]
        await self._admin.delete_topics(names)
        await self._client.close()
        await self._admin.close()

    async def _produce(self, requests: list[Request]) -> None:
        for batches in requests:
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while batches:
                request = ProduceRequest(None, 1, 30_000, [(self.observations, batches)])
                answer = await self._client.send(_NODE, request)
                refused = {row[0]: errors.for_code(row[1]) for row in answer.topics[0][1] if row[1]}
                if batches := [batch for batch in batches if batch[0] in refused]:
                    if set(refused.values()) - _NOT_READY_YET or time.monotonic() > deadline:
                        raise Failed(f"the broker refused the backlog: {set(refused.values())}")
                    await asyncio.sleep(0.1)
