"""Why a worker reads nothing though records wait, for the log and the metrics."""

import logging
import math
import time
from collections.abc import Mapping

from aiokafka import TopicPartition

from stream_app.kafka.fetcher import Cause, Stall
from stream_app.worker.context import Context
from stream_app.worker.feed import Cursor

log = logging.getLogger(__name__)

_REGISTRY = "schema_registry"
_WORTH_A_LINE_SECONDS = 5
_REPEAT_SECONDS = 300


class Stalls:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._told: dict[Cause, float] = {}

    def seconds(self, cursors: Mapping[TopicPartition, Cursor]) -> dict[str, float]:
        """The age of the oldest stall, by cause."""
        now = time.monotonic()
        ages = dict.fromkeys(map(str, Cause), 0.0)
        ages |= {str(stall.cause): stall.seconds for _, stall in self._youngest_first(cursors)}
        return ages | {_REGISTRY: now - (self._context.awaiting_schemas_since or now)}

    def tell(self, cursors: Mapping[TopicPartition, Cursor]) -> None:
        now = time.monotonic()
        for tp, stall in reversed(self._youngest_first(cursors)):
            is_news = now - self._told.get(stall.cause, -math.inf) > _REPEAT_SECONDS
            if is_news and stall.seconds > _WORTH_A_LINE_SECONDS:
                self._told[stall.cause] = now
                line = 'Partition %d of "%s" has stood at offset %d for %d seconds: %s'
                log.warning(line, tp.partition, tp.topic, stall.offset, stall.seconds, stall.detail)

    def _youngest_first(
        self, cursors: Mapping[TopicPartition, Cursor]
    ) -> list[tuple[TopicPartition, Stall]]:
        stalls = self._context.cluster.stalls.items()
        ours = [(tp, s) for tp, s in stalls if tp in cursors and cursors[tp].fetched == s.offset]
        return sorted(ours, key=lambda pair: pair[1].seconds)
