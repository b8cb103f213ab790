"""Requests that aiokafka lacks: Metadata with topic ids and rights, and OffsetForLeaderEpoch."""

from io import BytesIO
from typing import Any, NamedTuple

from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import (
    Array,
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Int64,
    Schema,
    String,
    TaggedFields,
)

NO_ID = "00" * 16  # from a cluster that has no topic ids
_NO_RIGHTS_GIVEN = -(2**31)
_CONSUMER = -1  # as a replica's id
_TEXT, _COMPACT_TEXT = String("utf-8"), CompactString("utf-8")
_TAGS = ("tags", TaggedFields)


class Topic(NamedTuple):
    id: str
    leaders: dict[int, int]  # by partition; -1 where there is none
    replicas: dict[int, list[int]]

    def may_be(self, topic_id: str) -> bool:
        return self.id == topic_id or NO_ID in (self.id, topic_id)


class Described(NamedTuple):
    """What one broker says of a topic."""

    error: int
    topic: Topic
    rights: int | None  # a bit for each ACL operation that we may do


class _TopicId:
    @staticmethod
    def encode(value: str) -> bytes:
        return bytes.fromhex(value)

    @staticmethod
    def decode(data: BytesIO) -> str:
        return data.read(16).hex()


def _metadata_schema(version: int) -> Schema:
    text, array = (_COMPACT_TEXT, CompactArray) if version >= 9 else (_TEXT, Array)

    def since(first: int, *fields: Any) -> tuple[Any, ...]:
        return fields if version >= first else ()

    tags = since(9, _TAGS)
    broker = (("node", Int32), ("host", text), ("port", Int32), ("rack", text), *tags)
    partition = (
        *(("error", Int16), ("partition", Int32), ("leader", Int32)),
        *since(7, ("leader_epoch", Int32)),
        *(("replicas", array(Int32)), ("in_sync", array(Int32))),
        *since(5, ("offline", array(Int32))),
        *tags,
    )
    topic = (
        *(("error", Int16), ("name", text)),
        *since(10, ("id", _TopicId)),
        *(("internal", Boolean), ("partitions", array(*partition))),
        *since(8, ("rights", Int32)),
        *tags,
    )
    return Schema(
        *(("throttle_ms", Int32), ("brokers", array(*broker))),
        *(("cluster_id", text), ("controller", Int32), ("topics", array(*topic))),
        *((("cluster_rights", Int32),) if 8 <= version <= 10 else ()),
        *tags,
    )


class _Metadata4(Response):
    API_KEY, API_VERSION, SCHEMA = 3, 4, _metadata_schema(4)

    def described(self) -> dict[str, Described]:
        found = {}
        for topic in self.to_object()["topics"]:
            leaders = {row["partition"]: row["leader"] for row in topic["partitions"]}
            replicas = {row["partition"]: row["replicas"] for row in topic["partitions"]}
            rights = topic.get("rights", _NO_RIGHTS_GIVEN)
            found[topic["name"]] = Described(
                topic["error"],
                Topic(topic.get("id", NO_ID), leaders, replicas),
                None if rights == _NO_RIGHTS_GIVEN else rights,
            )
        return found


class _Metadata8(_Metadata4):
    API_VERSION, SCHEMA = 8, _metadata_schema(8)


class _Metadata12(_Metadata4):
    API_VERSION, SCHEMA = 12, _metadata_schema(12)


class _AskMetadata4(RequestStruct):
    API_KEY, API_VERSION, RESPONSE_TYPE = 3, 4, _Metadata4
    SCHEMA = Schema(("topics", Array(_TEXT)), ("create_missing", Boolean))


class _AskMetadata8(RequestStruct):
    API_KEY, API_VERSION, RESPONSE_TYPE = 3, 8, _Metadata8
    SCHEMA = Schema(
        ("topics", Array(_TEXT)),
        ("create_missing", Boolean),
        ("with_cluster_rights", Boolean),
        ("with_rights", Boolean),
    )


class _AskMetadata12(RequestStruct):
    API_KEY, API_VERSION, RESPONSE_TYPE = 3, 12, _Metadata12
    FLEXIBLE_VERSION = True
    SCHEMA = Schema(
        ("topics", CompactArray(("id", _TopicId), ("name", _COMPACT_TEXT), _TAGS)),
        ("create_missing", Boolean),
        ("with_rights", Boolean),
        _TAGS,
    )


class TopicMetadataRequest(Request[_AskMetadata4 | _AskMetadata8 | _AskMetadata12]):
    """It never creates a topic, as aiokafka's own may. Call `described` on the answer."""

    API_KEY = 3

    def __init__(self, topics: list[str], with_rights: bool = False) -> None:
        self._topics, self._with_rights = topics, with_rights

    def build(self, request_struct_class: Any) -> Any:
        if request_struct_class is _AskMetadata4:
            return _AskMetadata4(self._topics, False)
        if request_struct_class is _AskMetadata8:
            return _AskMetadata8(self._topics, False, False, self._with_rights)
        named: list[Any] = [(NO_ID, topic, {}) for topic in self._topics]
        return _AskMetadata12(named, False, self._with_rights, {})


_EPOCH_END = (("error", Int16), ("partition", Int32), ("leader_epoch", Int32), ("end", Int64))
_EPOCH = (("partition", Int32), ("present_epoch", Int32), ("leader_epoch", Int32))
_EPOCHS = ("topics", Array(("name", _TEXT), ("partitions", Array(*_EPOCH))))


class _EpochEnd(Response):
    API_KEY, API_VERSION = 23, 2
    SCHEMA = Schema(
        ("throttle_ms", Int32),
        ("topics", Array(("name", _TEXT), ("partitions", Array(*_EPOCH_END)))),
    )


class _AskEpochEnd2(RequestStruct):
    API_KEY, API_VERSION, RESPONSE_TYPE = 23, 2, _EpochEnd
    SCHEMA = Schema(_EPOCHS)


class _AskEpochEnd3(RequestStruct):
    API_KEY, API_VERSION, RESPONSE_TYPE = 23, 3, _EpochEnd
    SCHEMA = Schema(("replica", Int32), _EPOCHS)


class EpochEndRequest(Request[_AskEpochEnd2 | _AskEpochEnd3]):
    """Where, in the leader's log, the records of a leader epoch end (KIP-320)."""

    API_KEY = 23

    def __init__(self, topic: str, partition: int, leader_epoch: int) -> None:
        self._topics = [(topic, [(partition, -1, leader_epoch)])]

    def build(self, request_struct_class: Any) -> Any:
        if request_struct_class is _AskEpochEnd2:
            return _AskEpochEnd2(self._topics)
        return _AskEpochEnd3(_CONSUMER, self._topics)
