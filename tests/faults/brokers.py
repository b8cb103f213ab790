"""The suite's own Kafka, of one broker or of three and more, and requests that outlast outages."""

import asyncio
from contextlib import suppress

from aiokafka import AIOKafkaClient
from aiokafka.protocol.admin import AlterPartitionReassignmentsRequest
from confluent_kafka import ElectionType, KafkaException, TopicPartition
from confluent_kafka.admin import NewTopic

from stream_app.local_broker import LocalCluster
from tests.kafka.harness import PATIENCE, eventually

REPLICAS = 3
COORDINATORS = ("__consumer_offsets", "__transaction_state")


def own_cluster(folder, brokers=1):
    """The suite kills its brokers, so it cannot share them."""
    assert brokers == 1 or brokers >= REPLICAS, "of two brokers, one may not be killed"
    replicas = min(brokers, REPLICAS)
    properties = {
        "log.cleaner.backoff.ms": 500,
        "default.replication.factor": replicas,
        "min.insync.replicas": replicas // 2 + 1,
    }
    return LocalCluster(folder / "kafka", brokers, properties=properties)


def insist(request, what="an admin request"):
    """The request's result. A client's first after a change of leader may fail."""

    def attempt():
        with suppress(KafkaException):
            return [request()]

    return eventually(attempt, what)[0]


def create_topic(admin, name, count, config=None):
    """With the cluster's number of replicas."""
    admin.create_topics([NewTopic(name, count, config=config or {})])[name].result()
    eventually(lambda: (name, 0) in partitions(admin), name)


def partitions(admin):
    """The metadata of every partition, by topic and number."""
    topics = insist(lambda: admin.list_topics(timeout=5)).topics
    return {(name, n): each for name in topics for n, each in topics[name].partitions.items()}


def wait_until_in_sync(admin):
    def behind():
        return [tp for tp, each in partitions(admin).items() if len(each.isrs) < REPLICAS]

    eventually(lambda: not behind(), lambda: f"three replicas of {behind()} to be in sync")


def move_leaders(address, admin):
    """Give every partition another leader, those of the coordinators too."""
    orders = {
        tp: sorted(each.replicas, key=lambda node: node == each.leader)
        for tp, each in partitions(admin).items()
    }
    asyncio.run(_prefer(address, orders))

    def elected():
        found = partitions(admin)
        left = [TopicPartition(*tp) for tp, order in orders.items() if found[tp].leader != order[0]]
        if left:
            insist(lambda: admin.elect_leaders(ElectionType.PREFERRED, left).result())
        return not left

    eventually(elected, "the new leaders")


async def _prefer(address, orders):
    """confluent-kafka cannot reassign partitions."""
    topics = [(name, [(number, order, {})], {}) for (name, number), order in orders.items()]
    request = AlterPartitionReassignmentsRequest(PATIENCE * 1000, topics, {})
    client = AIOKafkaClient(bootstrap_servers=address.split(","))
    try:
        await client.bootstrap()
        answer = await client.send(client.get_random_node(), request)
    finally:
        await client.close()
    assert not answer.error_code, answer
