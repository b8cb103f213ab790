"""A shard's curves as of its last checkpoint. It changes only when a checkpoint is committed."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from stream_app.engine.curve import Curve, later
from stream_app.engine.journal import Journal, PageEntry
from stream_app.engine.model import Model
from stream_app.errors import UserError
from stream_app.formats.columns import Floats
from stream_app.wire import stored
from stream_app.wire.rows import KeyRows, Rows, SortedRows
from stream_app.wire.snapshot import curve_key
from stream_app.wire.stored import Page, Parked, State, Summary

Read = Callable[[bytes], bytes | None]
"""The committed value of a key of the changelog."""


class Ledger:
    def __init__(self, read: Read, summaries: dict[bytes, Summary]) -> None:
        self.read = read
        self.summaries = summaries
        self.keys = Counter(summary.generation for summary in summaries.values())
        self.journal = Journal()

    def recover(self, pages: Iterable[tuple[bytes, bytes]], models: Mapping[int, Model]) -> None:
        """Rebuild the tails from the journal's records, which may come in any order."""
        loaded = [(stored.load(Page, value), key, len(value)) for key, value in pages]
        parts: dict[int, list[Rows]] = defaultdict(list)
        written = {}
        for page, key, size in sorted(loaded, key=lambda each: (each[0].offset, each[0].part)):
            self.journal.add_page(PageEntry(page.offset, key, size), earns=False)
            rows, written[page.offset] = page.rows.open(), page.written
            rows.runs["position"] = page.offset
            parts[page.generation].append(rows)
        tails = [
            tail for g in parts.keys() & models.keys() for tail in self._tails(models[g], parts[g])
        ]
        for since, last, key, model, own in sorted(tails, key=lambda tail: tail[0]):
            self.add_rows(key, model, own, since, written[last])

    def set(self, key: bytes, summary: Summary | None) -> None:
        if before := self.summaries.pop(key, None):
            self.keys[before.generation] -= 1
        if summary:
            self.summaries[key] = summary
            self.keys[summary.generation] += 1

    def add_rows(self, key: bytes, model: Model, rows: KeyRows, offset: int, now: float) -> None:
        """Rows that are in the pages from `offset` on."""
        summary = self.summaries[key]
        size = self.journal.extend(key, offset, model.table(rows).tobytes())
        summary.n = summary.stored + sum(summary.parked) + size // model.row_bytes
        summary.time, summary.updated = later(summary.time, rows.latest), now

    def tail(self, key: bytes, model: Model) -> Floats:
        tail = self.journal.tails.get(key)
        return _table(tail.rows if tail else b"", model)

    def curve(self, model: Model, name: str) -> Curve | None:
        """For a query. A tail takes only a moment; a key with parked rows is given as stored."""
        key = curve_key(model.name, name)
        summary = self.summaries.get(key)
        if summary is None or summary.generation != model.generation:
            return None
        if summary.fault:
            raise UserError(f"the key is set aside, with all its rows, after {summary.fault}.")
        curve = Curve.new(model, name)
        if summary.stored:
            # The store takes in a large checkpoint bit by bit, and is ahead of us meanwhile.
            if (value := self.read(key)) is None:
                return None
            state = stored.load(State, value)
            curve = Curve.restore(model, state)
            if state.summary.through > summary.through:
                return curve
        if not summary.parked:
            model.update(curve.estimator, self.tail(key, model))
        curve.time = summary.time
        return curve

    def _tails(
        self, model: Model, parts: list[Rows]
    ) -> Iterator[tuple[int, int, bytes, Model, KeyRows]]:
        """Each key's rows that its state lacks, with the offsets of their first and last pages."""
        for name, runs, values, latest in SortedRows(parts):
            key, offsets = curve_key(model.name, name), runs["position"]
            summary = self.summaries.get(key)
            if summary and summary.generation == model.generation and offsets[-1] > summary.through:
                if first := int(offsets.searchsorted(summary.through, side="right")):
                    values, runs = values[runs["length"][:first].sum() :], runs[first:]
                    latest = float(np.fmax.reduce(runs["time"]))
                rows = KeyRows(name, runs, values, latest)
                yield int(offsets[first]), int(offsets[-1]), key, model, rows


def parked_table(value: bytes | None, model: Model) -> Floats:
    return _table(stored.load(Parked, value or b"").values, model)


def _table(rows: bytes | bytearray, model: Model) -> Floats:
    return np.frombuffer(bytearray(rows), "<f8").reshape(-1, model.width)
