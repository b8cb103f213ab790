"""The worker's engine over a file: the same selection of rows and the same curves, in memory."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from stream_app.config import ModelSettings
from stream_app.engine import Curve, Model, Plan, Skip, fields_of, select
from stream_app.engine.inbox import weight_of
from stream_app.engine.selection import HOUR
from stream_app.errors import UserError
from stream_app.files.sample import Sample
from stream_app.files.table import Table
from stream_app.formats.columns import Columns
from stream_app.wire.rows import Rows, SortedRows

# A call of an estimator costs as much as a thousand rows, so rows wait until keys have many each.
WAITING_BYTES = 64 << 20
# With many keys, the room grows by less than each one's estimator weighs.
WAITING_BYTES_A_KEY = 4096


class FileCurves:
    """One model's curves, and what it left out."""

    def __init__(self, model: Model, keep_sample: bool) -> None:
        self.model = model
        self.curves: dict[str, Curve] = {}
        self.skipped: Counter[Skip] = Counter()
        self.sample = Sample()  # empty unless it is kept
        self._keys_seen: set[str] = set()
        self._waiting: list[Rows] = []
        self.waiting_bytes = 0
        self._keep_sample = keep_sample

    def take(self, columns: Columns) -> None:
        rows, skipped = select(self.model.settings, columns, time.time())
        self.skipped += skipped
        self._keys_seen.update(rows.keys)
        if self._keep_sample:
            self.sample.extend(rows)
        self._hold(rows)

    @property
    def key_count(self) -> int:
        return len(self._keys_seen)

    def make_room(self) -> None:
        """Join the rows that wait, since each part repeats the keys. Failing that, learn them."""
        before, joined = self.waiting_bytes, SortedRows(self._waiting).rows
        self._waiting, self.waiting_bytes = [], 0
        self._hold(joined)
        if self.waiting_bytes > before / 2:
            self.learn()

    def learn(self) -> None:
        """Give the curves the rows that wait."""
        for rows in SortedRows(self._waiting) if self._waiting else ():
            if rows.key not in self.curves:
                self.curves[rows.key] = Curve.new(self.model, rows.key)
            self.curves[rows.key].update(rows)
        self._waiting, self.waiting_bytes = [], 0

    @property
    def empty_keys(self) -> list[str]:
        """Keys all of whose rows lacked a value."""
        settings = self.model.settings
        key = settings.key or ()
        if settings.where or len(key) != 1 or HOUR.fullmatch(key[0]):
            return []
        return sorted(self._keys_seen - self.curves.keys() - {""})

    def _hold(self, rows: Rows) -> None:
        self._waiting.append(rows := rows if any(self.model.needs) else rows.merged())
        self.waiting_bytes += weight_of(rows)


def require_fields(table: Table, models: Sequence[ModelSettings]) -> None:
    for model in models:
        for name in fields_of(model).names:
            table.require(name, f'model "{model.name}"')


def models_not_fed(table: Table, models: Sequence[ModelSettings]) -> dict[str, str]:
    """By name, why each model that lacks a field would take no row. It is an error if all do."""
    causes = {}
    for model in models:
        try:
            require_fields(table, [model])
        except UserError as error:
            causes[model.name] = str(error)
    if causes and len(causes) == len(models):
        raise UserError(causes[models[0].name])
    return causes


def run_fits(table: Table, plan: Plan, fits: Sequence[FileCurves]) -> Iterator[int]:
    """Feed the table to the fits, yielding the size of each run of rows."""
    table.wanted = plan.fields  # it may have been opened for more models
    readings = [replace(fields, record_key=False) for fields in plan.readings]
    places = [plan.readings.index(plan.judged[fit.model]) for fit in fits]
    for columns in table.columns(readings):
        for fit, place in zip(fits, places, strict=True):
            fit.take(columns[place])
        room = max(WAITING_BYTES, WAITING_BYTES_A_KEY * sum(fit.key_count for fit in fits))
        if sum(fit.waiting_bytes for fit in fits) > room:
            max(fits, key=lambda fit: fit.waiting_bytes).make_room()
        yield columns[0].size
    for fit in fits:
        fit.learn()
