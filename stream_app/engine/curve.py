"""One model's estimator for one key, and its snapshot as a message."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

import numpy as np

import estimators
from stream_app.engine.digits import rounded
from stream_app.engine.model import Model
from stream_app.errors import UserError
from stream_app.formats.columns import Floats
from stream_app.wire.rows import KeyRows
from stream_app.wire.snapshot import Drift, SetAside, Snapshot
from stream_app.wire.stored import State


@dataclass
class Curve:
    model: Model
    key: str
    estimator: estimators.Estimator
    time: float | None = None  # the latest event time

    @classmethod
    def new(cls, model: Model, key: str) -> Self:
        return cls(model, key, model.new_estimator())

    @classmethod
    def restore(cls, model: Model, state: State) -> Self:
        summary = state.summary
        place = f'The state of model "{model.name}", key "{summary.key}",'
        if summary.fingerprint != model.fingerprint:
            raise UserError(f"{place} was built with other settings. Use a new kafka.id.")
        try:
            return cls(model, summary.key, model.stored_estimator(state.estimator), summary.time)
        except estimators.StateError as error:
            raise UserError(f"{place} cannot be read: {error}.") from None

    def update(self, rows: KeyRows) -> None:
        self.model.update(self.estimator, self.model.table(rows))
        self.time = later(self.time, rows.latest)

    def step(self, table: Floats, clock: Callable[[], float]) -> Floats:
        """Learn as many rows of a `Model.table` as hold up nothing else. Returns the rest."""
        pace, began = self.model.pace, clock()
        rows, rest = table[: pace.step], table[pace.step :]
        self.model.update(self.estimator, rows)
        pace.note(len(rows), clock() - began)
        return rest

    def alarm(self) -> bool:
        return self.estimator.alarm()

    def snapshot(self, at: Any = None, quantiles: Sequence[float] | None = None) -> Snapshot:
        """The library's, with the model's names. It has every digit only if `at` is given."""
        found = self.estimator.snapshot(at=at, quantiles=quantiles)
        if at is None:
            found = rounded(found, own_points="at" in self.model.settings.keywords)
        settings, inputs, drift = self.model.settings, self.model.inputs, found.drift
        return _as_message(
            Snapshot,
            found,
            version=1,
            model=self.model.name,
            key=self.key,
            estimator=settings.estimator,
            time=None if self.time is None else datetime.fromtimestamp(self.time, UTC),
            inputs=inputs,
            response=settings.y[0] if settings.y else None,
            quantiles=_by_level(found.quantiles),
            quantile_curves=_by_level(found.quantile_curves),
            quantile_lower=_by_level(found.quantile_lower),
            quantile_upper=_by_level(found.quantile_upper),
            coefficients=["intercept", *settings.x] if settings.u else None,
            set_aside_values=self._named(found.set_aside_values),
            drift=drift and _as_message(Drift, drift, input=inputs[drift.input]),
        )

    def set_aside(self) -> tuple[int, list[SetAside]]:
        """How many rows were set aside, and for which values, without the cost of a snapshot."""
        rows, values = self.estimator.set_aside()
        return rows, self._named(values)

    def _named(self, values: list[estimators.SetAside]) -> list[SetAside]:
        fields = [field for argument in self.model.settings.arguments for field in argument]
        return [SetAside(fields[column], value, rows) for column, value, rows in values]


def later(time: float | None, other: float) -> float | None:
    """`other` is NaN where there is none."""
    return other if other == other and (time is None or other > time) else time


def _as_message(kind: Any, found: object, **given: Any) -> Any:
    """Each member that is not given is the library's of the same name."""
    shared = (name for name in kind.__struct_fields__ if name not in given)
    return kind(**{name: _plain(getattr(found, name)) for name in shared}, **given)


def _by_level(values: Mapping[float, object] | None) -> dict[str, object] | None:
    """A level is written with the fewest digits that tell it from any other."""
    return {repr(level): _plain(value) for level, value in values.items()} if values else None


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return None if isinstance(value, float) and not math.isfinite(value) else value
