"""One shard of the keys: routed records in, a checkpoint's writes out.

Its owner builds it from what the changelog holds, and then repeats: `accept` records; take a
`checkpoint`; write all its steps as one transaction; `commit` it. After any failure the owner
builds the shard anew, so nothing is ever undone.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from stream_app.config import Settings
from stream_app.config.settings import MEGABYTE
from stream_app.engine.checkpoint import Checkpoint, Limits, Work
from stream_app.engine.inbox import Inbox
from stream_app.engine.ledger import Ledger
from stream_app.engine.model import Model
from stream_app.engine.outputs import OUTPUTS, Budget, Output
from stream_app.engine.pace import Clocks
from stream_app.formats.records import Records
from stream_app.wire.stored import Progress, Summary

_CHANCE = 5  # standard deviations


class Expiry(NamedTuple):
    """At the routed `offset`, the shard has all rows up to a lifetime past `cutoff`."""

    cutoff: float
    generations: list[int]
    offset: int

    def covers(self, summary: Summary) -> bool:
        return summary.updated < self.cutoff and summary.generation in self.generations


class Shard:
    def __init__(
        self,
        settings: Settings,
        ledger: Ledger,
        progress: Progress,
        clocks: Clocks,
        outputs: Sequence[type[Output]] = OUTPUTS,
    ) -> None:
        self.ledger = ledger
        self.inbox = Inbox(progress)
        self.durable = progress.offset  # the routed offset that checkpoints have reached
        self.unfinished = False  # the last checkpoint left work that should not wait an interval
        self._clocks = clocks
        self._outputs = [output(settings, ledger.summaries, clocks) for output in outputs]
        shards, state = settings.kafka.shards, settings.state
        journal_bytes = state.journal_megabytes * MEGABYTE / shards
        # Keys do not spread evenly, and no shard may be full before the model is.
        keys = state.max_keys / shards
        keys += _CHANCE * math.sqrt(keys * (1 - 1 / shards)) + _CHANCE * (shards > 1)
        self._limits = Limits(math.ceil(keys), journal_bytes)
        # By key, in turn: the bytes that are parked and to be learned. A key that is set aside
        # gets one more chance, since a new owner may be a new release.
        self._behind = {key: 0 for key, s in ledger.summaries.items() if s.parked or s.fault}
        self.unpublished_since = self._oldest_change()

    @property
    def pending_bytes(self) -> int:
        """Of rows that wait to be learned. Reading stops at a limit, so no backlog is copied."""
        return self.inbox.size + sum(self._behind.values())

    def accept(self, records: Records, end: int) -> Counter[int]:
        """Take in routed records up to offset `end`. Returns the new rows of each generation."""
        accepted = self.inbox.accept(records, end, self._clocks.wall())
        self.unpublished_since = self.unpublished_since or self.inbox.waiting_since
        return accepted

    def has_work(self, models: Mapping[int, Model], expiry: Expiry | None = None) -> bool:
        return (
            self.inbox.end > self.durable
            or self.unpublished_since is not None
            or self.ledger.journal.weight > self._limits.journal_bytes
            or bool(self._behind)
            or any(self._obsolete(models, expiry, self.durable))
        )

    def checkpoint(
        self, models: Mapping[int, Model], budget: Budget, expiry: Expiry | None = None
    ) -> Checkpoint:
        """`models` are all the live ones, as of the newest generation in the inbox or later."""
        taken, progress = self.inbox.take(models)
        obsolete = list(self._obsolete(models, expiry, progress.offset))
        work = Work(models, taken, obsolete, self._behind, self.durable, progress, budget)
        return Checkpoint(work, self.ledger, self._outputs, self._limits, self._clocks)

    def commit(self, checkpoint: Checkpoint) -> None:
        checkpoint.commit()
        self.durable = checkpoint.offset
        for key, summary in checkpoint.summaries.items():
            is_retry = key in self._behind and key not in checkpoint.learned
            if summary is None or key in checkpoint.learned:
                self._behind.pop(key, None)  # and to the back of the queue
            if summary and summary.parked and (is_retry or not summary.fault):
                self._behind[key] = sum(summary.parked) * checkpoint.row_bytes(summary)
        self.unfinished = checkpoint.unfinished or bool(self._behind)
        self.unpublished_since = self._oldest_change()

    def _oldest_change(self) -> float | None:
        times = [self.inbox.waiting_since, *(output.waiting_since for output in self._outputs)]
        return min((time for time in times if time is not None), default=None)

    def _obsolete(
        self, models: Mapping[int, Model], expiry: Expiry | None, offset: int
    ) -> Iterator[bytes]:
        """Keys of deleted models, and keys known to be idle once the shard reaches `offset`."""
        if expiry and offset < expiry.offset:
            expiry = None
        if expiry or not (+self.ledger.keys).keys() <= models.keys():
            for key, summary in self.ledger.summaries.items():
                if summary.generation not in models or (expiry and expiry.covers(summary)):
                    yield key
