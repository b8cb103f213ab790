"""What a service that speaks Kafka's protocol may lack. Only transactions are essential."""

from typing import NamedTuple

from aiokafka.protocol.admin import ApiVersionRequest

from stream_app.errors import UserError
from stream_app.kafka.cluster import Cluster

# Each request's key, and the version that we need of it.
_TRANSACTIONS = {
    "Fetch": (1, 4),
    "InitProducerId": (22, 0),
    "AddPartitionsToTxn": (24, 0),
    "EndTxn": (26, 0),
}
_TOPIC_IDS, _DELETE_RECORDS, _EPOCH_ENDS = (3, 12), (21, 0), (23, 2)


class Features(NamedTuple):
    topic_ids: bool = True
    delete_records: bool = True
    leader_epochs: bool = True

    def doubts(self) -> list[str]:
        """What follows from each that is missing."""
        consequences = (
            "topic ids: a topic that is deleted and made again is noticed only while it is absent"
            " or shorter than before",
            "DeleteRecords: only its retention can empty the routed topic",
            "OffsetForLeaderEpoch: a log that is cut is noticed only while it is shorter than"
            " before",
        )
        pairs = zip(self, consequences, strict=True)
        return [f"The cluster has no {missing}." for has, missing in pairs if not has]


async def require_features(cluster: Cluster) -> Features:
    answer = await cluster.nodes.ask_any(ApiVersionRequest())
    newest = {key: version for key, _, version in answer.api_versions}

    def has(key: int, version: int) -> bool:
        return bool(newest.get(key, -1) >= version)

    if missing := [name for name, needed in _TRANSACTIONS.items() if not has(*needed)]:
        raise UserError(
            f"Kafka at {cluster.kafka.brokers} has no transactions (it lacks {', '.join(missing)}),"
            " and a worker needs them to count each observation once. See docs/clusters.md."
        )
    return Features(has(*_TOPIC_IDS), has(*_DELETE_RECORDS), has(*_EPOCH_ENDS))
