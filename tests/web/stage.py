"""The real server and engine without Kafka, so that a test can put a worker in any state."""

import asyncio
import json
import math
import threading
import time
from contextlib import AsyncExitStack
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.request import urlopen

from stream_app.config import load_settings
from stream_app.kafka.cluster import Cluster
from stream_app.web.server import serving
from stream_app.wire.parcel import DeleteKey, encode_routed
from stream_app.worker.app import Worker
from stream_app.worker.notices import Notices
from tests.engine.rig import Rig, model


class Stage:
    """One worker with one shard. What a test changes, it changes on the server's own thread."""

    def __init__(self, folder, models, **web):
        numbered = enumerate(models.items(), 1)
        self.rig = Rig(*(model(n, **{"y": ()} | given, name=name) for n, (name, given) in numbered))
        self._loop, self._stack = asyncio.new_event_loop(), AsyncExitStack()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._wait(self._serve(load_settings(web={"port": 0} | web, kafka={"shards": 1}), folder))
        self.put_right()

    def close(self):
        self._wait(self._stack.aclose())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def ask(self, path):
        try:
            answer = urlopen(f"{self.url}/api/models{path}")
        except HTTPError as refusal:
            answer = refusal
        with answer:
            return json.load(answer)

    def put_right(self):
        """Ready, with every model and nothing to report."""
        context = self.worker.context
        self.worker._joined, context._heard = True, math.inf
        context.models, context.shards = dict(self.rig.models), {0: self.rig.shard}
        context.notices = Notices(max_keys=1000)

    def lose_kafka(self):
        self.worker.context._heard = -math.inf

    def lose_shard(self):
        self.worker.context.shards = {}

    def restart(self):
        """As a worker is after a restart, until it has recovered its shard."""
        self.worker._joined = False
        self.lose_shard()

    def send(self, *batches, seconds_ago=0, deleting=None):
        """A batch is a key and its columns. `deleting` is a model and a key, which goes first."""
        records = [
            (key.encode(), json.dumps(columns, default=list).encode()) for key, columns in batches
        ]

        async def take():
            if deleting:
                name, key = deleting
                [generation] = (n for n, each in self.rig.models.items() if each.name == name)
                self.rig.receive(encode_routed(DeleteKey(generation, key)))
            if records:
                self.worker.context.notices.tell_routed(self.rig.route(records))
            self.rig.now = time.time() - seconds_ago
            self.rig.checkpoint(seconds=0)

        self._wait(take())

    def delete_key(self, name, key):
        self.send(deleting=(name, key))

    def delete_model(self, name):
        context = self.worker.context
        context.models = {n: each for n, each in context.models.items() if each.name != name}

    async def _serve(self, settings, folder):
        self.worker = Worker(settings, Cluster(settings.kafka), folder)  # never connected
        self.worker.partitions.owners[0] = SimpleNamespace(cursor=None)
        self.url = await self._stack.enter_async_context(serving(self.worker, most_clients=100))

    def _wait(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()
