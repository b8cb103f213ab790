"""What a worker's partitions share: its models, its connections and its fate."""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import Coroutine
from typing import Any

from stream_app.config import Settings, model_settings
from stream_app.engine import Model, Plan
from stream_app.engine.outputs import Budget
from stream_app.engine.router import Router
from stream_app.engine.shard import Expiry, Shard
from stream_app.engine.sizes import largest_records
from stream_app.engine.warm_up import warm_up
from stream_app.errors import UserError
from stream_app.formats.limits import MAX_MESSAGE_BYTES
from stream_app.formats.records import Records
from stream_app.kafka.catalog_topic import CatalogTopic
from stream_app.kafka.cluster import Cluster
from stream_app.kafka.plans import worker_plans
from stream_app.kafka.rivals import refuse_rivals
from stream_app.kafka.schema_registry import SchemaRegistry
from stream_app.kafka.topics import configuration, ensure_topics, tombstone_seconds
from stream_app.wire.catalog import AddModel
from stream_app.worker.expiry import Horizon
from stream_app.worker.metrics import Metrics
from stream_app.worker.notices import Notices
from stream_app.worker.pacer import Pacer
from stream_app.worker.sender import Sender
from stream_app.worker.threads import SideThread

log = logging.getLogger(__name__)

_SILENCE_SECONDS = 5
_COMPILING = "Compiling the estimators, which takes up to a minute, once after an install"
_USUAL_MESSAGE_BYTES = 1_000_000
_RECORD_OVERHEAD = 4096  # bytes, for a dead letter's headers and framing


class Context:
    def __init__(
        self, settings: Settings, cluster: Cluster, metrics: Metrics, pacer: Pacer
    ) -> None:
        self.settings = settings
        self.cluster = cluster
        self.metrics = metrics
        self.pacer = pacer
        self.notices = Notices(settings.state.max_keys)
        self.shards: dict[int, Shard] = {}  # those that have recovered
        self.is_leaving = False
        # Once all that was read is durable, a worker that leaves publishes what waits, until then.
        self.last_outputs_until: float | None = None
        self.catalog_topic = CatalogTopic(cluster)
        self.sender = Sender(settings.kafka)
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        # Every live model of the id. Their rows are applied even if our own file lacks them.
        self.models: dict[int, Model] = {}
        self.models_offset = 0  # `models` is as of this offset in the catalog
        self._definitions: dict[int, dict[str, Any]] = {}  # from which `models` were made
        self._refreshing = asyncio.Lock()
        self.configured: list[int] = []  # the generations that this worker routes
        self.router = Router(Plan({}), settings.kafka.shards)
        self.decoding, self.answering = SideThread("decoding"), SideThread("answering")
        self._schemas = SchemaRegistry(settings)
        self._heard = -float(_SILENCE_SECONDS)
        self.dead_letter_bytes = 0  # the most that the topic takes of a key and a value
        self.tombstone_seconds = 0.0  # how long the changelog keeps a deletion
        self.awaiting_schemas_since: float | None = None
        self.horizon: Horizon | None = None
        self._tasks: set[asyncio.Task[Any]] = set()

    async def prepare(self) -> None:
        """Make or check the topics, and register the configured models."""
        settings, catalog_topic = self.settings, self.catalog_topic
        cluster, kafka = self.cluster, settings.kafka
        for doubt in cluster.features.check():
            log.warning("%s", doubt)
        await catalog_topic.load()
        catalog_topic.check_source()
        catalog_topic.check_models(settings.model)
        catalog_topic.check_losses()
        if catalog_topic.catalog.binding:  # before a lost topic is quietly made anew
            topics = await cluster.topics(*catalog_topic.binding.topic_ids)
            catalog_topic.check_identity(topics)
            await catalog_topic.check_whole(topics[kafka.observations])
        for doubt in await self.refuse_rivals():
            log.warning("%s", doubt)
        plans = worker_plans(kafka, cluster.features.delete_records, largest_records(settings))
        topics = await ensure_topics(cluster, plans)
        limit = (await configuration(cluster, kafka.dead_letters)).get("max.message.bytes")
        self.dead_letter_bytes = min(int(limit or _USUAL_MESSAGE_BYTES), MAX_MESSAGE_BYTES)
        self.dead_letter_bytes -= _RECORD_OVERHEAD
        self.tombstone_seconds = tombstone_seconds(await configuration(cluster, kafka.changelog))
        await catalog_topic.refresh()
        plan = Plan.of([Model(model) for model in settings.model])
        judged = [(model.settings, fields) for model, fields in plan.judged.items()]
        await catalog_topic.register(topics, judged)
        names = {model.name for model in settings.model}
        stored = catalog_topic.catalog.models
        self.configured = [g for g in stored if stored[g].definition["name"] in names]
        await self.refresh_models()
        for model in self.models.values():
            if model.name not in names:
                log.info('Model "%s" is not configured here: its curves are kept', model.name)

    async def refuse_rivals(self) -> list[str]:
        names = [model.name for model in self.settings.model]
        return await refuse_rivals(self.cluster, self.catalog_topic.catalog, names)

    async def refresh_models(self) -> None:
        catalog = self.catalog_topic.catalog
        await self.catalog_topic.refresh()
        self.catalog_topic.check_losses()
        async with self._refreshing:
            stored, offset = dict(catalog.models), catalog.offset
            if catalog.definitions != self._definitions:
                await self._adopt(stored, dict(catalog.definitions))
            self.models_offset = offset

    async def _adopt(
        self, stored: dict[int, AddModel], definitions: dict[int, dict[str, Any]]
    ) -> None:
        for generation in self.models.keys() - stored.keys():
            log.info('Model "%s" has been deleted', self.models[generation].name)
        new = {
            g: Model(model_settings(**definition), g, model_settings(**stored[g].definition))
            for g, definition in definitions.items()
            if definition != self._definitions.get(g)
        }
        for generation in new.keys() & self.models.keys():
            new[generation].pace = self.models[generation].pace
            log.info('Model "%s" is read with new settings', new[generation].name)
        notice = asyncio.get_running_loop().call_later(3, log.info, _COMPILING)
        try:
            await asyncio.to_thread(warm_up, new.values())
        finally:
            notice.cancel()
        self.models = {g: new.get(g) or self.models[g] for g in stored}
        self._definitions = definitions
        plan = Plan({self.models[g]: stored[g].fields for g in self.configured if g in stored})
        self.router = Router(plan, self.settings.kafka.shards, self._schemas.encodings)

    async def check_topics(self) -> None:
        """Stop unless the topics are still there, and are the ones that the state was built on."""
        kafka, asked = self.settings.kafka, time.monotonic()
        outputs = (kafka.estimates, kafka.dead_letters)
        topics = await self.cluster.topics(*self.catalog_topic.binding.topic_ids, *outputs)
        self.catalog_topic.check_identity(topics)
        for name in set(outputs) - topics.keys():
            raise UserError(f'Topic "{name}" was deleted. Start again, and it is made anew.')
        self._heard = asked

    @property
    def in_touch(self) -> bool:
        return time.monotonic() - self._heard < _SILENCE_SECONDS

    async def learn_schemas(self, records: Records) -> None:
        self.awaiting_schemas_since = time.monotonic()
        await self._schemas.learn_patiently(records, self.metrics.schema_registry_failures.inc)
        self.awaiting_schemas_since = None

    def count_accepted(self, rows: Counter[int]) -> None:
        for generation in rows.keys() & self.models.keys():
            self.metrics.count_observations(self.models[generation].name, rows[generation])
            self.notices.count_rows(self.models[generation].name, rows[generation])

    def budget_of(self, shard: Shard) -> Budget:
        """Its part of the budget for outputs, which has no limit when the worker leaves."""
        if self.last_outputs_until is not None:
            return Budget(math.inf)
        keys = sum(len(each.ledger.summaries) for each in self.shards.values())
        return Budget(len(shard.ledger.summaries) / max(keys, 1), self.pacer.is_behind())

    @property
    def has_left(self) -> bool:
        """Whether it is too late to begin a checkpoint."""
        return time.monotonic() > (self.last_outputs_until or math.inf)

    def expiry(self, shard: int) -> Expiry | None:
        horizon = self.horizon
        return horizon and Expiry(horizon.cutoff, horizon.generations, horizon.routed[shard])

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Start a task whose failure stops the worker."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def fail(self, error: BaseException) -> None:
        if not self.failure.done():
            self.failure.set_exception(error)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, self.sender.close(), return_exceptions=True)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.fail(error)
