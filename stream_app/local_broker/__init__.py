"""A real Apache Kafka that needs neither Docker nor a Java install."""

from stream_app.local_broker.broker import LocalBroker
from stream_app.local_broker.cluster import LocalCluster
from stream_app.local_broker.processes import ChildProcess, free_port

__all__ = ["ChildProcess", "LocalBroker", "LocalCluster", "free_port"]
