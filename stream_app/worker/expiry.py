"""When a key may be called idle.

The clock alone cannot say: after a pause or an outage, or while another worker is behind, a busy
key's rows are still on their way.
"""

import asyncio
import time
from typing import NamedTuple

from stream_app.kafka.catalog_topic import CatalogTopic
from stream_app.kafka.cluster import Cluster


class Horizon(NamedTuple):
    """At its offset in `routed`, a shard has all rows up to a lifetime past `cutoff`."""

    cutoff: float
    generations: list[int]
    routed: dict[int, int]


async def next_horizon(
    cluster: Cluster, catalog_topic: CatalogTopic, generations: list[int], lifetime: float
) -> Horizon:
    """Wait until the whole group has routed all that is in the source now."""
    kafka, now = cluster.kafka, time.time()
    partitions = (await cluster.topics(kafka.observations)).get(kafka.observations)
    if partitions is None:
        raise ConnectionError("the source topic is missing")
    ends = await cluster.offsets(kafka.observations, partitions.leaders, end=True)
    while any(
        position < ends[partition]
        for partition, committed in (await catalog_topic.committed(list(ends))).items()
        for generation, position in catalog_topic.catalog.positions(partition, committed).items()
        if generation in generations
    ):
        await asyncio.sleep(1)
    routed = await cluster.offsets(kafka.routed, range(kafka.shards), end=True)
    return Horizon(now - lifetime, generations, routed)
