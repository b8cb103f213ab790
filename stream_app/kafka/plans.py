"""The topics of one deployment, and the settings that each needs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from stream_app.config import KafkaSettings
from stream_app.formats.limits import MAX_MESSAGE_BYTES

_WEEK_MS = str(7 * 24 * 3600 * 1000)
_ROOMY = {"max.message.bytes": str(MAX_MESSAGE_BYTES)}
# Only closed segments are compacted or purged, so small ones bound recovery and disk use.
_SMALL_SEGMENTS = {"segment.bytes": str(64 << 20), "segment.ms": str(3600 * 1000)}
_UNLIMITED = {"retention.ms": "-1", "retention.bytes": "-1"}
_UNCOMPACTED = {"cleanup.policy": "delete"}
_COMPACTED = {"cleanup.policy": "compact"}


@dataclass(frozen=True)
class TopicPlan:
    name: str
    partitions: int
    holds_state: bool = False  # then its number of partitions is fixed
    required: dict[str, str] = field(default_factory=dict)  # data is lost without these
    advised: dict[str, str] = field(default_factory=dict)
    or_required: dict[str, str] = field(default_factory=dict)  # serve as well as `required`
    largest: tuple[int, str] | None = None  # the most bytes written at once, and what they hold


def observations_plan(kafka: KafkaSettings) -> TopicPlan:
    return TopicPlan(kafka.observations, kafka.shards, advised=_ROOMY)


def worker_plans(
    kafka: KafkaSettings,
    can_purge: bool = True,
    largest: Mapping[str, tuple[int, str]] | None = None,
) -> list[TopicPlan]:
    busy = _ROOMY | _SMALL_SEGMENTS
    retention = _UNLIMITED if can_purge else _UNLIMITED | {"retention.ms": _WEEK_MS}
    tombstones = {"delete.retention.ms": _WEEK_MS}
    plans = [
        # Compaction would take observations away before they are read, and nobody would know.
        replace(observations_plan(kafka), required={} if kafka.allow_compacted else _UNCOMPACTED),
        TopicPlan(kafka.estimates, kafka.shards, required=_COMPACTED, advised=busy),
        TopicPlan(kafka.dead_letters, 1, required=_UNCOMPACTED, advised=_ROOMY),
        TopicPlan(kafka.routed, kafka.shards, True, _UNCOMPACTED, busy | retention),
        TopicPlan(kafka.changelog, kafka.shards, True, _COMPACTED, busy | tombstones),
        TopicPlan(kafka.catalog, 1, True, _UNCOMPACTED | _UNLIMITED, _ROOMY, _COMPACTED),
    ]
    return [replace(plan, largest=(largest or {}).get(plan.name)) for plan in plans]
