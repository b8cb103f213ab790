"""The topic that holds an id's catalog: reading it, and the changes that users ask of it."""

import asyncio
import json
import secrets
import time

import msgspec
from aiokafka import TopicPartition, errors

from stream_app.config import KafkaSettings, ModelSettings
from stream_app.errors import UserError
from stream_app.formats.columns import Fields
from stream_app.kafka import connection
from stream_app.kafka.cluster import Cluster, Topic
from stream_app.wire.catalog import (
    AddModel,
    Bind,
    Catalog,
    ChangeModel,
    Committed,
    DropModel,
    Event,
    Loss,
    Mark,
    Publish,
    Seen,
)
from stream_app.wire.parcel import DeleteKey, encode_routed, shard_of


class CatalogTopic:
    def __init__(self, cluster: Cluster, kafka: KafkaSettings | None = None) -> None:
        """`kafka` names another id than the cluster's own."""
        self.cluster = cluster
        self._kafka = kafka or cluster.kafka
        self.seen = Seen()
        self._reading = asyncio.Lock()
        self.catalog = Catalog()

    @property
    def binding(self) -> Bind:
        if self.catalog.binding is None:
            raise UserError(f'No worker has run with id "{self._kafka.id}"; check kafka.id.')
        return self.catalog.binding

    async def load(self) -> None:
        """The first read, where the topic may not exist."""
        if await self.cluster.topics(self._kafka.catalog):
            await self.refresh()

    async def refresh(self) -> None:
        name = self._kafka.catalog
        async with self._reading:
            await self._require(self.seen)
            async for batch in self.cluster.read(name, 0, self.seen.offset, seen=self.seen):
                for record in range(batch.records.size):
                    offset = batch.records.offset(record)
                    self.catalog.apply(offset, self._decode(offset, batch.records.value(record)))
                self.catalog.offset, self.seen = batch.end, batch.seen

    def check_losses(self) -> None:
        if self.catalog.losses:
            raise UserError(self.catalog.complaint)

    async def check_whole(self, source: Topic) -> None:
        """Refuse a catalog that has lost entries on which the group's offsets rest."""
        commits = await self.committed(list(source.leaders))
        for seen in {committed.catalog for committed in commits.values()}:
            await self._require(seen)

    def check_source(self) -> None:
        if self.catalog.binding and self.binding.topic != self._kafka.observations:
            raise UserError(
                f'Id "{self._kafka.id}" is bound to topic "{self.binding.topic}", not'
                f' "{self._kafka.observations}". Give this deployment its own kafka.id.'
            )

    def check_identity(self, topics: dict[str, Topic]) -> None:
        """Refuse topics that are not the ones on which the state was built."""
        for name, topic_id in self.binding.topic_ids.items():
            if name in topics and topics[name].may_be(topic_id):
                continue
            fate = "deleted and recreated" if name in topics else "deleted"
            way_out = "It held this id's state: start again with a new kafka.id."
            if name == self.binding.topic:
                way_out = "Run `livecurve resume` to keep the curves and go on with the new topic."
            raise UserError(f'Topic "{name}" was {fate}. {way_out}')

    def check_estimates(self, topic: Topic) -> None:
        if len(topic.leaders) < self.binding.snapshot_partitions:
            raise UserError(
                f'Topic "{self._kafka.estimates}" has {len(topic.leaders)} partitions, but id'
                f' "{self._kafka.id}" publishes to {self.binding.snapshot_partitions}. Add some.'
            )

    def check_models(self, models: list[ModelSettings]) -> None:
        """Refuse settings under which stored state would mean something else."""
        for model in models:
            if (generation := self.catalog.generation(model.name)) is None:
                continue
            stored, given = self.catalog.definitions[generation], model.definition
            for setting in sorted((stored.keys() | given.keys()) - model.changeable):
                if not _is_stored_as(given.get(setting), stored.get(setting)):
                    raise UserError(
                        f'Model "{model.name}" has state built with {_show(setting, stored)}, but'
                        f" is configured with {_show(setting, given)}. Set it back, give the model"
                        f" a new name, or run `livecurve delete --model {model.name}` first."
                    )

    def changes(self, models: list[ModelSettings]) -> dict[str, ChangeModel]:
        """By name, how models that `check_models` has passed are now to be read differently."""
        changes = {}
        for model in models:
            if (generation := self.catalog.generation(model.name)) is None:
                continue
            stored, given = self.catalog.definitions[generation], model.definition
            names = [name for name in model.changeable if given.get(name) != stored.get(name)]
            if names:
                settings = {name: given.get(name) for name in sorted(names)}
                changes[model.name] = ChangeModel(generation, settings)
        return changes

    async def register(
        self, topics: dict[str, Topic], models: list[tuple[ModelSettings, Fields]]
    ) -> None:
        """Bind the id if it is new, add the models that are, and record changes to the others."""
        if self.catalog.binding is None:
            await self._bind(topics)
        self.check_source()
        self.check_identity(topics)
        self.check_estimates(topics[self._kafka.estimates])
        configured = [model for model, _ in models]
        self.check_models(configured)
        if self.catalog.estimates != self._kafka.estimates:
            await self.append(Publish(self._kafka.estimates))
        new = [pair for pair in models if self.catalog.generation(pair[0].name) is None]
        if new:
            partitions = list(topics[self._kafka.observations].leaders)
            starts = {fill: await self._start(partitions, fill) for fill in (False, True)}
            ends = await self.cluster.offsets(self._kafka.observations, partitions, end=True)
            history = {p: Mark(self.catalog.floor(p).epoch, end) for p, end in ends.items()}
            await self.append(
                *(AddModel(m.definition, f, starts[m.backfill], history) for m, f in new)
            )
            self.check_models(configured)  # another worker's claim may have come first
        if changes := self.changes(configured):
            await self.append(*changes.values())

    async def committed(self, partitions: list[int], topic: str = "") -> dict[int, Committed]:
        """The group's commits in the source, or in `topic`. Waits for a coordinator that loads."""
        tps = [TopicPartition(topic or self._kafka.observations, number) for number in partitions]
        group, patience = self._kafka.id, time.monotonic() + connection.REQUEST_SECONDS
        while tps:
            try:
                found = await self.cluster.admin.list_consumer_group_offsets(group, None, tps)
                if not found.keys() >= set(tps):  # aiokafka overlooks an error for the request
                    raise errors.GroupCoordinatorNotAvailableError(group)
                return {tp.partition: Committed.parse(found[tp].metadata) for tp in tps}
            except errors.KafkaError as error:
                connection.raise_if_refused(error, f'a look at group "{group}"')
                if time.monotonic() > patience:
                    raise
            await asyncio.sleep(0.2)
        return {}

    async def report_loss(self, topic: str, partition: int, seen: Seen, message: str) -> None:
        """Stop every worker of the id, this one by raising, unless that was accepted meanwhile."""
        await self.append(Loss(self.catalog.resumes, topic, partition, seen, message))
        self.check_losses()

    async def delete(self, model: str, key: str | None = None) -> None:
        """Ask the workers to delete one key of a model, or the whole model."""
        self.binding  # noqa: B018 - raises for an unknown id
        if (generation := self.catalog.generation(model)) is None:
            names = ", ".join(f'"{m.definition["name"]}"' for m in self.catalog.models.values())
            raise UserError(f'Id "{self._kafka.id}" has no model "{model}"; it has {names}.')
        if key is None:
            await self.append(DropModel(generation))
            return
        routed = self._kafka.routed
        shards = len((await self.cluster.topics(routed))[routed].leaders)
        await self.send(routed, shard_of(key, shards), [encode_routed(DeleteKey(generation, key))])

    async def _bind(self, topics: dict[str, Topic]) -> None:
        kafka = self._kafka
        written = await self.cluster.offsets(kafka.routed, range(kafka.shards), end=True)
        await self.refresh()
        if self.catalog.binding:
            return
        if any(written.values()):
            raise UserError(
                f'Topic "{kafka.catalog}" is empty, but id "{kafka.id}" has state that depends on'
                " it. Start again with a new kafka.id."
            )
        partitions = topics[kafka.observations].leaders
        latest = kafka.start == "latest"
        start = await self.cluster.offsets(kafka.observations, partitions, end=latest)
        ids = {
            name: topics[name].id for name in (kafka.observations, kafka.routed, kafka.changelog)
        }
        outputs = len(topics[kafka.estimates].leaders)
        await self.append(Bind(kafka.observations, ids, secrets.token_hex(4), start, outputs))

    async def _start(self, partitions: list[int], backfill: bool) -> dict[int, Mark]:
        """Where a new model begins: at the oldest record, or where the other models are."""
        first = await self.cluster.offsets(self._kafka.observations, partitions, end=False)
        running = self.catalog.models and not backfill
        committed = await self.committed(partitions) if running else {}
        marks = {}
        for partition, offset in first.items():
            if not backfill:
                known = committed.get(partition, Committed("", {}))
                others = self.catalog.positions(partition, known).values()
                offset = max(offset, self.binding.start.get(partition, 0), *others)
            marks[partition] = Mark(self.catalog.floor(partition).epoch, offset)
        return marks

    async def append(self, *events: Event) -> None:
        await self.send(self._kafka.catalog, 0, [msgspec.json.encode(event) for event in events])
        await self.refresh()

    async def send(self, topic: str, partition: int, values: list[bytes]) -> None:
        producer = await connection.start_producer(self._kafka)
        try:
            # With a key of its own, each record would outlast compaction.
            sent = [
                await producer.send(topic, v, secrets.token_bytes(16), partition) for v in values
            ]
            await asyncio.wait_for(connection.acknowledged(sent), connection.REQUEST_SECONDS)
        finally:
            await connection.discard(producer)

    async def _require(self, seen: Seen) -> None:
        if (cut := await self.cluster.cut(self._kafka.catalog, 0, seen)) is not None:
            raise UserError(
                f'Topic "{self._kafka.catalog}" lost records: it was cut at offset {cut}, and had'
                f" been read to {seen.offset}. The state rests on them: start again with a new"
                " kafka.id."
            )

    def _decode(self, offset: int, value: bytes | None) -> Event:
        try:
            return msgspec.json.decode(value or b"", type=Event)
        except msgspec.DecodeError as error:
            raise UserError(
                f'Topic "{self._kafka.catalog}" has an entry at offset {offset} that this release'
                f" cannot read ({error}). If a newer livecurve wrote it, upgrade."
            ) from None


def _is_stored_as(given: object, stored: object) -> bool:
    """Version 0.1 stored the integers of a `where` as floats, which rounds those past 2**53."""
    if isinstance(given, dict) and isinstance(stored, dict) and given.keys() == stored.keys():
        return all(_is_stored_as(given[name], stored[name]) for name in given)
    if isinstance(given, list) and isinstance(stored, list) and len(given) == len(stored):
        return all(map(_is_stored_as, given, stored))
    if isinstance(given, int) and isinstance(stored, float):
        return float(given) == stored
    return given == stored


def _show(setting: str, definition: dict[str, object]) -> str:
    if setting not in definition:
        return f"the default {setting}"
    value = json.dumps(definition[setting], ensure_ascii=False)
    return f"{setting} = {value if len(value) < 80 else value[:77] + '...'}"
