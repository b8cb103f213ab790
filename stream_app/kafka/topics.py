"""The topics of one deployment: made where missing, checked where they exist."""

import asyncio
import logging
from dataclasses import dataclass, field, replace

from aiokafka import errors
from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from stream_app.config import KafkaSettings
from stream_app.errors import UserError
from stream_app.formats.limits import MAX_MESSAGE_BYTES
from stream_app.kafka.cluster import Cluster, Topic

log = logging.getLogger(__name__)

# A local store that has not followed the changelog for this long may have missed a deletion.
TOMBSTONE_SECONDS = 7 * 24 * 3600

_ROOMY = {"max.message.bytes": str(MAX_MESSAGE_BYTES)}
# Only closed segments are compacted or purged, so small ones bound recovery and disk use.
_SMALL_SEGMENTS = {"segment.bytes": str(64 << 20), "segment.ms": str(3600 * 1000)}
_KEPT = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_UNCOMPACTED = {"cleanup.policy": "delete"}
_COMPACTED = {"cleanup.policy": "compact"}


@dataclass(frozen=True)
class TopicPlan:
    name: str
    partitions: int
    exact_partitions: bool = False
    required: dict[str, str] = field(default_factory=dict)  # data is lost without these
    advised: dict[str, str] = field(default_factory=dict)


def observations_plan(kafka: KafkaSettings) -> TopicPlan:
    return TopicPlan(kafka.observations, kafka.shards, advised=_ROOMY)


def worker_plans(kafka: KafkaSettings) -> list[TopicPlan]:
    busy = _ROOMY | _SMALL_SEGMENTS
    tombstones = {"delete.retention.ms": str(TOMBSTONE_SECONDS * 1000)}
    return [
        # Compaction would take observations away before they are read, and nobody would know.
        replace(observations_plan(kafka), required={} if kafka.allow_compacted else _UNCOMPACTED),
        TopicPlan(kafka.estimates, kafka.shards, required=_COMPACTED, advised=busy),
        TopicPlan(kafka.dead_letters, 1, required=_UNCOMPACTED, advised=_ROOMY),
        TopicPlan(kafka.routed, kafka.shards, True, _KEPT, busy),
        TopicPlan(kafka.changelog, kafka.shards, True, _COMPACTED | tombstones, busy),
        TopicPlan(kafka.catalog, 1, True, _KEPT),
    ]


async def ensure_topics(cluster: Cluster, plans: list[TopicPlan]) -> dict[str, Topic]:
    names = [plan.name for plan in plans]
    found = await cluster.topics(*names)
    await check_topics(cluster, plans, found)
    if missing := [plan for plan in plans if plan.name not in found]:
        await _create(cluster, missing)
    for _ in range(100):
        if len(found) == len(names):
            return found
        await asyncio.sleep(0.1)
        found = await cluster.topics(*names)
    raise errors.LeaderNotAvailableError(", ".join(set(names) - set(found)))


async def check_topics(cluster: Cluster, plans: list[TopicPlan], found: dict[str, Topic]) -> None:
    for plan in plans:
        if plan.name not in found:
            continue
        partitions = len(found[plan.name].leaders)
        if plan.exact_partitions and partitions != plan.partitions:
            raise UserError(
                f'Topic "{plan.name}" has {partitions} partitions, not {plan.partitions}.'
                " kafka.shards is fixed for the life of an id: set it back, or choose a new id."
            )
        actual = await configuration(cluster, plan.name) if plan.required else {}
        for setting, expected in plan.required.items():
            if actual.get(setting) != expected:
                other = "name another in [kafka]"
                if plan.name == cluster.kafka.observations:
                    other = "set kafka.allow_compacted = true if no two records share a key"
                raise UserError(
                    f'Topic "{plan.name}" has {setting}={actual.get(setting)}, but needs'
                    f" {setting}={expected}. Alter the topic, or {other}."
                )


async def configuration(cluster: Cluster, topic: str) -> dict[str, str]:
    [answer] = await cluster.admin.describe_configs(
        [ConfigResource(ConfigResourceType.TOPIC, topic)]
    )
    code, _, _, _, entries = answer.resources[0]
    if code:
        raise errors.for_code(code)(topic)
    return {entry[0]: entry[1] for entry in entries}


async def _create(cluster: Cluster, plans: list[TopicPlan]) -> None:
    replicas = cluster.kafka.replication or min(3, len(cluster.brokers))
    safe = {"min.insync.replicas": "2"} if replicas >= 3 else {}
    answer = await cluster.admin.create_topics(
        [
            NewTopic(
                plan.name, plan.partitions, replicas, None, safe | plan.advised | plan.required
            )
            for plan in plans
        ]
    )
    for name, code, message in answer.topic_errors:
        if code == 0:
            log.info('Created topic "%s"', name)
        elif code != errors.TopicAlreadyExistsError.errno:
            raise UserError(
                f'Cannot create topic "{name}": {message or errors.for_code(code).__name__}'
                " Make it in advance, as docs/clusters.md lists."
            )
