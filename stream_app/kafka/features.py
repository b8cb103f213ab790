"""What a service that speaks Kafka's protocol may lack. Only transactions are essential."""

from typing import NamedTuple, Self

from stream_app.errors import UserError

# Each request's key, and the version that we need of it.
_FOR_TRANSACTIONS = {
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
    lacking_for_transactions: tuple[str, ...] = ()

    @classmethod
    def of(cls, newest: dict[int, int]) -> Self:
        """`newest` is the highest version of each request that a broker takes, by key."""

        def has(key: int, version: int) -> bool:
            return newest.get(key, -1) >= version

        lacking = tuple(name for name, needed in _FOR_TRANSACTIONS.items() if not has(*needed))
        return cls(has(*_TOPIC_IDS), has(*_DELETE_RECORDS), has(*_EPOCH_ENDS), lacking)

    def check(self) -> list[str]:
        """Refuse a cluster on which no worker can run. Returns what else it lacks, and the cost."""
        if self.lacking_for_transactions:
            raise UserError(
                f"The cluster has no transactions ({', '.join(self.lacking_for_transactions)}), and"
                " a worker needs them to count each observation once. See docs/clusters.md."
            )
        costs = {
            "topic ids: a topic that is deleted and made again is noticed only while it is absent"
            " or shorter than before": self.topic_ids,
            "DeleteRecords: only its retention can empty the routed topic": self.delete_records,
            "OffsetForLeaderEpoch: a log that is cut is noticed only while it is shorter than"
            " before": self.leader_epochs,
        }
        return [f"The cluster has no {cost}." for cost, has in costs.items() if not has]
