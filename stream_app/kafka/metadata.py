"""Metadata version 12, which aiokafka lacks. Its topic ids tell a recreated topic from the old."""

from io import BytesIO
from typing import Any

from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import (
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Schema,
    TaggedFields,
)

_TEXT = CompactString("utf-8")
_TAGS = ("tags", TaggedFields)
_NO_ID = "00" * 16


class _TopicId:
    @staticmethod
    def encode(value: str) -> bytes:
        return bytes.fromhex(value)

    @staticmethod
    def decode(data: BytesIO) -> str:
        return data.read(16).hex()


_BROKER = (("node", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), _TAGS)
_PARTITION = (
    *(("error", Int16), ("partition", Int32), ("leader", Int32), ("leader_epoch", Int32)),
    *((replicas, CompactArray(Int32)) for replicas in ("replicas", "in_sync", "offline")),
    _TAGS,
)
_TOPIC = (
    *(("error", Int16), ("name", _TEXT), ("id", _TopicId), ("internal", Boolean)),
    *(("partitions", CompactArray(*_PARTITION)), ("operations", Int32), _TAGS),
)


class _Answer(Response):
    API_KEY = 3
    API_VERSION = 12
    SCHEMA = Schema(
        ("throttle_ms", Int32),
        ("brokers", CompactArray(*_BROKER)),
        ("cluster_id", _TEXT),
        ("controller", Int32),
        ("topics", CompactArray(*_TOPIC)),
        _TAGS,
    )


class _Question(RequestStruct):
    API_KEY = 3
    API_VERSION = 12
    FLEXIBLE_VERSION = True
    RESPONSE_TYPE = _Answer
    SCHEMA = Schema(
        ("topics", CompactArray(("id", _TopicId), ("name", _TEXT), _TAGS)),
        ("create_missing", Boolean),
        ("with_operations", Boolean),
        _TAGS,
    )


class TopicMetadataRequest(Request[_Question]):
    API_KEY = 3

    def __init__(self, topics: list[str]) -> None:
        self._topics = topics

    def build(self, request_struct_class: Any) -> _Question:
        return _Question([(_NO_ID, topic, {}) for topic in self._topics], False, False, {})
