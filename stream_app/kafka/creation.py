"""Making a topic as near to its plan as the cluster allows."""

import logging

from aiokafka import errors
from aiokafka.admin import NewTopic

from stream_app.errors import UserError
from stream_app.kafka.cluster import Cluster
from stream_app.kafka.plans import TopicPlan

log = logging.getLogger(__name__)

REPLICAS = 3
_MADE = (0, errors.TopicAlreadyExistsError.errno)
_BAD_SETTING = (
    errors.InvalidConfigurationError.errno,
    errors.InvalidRequestError.errno,
    errors.PolicyViolationError.errno,
)


async def create_topics(cluster: Cluster, plans: list[TopicPlan]) -> None:
    replicas = await _replicas(cluster, plans[0])
    safe = {"min.insync.replicas": "2"} if replicas >= REPLICAS else {}
    wishes = {plan.name: safe | plan.advised | plan.required for plan in plans}
    outcomes = await _ask(cluster, replicas, [(plan, wishes[plan.name]) for plan in plans])
    for plan in plans:
        code, message = outcomes[plan.name]
        settings = wishes[plan.name]
        if code in _BAD_SETTING:
            settings = await _allowed(cluster, plan, replicas, safe | plan.advised)
            code, message = (await _ask(cluster, replicas, [(plan, settings)]))[plan.name]
        if code not in _MADE:
            raise UserError(
                f'Cannot create topic "{plan.name}": {message or errors.for_code(code).__name__}'
                " Make it in advance, as docs/clusters.md lists."
            )
        if code == 0:
            log.info('Created topic "%s" with replication factor %d', plan.name, replicas)
        if refused := sorted(wishes[plan.name].items() - settings.items()):
            listed = ", ".join(map("=".join, refused))
            log.warning('The cluster does not allow %s, so "%s" goes without', listed, plan.name)


async def _replicas(cluster: Cluster, plan: TopicPlan) -> int:
    """Metadata lists only the brokers that are up, but a KRaft controller counts them all."""
    if cluster.kafka.replication:
        return cluster.kafka.replication
    up = len(cluster.brokers)
    for replicas in range(REPLICAS, up, -1):
        code, _ = (await _ask(cluster, replicas, [(plan, plan.required)], trial=True))[plan.name]
        if code == 0:
            return replicas
    return min(up, REPLICAS)


async def _allowed(
    cluster: Cluster, plan: TopicPlan, replicas: int, advised: dict[str, str]
) -> dict[str, str]:
    """The required settings, and those of the advised that the cluster takes beside them."""

    async def takes(settings: dict[str, str]) -> bool:
        return (await _ask(cluster, replicas, [(plan, settings)], trial=True))[plan.name][
            0
        ] in _MADE

    needed = plan.or_required if plan.or_required and not await takes(plan.required) else None
    needed = needed or plan.required
    return {name: v for name, v in advised.items() if await takes({name: v} | needed)} | needed


async def _ask(
    cluster: Cluster,
    replicas: int,
    topics: list[tuple[TopicPlan, dict[str, str]]],
    trial: bool = False,
) -> dict[str, tuple[int, str | None]]:
    """Each topic's error code and message."""
    asked = [NewTopic(p.name, p.partitions, replicas, None, settings) for p, settings in topics]
    answer = await cluster.admin.create_topics(asked, validate_only=trial)
    return {name: (code, message) for name, code, message in answer.topic_errors}
