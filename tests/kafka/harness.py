"""A deployment under test: real worker processes, fed and read through confluent-kafka."""

import json
import os
import sys
import time
import urllib.error
import urllib.request
import uuid
from pathlib import Path

import tomli_w
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from prometheus_client.parser import text_string_to_metric_families

from stream_app.local_broker import ChildProcess, free_port

LIVECURVE = (sys.executable, "-m", "stream_app")
PATIENCE = 120
QUIET = {"log_level": 0}


def eventually(condition, what, seconds=PATIENCE):
    """Return the condition's first true value. `what` may be a function, called on failure."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, (
            f"waited {seconds} s for {what() if callable(what) else what}"
        )
        time.sleep(0.05)
    return result


class WorkerProcess(ChildProcess):
    def __init__(self, deployment, name, program, environment):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.data_dir = deployment.folder / name
        self.log = deployment.folder / f"{name}-{len(deployment.workers)}.log"
        flags = ["--config", deployment.config, "--data-dir", self.data_dir, "--port", self.port]
        super().__init__([*program, "worker", *map(str, flags)], self.log, os.environ | environment)

    def get(self, path, headers=None):
        """The status and the body; status 0 while nothing listens."""
        request = urllib.request.Request(self.url + path, headers=headers or {})
        try:
            with urllib.request.urlopen(request, timeout=30) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as answer:
            return answer.code, answer.read().decode()
        except OSError:
            return 0, ""

    def metric(self, name, **labels):
        """The sum of the matching samples."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = [sample for family in families for sample in family.samples]
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )

    def wait_until_ready(self):
        def ready():
            assert self.running, self.log.read_text()
            return self.get("/readyz")[0] == 200

        eventually(ready, self.log.read_text)
        return self

    def last_words(self):
        """Wait for the worker to fail, and return the line that says why."""
        assert self.wait(PATIENCE) == 1, self.log.read_text()
        assert "Traceback" not in self.log.read_text(), self.log.read_text()
        return self.log.read_text().splitlines()[-1]


class Subscriber:
    """Follows a whole topic from its beginning."""

    def __init__(self, broker, topic, isolation="read_committed"):
        self.topic = topic
        settings = {"bootstrap.servers": broker, "group.id": "unused", "isolation.level": isolation}
        settings |= {"enable.partition.eof": True, "enable.auto.commit": False}
        self._consumer = Consumer(settings | QUIET | {"fetch.wait.max.ms": 50})
        self._partitions = None

    def poll(self):
        if not self._partitions:
            topic = self._consumer.list_topics(timeout=PATIENCE).topics.get(self.topic)
            self._partitions = list(topic.partitions) if topic else []
            self._consumer.assign([TopicPartition(self.topic, p, -2) for p in self._partitions])
            self._unfinished = set(self._partitions)
        records = []
        for record in self._consumer.consume(10_000, 0.05):
            if not record.error():
                records.append(record)
            elif record.error().code() == KafkaError._PARTITION_EOF:
                self._unfinished.discard(record.partition())
        return records

    def read_all(self):
        records = self.poll()
        eventually(lambda: records.extend(self.poll()) or not self._unfinished, self.topic)
        self.close()
        return records

    def close(self):
        self._consumer.close()


class Deployment:
    """One application id with topics of its own. Keywords are sections of the configuration."""

    def __init__(self, broker, folder, models, partitions=4, **sections):
        self.broker = broker
        self.folder = Path(folder)
        self.id = f"test-{uuid.uuid4().hex[:8]}"
        self.topics = {
            role: f"{self.id}-{role}" for role in ("observations", "estimates", "dead_letters")
        }
        self.config = self.folder / f"{self.id}.toml"
        self.admin = AdminClient({"bootstrap.servers": broker} | QUIET)
        self.workers = []
        self.latest = {}  # snapshots by (model, key)
        self.setbacks = []  # snapshots whose n was below the one before
        self._sections = sections
        self._subscriber = Subscriber(broker, self.topics["estimates"])
        self.configure(models)
        if partitions:
            self.create_topic(self.topics["observations"], partitions)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.kill()
        self._subscriber.close()

    def configure(self, models, **sections):
        kafka = {"id": self.id, "brokers": self.broker, "shards": 4, "session_seconds": 6}
        settings = {"kafka": kafka | self.topics, "snapshots": {"every_seconds": 0.3}}
        for name, section in [*self._sections.items(), *sections.items()]:
            settings[name] = settings[name] | section if name in settings else section
        self.config.write_text(tomli_w.dumps(settings | ({"model": models} if models else {})))

    def create_topic(self, name, partitions, config=None, replicas=None):
        """`replicas` lists each partition's brokers."""
        placement = {"replica_assignment": replicas} if replicas else {"replication_factor": 1}
        topic = NewTopic(name, partitions, config=config or {}, **placement)

        def created():
            # librdkafka drops a request if it learns of a change in the brokers meanwhile.
            error = self.admin.create_topics([topic])[name].exception()
            assert error is None or error.args[0].name() in (
                "_DESTROY_BROKER",
                "TOPIC_ALREADY_EXISTS",
            )
            return error is None or error.args[0].name() == "TOPIC_ALREADY_EXISTS"

        eventually(created, name)
        eventually(lambda: name in self.admin.list_topics(timeout=PATIENCE).topics, name)

    def start_worker(self, name="a", program=LIVECURVE, environment=None):
        """A worker whose data directory is `name`."""
        self.workers.append(WorkerProcess(self, name, program, environment or {}))
        return self.workers[-1]

    def producer(self, **settings):
        return Producer(
            {"bootstrap.servers": self.broker, "enable.idempotence": True} | QUIET | settings
        )

    def produce(self, records, **settings):
        """Send (key, value) or (key, value, partition). A dict is sent as JSON."""
        producer, failures = self.producer(**settings), []
        for key, value, *partition in records:
            value = json.dumps(value) if isinstance(value, dict) else value
            producer.produce(
                self.topics["observations"],
                value,
                key,
                *partition,
                on_delivery=lambda error, _: error and failures.append(error),
            )
            while len(producer) > 50_000:
                producer.poll(0.01)
        assert producer.flush(PATIENCE) == 0 and not failures, failures

    def snapshots(self):
        """Catch up a little with the estimates topic, and return the latest of each curve."""
        for record in self._subscriber.poll():
            curve = tuple(record.key().decode().split("/", 1))
            before = self.latest.pop(curve, None)
            if record.value() is not None:
                self.latest[curve] = json.loads(record.value())
                if before and self.latest[curve]["n"] < before["n"]:
                    self.setbacks.append((curve, before["n"], self.latest[curve]["n"]))
        return self.latest

    def counts(self):
        return {curve: snapshot["n"] for curve, snapshot in self.snapshots().items()}

    def wait_for_counts(self, expected, seconds=PATIENCE):
        """Wait until the curves are exactly these, with these n. Returns their snapshots."""

        def differences():
            found = self.counts()
            wrong = {c: (found.get(c), expected.get(c)) for c in found.keys() | expected.keys()}
            wrong = [(curve, pair) for curve, pair in wrong.items() if pair[0] != pair[1]]
            logs = "\n".join(worker.log.read_text()[-2000:] for worker in self.workers[-3:])
            return f"{len(wrong)} curves, (found, expected): {wrong[:5]}\n{logs}"

        eventually(lambda: self.counts() == expected, differences, seconds)
        return self.latest

    def wait_until_idle(self, meanwhile=lambda: None):
        """Wait until everything sent is in a checkpoint, by the group's committed offsets."""
        group = Consumer({"bootstrap.servers": self.broker, "group.id": self.id} | QUIET)

        def behind():
            meanwhile()
            for topic in (self.topics["observations"], f"{self.id}-routed"):
                partitions = group.list_topics(topic, PATIENCE).topics[topic].partitions
                for tp in group.committed([TopicPartition(topic, p) for p in partitions], PATIENCE):
                    if tp.offset < group.get_watermark_offsets(tp, PATIENCE)[1]:
                        return tp
            return None

        try:
            eventually(lambda: behind() is None, behind)
        finally:
            group.close()

    def dead_letters(self):
        return Subscriber(self.broker, self.topics["dead_letters"]).read_all()
