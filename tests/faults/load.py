"""Seeded traffic of every awkward kind, and the models that learn from it."""

import json
import threading
import time

import numpy as np
from confluent_kafka import KafkaException

from estimators import Density, Regression
from tests.kafka.harness import PATIENCE

AT = [0.1, 0.3, 0.5, 0.7, 0.9]
NOISE = 0.2
KEYWORDS = {
    "paper": {"c": 0.15, "at": AT},
    "auto": {},
    "recent": {"half_life": 5000, "drift": True},
}
MODELS = [
    {"name": "paper", "estimator": "regression", "x": "x", "y": "y", **KEYWORDS["paper"]},
    {"name": "auto", "estimator": "density", "x": "x"},
    {"name": "recent", "estimator": "regression", "x": "x", "y": "y", **KEYWORDS["recent"]},
]
BAD_VALUES = [b"{", b"[1]", b'{"x": "?", "y": 1}', b'{"x": [1, 2], "y": [1]}', b"\xff", None]
STEADY_KEYS, SCATTERED_KEYS = 24, 8


def truth(x):
    return np.sin(2 * np.pi * np.asarray(x))


def new_estimator(model):
    return (Density if model == "auto" else Regression)(**KEYWORDS[model])


def learn(estimator, table):
    """The library's snapshot after these rows of x and y."""
    if len(table):
        estimator.update(*table.T[: 1 if isinstance(estimator, Density) else 2])
    return estimator.snapshot()


class Load(threading.Thread):
    """Steady keys keep to a partition. Scattered ones come through three partitioners.

    Brief keys get a few records and fall quiet, so no later checkpoint can repair them.
    """

    def __init__(self, deployment, seed, rate):
        super().__init__(daemon=True)
        self._deployment = deployment
        self._topic = deployment.topics["observations"]
        self._random = np.random.default_rng(seed)
        self.rate = rate
        self._partitions = len(
            deployment.admin.list_topics(self._topic).topics[self._topic].partitions
        )
        self._finishing = threading.Event()
        self._target = 0
        self.sent = 0
        self.failure = None

    def finish(self, at_least):
        self._target = at_least
        self._finishing.set()
        self.join()
        assert self.failure is None, self.failure

    def run(self):
        try:
            self._produce()
        except BaseException as failure:
            self.failure = failure

    def abort_a_transaction(self):
        """Records that a reader of uncommitted data would count, then ones that all must."""
        producer = self._deployment.producer(**{"transactional.id": self._deployment.id})
        producer.init_transactions(PATIENCE)
        for finish in (producer.abort_transaction, producer.commit_transaction):
            producer.begin_transaction()
            for key in range(STEADY_KEYS):
                value = json.dumps({"x": 0.5, "y": 0.0})
                producer.produce(self._topic, value, f"steady-{key}", key % self._partitions)
            producer.flush(PATIENCE)
            try:
                finish(PATIENCE)
            except KafkaException:  # the committed records are the reference, whichever they are
                return

    def _produce(self):
        random, started = self._random, time.monotonic()
        common = {"metadata.max.age.ms": 1000, "reconnect.backoff.max.ms": 500}
        producers = [
            self._deployment.producer(**common, **{"partitioner": name, "compression.type": codec})
            for name, codec in [
                ("consistent_random", "lz4"),
                ("murmur2", "none"),
                ("random", "zstd"),
            ]
        ]
        rounds = 0
        while not self._finishing.is_set() or self.sent < self._target:
            rounds += 1
            key = int(random.integers(STEADY_KEYS))
            self._send(producers[0], f"steady-{key}", partition=key % self._partitions)
            self._send(producers[rounds % 3], f"scattered-{random.integers(SCATTERED_KEYS)}")
            if rounds % 10 == 0:
                self._send(producers[0], f"brief-{rounds // 20}", partition=0)
            if random.random() < 0.05:
                bad = BAD_VALUES[random.integers(len(BAD_VALUES))]
                producers[0].produce(self._topic, bad, f"steady-{key}")
            if not self._finishing.is_set():
                time.sleep(max(0, started + self.sent / self.rate - time.monotonic()))
        assert not any(producer.flush(PATIENCE) for producer in producers)

    def _send(self, producer, key, **where):
        size = int(self._random.integers(1, 400)) if self._random.random() < 0.5 else None
        x = np.round(self._random.random(size), 5)
        y = np.round(truth(x) + NOISE * self._random.standard_normal(size), 4)
        while len(producer) > 20_000:
            producer.poll(0.05)
        producer.produce(self._topic, json.dumps({"x": x.tolist(), "y": y.tolist()}), key, **where)
        producer.poll(0)
        self.sent += size or 1
