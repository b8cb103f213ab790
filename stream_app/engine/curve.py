"""One model's estimator for one key, and its two outward forms: a state and a snapshot."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

import numpy as np

import estimators
from stream_app.engine.model import Model
from stream_app.errors import UserError
from stream_app.formats.columns import Floats
from stream_app.wire.snapshot import Drift, SetAside, Snapshot
from stream_app.wire.stored import State, Summary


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
            return cls(model, summary.key, estimators.from_bytes(state.estimator), summary.time)
        except estimators.StateError as error:
            raise UserError(f"{place} cannot be read: {error}.") from None

    def update(self, values: Floats) -> None:
        self.model.update(self.estimator, values)
        latest = float(np.fmax.reduce(values[:, -1]))
        if latest == latest and (self.time is None or latest > self.time):
            self.time = latest

    def snapshot(self, at: Any = None) -> Snapshot:
        settings = self.model.settings
        found = self.estimator.snapshot(at=at)
        quantiles = {f"{p:g}": float(value) for p, value in (found.quantiles or {}).items()}
        return Snapshot(
            version=1,
            model=self.model.name,
            key=self.key,
            estimator=settings.estimator,
            method=found.method,
            n=found.n,
            time=None if self.time is None else datetime.fromtimestamp(self.time, UTC),
            inputs=self.model.inputs,
            response=settings.y[0] if settings.y else None,
            points=found.points.tolist(),
            estimate=found.estimate.tolist(),
            lower=found.lower.tolist(),
            upper=found.upper.tolist(),
            bandwidth=found.bandwidth.tolist(),
            mse=_number(found.mse),
            cmse=_number(found.cmse),
            cmse_basis=found.cmse_basis,
            residual_sd=None if found.residual_sd is None else found.residual_sd.tolist(),
            quantiles={**quantiles} or None,
            coefficients=["intercept", *settings.x] if settings.u else None,
            set_aside=found.set_aside,
            set_aside_values=self._named(found.set_aside_values),
            drift=self._drift(found.drift) if found.drift else None,
        )

    def set_aside(self) -> tuple[int, list[SetAside]]:
        """How many rows were set aside, and for which values, without the cost of a snapshot."""
        rows, values = self.estimator.set_aside()
        return rows, self._named(values)

    def state(self, snapshot: Snapshot, now: float) -> State:
        summary = Summary(
            model=self.model.name,
            key=self.key,
            generation=self.model.generation,
            fingerprint=self.model.fingerprint,
            n=snapshot.n,
            time=self.time,
            updated=now,
            mse=snapshot.mse,
            cmse=snapshot.cmse,
            cmse_basis=snapshot.cmse_basis,
            quantiles=snapshot.quantiles,
            drift=snapshot.drift.score if snapshot.drift else None,
            alarm=bool(snapshot.drift and snapshot.drift.alarm),
            set_aside=snapshot.set_aside,
            set_aside_values=tuple(snapshot.set_aside_values),
        )
        return State(summary, self.estimator.to_bytes())

    def _named(self, values: list[estimators.SetAside]) -> list[SetAside]:
        fields = [field for argument in self.model.settings.arguments for field in argument]
        return [SetAside(fields[column], value, rows) for column, value, rows in values]

    def _drift(self, found: estimators.Drift) -> Drift:
        return Drift(
            score=_number(found.score),
            alarm=bool(found.alarm),
            input=self.model.inputs[found.input],
            low=_number(found.low),
            high=_number(found.high),
            difference=_number(found.difference),
            n=int(found.n),
            recent=found.recent.tolist(),
        )


def _number(value: float | None) -> float | None:
    return float(value) if value is not None and np.isfinite(value) else None
