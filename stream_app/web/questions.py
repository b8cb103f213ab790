"""What one worker can be asked, and how it answers from the shards that it holds.

An answer never involves a third worker, so a request is forwarded at most once.
"""

import heapq
from collections import defaultdict
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

from stream_app.engine import Curve, Model
from stream_app.errors import UserError
from stream_app.web.replies import KeyEntry, Refusal, Totals
from stream_app.wire.snapshot import Snapshot, curve_key
from stream_app.wire.stored import Summary
from stream_app.worker.app import Worker
from stream_app.worker.shard import Shard
from stream_app.worker.store import DamagedStore

Order = Literal["key", "n", "cmse", "drift"]
Rank = tuple[float, str]


class Answer(msgspec.Struct):
    shards: list[int]  # those answered for
    totals: dict[str, Totals] = {}  # by model
    keys: list[KeyEntry] = []
    matches: int = 0
    snapshot: Snapshot | None = None


class AskTotals(msgspec.Struct, tag=True):
    def answer(self, worker: Worker, shards: list[Shard]) -> Answer:
        found: dict[int, Totals] = defaultdict(Totals)
        for shard in shards:
            for summary in shard.summaries.values():
                totals = found[summary.generation]
                totals.keys += 1
                totals.observations += summary.n
                totals.alarms += summary.alarm
        named = {model.name: found[g] for g, model in worker.context.models.items()}
        return Answer([shard.number for shard in shards], totals=named)


class AskKeys(msgspec.Struct, tag=True):
    model: str
    search: str
    order: Order
    after: Rank | None
    limit: int

    def rank(self, entry: Summary | KeyEntry) -> Rank:
        """Largest values first, then keys with no value; ties by name."""
        value = None if self.order == "key" else getattr(entry, self.order)
        return (1.0 if value is None else -float(value)), entry.key

    def answer(self, worker: Worker, shards: list[Shard]) -> Answer:
        generation, search = model_named(worker, self.model).generation, self.search.casefold()
        matches = [
            summary
            for shard in shards
            for summary in shard.summaries.values()
            if summary.generation == generation and search in summary.key.casefold()
        ]
        later = (
            [each for each in matches if self.rank(each) > self.after] if self.after else matches
        )
        page = [_entry(summary) for summary in heapq.nsmallest(self.limit, later, self.rank)]
        return Answer([shard.number for shard in shards], keys=page, matches=len(matches))


class AskCurve(msgspec.Struct, tag=True):
    model: str
    key: str
    at: list[list[float]] | None

    def answer(self, worker: Worker, shards: list[Shard]) -> Answer:
        model, (shard,) = model_named(worker, self.model), shards
        try:
            state = shard.store.state(curve_key(self.model, self.key))
            if state is None or state.summary.generation != model.generation:
                return Answer([shard.number])
            curve = Curve.restore(model, state)
        except (DamagedStore, UserError) as error:
            raise Refusal(503, f"Shard {shard.number} cannot be read: {error}") from None
        if self.at is None:
            return Answer([shard.number], snapshot=curve.snapshot())
        try:
            return Answer([shard.number], snapshot=curve.snapshot(self.at))
        except ValueError as error:
            raise Refusal(400, f"at: {error}.") from None


Question = AskTotals | AskKeys | AskCurve


def answer(worker: Worker, question: Question, numbers: list[int]) -> Answer:
    """Answer for those of the shards that are here and have recovered."""
    shards = [shard for n in numbers if (shard := worker.shards.get(n)) and shard.cursor]
    return question.answer(worker, shards) if shards else Answer([])


def model_named(worker: Worker, name: str) -> Model:
    models = {model.name: model for model in worker.context.models.values()}
    if name in models:
        return models[name]
    if not (models or worker.ready):
        raise Refusal(503, "This worker is starting. Try again shortly.")
    raise Refusal(404, f'There is no model "{name}". The models are: {", ".join(models)}.')


def _entry(summary: Summary) -> KeyEntry:
    fields: dict[str, Any] = {name: getattr(summary, name) for name in KeyEntry.__struct_fields__}
    if summary.time is not None:
        fields["time"] = datetime.fromtimestamp(summary.time, UTC)
    return KeyEntry(**fields)
