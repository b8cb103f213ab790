"""Several local brokers as one cluster."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

from stream_app.local_broker.broker import LocalBroker, Quorum
from stream_app.local_broker.jars import fetch_jars
from stream_app.local_broker.processes import free_port


class LocalCluster:
    """`brokers` by node, from 1. Each can be stopped or killed, and started again.

    From three brokers on, the first three are controllers and hold the coordinators' topics, so
    any one broker may be away. Of two, the first must stay.
    """

    def __init__(
        self, data_dir: Path | str, size: int, *, properties: Mapping[str, object] | None = None
    ) -> None:
        copies = 3 if size >= 3 else 1
        ports: set[int] = set()
        while len(ports) < size + copies:  # none is bound yet, so the system may repeat one
            ports.add(free_port())
        self.quorum = Quorum({node: ports.pop() for node in range(1, copies + 1)})
        shared = {
            "offsets.topic.replication.factor": copies,
            "transaction.state.log.replication.factor": copies,
            "transaction.state.log.min.isr": copies // 2 + 1,
            **(properties or {}),
        }
        self.brokers = {
            node: LocalBroker(
                Path(data_dir) / f"broker-{node}",
                ports.pop(),
                properties=shared,
                node=node,
                quorum=self.quorum,
            )
            for node in range(1, size + 1)
        }

    @property
    def address(self) -> str:
        return ",".join(broker.address for broker in self.brokers.values())

    def start(self) -> Self:
        """Start those that are not running, together: a controller waits for its peers."""
        fetch_jars()
        stopped = [broker for broker in self.brokers.values() if not broker.running]
        try:
            with ThreadPoolExecutor(len(self.brokers)) as pool:
                list(pool.map(LocalBroker.start, stopped))
        except BaseException:
            self.kill()
            raise
        return self

    def kill(self) -> None:
        for broker in self.brokers.values():
            broker.kill()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.kill()
