"""The worker's engine over a file: the same selection of rows and the same curves, in memory."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from stream_app.config import ModelSettings
from stream_app.engine import Curve, Model, Skip, fields_of, select
from stream_app.engine.selection import HOUR
from stream_app.errors import UserError
from stream_app.files.table import Table
from stream_app.formats.columns import Columns, Fields, Floats
from stream_app.wire.rows import by_key
from stream_app.wire.snapshot import Snapshot

SAMPLE_ROWS = 3000


class Fit:
    """One model's curves, and what it left out."""

    def __init__(self, model: Model, keep_sample: bool) -> None:
        self.model = model
        self.curves: dict[str, Curve] = {}
        self.skipped: Counter[Skip] = Counter()
        self.sample: Floats | None = None  # rows drawn at random, for a picture
        self._keys_seen: set[str] = set()
        self._keep_sample = keep_sample
        self._random = np.random.default_rng(0)
        self._sampled_share = 1.0

    def update(self, columns: Columns) -> None:
        rows, skipped = select(self.model.settings, columns, time.time())
        self.skipped += skipped
        self._keys_seen.update(rows.keys)
        for key, values in by_key([rows]):
            if key not in self.curves:
                self.curves[key] = Curve.new(self.model, key)
            self.curves[key].update(values)
        if self._keep_sample:
            self._extend_sample(rows.values)

    def snapshots(self) -> Iterator[Snapshot]:
        return (self.curves[key].snapshot() for key in sorted(self.curves))

    @property
    def empty_keys(self) -> list[str]:
        """Keys all of whose rows lacked a value."""
        settings = self.model.settings
        key = settings.key or ()
        if settings.where or len(key) != 1 or HOUR.fullmatch(key[0]):
            return []
        return sorted(self._keys_seen - self.curves.keys() - {""})

    def _extend_sample(self, values: Floats) -> None:
        taken = values[self._random.random(len(values)) < self._sampled_share]
        self.sample = taken if self.sample is None else np.concatenate([self.sample, taken])
        while len(self.sample) > SAMPLE_ROWS:
            self.sample = self.sample[self._random.random(len(self.sample)) < 0.5]
            self._sampled_share /= 2


def wanted_fields(models: Sequence[ModelSettings]) -> Fields:
    return reduce(Fields.__or__, map(fields_of, models), Fields())


def require_fields(table: Table, models: Sequence[ModelSettings]) -> None:
    for model in models:
        for name in fields_of(model).names:
            table.require(name, f'model "{model.name}"')


def models_not_fed(table: Table, models: Sequence[ModelSettings]) -> list[str]:
    """Why each model that lacks a field would take no row. It is an error if all do."""
    causes = []
    for model in models:
        try:
            require_fields(table, [model])
        except UserError as error:
            causes.append(str(error))
    if causes and len(causes) == len(models):
        raise UserError(causes[0])
    return causes


def run_fits(table: Table, fits: Sequence[Fit]) -> Iterator[int]:
    """Feed the table to the fits, yielding the size of each run of rows."""
    zones = sorted({fit.model.settings.timezone for fit in fits})
    readings = [replace(table.wanted, record_key=False, timezone=zone) for zone in zones]
    for columns in table.columns(readings):
        for fit in fits:
            fit.update(columns[zones.index(fit.model.settings.timezone)])
        yield columns[0].size
