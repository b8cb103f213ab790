"""Whether the login has the ACLs that a worker needs, found out without using any of them.

A broker checks the right to a request before it looks at the request. So the group is asked about a
member, and the transactional ids about a producer, that cannot exist. Joining the group or taking
an id would disturb a running worker.
"""

from aiokafka import errors
from aiokafka.admin import NewTopic
from aiokafka.protocol.group import HeartbeatRequest
from aiokafka.protocol.transaction import AddPartitionsToTxnRequest

from stream_app.errors import UserError
from stream_app.kafka.cluster import Cluster
from stream_app.kafka.protocol import TopicMetadataRequest

_OPERATIONS = {"Read": 3, "Write": 4, "Delete": 6, "DescribeConfigs": 10}  # by Kafka's codes
_NOBODY = -1  # as a producer's id and epoch, and as a group's generation
_TOPIC_REFUSED = errors.TopicAuthorizationFailedError.errno


async def require_rights(cluster: Cluster) -> list[str]:
    """Refuse a login with which a worker would fail. Returns what it could do without."""
    kafka = cluster.kafka
    on_topics = await _lacking_on_topics(cluster)
    can_purge = "Delete" not in on_topics[kafka.routed]
    lacking = [
        f'{", ".join(needed)} on topic "{name}"'
        for name, operations in on_topics.items()
        if (needed := [operation for operation in operations if operation != "Delete"])
    ]
    answer = await cluster.nodes.ask_any(HeartbeatRequest(kafka.id, _NOBODY, "livecurve-check"))
    if answer.error_code == errors.GroupAuthorizationFailedError.errno:
        lacking.append(f'Read on group "{kafka.id}"')
    ids = [kafka.transactional_id(shard) for shard in range(kafka.shards)]
    if refused := [name for name in ids if not await _may_transact(cluster, name)]:
        others = f" and {len(refused) - 1} more" if len(refused) > 1 else ""
        lacking.append(f'Write on transactional id "{refused[0]}"{others}')
    if lacking:
        raise UserError(f"A worker would lack ACLs: {'; '.join(lacking)}. See docs/clusters.md.")
    if can_purge:
        return []
    return [f'Without Delete on topic "{kafka.routed}", only its retention can empty it.']


async def _lacking_on_topics(cluster: Cluster) -> dict[str, list[str]]:
    kafka = cluster.kafka
    needed = {
        kafka.observations: ["Read"],
        kafka.estimates: ["Write"],
        kafka.dead_letters: ["Write"],
        kafka.routed: ["Read", "Write", "Delete"],
        kafka.changelog: ["Read", "Write"],
        kafka.catalog: ["Read", "Write"],
    }
    answer = await cluster.nodes.ask_any(TopicMetadataRequest(list(needed), with_rights=True))
    lacking = {}
    for name, (code, _, given) in answer.described().items():
        rights = 0 if code == _TOPIC_REFUSED else given
        lacking[name] = [
            operation
            for operation in [*needed[name], "DescribeConfigs"]
            if rights is not None and not rights >> _OPERATIONS[operation] & 1
        ]
        if code == errors.UnknownTopicOrPartitionError.errno and not await _may_create(
            cluster, name
        ):
            lacking[name].append("Create")
    return lacking


async def _may_create(cluster: Cluster, name: str) -> bool:
    # No cluster takes a topic of no partitions, even if it should overlook `validate_only`.
    answer = await cluster.admin.create_topics([NewTopic(name, 0, 1)], validate_only=True)
    return bool(answer.topic_errors[0][1] != _TOPIC_REFUSED)


async def _may_transact(cluster: Cluster, transactional_id: str) -> bool:
    topics = [(cluster.kafka.changelog, [0])]
    request = AddPartitionsToTxnRequest(transactional_id, _NOBODY, _NOBODY, topics)
    [(_, [(_, code)])] = (await cluster.nodes.ask_any(request)).errors
    return bool(code != errors.TransactionalIdAuthorizationFailed.errno)
