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
from stream_app.engine.checkpoint import WORK_SECONDS, Checkpoint, Limits, Work
from stream_app.engine.inbox import Inbox
from stream_app.engine.ledger import Ledger
from stream_app.engine.model import Model
from stream_app.engine.outputs import OUTPUTS, Output
from stream_app.engine.pace import Clocks
from stream_app.formats.records import Records
from stream_app.wire.stored import Progress, Summary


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
        self._outputs = [output(settings, ledger.summaries, clocks.wall()) for output in outputs]
        shards, state = settings.kafka.shards, settings.state
        journal_bytes = state.journal_megabytes * MEGABYTE / shards
        self._limits = Limits(math.ceil(state.max_keys / shards), journal_bytes)
        # A new owner may be a new release, or have more memory.
        self._to_retry = [key for key, summary in ledger.summaries.items() if summary.fault]
        self.unpublished_since = self._oldest_change()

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
            or any(self._to_retry)
            or any(self._obsolete(models, expiry, self.durable))
        )

    def checkpoint(
        self, models: Mapping[int, Model], share: float = 1, expiry: Expiry | None = None
    ) -> Checkpoint:
        """`models` are all the live ones, as of the newest generation in the inbox or later."""
        taken = self.inbox.take(models, WORK_SECONDS, self._clocks.wall())
        progress = self.inbox.progress
        self.unfinished = progress.offset < self.inbox.end
        obsolete = list(self._obsolete(models, expiry, progress.offset))
        retried, self._to_retry = self._to_retry, []
        work = Work(models, taken, obsolete, retried, self.durable, progress, share)
        return Checkpoint(work, self.ledger, self._outputs, self._limits, self._clocks)

    def commit(self, checkpoint: Checkpoint) -> None:
        checkpoint.commit()
        self.durable = checkpoint.offset
        self.unfinished |= checkpoint.unfinished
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
