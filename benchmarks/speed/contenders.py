"""How each contender is started, when it has finished, and what its curves must be."""

import json
import sys
import urllib.request
from pathlib import Path

import numpy as np
import tomli_w

from benchmarks.speed import installs
from benchmarks.speed.models import HIGH, LOW, POINTS, Model, Rows
from benchmarks.speed.peers import binned
from benchmarks.speed.stage import Failed, Watched
from benchmarks.speed.topics import Topics
from estimators.arrays import Floats
from stream_app.local_broker import free_port

# Long enough for a contender to be held still while a backlog is written.
SESSION_SECONDS = 60
_TOLERANCE = 1e-6


class Contender:
    """`guess` is a rough rate in messages a second, which sizes only the first warm-up."""

    warm_ups = 1

    def __init__(self, name: str, guess: float) -> None:
        self.name = name
        self.guess = guess

    def command(self, topics: Topics, folder: Path, interval: float) -> list[str]:
        raise NotImplementedError

    def finished(self, topics: Topics, process: Watched) -> bool:
        return topics.all_published()

    def expected(self, rows: Rows) -> Floats:
        raise NotImplementedError

    def check(self, topics: Topics) -> None:
        """`finished` has checked every key's `n`; this checks the curves of a few."""
        if not topics.samples:
            raise Failed("there is no snapshot to check")
        for key, snapshot in topics.samples.items():
            found = np.array(json.loads(snapshot)["estimate"], float)
            wanted = self.expected(topics.rows_of(key))
            slack = _TOLERANCE * np.nanmax(np.abs(wanted))
            if found.shape != wanted.shape or not np.allclose(found, wanted, 0, slack, True):
                raise Failed(f"the curve of key {key} is not that of its observations")


class Livecurve(Contender):
    def __init__(
        self, model: Model, guess: float = 500_000, session_seconds: float = SESSION_SECONDS
    ) -> None:
        super().__init__("livecurve", guess)
        self.model = model
        self._session = session_seconds
        self.port = 0  # of the newest worker

    def command(self, topics: Topics, folder: Path, interval: float) -> list[str]:
        kafka = {"id": topics.id, "brokers": topics.broker, "session_seconds": self._session}
        kafka |= {"observations": topics.observations, "estimates": topics.estimates}
        kafka |= {"dead_letters": f"{topics.id}-dead-letters"}
        settings = {"kafka": kafka, "snapshots": {"every_seconds": interval}}
        config, self.port = folder / "livecurve.toml", free_port()
        config.write_text(tomli_w.dumps(settings | {"model": [self.model.table]}))
        flags = ["--config", config, "--data-dir", folder / "state", "--port", self.port]
        return [sys.executable, "-m", "stream_app", "worker", *map(str, flags)]

    def expected(self, rows: Rows) -> Floats:
        return self.model.fit(rows).snapshot().estimate

    def get(self, path: str) -> bytes:
        with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=30) as answer:
            return bytes(answer.read())

    def ready(self) -> bool:
        try:
            self.get("/readyz")
        except OSError:
            return False
        return True

    def metric(self, name: str) -> float:
        """A metric that has no labels."""
        return float(self.get("/metrics").decode().partition(f"\n{name} ")[2].split()[0])


class BareLoop(Contender):
    """It keeps no state, and prints its count whenever it runs out of records."""

    def command(self, topics: Topics, folder: Path, interval: float) -> list[str]:
        return [sys.executable, "-m", "benchmarks.speed.peers.bare_loop", topics.broker, topics.id]

    def finished(self, topics: Topics, process: Watched) -> bool:
        return process.log.read_text().split()[-1:] == [str(topics.sent.sum())]

    def check(self, topics: Topics) -> None:
        """Its count is all that it has."""


class Peer(Contender):
    def launcher(self) -> list[str]:
        raise NotImplementedError

    def command(self, topics: Topics, folder: Path, interval: float) -> list[str]:
        return [*self.launcher(), topics.broker, topics.id, str(folder / "state"), str(interval)]

    def expected(self, rows: Rows) -> Floats:
        """A weighted straight line at each point, through rows moved to their bins' centres."""
        width = (HIGH - LOW) / binned.BINS
        x = LOW + (np.floor((rows["x"] - LOW) / width) + 0.5) * width
        roots = (np.exp(-(((x - point) / binned.BANDWIDTH) ** 2) / 4) for point in POINTS)
        lines = (np.polyfit(x - p, rows["y"], 1, w=w) for p, w in zip(POINTS, roots, strict=True))
        return np.array([intercept for _, intercept in lines])


class PythonPeer(Peer):
    def __init__(self, name: str, guess: float, module: str) -> None:
        super().__init__(name, guess)
        self._module = module

    def launcher(self) -> list[str]:
        return [str(installs.python()), "-m", f"benchmarks.speed.peers.{self._module}"]


class KafkaStreams(Peer):
    warm_ups = 2  # on one core, the compiler competes with the work

    def __init__(self, name: str, guess: float, guarantee: str) -> None:
        super().__init__(name, guess)
        self._guarantee = guarantee

    def launcher(self) -> list[str]:
        java = ["java", "-server", "-Xmx1g", "-XX:+UseSerialGC", "-cp", installs.classpath()]
        return [*java, "Curves", self._guarantee]


PEERS = {
    "bare": BareLoop("Bare aiokafka loop", 500_000),
    "streams-once": KafkaStreams("Kafka Streams, exactly once", 150_000, "exactly_once_v2"),
    "streams": KafkaStreams("Kafka Streams, at least once", 150_000, "at_least_once"),
    "quix": PythonPeer("Quix Streams", 30_000, "quix_curves"),
    "faust": PythonPeer("Faust", 3000, "faust_curves"),
}
