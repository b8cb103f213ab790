"""`livecurve resume`: an operator accepts that a topic lost records, and the workers go on.

What the source lost is gone. What the routed topic or the changelog lost is found again by reading
the source anew, since every shard drops the rows that it has counted.
"""

import secrets

from aiokafka import TopicPartition

from stream_app.errors import UserError
from stream_app.kafka.catalog_topic import CatalogTopic
from stream_app.kafka.cluster import Cluster
from stream_app.kafka.rivals import has_members
from stream_app.wire import stored
from stream_app.wire.catalog import Mark, Resume, Seen
from stream_app.wire.parcel import DeleteKey, encode_routed

_FILLER = encode_routed(DeleteKey(-1, ""))  # of no model


async def resume(catalog_topic: CatalogTopic) -> list[str]:
    """Returns what was accepted."""
    cluster, binding = catalog_topic.cluster, catalog_topic.binding
    catalog_topic.check_source()
    source, fresh = binding.topic, secrets.token_hex(4)
    topic = (await cluster.topics(source)).get(source)
    if topic is None:
        raise UserError(f'Topic "{source}" does not exist; create it first.')
    first = await cluster.offsets(source, topic.leaders, end=False)
    shards = await _lost_shards(catalog_topic)
    if topic.may_be(binding.topic_ids[source]):
        event = Resume(topic.id, binding.epoch, {}, {}, shards)
        accepted = await _accept_gaps(catalog_topic, first, fresh, event)
    else:
        event = Resume(topic.id, fresh, {p: Mark(fresh, first[p]) for p in first}, {}, shards)
        accepted = [f'"{source}" is a new topic: it will be read from its beginning.']
    if shards:
        accepted.append(
            f'"{source}" will be read again, for the rows that these shards lost:'
            f" {', '.join(map(str, shards))}. Rows that it no longer holds stay lost."
        )
    if accepted or catalog_topic.catalog.losses:
        await catalog_topic.append(event)
    return accepted


async def _accept_gaps(
    catalog_topic: CatalogTopic, first: dict[int, int], fresh: str, event: Resume
) -> list[str]:
    """Add to the event each source partition that has lost its end or its beginning."""
    cluster, catalog, accepted = catalog_topic.cluster, catalog_topic.catalog, []
    source = catalog_topic.binding.topic
    for partition, committed in sorted((await catalog_topic.committed(list(first))).items()):
        place, epoch = f"{source}[{partition}]", catalog.floor(partition).epoch
        positions = catalog.positions(partition, committed).values()
        # The worker that stopped may have seen further than the group has committed.
        known = [Seen(max(positions, default=0)), catalog.seen_in(partition, committed)]
        known.append(catalog.losses.get((source, partition), Seen()))
        cuts = [await cluster.cut(source, partition, seen) for seen in known]
        if (cut := min((cut for cut in cuts if cut is not None), default=None)) is not None:
            event.cuts[partition] = Mark(fresh, cut)
            accepted.append(f"{place} goes back from offset {max(known).offset} to {cut}.")
        nearest = min(positions, default=first[partition])
        if nearest < first[partition]:
            accepted.append(f"{place} skips offsets {nearest} to {first[partition] - 1}.")
        if nearest < first[partition] or event.shards:
            event.floors[partition] = Mark(
                epoch, max(first[partition], catalog.floor(partition).offset)
            )
    return accepted


async def _lost_shards(catalog_topic: CatalogTopic) -> dict[int, int]:
    """The shards whose rows are gone from the routed topic, and where each is to go on."""
    cluster, catalog = catalog_topic.cluster, catalog_topic.catalog
    kafka, reached = cluster.kafka, {}
    topic = (await cluster.topics(kafka.routed)).get(kafka.routed)
    shards = sorted(topic.leaders) if topic else []
    for shard, committed in (await catalog_topic.committed(shards, kafka.routed)).items():
        first, last = await cluster.span(kafka.routed, shard)
        needed = max(await _progress(cluster, shard), catalog.restarts.get(shard, 0))
        known = [Seen(needed), catalog.seen_in_routed(shard, committed.seen)]
        known.append(catalog.losses.get((kafka.routed, shard), Seen()))
        cuts = [await cluster.cut(kafka.routed, shard, seen) for seen in known]
        if needed < first or any(cut is not None for cut in cuts):
            reached[shard] = max(known).offset
    if reached and await has_members(cluster, kafka.id):
        raise UserError(f'Workers of id "{kafka.id}" are running. Stop them all, and resume again.')
    # A shard's routed offsets must only rise. And it passes over what came after the loss, because
    # a later row would make it drop the earlier ones that it lacks.
    for shard, offset in reached.items():
        _, last = await cluster.span(kafka.routed, shard)
        await catalog_topic.send(kafka.routed, shard, [_FILLER] * (offset - last))
    return dict(sorted((await cluster.offsets(kafka.routed, reached, end=True)).items()))


async def _progress(cluster: Cluster, shard: int) -> int:
    """The routed offset that the shard's last checkpoint reached, read from the log's end."""
    tp = TopicPartition(cluster.kafka.changelog, shard)
    first, start = await cluster.span(tp.topic, shard)
    step, value = 16, None
    while value is None and start > first:
        start, step = max(first, start - step), step * 8
        async for records, *_ in cluster.read_settled(tp, start):
            for record in range(records.size):
                if records.key(record) == stored.PROGRESS_KEY:
                    value = records.value(record)
    return stored.load(stored.Progress, value).offset if value else 0
