"""What a worker does regularly, beside its agents. Each waits out a broker that is away."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import NoReturn

from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete

from stream_app.kafka import connection
from stream_app.worker.context import Context
from stream_app.worker.expiry import next_horizon
from stream_app.worker.partitions import Partitions

log = logging.getLogger(__name__)

_UPKEEP_SECONDS = 1
_PURGE_SECONDS = 30


def start_chores(
    context: Context, commit: Callable[[], Awaitable[None]], partitions: Partitions
) -> None:
    context.spawn(_watch_topics(context))
    context.spawn(_regularly(commit, f'membership of group "{context.settings.kafka.id}"'))
    context.spawn(_regularly(partitions.look_for_stalls, "a look at the source's offsets"))
    context.spawn(keep_room(partitions))
    if context.cluster.features.delete_records:
        context.spawn(_purge(context))
    if lifetime := context.settings.state.expire_seconds:
        context.spawn(_advance_horizon(context, lifetime))


async def keep_room(partitions: Partitions) -> NoReturn:
    """With memory full nothing is read, so no arrival would start a checkpoint."""
    while True:
        await asyncio.sleep(_UPKEEP_SECONDS)
        partitions.make_room()


async def _regularly(chore: Callable[[], Awaitable[None]], doing: str) -> NoReturn:
    while True:
        await asyncio.sleep(_UPKEEP_SECONDS)
        try:
            await chore()
        except connection.PASSING as error:
            connection.raise_if_refused(error, doing)


async def _watch_topics(context: Context) -> NoReturn:
    failed = False
    while True:
        try:
            await context.refresh_models()
            await context.check_topics()
        except connection.PASSING as error:
            connection.raise_if_refused(error, "a look at the topics")
            if not failed:
                log.warning("Lost touch with Kafka, and waiting: %s", connection.describe(error))
            failed = True
        else:
            if failed:
                log.info("In touch with Kafka again")
            failed = False
        await asyncio.sleep(_UPKEEP_SECONDS)


async def _purge(context: Context) -> NoReturn:
    """The routed topic has no retention: its records go when a checkpoint holds them."""
    routed = context.settings.kafka.routed
    while True:
        await asyncio.sleep(_PURGE_SECONDS)
        done = {
            TopicPartition(routed, number): RecordsToDelete(shard.durable)
            for number, shard in context.shards.items()
            if shard.durable
        }
        try:
            if done:
                await context.cluster.admin.delete_records(done)
        except connection.PASSING as error:
            log.warning('Cannot purge "%s": %s', routed, connection.describe(error))


async def _advance_horizon(context: Context, lifetime: float) -> NoReturn:
    while True:
        try:
            context.horizon = await next_horizon(
                context.cluster, context.catalog_topic, context.configured, lifetime
            )
        except connection.PASSING as error:
            connection.raise_if_refused(error, "a look at the group's offsets")
        await asyncio.sleep(min(lifetime / 4, 60))
