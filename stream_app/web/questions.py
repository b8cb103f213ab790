"""What one worker can be asked, and how it answers from the shards that it holds.

An answer never involves a third worker, so a request is forwarded at most once.
"""

import heapq
import time
from collections import defaultdict
from datetime import UTC, datetime
from functools import partial
from typing import Any, Literal

import msgspec

from stream_app.engine import Model
from stream_app.engine.ledger import Ledger
from stream_app.errors import UserError
from stream_app.web.health import notices_of
from stream_app.web.replies import KeyEntry, Notice, Refusal, Totals
from stream_app.wire.snapshot import Snapshot
from stream_app.wire.stored import Summary
from stream_app.worker.app import Worker
from stream_app.worker.store import DamagedStore

Order = Literal["key", "n", "cmse", "drift"]
Rank = tuple[float, str]


class Answer(msgspec.Struct):
    shards: list[int]  # those answered for
    totals: dict[str, Totals] = {}  # by model
    keys: list[KeyEntry] = []
    matches: int = 0
    snapshot: Snapshot | None = None
    notices: list[Notice] = []


class AskTotals(msgspec.Struct, tag=True):
    async def answer(self, worker: Worker, shards: dict[int, Ledger]) -> Answer:
        found: dict[int, Totals] = defaultdict(Totals)
        updated: dict[int, float] = defaultdict(float)
        for ledger in shards.values():
            for summary in ledger.summaries.values():
                totals = found[summary.generation]
                totals.keys += 1
                totals.observations += summary.n
                totals.alarms += summary.alarm
                if summary.updated > updated[summary.generation]:
                    updated[summary.generation] = summary.updated
        for generation, when in updated.items():
            found[generation].idle_seconds = round(max(time.time() - when, 0), 1)
        named = {model.name: found[g] for g, model in worker.context.models.items()}
        return Answer(list(shards), totals=named, notices=notices_of(worker))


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

    async def answer(self, worker: Worker, shards: dict[int, Ledger]) -> Answer:
        generation, search = model_named(worker, self.model).generation, self.search.casefold()
        matches = [
            summary
            for ledger in shards.values()
            for summary in ledger.summaries.values()
            if summary.generation == generation and search in summary.key.casefold()
        ]
        later = (
            [each for each in matches if self.rank(each) > self.after] if self.after else matches
        )
        page = [_entry(summary) for summary in heapq.nsmallest(self.limit, later, self.rank)]
        return Answer(list(shards), keys=page, matches=len(matches))


class AskCurve(msgspec.Struct, tag=True):
    model: str
    key: str
    at: list[list[float]] | None
    quantiles: list[float] | None = None

    async def answer(self, worker: Worker, shards: dict[int, Ledger]) -> Answer:
        model, [(number, ledger)] = model_named(worker, self.model), shards.items()
        try:
            curve = ledger.curve(model, self.key)
        except (DamagedStore, UserError) as error:
            raise Refusal(503, f"The curve in shard {number} cannot be read: {error}") from None
        if curve is None:
            return Answer([number])
        try:
            read = partial(curve.snapshot, self.at, self.quantiles)
            return Answer([number], snapshot=await worker.context.answering.run(read))
        except ValueError as error:
            raise Refusal(400, f"at: {error}.") from None


Question = AskTotals | AskKeys | AskCurve


async def answer(worker: Worker, question: Question, numbers: list[int]) -> Answer:
    """Answer for those of the shards that are here and have recovered."""
    shards = {n: shard.ledger for n in numbers if (shard := worker.context.shards.get(n))}
    return await question.answer(worker, shards) if shards else Answer([])


def model_named(worker: Worker, name: str) -> Model:
    models = {model.name: model for model in worker.context.models.values()}
    if name in models:
        return models[name]
    if not (models or worker.ready):
        raise Refusal(503, "This worker is starting. Try again shortly.")
    raise Refusal(404, f'There is no model "{name}". The models are: {", ".join(models)}.')


def _entry(summary: Summary) -> KeyEntry:
    fields: dict[str, Any] = {name: getattr(summary, name) for name in KeyEntry.__struct_fields__}
    fields["updated"] = datetime.fromtimestamp(summary.updated, UTC)
    if summary.time is not None:
        fields["time"] = datetime.fromtimestamp(summary.time, UTC)
    return KeyEntry(**fields)
