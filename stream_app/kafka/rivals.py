"""Other ids whose snapshots would have the same keys as ours, in the same topic.

Only an id with running workers is a rival: a new id may take the place of one that has stopped.
An id whose group or catalog the ACLs hide from us cannot be seen.
"""

from collections.abc import Collection
from contextlib import suppress

from aiokafka import TopicPartition, errors

from stream_app.errors import UserError
from stream_app.kafka import connection
from stream_app.kafka.catalog_topic import CatalogTopic
from stream_app.kafka.cluster import Cluster
from stream_app.wire.catalog import Catalog


async def refuse_rivals(cluster: Cluster, ours: Catalog, models: Collection[str]) -> list[str]:
    """Refuse to publish over another id. Returns the cases that are let pass with a warning."""
    kafka, doubts = cluster.kafka, []
    for other, theirs in (await _running_ids(cluster)).items():
        for model in models:
            generation = theirs.generation(model)
            if generation is None or theirs.estimates not in (None, kafka.estimates):
                continue
            own = ours.generation(model)
            if theirs.estimates is None:
                # Its release did not record its topic. A snapshot that we never wrote is evidence.
                is_certain = own is None and await _has_snapshots(cluster, model)
            else:
                # Ids that ran side by side before this check may keep their keys apart.
                is_certain = own is None or not (ours.is_old(own) and theirs.is_old(generation))
            if is_certain:
                raise UserError(
                    f'Id "{other}" is running, and publishes a model "{model}" to'
                    f' "{kafka.estimates}": id "{kafka.id}" would overwrite its snapshots. Rename'
                    " the model, give this id its own kafka.estimates, or stop the other's workers."
                )
            doubts.append(
                f'Id "{other}" also runs a model "{model}". If it publishes the same keys to'
                f' "{kafka.estimates}", the two overwrite each other.'
            )
    return doubts


async def has_members(cluster: Cluster, group: str) -> bool:
    [answer] = await cluster.admin.describe_consumer_groups([group])
    _, _, _, _, _, members, *_ = answer.groups[0]
    return bool(members)


async def _running_ids(cluster: Cluster) -> dict[str, Catalog]:
    topics, found = set(await cluster.admin.list_topics()), {}
    for name in sorted({topic.removesuffix("-models") for topic in topics} - {cluster.kafka.id}):
        other = cluster.kafka.model_copy(update={"id": name})
        if {other.catalog, other.routed, other.changelog} <= topics:
            # That id's troubles, such as a catalog of a newer release, must not stop this one.
            with suppress(*connection.PASSING, UserError):
                if await has_members(cluster, name):
                    await (catalog_topic := CatalogTopic(cluster, other)).refresh()
                    found[name] = catalog_topic.catalog
    return found


async def _has_snapshots(cluster: Cluster, model: str) -> bool:
    name, prefix = cluster.kafka.estimates, f"{model}/".encode()
    with suppress(errors.TopicAuthorizationFailedError):
        for topic in (await cluster.topics(name)).values():
            for partition, first in (await cluster.offsets(name, topic.leaders, end=False)).items():
                async for records, *_ in cluster.read_settled(
                    TopicPartition(name, partition), first
                ):
                    if any(
                        (records.key(at) or b"").startswith(prefix) for at in range(records.size)
                    ):
                        return True
    return False
