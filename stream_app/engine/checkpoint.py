"""One checkpoint of a shard: the writes that must reach Kafka together, made a little at a time.

Nothing that a query can see changes until `commit`. If the writes fail, the shard is thrown away.
"""

import copy
import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from stream_app.engine.curve import later
from stream_app.engine.inbox import Taken
from stream_app.engine.journal import PageEntry
from stream_app.engine.ledger import Ledger
from stream_app.engine.model import Model
from stream_app.engine.outputs import Budget, Output, Write
from stream_app.engine.pace import Clocks
from stream_app.engine.visit import TAIL_SECONDS, Steps, Visit, outweighs
from stream_app.wire import stored
from stream_app.wire.packing import pack
from stream_app.wire.rows import KeyRows, Rows, SortedRows
from stream_app.wire.snapshot import curve_key
from stream_app.wire.stored import PROGRESS_KEY, Page, Progress, Summary

WORK_SECONDS = 2
"""About the most that a checkpoint spends on slow keys, and again on outputs that can wait."""


class Limits(NamedTuple):
    """One shard's part of what the settings allow."""

    keys: int  # of one model
    journal_bytes: float


class Work(NamedTuple):
    """What a checkpoint has to do."""

    models: Mapping[int, Model]
    taken: Taken
    obsolete: list[bytes]  # keys to delete, unless they have new rows of a live model
    behind: Collection[bytes]  # keys whose parked rows are to be learned, in turn
    start: int  # the routed offset of the last checkpoint
    progress: Progress
    budget: Budget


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
        self.faults: list[tuple[Summary, BaseException]] = []
        self.unfinished = False
        self.learned: set[bytes] = set()
        self._deadline = math.inf
        self._fresh: dict[bytes, tuple[Model, KeyRows]] = {}
        self._sorted: list[tuple[Model, Rows]] = []
        self._coming: dict[bytes, int] = {}  # by key: the bytes of rows that are bound for a page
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

    def row_bytes(self, summary: Summary) -> int:
        return self._work.models[summary.generation].row_bytes

    def _steps(self) -> Steps:
        work, ledger = self._work, self._ledger
        # 1. Sort the rows by key, and delete the keys that are to go.
        for generation, parts in work.taken.rows.items():
            self._sort(work.models[generation], parts)
            yield ()
        yield from map(self._delete, self._doomed())
        # 2. Find the curves that must be loaded now, and those that the outputs would like.
        needed = dict(self._admit())
        room = self._limits.journal_bytes
        rewrites = set(ledger.journal.to_rewrite(ledger.summaries, self._coming, room))
        wanted = [key for each in self._outputs for key in each.choose(self._now, work.budget)]
        # 3. Visit them. Those with fewest rows go first, so that time runs out for the slow ones.
        self._deadline = self._clocks.work() + WORK_SECONDS
        first = [*sorted(needed, key=needed.__getitem__), *rewrites]
        first = [key for key in dict.fromkeys(first) if key not in work.behind]
        for key in [*first, *work.behind]:
            yield from self._visit(key, key in rewrites, key in needed)
        deadline = self._clocks.work() + WORK_SECONDS
        for key in wanted:
            if self.summaries.get(key) is None and key not in work.behind:
                if self._clocks.work() > deadline:
                    self.unfinished = True
                    break
                yield from self._visit(key)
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
        parked = self._ledger.summaries[key].parked_numbers
        records = [key, stored.SUMMARY_MARK + key, *(stored.parked_key(key, n) for n in parked)]
        self._deleted.add(key)
        self.summaries[key] = None
        writes = [Write("changelog", record, None) for record in records]
        return writes + [write for each in self._outputs for write in each.drop(key, deleted=True)]

    def _before(self, key: bytes) -> Summary | None:
        return None if key in self._deleted else self._ledger.summaries.get(key)

    def _admit(self) -> Iterator[tuple[bytes, int]]:
        """Tell the outputs of the new rows. Yields the keys that need more, with their tails."""
        keys, tails = self._ledger.keys.copy(), self._ledger.journal.tails
        arrived = self._work.taken.arrived or self._now
        for key, (model, rows) in list(self._fresh.items()):
            summary = self._before(key)
            if summary is None:
                keys[model.generation] += key not in self._deleted
                if keys[model.generation] > self._limits.keys and key not in self._deleted:
                    self.refused[model.name] += len(self._fresh.pop(key)[1].values)
                    continue
            outputs = [] if summary and self._is_set_aside(key, summary) else self._outputs
            urgent = [each.note(key, model, rows, arrived) for each in outputs]
            size = len(tails[key].rows) if key in tails else 0
            count = size // model.row_bytes + len(rows.values)
            is_light = summary is not None and not outweighs(count, model, summary)
            if is_light:
                self._coming[key] = len(rows.values) * model.row_bytes
            if any(urgent) or not is_light:
                yield key, count

    def _is_set_aside(self, key: bytes, summary: Summary) -> bool:
        return summary.fault is not None and key not in self._work.behind

    def _visit(self, key: bytes, rewrite: bool = False, needed: bool = True) -> Steps:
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
        visit = Visit(key, model, summary, table, self.offset)
        is_slow = summary.parked or model.pace.seconds(len(table)) > TAIL_SECONDS
        if self._is_set_aside(key, summary) or (is_slow and self._clocks.work() > self._deadline):
            if not (rewrite or needed):
                return
            yield from visit.park()
        else:
            self.learned.add(key)
            yield from visit.learn(
                self._ledger, self._outputs, self._clocks.work, self._deadline, rewrite=rewrite
            )
        self.summaries[key] = visit.summary
        if visit.ends_tail:
            self._rewritten.add(key)
        if visit.fault:
            self.faults.append((visit.summary, visit.fault))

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
