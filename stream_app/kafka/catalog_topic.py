"""The topic that holds an id's catalog: reading it, and the changes that users ask of it."""

import asyncio
import json
import secrets

import msgspec
from aiokafka import TopicPartition, errors

from stream_app.config import ModelSettings
from stream_app.errors import UserError
from stream_app.formats.columns import Fields
from stream_app.kafka import connection
from stream_app.kafka.cluster import Cluster, Topic
from stream_app.wire.catalog import (
    AddModel,
    Bind,
    Catalog,
    Committed,
    DropModel,
    Event,
    Mark,
    Resume,
)
from stream_app.wire.parcel import DeleteKey, encode_routed, shard_of


class CatalogTopic:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._kafka = cluster.kafka
        self._reading = asyncio.Lock()
        self.catalog = Catalog()

    @property
    def binding(self) -> Bind:
        if self.catalog.binding is None:
            raise UserError(f'No worker has run with id "{self._kafka.id}"; check kafka.id.')
        return self.catalog.binding

    async def load(self) -> None:
        """The first read, where the topic may not exist."""
        if await self._cluster.topics(self._kafka.catalog):
            await self.refresh()

    async def refresh(self) -> None:
        async with self._reading:
            async for batch in self._cluster.read(self._kafka.catalog, 0, self.catalog.offset):
                for record in range(batch.records.size):
                    offset = batch.records.offset(record)
                    self.catalog.apply(offset, self._decode(offset, batch.records.value(record)))
                self.catalog.offset = batch.end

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
            stored, given = self.catalog.models[generation].definition, model.definition
            for setting in sorted(stored.keys() | given.keys()):
                if not _is_stored_as(given.get(setting), stored.get(setting)):
                    raise UserError(
                        f'Model "{model.name}" has state built with {_show(setting, stored)}, but'
                        f" is configured with {_show(setting, given)}. Set it back, give the model"
                        f" a new name, or run `livecurve delete --model {model.name}` first."
                    )

    async def register(
        self, topics: dict[str, Topic], models: list[tuple[ModelSettings, Fields]]
    ) -> None:
        """Bind the id if it is new, and add the models that are."""
        if self.catalog.binding is None:
            await self._bind(topics)
        self.check_source()
        self.check_identity(topics)
        self.check_estimates(topics[self._kafka.estimates])
        configured = [model for model, _ in models]
        self.check_models(configured)
        new = [pair for pair in models if self.catalog.generation(pair[0].name) is None]
        if new:
            partitions = list(topics[self._kafka.observations].leaders)
            starts = {fill: await self._start(partitions, fill) for fill in (False, True)}
            ends = await self._cluster.offsets(self._kafka.observations, partitions, end=True)
            history = {p: Mark(self.catalog.floor(p).epoch, end) for p, end in ends.items()}
            await self._append(
                *(AddModel(m.definition, f, starts[m.backfill], history) for m, f in new)
            )
            self.check_models(configured)  # another worker's claim may have come first

    async def committed(self, partitions: list[int]) -> dict[int, Committed]:
        tps = [TopicPartition(self._kafka.observations, partition) for partition in partitions]
        found = await self._cluster.admin.list_consumer_group_offsets(self._kafka.id, None, tps)
        if not found.keys() >= set(tps):  # aiokafka overlooks an error for the whole request
            raise errors.GroupCoordinatorNotAvailableError(self._kafka.id)
        return {tp.partition: Committed.parse(found[tp].metadata) for tp in tps}

    async def delete(self, model: str, key: str | None = None) -> None:
        """Ask the workers to delete one key of a model, or the whole model."""
        self.binding  # noqa: B018 - raises for an unknown id
        if (generation := self.catalog.generation(model)) is None:
            names = ", ".join(f'"{m.definition["name"]}"' for m in self.catalog.models.values())
            raise UserError(f'Id "{self._kafka.id}" has no model "{model}"; it has {names}.')
        if key is None:
            await self._append(DropModel(generation))
            return
        routed = self._kafka.routed
        shards = len((await self._cluster.topics(routed))[routed].leaders)
        await self._send(routed, shard_of(key, shards), [encode_routed(DeleteKey(generation, key))])

    async def resume(self) -> list[str]:
        """Accept that the source topic was recreated or lost records. Returns what was accepted."""
        self.check_source()
        source = self.binding.topic
        topic = (await self._cluster.topics(source)).get(source)
        if topic is None:
            raise UserError(f'Topic "{source}" does not exist; create it first.')
        first = await self._cluster.offsets(source, topic.leaders, end=False)
        fresh = secrets.token_hex(4)
        if not topic.may_be(self.binding.topic_ids[source]):
            await self._append(Resume(topic.id, fresh, {p: Mark(fresh, first[p]) for p in first}))
            return [f'"{source}" is a new topic: it will be read from its beginning.']
        last = await self._cluster.offsets(source, topic.leaders, end=True)
        floors, accepted = {}, []
        for partition, committed in sorted((await self.committed(list(first))).items()):
            positions = self.catalog.positions(partition, committed).values()
            place = f"{source}[{partition}]"
            if (furthest := max(positions, default=0)) > last[partition]:
                floors[partition] = Mark(fresh, last[partition])
                accepted.append(f"{place} goes back from offset {furthest} to {last[partition]}.")
            elif (nearest := min(positions, default=first[partition])) < first[partition]:
                floors[partition] = Mark(self.catalog.floor(partition).epoch, first[partition])
                accepted.append(f"{place} skips offsets {nearest} to {first[partition] - 1}.")
        if floors:
            await self._append(Resume(topic.id, self.binding.epoch, floors))
        return accepted

    async def _bind(self, topics: dict[str, Topic]) -> None:
        kafka = self._kafka
        written = await self._cluster.offsets(kafka.routed, range(kafka.shards), end=True)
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
        start = await self._cluster.offsets(kafka.observations, partitions, end=latest)
        ids = {
            name: topics[name].id for name in (kafka.observations, kafka.routed, kafka.changelog)
        }
        outputs = len(topics[kafka.estimates].leaders)
        await self._append(Bind(kafka.observations, ids, secrets.token_hex(4), start, outputs))

    async def _start(self, partitions: list[int], backfill: bool) -> dict[int, Mark]:
        """Where a new model begins: at the oldest record, or where the other models are."""
        first = await self._cluster.offsets(self._kafka.observations, partitions, end=False)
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

    async def _append(self, *events: Event) -> None:
        await self._send(self._kafka.catalog, 0, [msgspec.json.encode(event) for event in events])
        await self.refresh()

    async def _send(self, topic: str, partition: int, values: list[bytes]) -> None:
        producer = await connection.start_producer(self._kafka)
        try:
            # With a key of its own, each record would outlast compaction.
            sent = [
                await producer.send(topic, v, secrets.token_bytes(16), partition) for v in values
            ]
            await asyncio.wait_for(connection.acknowledged(sent), connection.REQUEST_SECONDS)
        finally:
            await connection.discard(producer)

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
