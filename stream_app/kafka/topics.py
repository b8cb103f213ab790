"""The topics of one deployment: made where missing, checked where they exist."""

import asyncio
import logging

from aiokafka import errors
from aiokafka.admin.config_resource import ConfigResourceType
from aiokafka.protocol.admin import DescribeConfigsRequest

from stream_app.errors import UserError
from stream_app.formats.limits import MAX_MESSAGE_BYTES
from stream_app.kafka import connection
from stream_app.kafka.cluster import Cluster, Topic
from stream_app.kafka.creation import REPLICAS, create_topics
from stream_app.kafka.plans import TopicPlan

log = logging.getLogger(__name__)

# A recovery that takes longer than the changelog keeps a tombstone could miss a deletion.
LEAST_TOMBSTONE_SECONDS = 3600


async def ensure_topics(cluster: Cluster, plans: list[TopicPlan]) -> dict[str, Topic]:
    """Return once every broker knows the topics."""
    names = [plan.name for plan in plans]
    found = await cluster.topics(*names)
    if missing := [plan for plan in plans if plan.name not in found]:
        await check_topics(cluster, plans, found)  # a start that is refused leaves nothing behind
        await create_topics(cluster, missing)
    patience = asyncio.get_running_loop().time() + connection.REQUEST_SECONDS
    while not await cluster.nodes.all_know(names):
        if asyncio.get_running_loop().time() > patience:
            raise errors.LeaderNotAvailableError(f"not all brokers know {', '.join(names)}")
        await asyncio.sleep(0.1)
    found = await cluster.topics(*names)
    for doubt in await check_topics(cluster, plans, found):
        log.warning("%s", doubt)
    return found


async def check_topics(
    cluster: Cluster, plans: list[TopicPlan], found: dict[str, Topic]
) -> list[str]:
    """Refuse a topic on which data would be lost. Returns what is only unwise, or unknown."""
    doubts = []
    for plan in plans:
        if plan.name not in found:
            continue
        partitions = len(found[plan.name].leaders)
        if plan.holds_state and partitions != plan.partitions:
            raise UserError(
                f'Topic "{plan.name}" has {partitions} partitions, not {plan.partitions}.'
                " kafka.shards is fixed for the life of an id: set it back, or choose a new id."
            )
        if plan.required:
            doubts += _check_settings(cluster, plan, await configuration(cluster, plan.name))
    return doubts + _few_replicas(cluster, plans, found)


async def configuration(cluster: Cluster, topic: str) -> dict[str, str]:
    """The settings that the cluster reports, which may be none."""
    request = DescribeConfigsRequest([(ConfigResourceType.TOPIC, topic, None)])
    try:
        async for answer in cluster.nodes.ask_each(request):
            code, _, _, _, entries = answer.resources[0]
            if code != errors.UnknownTopicOrPartitionError.errno:
                break
    except errors.IncompatibleBrokerVersion:
        return {}
    if code:
        raise errors.for_code(code)(topic)
    return {name: value for name, value, *_ in entries if value is not None}


def tombstone_seconds(settings: dict[str, str]) -> float:
    """How long a compacted topic with these settings can be trusted to keep a deletion."""
    milliseconds = float(settings.get("delete.retention.ms", -1))
    return milliseconds / 1000 if milliseconds >= 0 else LEAST_TOMBSTONE_SECONDS


def _check_settings(cluster: Cluster, plan: TopicPlan, actual: dict[str, str]) -> list[str]:
    kafka, doubts = cluster.kafka, []
    if plan.or_required and plan.or_required.items() <= actual.items():
        return []

    def refusal(setting: str, needed: str) -> UserError:
        other = ", or name another in [kafka]"
        if plan.name == kafka.observations:
            other = ", or set kafka.allow_compacted = true if no two records share a key"
        return UserError(
            f'Topic "{plan.name}" has {setting}={actual[setting]}, but needs {needed}.'
            f" Alter the topic{'' if plan.holds_state else other}."
        )

    for setting, expected in plan.required.items():
        if setting not in actual:
            doubts.append(
                f'The cluster does not report {setting} of "{plan.name}". Make sure that it is'
                f" {expected}."
            )
        elif actual[setting] != expected:
            raise refusal(setting, f"{setting}={expected}")
    if plan.name == kafka.changelog and tombstone_seconds(actual) < LEAST_TOMBSTONE_SECONDS:
        raise refusal("delete.retention.ms", f"at least {LEAST_TOMBSTONE_SECONDS * 1000}")
    if plan.largest and int(actual.get("max.message.bytes", MAX_MESSAGE_BYTES)) < plan.largest[0]:
        raise refusal("max.message.bytes", "at least {} for {}".format(*plan.largest))
    limits = [
        name for name in ("retention.ms", "retention.bytes") if actual.get(name, "-1") != "-1"
    ]
    if plan.name == kafka.routed and limits:
        doubts.append(
            f'Topic "{plan.name}" has {" and ".join(f"{n}={actual[n]}" for n in limits)}. If that'
            " takes rows before a worker has read them, they are lost and the worker stops."
        )
    return doubts


def _few_replicas(cluster: Cluster, plans: list[TopicPlan], found: dict[str, Topic]) -> list[str]:
    held = (node for topic in found.values() for nodes in topic.replicas.values() for node in nodes)
    brokers = len({*cluster.nodes.up, *held})
    wanted = cluster.kafka.replication or min(brokers, REPLICAS)
    return [
        f'Topic "{plan.name}" holds state with replication factor {replicas}, in a cluster of'
        f" {brokers} brokers. Reassign its partitions to {wanted}, or set kafka.replication ="
        f" {replicas} to accept that."
        for plan in plans
        if plan.holds_state and plan.name in found
        if (replicas := min(map(len, found[plan.name].replicas.values()), default=wanted)) < wanted
    ]
