"""Which broker to ask. One may be away, or not yet know what the others do."""

import asyncio
import random
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any

from aiokafka import AIOKafkaClient, TopicPartition, errors
from aiokafka.protocol.admin import ApiVersionRequest
from aiokafka.protocol.api import Request

from stream_app.kafka.features import Features
from stream_app.kafka.protocol import Topic, TopicMetadataRequest

NO_LEADER = -1
_LEADER_ATTEMPTS = 50
_AWAY = (errors.NodeNotReadyError, errors.KafkaConnectionError)

# A broker's answer for each partition: an error code, and a value that holds if that is 0.
Answers = Iterable[tuple[int, int, int]]


class Brokers:
    def __init__(self, client: AIOKafkaClient) -> None:
        self.client = client
        self.features = Features()
        self._topics: dict[str, Topic] = {}

    async def start(self) -> None:
        await self.client.bootstrap()
        answer = await self.ask_any(ApiVersionRequest())
        self.features = Features.of({key: newest for key, _, newest in answer.api_versions})

    @property
    def up(self) -> list[int]:
        return [broker.nodeId for broker in self.client.cluster.brokers()]

    async def ask_each(self, request: Request) -> AsyncIterator[Any]:
        """The answer of one broker after another, without those that are away, unless all are."""
        failure: Exception = errors.NodeNotReadyError()
        for _ in range(2):  # a broker hangs up when a login expires, and takes a new one at once
            answered = False
            for node in random.sample(nodes := self.up, len(nodes)):
                try:
                    answer = await self.client.send(node, request)
                except _AWAY as error:
                    failure = error
                else:
                    answered = True
                    yield answer
            if answered:
                return
            if isinstance(failure, errors.NodeNotReadyError):
                break
        raise failure

    async def ask_any(self, request: Request) -> Any:
        async for answer in self.ask_each(request):
            return answer

    async def topics(self, *names: str) -> dict[str, Topic]:
        """Those of the topics that exist now. One is missing only if every broker says so."""
        found: dict[str, Topic] = {}
        async for answer in self.ask_each(TopicMetadataRequest(list(names))):
            found = _existing(answer) | found
            if found.keys() >= set(names):
                break
        self._topics |= found
        return found

    async def all_know(self, names: list[str]) -> bool:
        answers = self.ask_each(TopicMetadataRequest(names))
        return all([_existing(answer).keys() >= set(names) async for answer in answers])

    async def by_leader(self, wanted: Iterable[TopicPartition]) -> dict[int, list[TopicPartition]]:
        """The partitions of each broker, and under NO_LEADER the rest."""
        partitions = list(wanted)
        if unknown := {tp.topic for tp in partitions if self._leader(tp) == NO_LEADER}:
            await self.topics(*unknown)
        random.shuffle(partitions)  # a broker fills its answer in the order asked
        by_leader = defaultdict(list)
        for tp in partitions:
            by_leader[self._leader(tp)].append(tp)
        return by_leader

    async def ask_leaders(
        self,
        topic: str,
        partitions: Iterable[int],
        request: Callable[[list[int]], Request],
        read: Callable[[Any], Answers],
    ) -> dict[int, int]:
        """A number from the leader of each partition. Waits a few seconds for an election."""
        wanted = {TopicPartition(topic, partition) for partition in partitions}
        found: dict[int, int] = {}
        failure: Exception = errors.LeaderNotAvailableError(topic)
        for _ in range(_LEADER_ATTEMPTS):
            try:
                leaders = await self.by_leader(tp for tp in wanted if tp.partition not in found)
                for node in leaders.keys() - {NO_LEADER}:
                    asked = request([tp.partition for tp in leaders[node]])
                    for partition, code, value in read(await self.client.send(node, asked)):
                        if code:
                            failure = self.note_error(TopicPartition(topic, partition), code)
                        else:
                            found[partition] = value
            except _AWAY as error:
                failure = error
                self.forget_leaders()
            except errors.RequestTimedOutError:
                self.forget_leaders()
                raise
            if len(found) == len(wanted):
                return found
            await asyncio.sleep(0.1)
        raise failure

    def note_error(self, tp: TopicPartition, code: int) -> errors.KafkaError:
        """The error for a partition's code, whose leader may have moved. A refusal is raised."""
        if code == errors.TopicAuthorizationFailedError.errno:
            raise errors.TopicAuthorizationFailedError(tp.topic)
        self._topics.pop(tp.topic, None)
        return errors.for_code(code)(f"{tp.topic}[{tp.partition}]")

    def forget_leaders(self) -> None:
        self._topics.clear()

    def _leader(self, tp: TopicPartition) -> int:
        topic = self._topics.get(tp.topic)
        return topic.leaders.get(tp.partition, NO_LEADER) if topic else NO_LEADER


def _existing(answer: Any) -> dict[str, Topic]:
    found = {}
    for name, (code, topic, _) in answer.described().items():
        if code == 0:
            found[name] = topic
        elif code != errors.UnknownTopicOrPartitionError.errno:
            raise errors.for_code(code)(name)
    return found
