"""Client quotas, which neither confluent-kafka nor aiokafka can set."""

import asyncio

from aiokafka import AIOKafkaClient
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import Array, Boolean, Float64, Int16, Int32, Schema, String

_TEXT = String("utf-8")
_ENTITY = ("entity", Array(("kind", _TEXT), ("name", _TEXT)))


class _Altered(Response):
    API_KEY, API_VERSION = 49, 0
    SCHEMA = Schema(
        ("throttle_ms", Int32), ("entries", Array(("error", Int16), ("message", _TEXT), _ENTITY))
    )


class _Alter(RequestStruct):
    API_KEY, API_VERSION, RESPONSE_TYPE = 49, 0, _Altered
    _CHANGES = ("changes", Array(("key", _TEXT), ("value", Float64), ("remove", Boolean)))
    SCHEMA = Schema(("entries", Array(_ENTITY, _CHANGES)), ("validate_only", Boolean))


class _AlterClientQuotas(Request[_Alter]):
    API_KEY = 49

    def __init__(self, entries):
        self._entries = entries

    def build(self, _):
        return _Alter(self._entries, False)


def set_quota(broker, client_id, **rates):
    """Such as `consumer_byte_rate=1000`. None lifts one. A worker's client id is its kafka.id."""
    changes = [(name, rate or 0, rate is None) for name, rate in rates.items()]

    async def alter():
        client = AIOKafkaClient(bootstrap_servers=broker.split(","))
        await client.bootstrap()
        try:
            request = _AlterClientQuotas([([("client-id", client_id)], changes)])
            return await client.send(client.get_random_node(), request)
        finally:
            await client.close()

    [(error, message, _)] = asyncio.run(alter()).entries
    assert not error, message
