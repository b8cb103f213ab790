"""Workers under load, and everything that can go wrong with them."""

import os
import random
import shutil
import signal
import time
from collections import Counter
from pathlib import Path

import psutil
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions

from tests.faults import brokers
from tests.faults.brokers import insist
from tests.faults.worker import STEPS
from tests.kafka.harness import PATIENCE, Subscriber, eventually
from tests.kafka.quotas import set_quota

SESSION_SECONDS = 3
ANYWHERE = (
    "kill",
    "lose_directory",
    "stale_directory",
    "corrupt_directory",
    "leave_and_join",
    "pause",
    "kill_broker",
    "refuse_changelog_writes",
    "fill_disk",
    "recover_from_compacted_changelog",
    "abort_upstream",
    "add_partition",
    *(f"{fault}:{step}" for fault in ("kill_at", "pause_at") for step in STEPS),
)
IN_A_CLUSTER = (
    "kill_coordinator",
    "kill_broker_and_worker",
    "kill_broker_in_a_checkpoint",
    "restart_broker",
    "move_leaders",
    "tighten_quota",
)
# What each broker of a cluster allows the workers, in bytes for each row of the load. One broker
# may come to lead every partition, so this is a little over their whole steady use.
QUOTA = {"producer_byte_rate": 200, "consumer_byte_rate": 100}


def shuffled(names, count, seed):
    """Every fault once, in random order, and again until there are `count`."""
    draw = random.Random(seed)
    rounds = [draw.sample(names, len(names)) for _ in range(count // len(names) + 1)]
    return [name for names in rounds for name in names][:count]


class Faults:
    """Each fault returns with its victim running again, but does not wait for recovery."""

    def __init__(self, cluster, deployment, crew, load, seed):
        self.cluster = cluster
        self.deployment = deployment
        self.crew = crew
        self.load = load
        self._random = random.Random(seed)
        self._changelog = f"{deployment.id}-state-changelog"
        self._is_replicated = len(cluster.brokers) > 1
        if self._is_replicated:
            self._set_quota(1)

    def inject(self, name):
        self.crew.check_alive()
        self._victim = self._random.choice(sorted(self.crew))
        fault, *step = name.split(":")
        getattr(self, fault)(*step)
        time.sleep(self._random.uniform(0, 1))

    def kill(self):
        self._stop()
        self.crew.start(self._victim)

    def kill_at(self, step):
        worker = self._spring(f"kill {step}")
        worker.wait(PATIENCE)
        self.crew.start(self._victim)

    def pause(self):
        os.kill(self._ready().pid, signal.SIGSTOP)
        self._resume_when_replaced()

    def pause_at(self, step):
        self._spring(f"pause {step}")
        self._resume_when_replaced()

    def leave_and_join(self):
        self._ready()
        self._stop(hard=False)
        time.sleep(self._random.uniform(0, 2))
        self.crew.start(self._victim)

    def lose_directory(self):
        shutil.rmtree(self._stop(), ignore_errors=True)
        self.crew.start(self._victim)

    def stale_directory(self):
        """Put back a copy from some checkpoints ago, as a restored backup would."""
        self._ready()
        directory = self._stop(hard=False)
        backup = shutil.copytree(directory, f"{directory}.backup")
        self.crew.start(self._victim)
        self._spring("kill stored").wait(PATIENCE)
        shutil.rmtree(directory)
        Path(backup).rename(directory)
        self.crew.start(self._victim)

    def corrupt_directory(self):
        self._ready()
        directory = self._stop(hard=False)
        pattern = self._random.choice(["*.sst", "*.sst", "MANIFEST-*", "CURRENT"])
        for file in sorted(directory.rglob(pattern)):
            data = bytearray(file.read_bytes())
            harm = self._random.choice(["flip", "flip", "cut", "delete"])
            for _ in range(5 * bool(data)):
                data[self._random.randrange(len(data))] ^= 0x55
            file.write_bytes(data[: len(data) // 2] if harm == "cut" else data)
            if harm == "delete":
                file.unlink()
        self.crew.start(self._victim)

    def fill_disk(self):
        """No file of the worker's may grow. It must say so and stop, or else be killed."""
        worker = self._ready()
        limit = max(worker.log.stat().st_size + 2000, 4096)
        psutil.Process(worker.pid).rlimit(psutil.RLIMIT_FSIZE, (limit, limit))
        time.sleep(1)
        worker.stop()  # which makes RocksDB flush, and fail part-way
        self.crew.start(self._victim)

    def kill_broker(self):
        for worker in self.crew.values():  # one that finds no broker at start-up says so and ends
            eventually(lambda log=worker.log: "Reading" in log.read_text(), "start-up")
        self._some_broker().kill()
        self._bring_broker_back()

    def kill_coordinator(self):
        """The broker that holds the group, or the transactions."""
        self._some_broker(leading=self._random.choice(brokers.COORDINATORS)).kill()
        self._bring_broker_back()

    def kill_broker_and_worker(self):
        self._some_broker().kill()
        self.lose_directory()
        self._bring_broker_back()

    def kill_broker_in_a_checkpoint(self):
        """The coordinator dies just before it is asked to commit."""
        broker = self._some_broker(leading="__transaction_state")
        worker = self._spring("pause acknowledged")
        broker.kill()
        os.kill(worker.pid, signal.SIGCONT)
        self._bring_broker_back()

    def restart_broker(self):
        """In good order, so that it hands its partitions over."""
        self._some_broker().stop()
        self.cluster.start()

    def move_leaders(self):
        brokers.wait_until_in_sync(self.deployment.admin)
        brokers.move_leaders(self.cluster.address, self.deployment.admin)

    def tighten_quota(self):
        self.crew.wait_until_ready()
        self._set_quota(1 / 10)
        time.sleep(self._random.uniform(4, 8))
        self._set_quota(1)

    def refuse_changelog_writes(self):
        worker = self._ready()
        self._set_changelog_limit(100)
        assert "Kafka refused a checkpoint" in worker.last_words()
        self._set_changelog_limit(8 << 20)
        for name, worker in self.crew.items():
            worker.kill()
            self.crew.start(name)

    def recover_from_compacted_changelog(self):
        def compacted():
            records = Subscriber(self.cluster.address, self._changelog).read_all()
            kept = Counter(record.partition() for record in records)
            ends = {record.partition(): record.offset() + 1 for record in records}
            return ends and all(kept[partition] < end / 2 for partition, end in ends.items())

        eventually(compacted, "the log cleaner")
        self.lose_directory()

    def abort_upstream(self):
        self.load.abort_a_transaction()

    def add_partition(self):
        topic, admin = self.deployment.topics["observations"], self.deployment.admin

        def add():
            count = len(admin.list_topics(topic, PATIENCE).topics[topic].partitions)
            admin.create_partitions([NewPartitions(topic, count + 1)])[topic].result()

        insist(add)

    def _ready(self):
        return self.crew[self._victim].wait_until_ready()

    def _stop(self, hard=True):
        worker = self.crew[self._victim]
        if hard:
            worker.kill()
        else:
            self.crew.stop(self._victim)
        return worker.data_dir

    def _spring(self, trap):
        worker = self.crew[self._victim]
        file = Path(f"{worker.data_dir}.trap")
        file.write_text(trap)
        eventually(lambda: not file.exists(), lambda: f"{trap}\n{worker.log.read_text()}")
        return worker

    def _resume_when_replaced(self):
        time.sleep(SESSION_SECONDS + self._random.uniform(1.5, 3))
        os.kill(self.crew[self._victim].pid, signal.SIGCONT)

    def _some_broker(self, leading=None):
        """One that the cluster can spare now, if it has several."""
        node = self._random.choice(sorted(self.cluster.brokers))
        if self._is_replicated:
            brokers.wait_until_in_sync(self.deployment.admin)
        if leading:
            node = brokers.partitions(self.deployment.admin)[leading, 0].leader
        return self.cluster.brokers[node]

    def _bring_broker_back(self):
        """In a cluster, mostly after others have taken over its partitions."""
        time.sleep(self._random.uniform(0, 10 if self._is_replicated else 2))
        self.cluster.start()

    def _set_quota(self, part):
        rates = {name: part * size * self.load.rate for name, size in QUOTA.items()}
        set_quota(self.cluster.address, self.deployment.id, **rates)

    def _set_changelog_limit(self, size):
        entry = ConfigEntry(
            "max.message.bytes", str(size), incremental_operation=AlterConfigOpType.SET
        )
        topic = ConfigResource("topic", self._changelog, incremental_configs=[entry])
        insist(lambda: self.deployment.admin.incremental_alter_configs([topic])[topic].result())
