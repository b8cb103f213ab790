"""The read-only API. Each operation's docstring is its summary in the OpenAPI description."""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import msgspec

from stream_app.engine import fields_of
from stream_app.web.health import latest_notices, notices_of, state_of
from stream_app.web.parameters import (
    CurveQuery,
    KeysQuery,
    NoQuery,
    PointsQuery,
    RowsQuery,
    read_cursor,
    read_levels,
    read_points,
    write_cursor,
)
from stream_app.web.peers import Peers
from stream_app.web.questions import AskCurve, AskKeys, AskTotals, model_named
from stream_app.web.replies import KeyPage, ModelEntry, ModelList, Refusal, RowTable, Totals
from stream_app.web.rows import as_rows
from stream_app.wire.parcel import shard_of
from stream_app.wire.schemas import observation_schema, snapshot_schema
from stream_app.wire.snapshot import Snapshot
from stream_app.worker.app import Worker


class Api:
    def __init__(self, worker: Worker, peers: Peers) -> None:
        self._worker = worker
        self._peers = peers
        self._shards = worker.settings.kafka.shards

    async def list_models(self, query: NoQuery) -> ModelList:
        """The models with their totals, and whatever keeps records from them."""
        answers, missing = await self._peers.ask(AskTotals(), range(self._shards))
        parts: dict[str, list[Totals]] = defaultdict(list)
        for answer in answers:
            for name, totals in answer.totals.items():
                parts[name].append(totals)
        entries = [
            ModelEntry(
                name=model.name,
                estimator=model.settings.estimator,
                inputs=model.inputs,
                settings=model.settings.definition,
                keys=sum(part.keys for part in parts[model.name]),
                observations=sum(part.observations for part in parts[model.name]),
                alarms=sum(part.alarms for part in parts[model.name]),
                idle_seconds=min(
                    (p.idle_seconds for p in parts[model.name] if p.idle_seconds is not None),
                    default=None,
                ),
            )
            for model in self._worker.context.models.values()
        ]
        # A worker may route records and yet hold no shard to answer for.
        notices = latest_notices(notices_of(self._worker), *(answer.notices for answer in answers))
        return ModelList(entries, sorted(missing), state_of(self._worker), notices)

    async def list_keys(self, query: KeysQuery, model: str) -> KeyPage:
        """A page of a model's keys."""
        model_named(self._worker, model)
        after = read_cursor(query.order, query.after) if query.after else None
        question = AskKeys(model, query.search, query.order, after, query.limit + 1)
        answers, missing = await self._peers.ask(question, range(self._shards))
        found = sorted((entry for answer in answers for entry in answer.keys), key=question.rank)
        page, more = found[: query.limit], len(found) > query.limit
        following = write_cursor(query.order, question.rank(page[-1])) if more else None
        return KeyPage(page, sum(answer.matches for answer in answers), following, sorted(missing))

    async def get_key(self, query: PointsQuery, model: str, key: str) -> Snapshot:
        """A key's latest snapshot."""
        found = model_named(self._worker, model)
        points = read_points(query.at, found.settings) or None
        levels = read_levels(query.quantile, found.settings) or None
        shard = shard_of(key, self._shards)
        answers, missing = await self._peers.ask(AskCurve(model, key, points, levels), [shard])
        if missing:
            raise Refusal(503, f"The key is in shard {shard}, and {missing[shard]}. Try again.")
        for answer in answers:
            if answer.snapshot:
                return answer.snapshot
        raise Refusal(404, f'Model "{model}" has no key "{key}". See /api/models/{model}/keys.')

    async def get_snapshot(self, query: CurveQuery, model: str) -> Snapshot:
        """A key's latest snapshot, for keys that clients do not keep in a path, such as `..`."""
        return await self.get_key(query, model, query.key)

    async def get_rows(self, query: RowsQuery, model: str) -> RowTable:
        """A key's latest snapshot as rows, for Grafana."""
        snapshot = await self.get_key(query, model, query.key)
        if snapshot.coefficients and query.coefficient >= len(snapshot.coefficients):
            choices = ", ".join(f"{n} ({name})" for n, name in enumerate(snapshot.coefficients))
            raise Refusal(400, f"coefficient={query.coefficient} is not one of {choices}.")
        return as_rows(snapshot, query.coefficient, ascending=not query.at)

    async def get_observation_schema(self, query: NoQuery) -> dict[str, Any]:
        """The JSON Schema of an observation, for this worker's models."""
        return observation_schema(fields_of(*self._worker.settings.model))

    async def get_snapshot_schema(self, query: NoQuery) -> dict[str, Any]:
        """The JSON Schema of a snapshot."""
        return snapshot_schema()


class Operation(NamedTuple):
    path: str
    query: type[msgspec.Struct]
    run: Callable[..., Awaitable[Any]]


OPERATIONS = [
    Operation("/api/models", NoQuery, Api.list_models),
    Operation("/api/models/{model}/keys", KeysQuery, Api.list_keys),
    Operation("/api/models/{model}/keys/{key}", PointsQuery, Api.get_key),
    Operation("/api/models/{model}/snapshot", CurveQuery, Api.get_snapshot),
    Operation("/api/models/{model}/rows", RowsQuery, Api.get_rows),
    Operation("/api/schemas/observation.json", NoQuery, Api.get_observation_schema),
    Operation("/api/schemas/snapshot.json", NoQuery, Api.get_snapshot_schema),
]
