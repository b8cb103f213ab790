"""Three workers under load, and everything that can go wrong with them."""

import os
import random
import shutil
import signal
import sys
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
from confluent_kafka import KafkaException
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions

from tests.faults.worker import STEPS
from tests.kafka.harness import PATIENCE, Subscriber, eventually

SESSION_SECONDS = 3
PROGRAM = (sys.executable, "-m", "tests.faults.worker")
ROOT = str(Path(__file__).resolve().parents[2])


class Faults:
    """Each fault returns with its victim running again, but does not wait for recovery."""

    def __init__(self, broker, deployment, load, seed, workers, bug=""):
        self.broker = broker
        self.deployment = deployment
        self.load = load
        self.injected = Counter()
        self._random = random.Random(seed)
        self._environment = {"PLANTED_BUG": bug, "PYTHONPATH": ROOT}
        self._changelog = f"{deployment.id}-state-changelog"
        self.workers = {}
        for name in "abcdef"[:workers]:
            self._start(name)

    @property
    def catalogue(self):
        simple = [
            self.kill,
            self.lose_directory,
            self.stale_directory,
            self.corrupt_directory,
            self.leave_and_join,
            self.pause,
            self.kill_broker,
            self.refuse_changelog_writes,
            self.fill_disk,
            self.recover_from_compacted_changelog,
            self.abort_upstream,
            self.add_partition,
        ]
        at_steps = {
            f"{fault.__name__}:{step}": partial(fault, step)
            for fault in (self.kill_at, self.pause_at)
            for step in STEPS
        }
        return {fault.__name__: fault for fault in simple} | at_steps

    def shuffled(self, count):
        """Every fault once, in random order, and again until there are `count`."""
        names = list(self.catalogue)
        rounds = [self._random.sample(names, len(names)) for _ in range(count // len(names) + 1)]
        return [name for names in rounds for name in names][:count]

    def inject(self, name):
        self.check_alive()
        self._victim = self._random.choice(sorted(self.workers))
        self.catalogue[name]()
        self.injected[name] += 1
        time.sleep(self._random.uniform(0, 1))

    def check_alive(self):
        for worker in self.workers.values():
            assert worker.running, f"a worker ended by itself:\n{worker.log.read_text()[-3000:]}"

    def wipe_all(self):
        for name in self.workers:
            self._victim = name
            self._stop(hard=False)
            shutil.rmtree(self.workers[name].data_dir)
        for name in self.workers:
            self._start(name)

    def kill(self):
        self._stop()
        self._start(self._victim)

    def kill_at(self, step):
        worker = self._spring(f"kill {step}")
        worker.wait(PATIENCE)
        self._start(self._victim)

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
        self._start(self._victim)

    def lose_directory(self):
        shutil.rmtree(self._stop(), ignore_errors=True)
        self._start(self._victim)

    def stale_directory(self):
        """Put back a copy from some checkpoints ago, as a restored backup would."""
        self._ready()
        directory = self._stop(hard=False)
        backup = shutil.copytree(directory, f"{directory}.backup")
        self._start(self._victim)
        self._spring("kill stored").wait(PATIENCE)
        shutil.rmtree(directory)
        Path(backup).rename(directory)
        self._start(self._victim)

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
        self._start(self._victim)

    def fill_disk(self):
        """No file of the worker's may grow. It must say so and stop, or else be killed."""
        worker = self._ready()
        limit = max(worker.log.stat().st_size + 2000, 4096)
        psutil.Process(worker.pid).rlimit(psutil.RLIMIT_FSIZE, (limit, limit))
        time.sleep(1)
        worker.stop()  # which makes RocksDB flush, and fail part-way
        self._start(self._victim)

    def kill_broker(self):
        for (
            worker
        ) in self.workers.values():  # one that cannot reach it at start-up says so and ends
            eventually(lambda log=worker.log: "Reading" in log.read_text(), "start-up")
        self.broker.kill()
        time.sleep(self._random.uniform(0, 2))
        self.broker.start()

    def refuse_changelog_writes(self):
        worker = self._ready()
        self._set_changelog_limit(100)
        assert "Kafka refused a checkpoint" in worker.last_words()
        self._set_changelog_limit(8 << 20)
        for name, worker in self.workers.items():
            worker.kill()
            self._start(name)

    def recover_from_compacted_changelog(self):
        def compacted():
            records = Subscriber(self.broker.address, self._changelog).read_all()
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

        _insist(add)

    def _start(self, name):
        self.workers[name] = self.deployment.start_worker(name, PROGRAM, self._environment)

    def _ready(self):
        return self.workers[self._victim].wait_until_ready()

    def _stop(self, hard=True):
        worker = self.workers[self._victim]
        if hard:
            worker.kill()
        else:
            worker.wait_until_ready().stop()
            assert worker.wait() == 0, worker.log.read_text()
        return worker.data_dir

    def _spring(self, trap):
        worker = self.workers[self._victim]
        file = Path(f"{worker.data_dir}.trap")
        file.write_text(trap)
        eventually(lambda: not file.exists(), lambda: f"{trap}\n{worker.log.read_text()}")
        return worker

    def _resume_when_replaced(self):
        time.sleep(SESSION_SECONDS + self._random.uniform(1.5, 3))
        os.kill(self.workers[self._victim].pid, signal.SIGCONT)

    def _set_changelog_limit(self, size):
        entry = ConfigEntry(
            "max.message.bytes", str(size), incremental_operation=AlterConfigOpType.SET
        )
        topic = ConfigResource("topic", self._changelog, incremental_configs=[entry])
        _insist(lambda: self.deployment.admin.incremental_alter_configs([topic])[topic].result())


def _insist(request):
    """The admin client's first request after a broker's restart may fail."""

    def succeeded():
        with suppress(KafkaException):
            request()
            return True

    eventually(succeeded, "an admin request")
