"""The releases of Kafka that the tests run on."""

from pathlib import Path

from stream_app.local_broker.broker import READY_LINE, SINGLE_NODE
from stream_app.local_broker.jars import kafka_version

OLDEST = Path(__file__).with_name("kafka-oldest.lock")
TIERED = Path(__file__).with_name("kafka-tiered.lock")
IMAGE = f"apache/kafka:{kafka_version()}"


def container(port):
    """Apache's own image, as the local broker is set up. KafkaContainer takes only Confluent's."""
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import LogMessageWaitStrategy

    settings = SINGLE_NODE | {
        "node.id": 1,
        "process.roles": "broker,controller",
        "controller.quorum.voters": "1@localhost:9093",
        "inter.broker.listener.name": "INSIDE",
        "listeners": "OUTSIDE://:9092,INSIDE://localhost:9094,CONTROLLER://localhost:9093",
        "advertised.listeners": f"OUTSIDE://127.0.0.1:{port},INSIDE://localhost:9094",
        "listener.security.protocol.map": "OUTSIDE:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT",
    }
    variables = {
        f"KAFKA_{name.upper().replace('.', '_')}": str(value) for name, value in settings.items()
    }
    kafka = DockerContainer(IMAGE, env=variables).with_bind_ports(9092, port)
    return kafka.waiting_for(LogMessageWaitStrategy(READY_LINE))
