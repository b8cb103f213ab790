"""One checkpoint of a shard: the writes that must reach Kafka together, made a little at a time.

Nothing that a query can see changes until `commit`. If the writes fail, the shard is thrown away.
"""

import copy
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from stream_app.engine.curve import Curve, later
from stream_app.engine.inbox import Taken
from stream_app.engine.journal import PageEntry
from stream_app.engine.ledger import Ledger, parked_table
from stream_app.engine.model import Model
from stream_app.engine.outputs import Output, Write
from stream_app.engine.pace import Clocks
from stream_app.formats.columns import Floats
from stream_app.formats.limits import MAX_MESSAGE_BYTES
from stream_app.wire import stored
from stream_app.wire.packing import PACKED_BYTES, pack
from stream_app.wire.rows import KeyRows, Rows, SortedRows
from stream_app.wire.snapshot import curve_key
from stream_app.wire.stored import PROGRESS_KEY, Page, Parked, Progress, State, Summary

WORK_SECONDS = 2
"""About the most that a checkpoint spends on learning rows, and again on what can wait."""
TAIL_SECONDS = 0.1
"""The most that a tail may take to learn, since each query and snapshot does so again."""

_FRAMING_BYTES = 8192

Steps = Iterator[Sequence[Write]]


class Limits(NamedTuple):
    """One shard's part of what the settings allow."""

    keys: int  # of one model
    journal_bytes: float


class Work(NamedTuple):
    """What a checkpoint has to do."""

    models: Mapping[int, Model]
    taken: Taken
    obsolete: list[bytes]  # keys to delete, unless they have new rows of a live model
    retried: list[bytes]  # keys that are set aside, and get another chance
    start: int  # the routed offset of the last checkpoint
    progress: Progress
    share: float  # of the worker's budget for outputs


class Checkpoint:
    def __init__(
        self, work: Work, ledger: Ledger, outputs: list[Output], limits: Limits, clocks: Clocks
    ) -> None:
        self._work, self._ledger, self._outputs = work, ledger, outputs
        self._limits, self._clocks = limits, clocks
        self._now = clocks.wall()
        self.offset = work.progress.offset
        self.summaries: dict[bytes, Summary | None] = {}  # of the keys loaded or deleted
        self.refused: Counter[str] = Counter()  # rows of keys past the limit, by model
        self.faults: list[tuple[Summary, Exception]] = []
        self.unfinished = False
        self._fresh: dict[bytes, tuple[Model, KeyRows]] = {}
        self._sorted: list[tuple[Model, Rows]] = []
        self._deleted: set[bytes] = set()
        self._rewritten: set[bytes] = set()

    def steps(self) -> Steps:
        """The writes, in lots that each took little time. None at all if nothing has changed."""
        wrote = False
        for writes in self._steps():
            wrote = wrote or bool(writes)
            yield writes
        if wrote or self.offset > self._work.start:
            yield [Write("changelog", PROGRESS_KEY, stored.dump(self._work.progress))]

    def commit(self) -> None:
        """Kafka has committed the writes, and the store has them."""
        ledger = self._ledger
        for key in self._deleted | self._rewritten:
            ledger.journal.tails.pop(key, None)
        for key, summary in self.summaries.items():
            ledger.set(key, summary)
        for key, (model, rows) in self._fresh.items():
            if key not in self._rewritten:
                ledger.add_rows(key, model, rows, self.offset, self._now)

    def _steps(self) -> Steps:
        work, ledger = self._work, self._ledger
        # 1. Sort the rows by key, and delete the keys that are to go.
        for generation, parts in work.taken.rows.items():
            if parts:
                self._sort(work.models[generation], parts)
                yield ()
        yield from map(self._delete, self._doomed())
        # 2. Find the curves that must be loaded now, and those that the outputs would like.
        needed = dict.fromkeys(work.retried) | dict.fromkeys(self._admit())
        rewrites = set(ledger.journal.to_rewrite(ledger.summaries, self._limits.journal_bytes))
        rewrites -= self._deleted
        wanted = [key for each in self._outputs for key in each.choose(self._now, work.share)]
        # 3. Bring each up to date, show it to the outputs, and rewrite its state if that is due.
        for key in [*needed, *rewrites.difference(needed)]:
            yield from self._visit(key, key in rewrites)
        deadline = self._clocks.work() + WORK_SECONDS
        for key in wanted:
            if self.summaries.get(key) is None:
                if self._clocks.work() > deadline:
                    self.unfinished = True
                    break
                yield from self._visit(key, rewrite=False)
        # 4. The rows that are in no state go in the journal.
        yield from self._turn_pages()

    def _sort(self, model: Model, parts: list[Rows]) -> None:
        by_key = SortedRows(parts)
        self._sorted.append((model, by_key.rows))
        self._fresh |= {curve_key(model.name, rows.key): (model, rows) for rows in by_key}

    def _doomed(self) -> list[bytes]:
        work, summaries = self._work, self._ledger.summaries
        ordered = [curve_key(work.models[o.generation].name, o.key) for o in work.taken.deleted]
        obsolete = [
            key
            for key in work.obsolete
            if key not in self._fresh or summaries[key].generation not in work.models
        ]
        return [key for key in dict.fromkeys(ordered + obsolete) if key in summaries]

    def _delete(self, key: bytes) -> list[Write]:
        parked = range(len(self._ledger.summaries[key].parked))
        records = [key, stored.SUMMARY_MARK + key, *(stored.parked_key(key, n) for n in parked)]
        self._deleted.add(key)
        self.summaries[key] = None
        writes = [Write("changelog", record, None) for record in records]
        return writes + [write for each in self._outputs for write in each.drop(key, deleted=True)]

    def _before(self, key: bytes) -> Summary | None:
        return None if key in self._deleted else self._ledger.summaries.get(key)

    def _admit(self) -> Iterator[bytes]:
        """Tell the outputs of the new rows. Yields the keys that cannot just be journalled."""
        keys, tails = self._ledger.keys.copy(), self._ledger.journal.tails
        for key, (model, rows) in list(self._fresh.items()):
            summary = self._before(key)
            if summary is None:
                keys[model.generation] += key not in self._deleted
                if keys[model.generation] > self._limits.keys and key not in self._deleted:
                    self.refused[model.name] += len(self._fresh.pop(key)[1].values)
                    continue
            outputs = [] if summary and summary.fault else self._outputs
            urgent = [each.note(key, model, rows, self._work.taken.arrived) for each in outputs]
            size = len(tails[key].rows) if key in tails else 0
            count = size // model.row_bytes + len(rows.values)
            if summary is None or any(urgent) or _outweighs(count, model, summary):
                yield key

    def _visit(self, key: bytes, rewrite: bool) -> Steps:
        before, fresh = self._before(key), self._fresh.get(key)
        if before:
            model, summary = self._work.models[before.generation], copy.copy(before)
            table = self._ledger.tail(key, model)
        elif fresh:
            model, table = fresh[0], np.empty((0, fresh[0].width))
            summary = Summary(model.name, fresh[1].key, model.generation, model.fingerprint)
            summary.through = self._work.start
        else:
            return  # deleted just now
        if fresh:
            rows = fresh[1]
            table = np.concatenate([table, model.table(rows)]) if len(table) else model.table(rows)
            summary.n += len(rows.values)
            summary.time, summary.updated = later(summary.time, rows.latest), self._now
        self.summaries[key] = summary
        if summary.fault and key not in self._work.retried:
            yield self._park(key, summary, table)
        else:
            yield from self._learn(key, model, summary, table, rewrite)

    def _learn(
        self, key: bytes, model: Model, summary: Summary, table: Floats, rewrite: bool
    ) -> Steps:
        """A failure of one key's estimator sets that key aside. One of the store's is let out."""
        state, learned = self._ledger.state(key, summary), copy.copy(summary)
        parked = [self._ledger.parked(key, number) for number in range(len(summary.parked))]
        try:
            if summary.stored:
                curve = Curve.restore(model, stored.load(State, state or b""))
            else:
                curve = Curve.new(model, summary.key)
            curve.time = summary.time
            for rows in [*(parked_table(value, model) for value in parked), table]:
                yield from (() for _ in curve.update_in_steps(rows, self._clocks.work))
            writes = self._publish(key, curve, learned, len(table), rewrite)
        except Exception as error:
            summary.fault = f"{type(error).__name__}: {error}"[:500]
            summary.size = PACKED_BYTES  # so that its rows are parked in records of a good size
            self.faults.append((summary, error))
            for output in self._outputs:
                output.drop(key, deleted=False)
            yield self._park(key, summary, table)
        else:
            self.summaries[key] = learned
            yield writes

    def _publish(
        self, key: bytes, curve: Curve, summary: Summary, tail: int, rewrite: bool
    ) -> list[Write]:
        estimator = curve.estimator.to_bytes()
        summary.size = len(estimator)
        writes = [write for each in self._outputs for write in each.write(key, curve, summary)]
        largest = max([summary.size, *(len(write.value or b"") for write in writes)])
        if largest > MAX_MESSAGE_BYTES - _FRAMING_BYTES:
            raise OverflowError(f"a record of {largest:,} bytes is too large for Kafka")
        if rewrite or summary.fault or _outweighs(tail, curve.model, summary):
            for number in range(len(summary.parked)):
                writes.append(Write("changelog", stored.parked_key(key, number), None))
            summary.stored, summary.through = summary.n, self.offset
            summary.parked, summary.fault = (), None
            writes.append(Write("changelog", key, stored.dump(State(summary, estimator))))
            self._rewritten.add(key)
        elif writes or self._before(key) is None:
            writes.append(Write("changelog", stored.SUMMARY_MARK + key, stored.dump(summary)))
        return writes

    def _park(self, key: bytes, summary: Summary, table: Floats) -> list[Write]:
        """Move a tail that cannot be learned out of the journal, and so out of memory."""
        writes, step = [], PACKED_BYTES // (table.itemsize * table.shape[1])
        for rows in (table[start : start + step] for start in range(0, len(table), step)):
            record = stored.parked_key(key, len(summary.parked))
            writes.append(Write("changelog", record, stored.dump(Parked(rows.tobytes()))))
            summary.parked += (len(rows),)
        summary.through = self.offset
        self._rewritten.add(key)
        return [*writes, Write("changelog", stored.SUMMARY_MARK + key, stored.dump(summary))]

    def _turn_pages(self) -> Steps:
        journal = self._ledger.journal
        released = set(journal.release(self._deleted | self._rewritten))
        for model, rows in self._sorted:
            keys = (curve_key(model.name, name) for name in rows.keys)
            wanted = np.array([key in self._fresh and key not in self._rewritten for key in keys])
            if not wanted.any():
                continue
            rows = rows.only(wanted) if model.needs.time else rows.only(wanted).merged()
            rows.runs[["partition", "position"]] = 0
            for part, packed in enumerate(pack(rows)):
                value = stored.dump(Page(self.offset, part, model.generation, self._now, packed))
                released.discard(key := journal.free_key())
                journal.add_page(PageEntry(self.offset, key, len(value)))
                yield [Write("changelog", key, value)]
        yield [Write("changelog", key, None) for key in released]


def _outweighs(rows: int, model: Model, summary: Summary) -> bool:
    """Whether a tail of so many rows is more to keep, or to learn again, than its state."""
    return rows * model.row_bytes >= summary.size or model.pace.seconds(rows) > TAIL_SECONDS
