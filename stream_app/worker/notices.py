"""What the log and the API say about the data. The log has each subject once in a while."""

import logging
import math
import time
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from stream_app.engine.keys import seem_unique
from stream_app.engine.router import Routed
from stream_app.engine.selection import Skip
from stream_app.wire.stored import Summary

log = logging.getLogger(__name__)

_REMINDER_SECONDS = 300
# Some records may be meant for other models, so skipped rows are news only if none is kept.
_NOTHING_KEPT_SECONDS = 10

Change = tuple[Summary | None, Summary]
"""A key before and after a checkpoint that loaded it."""


class Noted(NamedTuple):
    model: str | None  # None if it concerns all
    detail: str
    when: float  # by time.monotonic


class Notices:
    def __init__(self, max_keys: int) -> None:
        self._max_keys = max_keys
        self._last_kept: dict[str, float] = {}  # by model
        self._noted: dict[str, Noted] = {}  # by subject
        self._reminded: dict[str, float] = {}
        # By model, since this worker started.
        self._rows: Counter[str] = Counter()
        self._new_keys: Counter[str] = Counter()

    def recent(self) -> dict[str, Noted]:
        """The latest on each subject that has come up lately."""
        since = time.monotonic() - _REMINDER_SECONDS
        return {subject: noted for subject, noted in self._noted.items() if noted.when > since}

    def tell_routed(self, routed: Routed) -> None:
        for fault in routed.dead_letters.values():
            self._remind(None, f"Dead letters ({fault.reason})", fault.detail)
        for model, skips in routed.skipped.items():
            for skip in (skip for skip in skips if skip.reason == "future"):
                detail = f'"{skip.field}" is ahead of the clock'
                self._remind(model, f'Model "{model}" skips rows', detail)
            self._tell_all_skipped(model, routed.kept[model], skips)

    def tell_lost_history(self, model: str, partition: int, offsets: int) -> None:
        self._remind(
            model,
            f'Retention has overtaken model "{model}" in partition {partition}',
            f"it goes on without {offsets:,} offsets, all from before it was added",
        )

    def count_rows(self, model: str, rows: int) -> None:
        self._rows[model] += rows

    def tell_checkpoint(
        self,
        changes: Iterable[Change],
        refused: Counter[str],
        faults: list[tuple[Summary, BaseException]],
    ) -> None:
        new: Counter[str] = Counter()
        for before, after in changes:
            new[after.model] += before is None
            self._tell_set_aside(before, after)
        self._new_keys += new
        for model in +new:
            if seem_unique(self._new_keys[model], self._rows[model], fewest=10_000):
                found = f"{self._rows[model]:,} rows made {self._new_keys[model]:,} new keys"
                way_out = 'set key = "FIELD", or key = [] for one curve'
                subject = f'The keys of model "{model}" seem to be unique ids'
                self._remind(model, subject, f"{found}; {way_out}")
        for model, rows in refused.items():
            detail = f"state.max_keys is {self._max_keys:,}, and {rows:,} more rows were left out"
            self._remind(model, f'Model "{model}" refuses new keys', detail)
        for summary, error in faults:
            subject = f'Model "{summary.model}" has set a key aside ({type(error).__name__})'
            detail = f"{summary.key!r} keeps its rows, and is tried again at the next start"
            self._remind(summary.model, subject, detail, logging.ERROR, error)

    def _tell_all_skipped(self, model: str, kept: int, skips: Counter[Skip]) -> None:
        subject, now = f'Model "{model}" has skipped every row', time.monotonic()
        if kept:
            self._last_kept[model] = now
            self._noted.pop(subject, None)
            self._noted.pop(f"{subject} of late", None)
        elif skips and now - self._last_kept.get(model, -math.inf) > _NOTHING_KEPT_SECONDS:
            why, field = skips.most_common(1)[0][0]
            cause = "is absent or null" if why == "missing" else f"fails `{why}`"
            if model not in self._last_kept:
                self._remind(model, subject, f'field "{field}" {cause}')
            elif why != "where":
                self._remind(model, f"{subject} of late", f'field "{field}" {cause}')

    def _tell_set_aside(self, before: Summary | None, after: Summary) -> None:
        if after.set_aside <= (before.set_aside if before else 0):
            return
        known = before.set_aside_values if before else ()
        for value in (each for each in after.set_aside_values if each not in known):
            subject = f'Model "{after.model}" sets aside values of "{value.field}"'
            detail = f"{value} in {value.n:,} of the {after.n:,} rows of key {after.key!r}"
            self._remind(after.model, subject, f"{detail}, as absurd or out of bounds")

    def _remind(
        self,
        model: str | None,
        subject: str,
        detail: str,
        level: int = logging.WARNING,
        error: BaseException | None = None,
    ) -> None:
        self._noted[subject] = Noted(model, detail, time.monotonic())
        if time.monotonic() >= self._reminded.get(subject, 0):
            self._reminded[subject] = time.monotonic() + _REMINDER_SECONDS
            log.log(level, "%s: %s", subject, detail, exc_info=error)
